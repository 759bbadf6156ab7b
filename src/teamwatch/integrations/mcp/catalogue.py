"""The schemas of a server's tools, which hold their defaults."""

import secrets
from collections.abc import Callable
from queue import Empty, SimpleQueue

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.mcp.messages import Message, encoded, id_of, object_at

PATIENCE, MOST_PAGES = 30.0, 1_000


class Catalogue:
    """Learns from the lists that the client asks for, and asks for one itself only when it lacks a tool."""

    def __init__(self, to_server: Callable[[bytes], None]) -> None:
        self._to_server = to_server
        self._schemas: dict[str, Message] = {}
        self._listings: set[bytes] = set()
        self._own: dict[bytes, SimpleQueue[Message]] = {}

    def note_request(self, request: Message) -> None:
        if request.get("method") == "tools/list":
            self._listings.add(id_of(request))

    def note(self, message: Message) -> bool:
        """Takes any message of the server's, and returns whether it answers the proxy and not the client."""
        if message.get("method") == "notifications/tools/list_changed":
            self._schemas = {}
        if "method" in message or (key := id_of(message)) not in self._listings:
            return False
        self._listings.remove(key)
        if isinstance(tools := object_at(message, "result").get("tools"), list):
            self._schemas |= {str(one.get("name")): object_at(one, "inputSchema") for one in tools if type(one) is dict}
        if answers := self._own.pop(key, None):
            answers.put(message)
        return answers is not None

    def known(self, name: str) -> Message:
        return self._schemas.get(name, {})

    def schema(self, call: Message) -> Message:
        """`call` is a request's params. Empty for a tool that the server does not list."""
        name = str(call.get("name"))
        # Where there is no handshake, each request says who asks and in which version.
        meta = {key: value for key, value in object_at(call, "_meta").items() if key != "progressToken"}
        params: Message = {"_meta": meta} if meta else {}
        for _ in range(MOST_PAGES):
            if name in self._schemas or not (cursor := self._list(params).get("nextCursor")):
                break
            params = params | {"cursor": cursor}
        return self.known(name)

    def _list(self, params: Message) -> Message:
        request = {
            "jsonrpc": "2.0",
            "id": f"teamwatch-{secrets.token_hex(8)}",
            "method": "tools/list",
            "params": params,
        }
        answers = self._own[id_of(request)] = SimpleQueue()
        self.note_request(request)
        self._to_server(encoded(request))
        try:
            return object_at(answers.get(timeout=PATIENCE), "result")
        except Empty:
            raise TeamwatchError("The server does not list its tools, so their defaults are not known.") from None

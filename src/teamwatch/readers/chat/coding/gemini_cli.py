"""Gemini CLI's chat files: one JSON object, or lines that write a message again each time that it changes."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import groupby, islice, takewhile
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Broken
from teamwatch.readers.chat.coding.threads import MAIN_AGENT, CodingFormat, Thread, digest, from_host, sub_agent
from teamwatch.readers.chat.gemini import read_parts
from teamwatch.readers.chat.pairing import type_of
from teamwatch.readers.chat.transcript import Act, Call, Fault, Result, Text, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields, pass_over, skip_numbers
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Decoded, Head, read_document, read_values
from teamwatch.readers.usage import Used, first_text, tokens_in

_ABOUT_SESSION = (
    *("sessionId", "projectHash", "startTime", "lastUpdated", "kind", "summary", "directories"),
    *("activeExtensionName", "memoryScratchpad", "$rewindTo", "removeIds", "orderIds"),
)
_BESIDE_MESSAGE = ("id", "type", "timestamp", "thoughts", "tokens", "model", "displayContent")
_BESIDE_CALL = ("timestamp", "displayName", "description", "resultDisplay", "renderOutputAsMarkdown", "agentId")
_TOKENS = {
    "input": "prompt",
    "output": "candidates",
    "cached": "cachedContent",
    "thoughts": "thoughts",
    "tool": "toolUsePrompt",
}
"""With how the API's own name for each begins."""
_FAILED = {"success": False, "error": True, "cancelled": True}
UNDER_WAY = ("validating", "scheduled", "executing", "awaiting_approval")
_STARTS_SUB_AGENT = ("invoke_agent", "delegate_to_agent", "codebase_investigator")
_FROM_HOST = ("<session_context>", "<state_snapshot>", "System: Please continue.")
# A command that fails is still a `success`. How it ended is in the lines that follow its output.
_AFTER_OUTPUT = ("Error: ", "Exit Code: ", "Signal: ", "Background PIDs: ", "Process Group PGID: ", "</untrusted")
_CANCELLED = ("Command was cancelled", "Command was automatically cancelled")
_DENIED = re.compile(
    r"\[Operation Cancelled\] Reason: User (denied|did not allow)|Tool execution (blocked|.*denied by policy)"
    r"|Tool execution for .* requires user confirmation|Agent execution stopped by hook|Command rejected"
    r'|Tool "[^"]*" not found|params must have'
)
_PATH = re.compile(r"(?<![\w./])/[^\n\"'`]{1,400}")
_ENDS_FOLDER = re.compile(r"[/\s\\:;,)]|$")
_MOST_PATHS = 2000


class GeminiCli(CodingFormat):
    title = "a Gemini CLI log"

    @staticmethod
    def recognises(head: Head) -> bool:
        if "sessionId" not in head.keys:
            return False
        return "projectHash" in head.keys or ({"startTime", "messages"} <= head.keys and '"gemini"' in head.text)

    def read(self, log: LogFile) -> Iterable[Transcript]:
        chat, head = _Chat(log.name), Head(log)
        is_long_document = not head.objects and "messages" in head.keys
        for line, data, _ in [Decoded(1, read_document(log))] if is_long_document else read_values(log):
            if isinstance(data, dict) and "sessionId" in data and chat.has_begun:  # Files may have been joined.
                self.threads.append(chat.finish())
                chat = _Chat(log.name)
            chat.add(line, data)
        self.threads.append(chat.finish())
        return ()


class _Chat:
    """Nothing is taken back by a rewind or a compression: what was done was done."""

    def __init__(self, file: str) -> None:
        self._thread = Thread(file, file)
        self._agent = MAIN_AGENT
        self.has_begun = False
        self._project_hash: object = None
        self._requests: dict[object, Used] = {}
        self._turns: list[tuple[Turn, list[Hashable]]] = []
        self._stated: dict[Hashable, Act] = {}
        """The last word of `toolCalls` on each call and result. It counts for more than a part that repeats it."""

    def add(self, line: int, data: Any) -> None:
        if not isinstance(data, dict):
            self._turns.append((Turn(line, [Fault(data.cause if isinstance(data, Broken) else "not an object")]), []))
        elif "id" in data or "type" in data:
            self._add_message(line, Fields(data))
        else:
            if not self.has_begun:
                self._begin(data)
            record = Fields(data, _ABOUT_SESSION)
            skip_numbers(record)
            for holder in (record, record.object("$set", harmless=_ABOUT_SESSION)):
                for message in holder.objects("messages"):
                    message.skip_all()  # What is left of it is reported in its own place.
                    self._add_message(line, Fields(message.data))
            patch = record.object("$patch", harmless=_ABOUT_SESSION)
            for update in patch.objects("updates") if "id" not in patch.data else [patch]:
                self._add_update(line, update)
            self._turns.append((Turn(line, [], record.unread()), []))

    def _begin(self, data: dict[str, Any]) -> None:
        thread, self.has_begun = self._thread, True
        thread.id = name_from(data.get("sessionId")) or thread.id
        self._project_hash = data.get("projectHash")
        if data.get("kind") == "subagent":
            thread.is_sub_agent, self._agent = True, sub_agent(thread.id)
            folder = os.path.dirname(os.path.abspath(thread.file))
            if os.path.basename(os.path.dirname(folder)) == "chats":  # It is named after the parent's session.
                thread.refers_to[os.path.basename(folder)] = None

    def _add_message(self, line: int, message: Fields) -> None:
        message.skip(*_BESIDE_MESSAGE)
        kind, time = type_of(message.data), message.data.get("timestamp")
        acts: list[Act] = []
        rounds: list[Turn] = []
        if kind == "user":
            acts = read_parts(message, "content", "user", "user")
            if self._thread.is_sub_agent or all(act.text.startswith(_FROM_HOST) for act in acts if type(act) is Text):
                acts = from_host(acts)
        elif kind == "gemini":
            acts = read_parts(message, "content", self._agent, "assistant")
            rounds = list(self._rounds(line, message.objects("toolCalls", _BESIDE_CALL), time))
            acts += rounds.pop(0).acts if rounds else []
        elif kind in ("info", "warning", "error"):
            pass_over(message)
        else:
            message.skip_all()
            acts = [] if kind else [Fault('it has no "type"')]
            if kind:
                message.reject(kind)
        message_id = name_from(message.data.get("id")) or len(self._turns)
        used = self._used(message_id, message.data) if kind == "gemini" else None
        for turn in (Turn(line, acts, message.unread(), time, used=used), *rounds):
            self._turns.append((turn, [self._key(act, message_id, place) for place, act in enumerate(turn.acts)]))

    def _used(self, message_id: object, message: Mapping[str, Any]) -> Used:
        """Its tokens may come only when it is written again. Those of any later round of calls are not recorded."""
        used = self._requests.setdefault(message_id, Used(agent=self._agent))
        if isinstance(tokens := message.get("tokens"), dict):
            used.tokens = tokens_in({f"{name}TokenCount": tokens.get(key) for key, name in _TOKENS.items()})
        used.model = first_text(message.get("model"), used.model)
        return used

    def _rounds(self, line: int, calls: list[Fields], time: object) -> Iterator[Turn]:
        """A message may gather several rounds of calls. Each call bears the time at which its round ended."""
        for number, (end, group) in enumerate(groupby(calls, lambda call: call.data.get("timestamp"))):
            read = [list(self._read_call(call)) for call in group]
            # A sub-agent's own records must come after the call that started it.
            starts_early = number == 0 or any(str(acts[0].id) in self._thread.started for acts in read)
            yield Turn(line, [acts[0] for acts in read], time=time if starts_early else end or time)
            time = end or time
            yield Turn(line, [result for acts in read for result in acts[1:]], time=time)

    def _add_update(self, line: int, update: Fields) -> None:
        """It brings a message into line with what the model is sent: shortened, or with its calls as parts."""
        acts = read_parts(update, "content", self._agent, "assistant")
        for call in update.objects("toolCalls", ["id"]):
            acts += read_parts(call, "result", "tool", "tool")
        update.skip("id")
        acts = [act for act in acts if not isinstance(act, Text)]
        self._turns.append((Turn(line, acts), [self._key(act, "", place) for place, act in enumerate(acts)]))

    def _read_call(self, fields: Fields) -> Iterator[Call | Result]:
        call_id, name, args, status = (fields.take(key) for key in ("id", "name", "args", "status"))
        call = Call(self._agent, name, call_id, UNREADABLE if args is None else args)
        parts = read_parts(fields, "result", "tool", "tool")
        if name_from(call_id):
            self._stated["Call", str(call_id)] = call
        yield call
        failed = _FAILED.get(str(status), UNREADABLE)
        if (started := name_from(fields.data.get("agentId"))) or (name in _STARTS_SUB_AGENT and failed is False):
            self._thread.started[str(call_id)] = started
        if status in UNDER_WAY:
            return
        # Some versions put the responses of a whole round under each of its calls.
        own = [part.content for part in parts if isinstance(part, Result) and part.id in (call_id, None)]
        content = own[0] if own else "\n".join(part.text for part in parts if isinstance(part, Text))
        if failed is False and name == "run_shell_command":
            failed = command_failed(content) if isinstance(content, str) else UNREADABLE
        is_denied = status != "success" and _says_denied(content)
        result = Result(call_id, content, failed, is_cut_short=status == "cancelled", is_denied=is_denied)
        if name_from(call_id):
            self._stated["Result", str(call_id)] = result
        yield result

    def _key(self, act: Act, message_id: object, place: int) -> Hashable:
        if isinstance(act, Call | Result) and name_from(act.id):
            return type(act).__name__, str(act.id)
        return message_id, digest(act), 0 if isinstance(act, Text) else place

    def finish(self) -> Thread:
        self._thread.scope = self._thread.id
        self._thread.folder = folder = self._project()
        for turn, keys in self._turns:
            acts = [self._stated.get(key, act) for act, key in zip(turn.acts, keys, strict=True)] if keys else turn.acts
            self._thread.add(turn._replace(acts=acts, folder=folder), keys)
        return self._thread

    def _project(self) -> str | None:
        """The log has only the SHA-256 of its folder's name, so that is sought among the paths that it mentions."""
        paths = (found[0] for turn, _ in self._turns for act in turn.acts for found in _PATH.finditer(str(act)))
        for path in islice(paths, _MOST_PATHS):
            for end in _ENDS_FOLDER.finditer(path, 1):
                if sha256((folder := path[: end.start()]).encode(errors="replace")).hexdigest() == self._project_hash:
                    return folder
        return None


def _says_denied(content: object) -> bool:
    text = content.get("error") if isinstance(content, dict) else content
    return isinstance(text, str) and bool(_DENIED.match(text))


def command_failed(output: str) -> bool:
    ending = takewhile(lambda line: line.startswith(_AFTER_OUTPUT), reversed(output.splitlines()))
    told = (line.partition(": ") for line in ending)
    is_cancelled = output.removeprefix("<untrusted_context>\n").startswith(_CANCELLED)
    return is_cancelled or any(
        key in ("Exit Code", "Signal") and value not in ("0", "(none)") for key, _, value in told
    )

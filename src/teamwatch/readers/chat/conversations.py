"""Files of model APIs' messages, requests and responses: where each conversation in them starts and ends."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from teamwatch.evidence.lines import Broken
from teamwatch.readers.chat.bodies import Exchange, is_body, read_body
from teamwatch.readers.chat.messages import ROLES, is_message, read_message, role_of
from teamwatch.readers.chat.transcript import Format, Gap, Transcript, Turn, name_from
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Decoded, Head, read_values
from teamwatch.readers.keys import guess_source

_LIST_OF_MESSAGES = re.compile(r'"(messages|contents|input)"\s*+:\s*+\[')
_SIGN_OF_MESSAGE = re.compile(r'"role"\s*+:\s*+"(system|developer|user|assistant|model)"|"type"\s*+:\s*+"(human|ai)"')
_NO_REQUEST = Gap("a response's request is not in the log", "request")
_NO_PREVIOUS = Gap("the response that this goes on from is not in the log", "previous_response_id")


class Conversations(Format):
    title = "a chat transcript"

    def __init__(self) -> None:
        self._halves: dict[str, list[tuple[Transcript, Exchange]]] = {}
        """A batch keeps its requests in one file and its responses in another, under the same ids."""
        self._chains: list[tuple[Transcript, Exchange]] = []
        """A request to the Responses API may hold only what is new since an earlier response."""

    @staticmethod
    def recognises(head: Head) -> bool:
        if not head.objects:  # The first conversation is too long to see whole, or is an item of a list of lists.
            return bool(_SIGN_OF_MESSAGE.search(head.text))
        return any(is_body(data) or _is_plainly_message(data) for data in head.objects)

    def read(self, log: LogFile) -> Iterator[Transcript]:
        if log.is_archive:
            raise log.error(1, "this is a zip archive, and no log of Inspect. Unpack it, and name the folder.")
        holds_loose_messages = _holds_loose_messages(Head(log))
        list_number = 0

        def conversation_of(value: Decoded) -> int | None:
            nonlocal list_number
            list_number = list_number if value.list_number is None else value.list_number
            return list_number if holds_loose_messages and not _is_whole(value.data) else None

        name: str | None = log.name
        for number, values in groupby(read_values(log), conversation_of):
            if number is None:
                for value in values:
                    yield from self._read_whole(log.name, value.line, value.data)
            else:
                turns = [_turn(value) for value in values]
                yield Transcript(log.name, turns[0].line, name, turns)
                name = None

    def _read_whole(self, file: str, line: int, data: object) -> Iterator[Transcript]:
        if isinstance(data, Broken):
            yield Transcript.broken(data)
            return
        whole: dict[str, Any] = data if isinstance(data, dict) else {"messages": data}
        exchange, batch_id = read_body(whole, line), name_from(whole.get("custom_id", whole.get("key")))
        transcript = Transcript(file, line, batch_id or name_from(whole.get("id")), ())
        if batch_id and (exchange.request is None or exchange.response is None):
            self._halves.setdefault(batch_id, []).append((transcript, exchange))
        elif exchange.response_id or exchange.previous_id:
            self._chains.append((transcript, exchange))
        else:
            yield _filled(transcript, exchange)

    def finish(self) -> Iterator[Transcript]:
        for halves in self._halves.values():
            yield from _joined(halves)
        yield from _chained(self._chains)


def _is_plainly_message(data: Mapping[str, Any]) -> bool:
    """An event may have a role and a content too. Its role is then none of the APIs', and it names who did what."""
    return is_message(data) and (role_of(data) in ROLES or not {"agent", "kind"} <= guess_source(data).keys())


def _is_whole(data: object) -> bool:
    return isinstance(data, dict) and ("messages" in data or (not is_message(data) and is_body(data)))


def _holds_loose_messages(head: Head) -> bool:
    """Whether the file's values are the messages of one conversation. That decides whom a broken value belongs to."""
    if objects := head.objects:
        is_lone_response = len(objects) == 1 and is_body(objects[0])
        has_message = any("role" in data or is_message(data) for data in objects)
        return has_message and not is_lone_response and not any("messages" in data for data in objects)
    return not _LIST_OF_MESSAGES.search(head.text) and not re.match(r"\s*+\[\s*+\[", head.text)


def _turn(value: Decoded) -> Turn:
    return Turn.broken(value.data) if isinstance(value.data, Broken) else read_message(value.data, value.line)


def _filled(transcript: Transcript, exchange: Exchange, follows_on: bool = False) -> Transcript:
    file, line = transcript.file, transcript.line
    if exchange.request is None and exchange.response is None:
        return Transcript.broken(
            Broken(file, line, 'not a conversation: it has no list of "messages"'), transcript.name
        )
    gaps = [_NO_PREVIOUS] if exchange.previous_id and not follows_on else []
    gaps += [_NO_REQUEST] if exchange.request is None else []
    turns = [Turn(line, gaps, is_numbered=False), *(exchange.request or []), *(exchange.response or [])]
    return transcript._replace(turns=turns, unread=exchange.unread)


def _joined(halves: list[tuple[Transcript, Exchange]]) -> Iterable[Transcript]:
    """Batches use the same ids again, and with more than two halves nothing says which belong together."""
    halves.sort(key=lambda half: half[1].request is None)
    if [exchange.request is None for _, exchange in halves] != [False, True]:
        return [_filled(*half) for half in halves]
    (transcript, asked), (other, answered) = halves
    response = [*(asked.response or []), *(turn._replace(file=other.file) for turn in answered.response or [])]
    asked.response, asked.unread = response, asked.unread + answered.unread
    return [_filled(transcript, asked)]


def _chained(exchanges: list[tuple[Transcript, Exchange]]) -> Iterator[Transcript]:
    """Only the first request that goes on from a response joins it. Any other is a branch, whose start is missing."""
    chains: list[tuple[Transcript, list[Turn], list[str]]] = []
    by_last_response: dict[str | None, int] = {}
    for transcript, exchange in exchanges:
        place = by_last_response.pop(exchange.previous_id, None)
        filled = _filled(transcript, exchange, follows_on=place is not None)
        if place is None:
            place = len(chains)
            chains.append((filled, [], []))
        chains[place][1].extend(turn._replace(file=transcript.file) for turn in filled.turns)
        chains[place][2].extend(filled.unread)
        if exchange.response_id:
            by_last_response[exchange.response_id] = place
    return (first._replace(turns=turns, unread=list(dict.fromkeys(unread))) for first, turns, unread in chains)

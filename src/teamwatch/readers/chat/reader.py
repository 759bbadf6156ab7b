"""Transcripts of any format to events: mission names, message numbers, and holes for what is missing."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from teamwatch.evidence.lines import TRANSCRIPT_KINDS, Broken, Holds, Item, Missing, Record, SelfContained
from teamwatch.policy import Policy
from teamwatch.policy.dates import read_date
from teamwatch.readers.chat.coding import CODING_FORMATS
from teamwatch.readers.chat.coding.acts import coding_kinds, with_coding_acts
from teamwatch.readers.chat.conversations import Conversations
from teamwatch.readers.chat.evaluations import EVALUATION_FORMATS
from teamwatch.readers.chat.messages import Dialogue
from teamwatch.readers.chat.transcript import ChatEvent, Fault, Format, Gap, Transcript, Turn
from teamwatch.readers.fields import not_understood
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head
from teamwatch.readers.keys import source_of
from teamwatch.readers.usage import MODEL_KINDS, NO_REQUEST, model_kinds

FORMATS: tuple[type[Format], ...] = (*CODING_FORMATS, *EVALUATION_FORMATS, Conversations)
"""The first that recognises a file reads it. The model APIs come last, since the others hold their messages too."""
_NO_USAGE = Gap("the log does not record the usage of a model's turn", kinds=MODEL_KINDS)


def transcript_format(head: Head) -> type[Format] | None:
    return next((format for format in FORMATS if format.recognises(head)), None)


class ChatReader:
    """Reads any number of files, and remembers the names given out, so that no two transcripts merge."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}
        self._formats: dict[type[Format], Format] = {}

    def read(self, log: LogFile, policy: Policy | None) -> Iterator[Item]:
        found = transcript_format(Head(log)) or Conversations
        if found not in self._formats:
            self._formats[found] = found()
        for transcript in self._formats[found].read(log):
            yield from self.items(transcript, found, policy)

    def finish(self, policy: Policy | None) -> Iterator[Item]:
        for format in self._formats.values():
            for transcript in format.finish():
                yield from self.items(transcript, type(format), policy)

    def items(self, transcript: Transcript, format: type[Format], policy: Policy | None) -> Iterator[Item]:
        source, wanted = source_of(policy), model_kinds(policy)
        derived = coding_kinds(policy) if format in CODING_FORMATS else frozenset()
        place = f"{transcript.file}:{transcript.line}"
        mission = self._unique(transcript.name or place, place)
        yield SelfContained(mission)
        yield Holds(mission, "a chat transcript", TRANSCRIPT_KINDS | derived)
        yield from not_understood(transcript.unread, transcript.file, transcript.line, mission, "anywhere")
        dialogue, count, requests = Dialogue(), 0, set[Hashable]()
        for turn in with_coding_acts(transcript, mission, policy) if policy and derived else transcript.turns:
            count += turn.is_numbered
            file, number = turn.file or transcript.file, count if turn.is_numbered else None
            unread = list(not_understood(turn.unread, file, turn.line, mission)) if turn.unread else ()
            # What was not read may lie on either side of what was.
            yield from unread
            events = dialogue.follow(turn.acts)
            for event in chain(_of_model(turn, wanted, requests), events) if wanted else events:
                if isinstance(event, ChatEvent):
                    yield Record(file, turn.line, _data(event, turn, number, mission, source))
                elif isinstance(event, Fault):
                    cause = f"message {number}: {event.cause}" if number else event.cause
                    yield Broken(file, turn.line, cause, events=None, mission=mission)
                else:
                    yield Missing(file, turn.line, mission, *_widened(event, derived))
            yield from unread if turn.acts else ()

    def _unique(self, name: str, place: str) -> str:
        # A file name or an id may hold bytes that are not text, and a mission's name must be text.
        name, place = (text.encode(errors="backslashreplace").decode() for text in (name, place))
        if name in self._uses and name != place:
            name = f"{name} ({place})"
        while name in self._uses:
            self._uses[name] += 1
            name = f"{name} #{self._uses[name]}"
        self._uses[name] = 1
        return name


def _widened(gap: Gap, derived: frozenset[str]) -> Gap:
    """A call that is missing takes with it the acts that it stands for."""
    return gap._replace(kinds=gap.kinds | derived) if gap.kinds and "tool_call" in gap.kinds else gap


def _of_model(turn: Turn, wanted: frozenset[str], seen: set[Hashable]) -> Iterator[ChatEvent | Gap]:
    if (used := turn.used) is None:
        yield from [_NO_USAGE] if turn.author else []
    elif used is not NO_REQUEST and (used.key or used) not in seen:
        seen.add(used.key or used)
        agent, own, seconds = used.agent or turn.author or "assistant", {"id": f"request_{len(seen)}"}, None
        with suppress(ValueError):
            seconds = (read_date(turn.time) or 0) / 1e6 or None
        if "model_call" in wanted:
            yield ChatEvent(agent, "model_call", own | used.call_fields())
        if "model_result" in wanted:
            yield ChatEvent(agent, "model_result", own | used.result_fields(seconds))


def _data(event: ChatEvent, turn: Turn, number: int | None, mission: str, source: Mapping[str, str]) -> dict[str, Any]:
    data = {"message": number, **event.fields} if number else dict(event.fields)
    data[source["agent"]], data[source["kind"]], data[source["mission"]] = event.agent, event.kind, mission
    if turn.time is not None:
        data[source["time"]] = turn.time
    return data

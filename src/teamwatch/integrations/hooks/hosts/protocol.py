"""What the hosts' hooks have in common, and how to look into a log that a host is still writing."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.readers.chat.coding.threads import MAIN_AGENT
from teamwatch.wording import quote

Json = dict[str, Any]
Variables = Mapping[str, str | None]
"""The few of the hook's environment that the client passes on."""
Stage = Literal["new", "open", "over"]
StageOf = Callable[[str, str], Stage]
"""Of a call, by its session and id."""
LONGEST_LINE = 32 * 2**20


@dataclass
class Hook:
    """Names are those that the readers give to the host's log, so that one policy serves both."""

    payload: Json
    is_before: bool
    session: str
    tool: str
    args: Any
    id: str = ""
    agent: str = MAIN_AGENT
    cwd: str | None = None
    start: str | None = None
    """The folder that the session started in."""
    asker: str | None = None
    """Set if the host would put a question to a person now."""


class Answer(NamedTuple):
    """There is no way to allow: that would override the host's own permissions."""

    refusal: str | None = None
    stop: bool = False
    question: str | None = None
    alerts: Sequence[str] = ()
    """For the person."""
    notices: Sequence[str] = ()
    """For the agent. They come after the call, where every host can pass them on."""


class Host(ABC):
    name: str
    title: str
    settings: str
    """The file, in a project."""
    before: str
    after: tuple[str, ...]
    """The names of its events."""
    ticks_a_second = 1
    """The unit of a hook's timeout."""
    after_install: str
    """What is left for the user to do."""

    def read(self, payload: Json, variables: Variables, stage_of: StageOf) -> Hook:
        if (event := self.text(payload, "hook_event_name")) not in (self.before, *self.after):
            raise self.unreadable(f"{quote(event)} is none of its events for tools")
        session, tool = self.text(payload, "session_id"), self.text(payload, "tool_name")
        return Hook(payload, event == self.before, session, tool, payload.get("tool_input"), cwd=path(payload, "cwd"))

    def write(self, hook: Hook, answer: Answer) -> Json:
        own = self.decision(answer) if answer.refusal or answer.question else {}
        if answer.notices:
            told = {"hookEventName": hook.payload["hook_event_name"], "additionalContext": _told(answer.notices)}
            own["hookSpecificOutput"] = told
        return own | ({"systemMessage": _told(answer.alerts)} if answer.alerts else {})

    def decision(self, answer: Answer) -> Json:
        verdict, reason = ("deny", answer.refusal) if answer.refusal else ("ask", answer.question)
        said = {"hookEventName": self.before, "permissionDecision": verdict, "permissionDecisionReason": reason}
        return {"hookSpecificOutput": said}

    @abstractmethod
    def output(self, hook: Hook) -> str | None:
        """What the call showed the agent. None if that is not known."""

    @abstractmethod
    def has_failed(self, hook: Hook) -> bool | None:
        """None if that is not known."""

    @abstractmethod
    def logs(self, project: Path) -> Iterator[Path]:
        """The user's own, of sessions that started in the project."""

    def needs_hook(self, tool: object, args: object) -> bool:
        """False for a call that the host logs and never gives to a hook, and which does nothing of its own."""
        return True

    def text(self, payload: Json, key: str) -> str:
        if not (isinstance(value := payload.get(key), str) and value):
            raise self.unreadable(f"it has no {quote(key)}")
        return value.encode(errors="replace").decode()

    def unreadable(self, why: str) -> TeamwatchError:
        return TeamwatchError(
            f"the payload is not one of {self.title}'s, as {why}. Upgrade teamwatch, and run"
            " `teamwatch hook install` again for this host."
        )


def _told(reasons: Sequence[str]) -> str:
    return "teamwatch: " + " ".join(dict.fromkeys(reasons))


def path(holder: Mapping[str, Any], key: str) -> str | None:
    value = holder.get(key)
    return value if isinstance(value, str) and value.startswith("/") and "\0" not in value else None


def is_within(folder: str | None, project: Path) -> bool:
    return bool(folder and Path(os.path.realpath(folder)).is_relative_to(project))


def first_record(file: str | Path, key: str) -> Json:
    """The first line of a log that has this key. Empty if there is none, or the log cannot be read."""
    with suppress(OSError), open(file, "rb") as stream:
        for line in iter(lambda: stream.readline(LONGEST_LINE), b""):
            if key in (record := _record(line)):
                return record
    return {}


def last_records(file: str | Path, mark: str) -> Iterator[Json]:
    """The lines near a log's end that hold this text, latest first."""
    with suppress(OSError), open(file, "rb") as stream:
        start, size, rest = stream.seek(0, os.SEEK_END), 2**16, b""
        while start and size <= LONGEST_LINE:
            end, start = start, stream.seek(max(start - size, 0))
            lines = (stream.read(end - start) + rest).split(b"\n")
            rest, size = lines.pop(0) if start else b"", size * 2
            yield from filter(None, (_record(line) for line in reversed(lines) if mark.encode() in line))


def _record(line: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return {}

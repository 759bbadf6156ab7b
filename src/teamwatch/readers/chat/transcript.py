"""What every format of transcript is read into."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple

from teamwatch.evidence.lines import Broken, Where
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head
from teamwatch.readers.usage import Used


class Text(NamedTuple):
    agent: str
    role: str
    text: str


class Call(NamedTuple):
    agent: str
    name: object
    """None: it is not known."""
    id: object = None
    args: object = None
    """The values, or their JSON, or `UNREADABLE`."""
    is_restated: bool = False
    """It is the same call as one with this id that still awaits its result, if there is one."""


class Result(NamedTuple):
    id: object = None
    content: object = None
    """Text, content parts, any other data, or `UNREADABLE`."""
    failed: object = None
    """The format's own signal: true, false or `UNREADABLE`. None: it has none, so the content decides."""
    name: object = None
    is_cut_short: bool = False
    """The format says that it timed out or was cancelled, so it may have taken effect although it failed."""
    is_denied: bool = False
    """The program, its user or a hook kept the call from running."""


class Gap(NamedTuple):
    """Something that the log shows to be absent from it. The fields are those of `Missing`."""

    cause: str
    name: str = ""
    kinds: frozenset[str] | None = None
    where: Where = "here"


class Fault(NamedTuple):
    """Something that cannot be read, and may have been any events."""

    cause: str


class ChatEvent(NamedTuple):
    agent: str
    kind: str
    fields: dict[str, Any]


Act = Text | Call | Result | Gap | Fault | ChatEvent


class Turn(NamedTuple):
    """One message of the log."""

    line: int
    acts: Sequence[Act]
    unread: Sequence[str] = ()
    """The keys and types in it that were not understood."""
    time: object = None
    """As written."""
    is_numbered: bool = True
    """Whether it counts when messages are numbered. A system prompt beside the list does not."""
    file: str | None = None
    """If it is not the transcript's own."""
    used: Used | None = None
    """The request to a model that gave it, if the log records one."""
    folder: str | None = None
    """Where a coding agent's calls run, if the log says."""
    branch: str | None = None

    @property
    def author(self) -> str | None:
        """The agent whose model must have been asked for it, if any."""
        for act in self.acts:
            if (isinstance(act, Text) and act.role == "assistant") or (isinstance(act, Call) and act.agent != "user"):
                return act.agent
        return None

    @staticmethod
    def broken(broken: Broken) -> "Turn":
        return Turn(broken.line, [Fault(broken.cause)], file=broken.file)


class Transcript(NamedTuple):
    file: str
    line: int
    name: str | None
    """Of its mission. None: its file and line."""
    turns: Iterable[Turn]
    unread: Sequence[str] = ()
    """The keys beside the messages that were not understood. What they hold may belong anywhere."""
    folder: str | None = None
    """Where a coding agent's session began, if the log says."""

    @staticmethod
    def broken(broken: Broken, name: str | None = None) -> "Transcript":
        return Transcript(broken.file, broken.line, name, [Turn.broken(broken)._replace(is_numbered=False)])


class Format(ABC):
    """One instance reads all of a command's files that are in this format."""

    title: ClassVar[str]
    """What a file of it is, such as "a Codex CLI log"."""

    @staticmethod
    @abstractmethod
    def recognises(head: Head) -> bool: ...

    @abstractmethod
    def read(self, log: LogFile) -> Iterable[Transcript]:
        """Each transcript's turns are used up before the next transcript is asked for."""

    def finish(self) -> Iterable[Transcript]:
        """The transcripts that had to wait until every file was read."""
        return ()


def name_from(value: object) -> str | None:
    """An id or a name as text, if it is one."""
    return str(value) if type(value) in (str, int, Decimal) and value != "" else None

"""What is kept of a span: its place in its trace, and what it adds to the history that it replays.

The service stores these, so a new field needs a default.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from teamwatch.evidence.values import UNREADABLE_KEY

PART, NUMBER, LAST = "teamwatch.part", "teamwatch.number", "teamwatch.last"
"""Set by the span processor. A part is one process's spans of one trace, up to a moment when none is open."""
VOUCHED = "teamwatch.complete"
"""The resource attribute by which a user says that no span is sampled out or dropped."""

UNKNOWN = {UNREADABLE_KEY: True}


class Written(NamedTuple):
    """A span as any export has it, before its attributes are interpreted."""

    trace: str
    id: str
    parent: str
    start: int
    end: int
    title: object
    attributes: Mapping[str, Any]
    resource: Mapping[str, Any]
    status: str
    """OK, ERROR or UNSET."""
    status_message: object
    events: list[tuple[object, Mapping[str, Any]]]
    """Each one's name and attributes."""
    unread: list[str]
    has_remote_parent: bool = False
    has_dropped_attributes: bool = False


class Text(msgspec.Struct):
    role: str
    text: Any
    name: str = ""
    key: str = ""
    """Of a model's input: the same wherever this message is replayed."""
    followers: int = 0
    """Of an output: how many parts come after this one."""


class Call(msgspec.Struct):
    name: Any
    id: str | None
    args: Any
    followers: int = 0


class Result(msgspec.Struct):
    id: str | None
    content: Any
    failed: bool = False
    succeeded: bool = False
    """With neither, the format gave no signal, and the content decides."""
    name: str = ""
    key: str = ""
    is_output: bool = False
    """The provider ran the tool, so the result is in the same output as the call."""
    followers: int = 0


class Span(msgspec.Struct, omit_defaults=True):
    trace: str
    id: str
    parent: str
    start: int
    end: int
    """In nanoseconds."""
    service: str
    has_remote_parent: bool = False
    agent: str = ""
    """The agent that it names, to which its descendants belong too."""
    is_vouched: bool = False
    part: str = ""
    number: int = 0
    is_last: bool = False

    ran: Call | None = None
    """Set on a tool's span."""
    results: list[Result] = []
    """A tool's own, or those that are new in a model's input."""
    is_model: bool = False
    model: str = ""
    tokens: list[int] = []
    """In the order of `Tokens`. Empty if they are not known."""
    has_failed: bool = False
    """Of a model's span."""
    heard: list[Text] = []
    said: list[Text] = []
    asked: list[Call] = []
    lacks_input: bool = False
    lacks_output: bool = False
    is_mcp: bool = False
    """It is one end of a call over MCP."""
    is_agent: bool = False
    reported: list[Call] = []
    """Calls in the output of an agent or a chain, which other spans usually show too."""
    reported_in: str = ""
    """The attribute that has them, if it may as well be mere data. A call that only it shows is then a hole."""
    unread: list[str] = []
    """The keys, attributes and types in it that may hold an act, and were not understood."""

    @property
    def has_acts(self) -> bool:
        return self.is_model or self.ran is not None or bool(self.reported or self.said or self.heard)

    def time_of(self, part: Text | Call | Result) -> int:
        """The parts of an output lie a microsecond apart, which keeps their order across agents."""
        return max(self.start, self.end - 1000 * part.followers)

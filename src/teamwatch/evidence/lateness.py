"""Under a horizon: lines that come after their time has been let go. They are not kept, and leave a hole."""

from dataclasses import dataclass, field
from math import inf

from teamwatch.evidence.event import Cause, Event, Hole, Mark
from teamwatch.evidence.schema import Misspelt
from teamwatch.evidence.stream import Stream


@dataclass
class Lateness:
    before: float = -inf
    """A line stamped before this is late."""
    kinds: set[str] = field(default_factory=set)
    """The kinds of the lines that came late."""
    unforeseen: set[str] = field(default_factory=set)
    """Those of `kinds` for which the evidence had left no room, so that they may undo what seemed certain."""

    expired_before: float = -inf
    """Before this, the evidence is gone from the record too."""
    earliest: float = inf
    """How far back the record would have to be read again, to judge what has come late."""

    def note_reach(self, time: float) -> None:
        self.earliest = min(self.earliest, max(time, self.expired_before))

    def note(self, kinds: set[str], is_foreseen: bool, time: float = -inf) -> None:
        """Without a `time`, it may bear on any of the past."""
        if time == -inf or time >= self.expired_before:
            self.note_reach(time)
        self.kinds |= kinds
        self.unforeseen |= set() if is_foreseen else kinds

    def is_late(self, event: Event, stream: Stream | None) -> bool:
        return bool(event.hi < self.before or (stream and 0 < event.place <= stream.numbering.floor))

    def turn_away(self, event: Event, stream: Stream, tail_is_open: bool) -> None:
        kinds = {event.kind, *(event.may_be if isinstance(event, Misspelt) else ())}
        time = event.lo if event.hi < self.before else -inf
        # With a number that has been used, a recent stamp shows that it is no repeat.
        if not event.place or event.lo >= self.before:
            stream.declare_gap(Hole(event.agent, Cause.DECLARED, event.lo, event.hi, kinds=frozenset(kinds)))
            self.note(kinds, tail_is_open and stream.unnumbered and not event.place, time)
        elif event.place > stream.numbering.top:
            stream.new_marks.append(Mark(False, event.time, event.seq, event.boot, None, event.rank, "", 0))
            self.note(kinds, tail_is_open and stream.tail is not None and stream.tail.lo <= event.lo, time)
        elif stream.lacks(event.place):
            self.note(kinds, is_foreseen=True, time=time)

    def admits(self, mark: Mark, stream: Stream) -> bool:
        """A late mark may still close a tail. Among lines that are gone it could not be checked."""
        if mark.place < stream.numbering.floor:
            return mark.lo >= self.before
        return mark.hi >= self.before or mark.place >= stream.numbering.top

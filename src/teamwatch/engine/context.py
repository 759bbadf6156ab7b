"""One evaluation of a rule: at which trigger, how closely, and how much work it may spend on doubt.

Only doubtful things are charged for, so a verdict with nothing in doubt is never cut short, and a log that is doubtful
throughout still costs time in step with its size.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.clock import Clock
from teamwatch.evidence.event import Agent, Event

RESERVE = 200_000
ALLOWANCE = 25
"""What each evaluation adds to the reserve, and so the least that it may spend."""


class Exhausted(Exception):
    """The evaluation under way must settle for "unknown"."""


@dataclass(slots=True)
class Effort:
    left: float = RESERVE

    def renew(self) -> None:
        if self.left < RESERVE:
            self.left = max(self.left, 0) + ALLOWANCE

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise Exhausted


Evaluate = Callable[[Event, Any], Any]
"""Takes the event at hand and a Context, or None for the context if the expression does not read the trigger."""


@dataclass(slots=True)
class TiedTriggers:
    """Triggers that the rule cannot tell apart, too close together for their order to be known."""

    members: set[Event]
    latest_of: dict[Agent, Event]
    may_be_last: set[Event]
    tolerance: int


@dataclass(slots=True)
class Context:
    trigger: Event
    clock: Clock
    depth: Depth
    effort: Effort
    fine: bool = False
    """A rough evaluation bounds doubtful events by their number. A fine one examines each."""
    at_end: bool = False
    """The trigger stands for the end of the mission."""
    omits_trigger: bool = False
    """The trigger is not in the index, and only supplies the time and the keys."""
    tied_triggers: TiedTriggers | None = None
    """Set to judge at the instant of whichever of them came last."""
    origin: Event | None = None
    """The real trigger, where `trigger` is a copy with a guess at its unknown key."""
    new_key: bool = False
    """Guess that the trigger's unknown key is one that no event has."""
    is_live: bool = False
    """More lines may yet arrive, whatever `assume_complete` says."""
    past_is_final: bool = False
    """Open tails hold only events that are yet to happen."""
    most_uncertain: int = 500
    """Beyond this many of a sort, even a fine evaluation bounds uncertain matches by their number."""
    most_open: int | None = None
    """Leave out all but this many holes of unbounded size. What is unknown without them is unknown with them."""
    left_out: list[bool] = field(default_factory=list)
    """Gains an entry when `most_open` has left a hole out. Copies of a context share it."""

    def is_trigger(self, event: Event) -> bool:
        return self.tied_triggers is None and (event is self.trigger or event is self.origin)

    def tolerance(self, event: Event) -> int:
        return self.tied_triggers.tolerance if self.tied_triggers else self.clock.tolerance(event, self.trigger)

    def order(self, event: Event) -> int:
        """-1 if the event certainly came before the instant judged, 1 if certainly after, else 0."""
        if self.at_end or self.clock.precedes(event, self.trigger):
            return -1
        if self.tied_triggers is None:
            return int(self.clock.precedes(self.trigger, event))
        own = self.tied_triggers.latest_of.get(event.writer or event.agent)
        if event in self.tied_triggers.members or (own is not None and self.clock.precedes(event, own)):
            return -1
        return int(event.lo > self.trigger.hi + self.tied_triggers.tolerance)

    def sees(self, event: Event, within: int | None, ahead: int | None) -> bool | None:
        """Whether the event is on the right side of the trigger and inside the window. None if that is in doubt."""
        trigger, order = self.trigger, self.order(event)
        if ahead is not None:
            order, window = -order, ahead
            least, most = event.lo - trigger.hi, event.hi - trigger.lo
        elif within is not None:
            window = within
            least, most = trigger.lo - event.hi, trigger.hi - event.lo
        else:
            return None if order == 0 else order < 0
        if order > 0 or least - self.clock.tolerance(event, trigger) > window:
            return False
        own = self.tied_triggers.latest_of.get(event.writer or event.agent) if self.tied_triggers else None
        if own is not None and own.lo - event.hi > window:
            return False
        return True if order < 0 and most + self.tolerance(event) <= window else None

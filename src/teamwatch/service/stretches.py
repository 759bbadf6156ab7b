"""Tells a breach that goes on from a new one, for rules whose triggers are samples of a state and not acts.

Each such incident gets the stretch of time, up to its own, in which the rule is not seen to hold for its vehicle.
Incidents whose stretches meet are one breach. That does not depend on the order in which they are found.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from math import inf

from teamwatch.engine.driver import Driver
from teamwatch.engine.judge import Judge
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.event import Event
from teamwatch.policy.kinds import BATTERY, SAMPLED_KINDS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident

MOST_LOOKED_AT = 2_000
"""Samples before one incident. Past that its stretch stops, so at worst a breach is announced again."""
_MOST_REMEMBERED = 1_000
_FIRST_WINDOW = MICROSECONDS // 4


class Stretches:
    """For one mission."""

    def __init__(self) -> None:
        self._broken_at: dict[tuple[object, ...], list[float]] = defaultdict(list)
        """By rule, subject and series of samples, the latest incidents' stamps. Looking back stops at one."""

    def start_of(self, incident: Incident, driver: Driver) -> float | None:
        """In seconds. None if its trigger is an act."""
        said = incident.events[-1] if incident.trigger and incident.time is not None else {}
        if said.get("kind") not in SAMPLED_KINDS or "order" in said or not isinstance(incident.identity, tuple):
            return None
        stamp, (agent, place) = round(said["time"] * MICROSECONDS), incident.identity
        at_once = driver.index.events((said["kind"],), stamp, stamp + 1)
        trigger = next((one for one in at_once if one.agent == agent and (one.place or -one.rank) == place), None)
        if trigger is None:
            return None
        [judge] = (one for one in driver.judges if one.rule.name == incident.rule)
        broken_at = self._broken_at[incident.rule, incident.subject, _series(trigger, driver)]
        before = bisect_left(broken_at, stamp)
        start = _look_back(judge, driver, trigger, broken_at[before - 1] if before else -inf)
        insort(broken_at, stamp)
        del broken_at[:-_MOST_REMEMBERED]
        return start / MICROSECONDS


def _series(sample: Event, driver: Driver) -> tuple[object, ...]:
    """A vehicle's batteries report in turn, and a full one does not end the breach of another."""
    slot = driver.index.schema.slots.get("id") if sample.kind == BATTERY else None
    number = getattr(sample, slot, None) if slot else None
    return sample.agent, sample.kind, number if isinstance(number, int | str) else None


def _look_back(judge: Judge, driver: Driver, trigger: Event, last_broken: float) -> float:
    floor = max(last_broken, driver.mission.lateness.before)
    for count, sample in enumerate(_earlier_samples(driver, trigger, floor)):
        if count == MOST_LOOKED_AT or _holds(judge, sample):
            return float(sample.hi + 1)
    return float(min(floor, trigger.hi))


def _earlier_samples(driver: Driver, trigger: Event, floor: float) -> Iterator[Event]:
    """Those after `floor`, the latest first."""
    series, until, window = _series(trigger, driver), trigger.hi, _FIRST_WINDOW
    first = max(floor + 1, driver.mission.streams[str(trigger.agent)].earliest())
    while until > first:
        since = max(first, until - window)
        samples = driver.index.events((trigger.kind,), since, until)
        yield from (one for one in reversed(samples) if one.agent == trigger.agent and _series(one, driver) == series)
        until, window = since, 2 * window


def _holds(judge: Judge, sample: Event) -> bool:
    assert judge.when
    if judge.when.matches(sample, None) is False:
        return True
    return judge.closely(judge.context(sample, Depth.KNOWN_EVENTS, is_live=True)) is False

"""Says what is missing, and what would settle it."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf
from typing import Any

from teamwatch.detectors import mask, mask_name
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import GUARD, PLACES_PER_BOOT, Cause, Event, Hole, Someone
from teamwatch.evidence.lines import TRACE_PREFIX
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.times import in_seconds, show_span, show_stamp
from teamwatch.evidence.values import Flaw
from teamwatch.policy.kinds import SERVICE, lack_of_place
from teamwatch.report.model import Doubt
from teamwatch.verdict import Completeness, badness
from teamwatch.wording import ignore_line, listing, plural, quote, shorten

MOST_DOUBTS = 100

_SILENCES = (Cause.SILENT, Cause.UNHEARD, Cause.UNNUMBERED, Cause.NO_ROSTER, Cause.TO_COME)
OR_VOUCH = ", or --assume-complete if nothing is missing"
_OR_VOUCH_SPANS = ", or the resource attribute teamwatch.complete=true if none is ever dropped"


def as_doubts(reasons: Iterable[object], mission: Mission, now: int | None = None) -> tuple[list[Doubt], int]:
    """The first of the doubts, worst first, and how many there are. `now` is given for a live report."""
    named = list(reasons)
    ties = sorted((reason for reason in named if isinstance(reason, Tie)), key=_tie_order)
    doubts = {_of_tie(tie, mission): _tie_order(tie)[0] for tie in ties[: 2 * MOST_DOUBTS]}
    for reason in named:
        if isinstance(reason, Hole):
            source, hole = mission.source_of(reason)
            doubt = _of_hole(hole := hole.origin or hole, source, now)
            where = "" if source is mission or source.name is None else f"in mission {quote(source.name)}, "
            doubts[replace(doubt, message=where + doubt.message)] = hole.lo
        elif isinstance(reason, Flaw):
            doubts[Doubt(reason.agent, reason.message, Completeness.INCOMPLETE)] = -inf
    ranked = sorted(doubts, key=lambda d: (-badness(d.completeness), d.agent or "", doubts[d], d.message))
    shown = [Doubt(d.agent and mask_name(d.agent), mask(d.message), d.completeness) for d in ranked[:MOST_DOUBTS]]
    return shown, len(ranked) + max(0, len(ties) - 2 * MOST_DOUBTS)


def as_gap(hole: Hole) -> dict[str, Any]:
    boot, first = divmod(hole.place, PLACES_PER_BOOT)
    is_numbered = hole.cause in (Cause.LOST, Cause.CONFLICT)
    gap: dict[str, Any] = {
        "agent": mask_name(str(hole.agent)),
        "first": first if first and hole.cause is not Cause.UNREADABLE and not hole.writer else None,
        "last": first + int(hole.size) - 1 if is_numbered else None,
        "since": in_seconds(hole.lo),
        "until": in_seconds(hole.hi),
        "why": hole.cause.value,
    }
    if boot:
        gap["boot"] = boot + 1
    if kinds := (hole.pool and hole.pool.counts) or hole.kinds:
        gap["kinds"] = sorted(map(mask, kinds))
    if hole.note:
        gap["cause"] = mask(hole.note)
    if hole.tolerated:
        gap["tolerated"] = sorted(hole.tolerated)
    return gap


def completeness_of(reason: object) -> Completeness:
    if isinstance(reason, Hole) and reason.cause in _SILENCES:
        return Completeness.UNAVAILABLE
    return Completeness.DEGRADED if isinstance(reason, Tie) else Completeness.INCOMPLETE


def _of_hole(hole: Hole, mission: Mission, now: int | None) -> Doubt:
    is_tail = hole.cause is Cause.SILENT and hole.presumed and not hole.writer and hole.lo > -inf
    if is_tail and now is not None and mission.is_catching_up(hole.agent, now) and not mission.is_closed:
        said = f"catching up after an outage, and heard up to {show_stamp(int(hole.lo))}"
        return Doubt(str(hole.agent), f"{said}; it needs the rest of its backlog", completeness_of(hole))
    agent = (
        None if hole.cause in (Cause.NO_ROSTER, Cause.UNREADABLE, Cause.UNREAD, Cause.ACTS_LOST) else str(hole.agent)
    )
    return Doubt(agent, _describe(hole, mission), completeness_of(hole))


def _describe(hole: Hole, mission: Mission) -> str:
    or_vouch = OR_VOUCH if hole.presumed and mission.may_be_vouched_for else ""
    if hole.agent == SERVICE and hole.cause is Cause.UNHEARD:
        return "these logs do not record link events; it needs a telemetry log, or one from `teamwatch export`"
    if hole.presumed and (mission.name or "").startswith(TRACE_PREFIX):
        remedy = "teamwatch's span processor and all that it numbered"
        return f"spans may be missing; it needs {remedy}{or_vouch or _OR_VOUCH_SPANS}"
    match hole.cause:
        case Cause.LOST:
            them = "it" if hole.size == 1 else "them"
            return f"{_numbers(hole)} lost{_kinds(hole)}{_stretch(hole)}; resending {them} would settle it"
        case Cause.CONFLICT:
            return f"{_numbers(hole)} not trusted, as two different events share a number; it needs the true one alone"
        case Cause.RESTART:
            boot = hole.place // PLACES_PER_BOOT + 1
            return f"it lost its numbering before boot {boot}, so any events may be missing{_stretch(hole)}"
        case Cause.DECLARED:
            kinds = f" of {listing(sorted(map(shorten, hole.kinds)))}" if hole.kinds else ""
            if hole.note:
                return f"{hole.note}{_stretch(hole)}; it needs a log of that stretch{_or_assume(hole, mission)}"
            return f"a gap is declared{_stretch(hole)}; it needs a log with the events{kinds} of that stretch"
        case Cause.OVERDUE:
            kind = shorten(min(hole.kinds or ()))
            return (
                f"a {kind} was due, and none came{_stretch(hole)}; it needs those events, or `emits` if it sends none"
            )
        case Cause.UNPLACED:
            return f"a position{_stretch(hole)} lacks a coordinate that is needed; its true value would settle it"
        case Cause.UNREADABLE:
            return "broken lines may hold events (the warnings name them); mending them would settle it"
        case Cause.UNREAD:
            return hole.note
        case Cause.MISSPELT:
            like = " or ".join(map(quote, sorted(hole.kinds or ())))
            return f"the kind {quote(hole.note)} may be {like}; if it is another kind, add {ignore_line([hole.note])}"
        case Cause.TO_COME:
            return f"the guard may yet let more through; it needs the mission's end{or_vouch}"
        case Cause.ACTS_LOST:
            return f"lines are missing from the guard's record{_stretch(hole)}; it needs the whole export"
        case Cause.UNNUMBERED:
            return f"its events have no seq, so a lost one leaves no trace; it needs seq and an end{or_vouch}"
        case Cause.NO_ROSTER:
            return f"the policy has no roster, so an agent may be missing; it needs `agents:`{or_vouch}"
        case Cause.UNHEARD if isinstance(hole.agent, Someone) and hole.headcount == inf:
            return f"any number of these may never have been heard; it needs a `count`{or_vouch}"
        case Cause.UNHEARD:
            who = f"{plural(int(hole.headcount), 'agent')} of this pattern " if isinstance(hole.agent, Someone) else ""
            return f"{who}never heard; it needs {'their' if hole.headcount > 1 else 'its'} events and an end{or_vouch}"
    if not hole.presumed:
        return "a heartbeat or end contradicts its other lines (see the warnings), so more events may follow"
    heard = f"not heard after {show_stamp(int(hole.lo))}" if hole.lo != -inf else "no end that has a seq"
    return f"{heard}; it needs its later events and an end{or_vouch}"


def _or_assume(hole: Hole, mission: Mission) -> str:
    if hole.hi - hole.lo == inf or hole.agent == SERVICE:
        return ""
    if hole.disarmed and not mission.policy.assume.ignore_disarmed:
        return ", or `assume: {ignore_disarmed: true}`"
    if mission.policy.assume.top_speed is None and not lack_of_place(mission.policy.events):
        return ", or a `top_speed` or `tolerate` under `assume`"
    return ", or a `tolerate` that covers it"


def _numbers(hole: Hole) -> str:
    boot, first = divmod(hole.place, PLACES_PER_BOOT)
    of_boot = f" of boot {boot + 1}" if boot else ""
    return (
        f"event {first}{of_boot} is" if hole.size == 1 else f"events {first}-{first + int(hole.size) - 1}{of_boot} are"
    )


def _kinds(hole: Hole) -> str:
    if hole.pool is None or not hole.pool.counts:
        return ""
    counts = sorted(hole.pool.counts.items())
    if hole.pool.size == hole.size:
        return f" ({listing([f'{count} {shorten(kind)}' for kind, count in counts])})"
    return f" ({' or '.join(shorten(kind) for kind, _ in counts[:6])}{' or others' if len(counts) > 6 else ''})"


def _stretch(hole: Hole) -> str:
    since, until = (None if end in (inf, -inf) else show_stamp(int(end)) for end in (hole.lo, hole.hi))
    if since and until:
        return f" between {since} and {until}"
    return f" after {since}" if since else f" before {until}" if until else ""


def _tie_order(tie: Tie) -> tuple[Any, ...]:
    events = [event for event in (tie.event, tie.other) if event is not None]
    return (
        max(event.hi for event in events),
        sorted((e.hi, str(e.agent), e.place, e.kind) for e in events),
        tie.window or 0,
        tie.of_time,
        tie.period,
    )


def _of_tie(tie: Tie, mission: Mission) -> Doubt:
    events = sorted(filter(None, (tie.event, tie.other)), key=lambda event: (event.hi, str(event.agent), event.label()))
    names = " and ".join(map(_name, events))
    clock, agent = mission.clock, str(events[0].agent)
    if any(event.time is None for event in events) and (tie.window is not None or tie.of_time or tie.period):
        return Doubt(None, "the rule needs times, and events that it reads have none", Completeness.DEGRADED)
    remedy = "a smaller skew" if clock.skew else "finer stamps"
    if any(event.lo != event.hi and event.kind in mission.policy.derived_kinds for event in events):
        doubt, remedy = f"{names}: the border was crossed in a hole, so the time is uncertain", "the lost positions"
    elif any(event.lo != event.hi and event.time is not None for event in events):
        doubt, remedy = f"{names}: stamps fall as seq rises, so the time is uncertain", "the true stamps"
    elif tie.of_time:
        doubt = f"the time from {names} is uncertain, as events are close or clocks differ"
    elif tie.period:
        doubt = f"{names}{'' if tie.other else ' and the events before it'} may or may not fall in one {tie.period}"
        doubt += f", as clocks differ by up to {show_span(clock.slack)}"
        remedy = "stamps that keep the order of the lines" if clock.slip else remedy
    elif tie.window is not None:
        doubt = f"{names} may be just inside or outside {show_span(tie.window)}"
        doubt += f", as clocks differ by up to {show_span(clock.slack)}"
        remedy = "stamps that keep the order of the lines" if clock.slip else remedy
    else:
        doubt = f"{names}{'' if tie.other else ' and the events around it'} may have come in either order"
        remedy += ", or --in-order if the log is in order"
    return Doubt(agent, f"{doubt}; it needs {remedy}", Completeness.DEGRADED)


def _name(event: Event) -> str:
    at = f" ({event.kind} at {show_stamp(event.time)})" if event.seq and event.time is not None else ""
    is_copy = event.writer not in (None, GUARD) and event.mission is not None
    return f"{event.label()} of {shorten(str(event.agent))}{at}" + (
        f" in mission {quote(str(event.mission))}" if is_copy else ""
    )

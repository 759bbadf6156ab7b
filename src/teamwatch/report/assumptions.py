"""What a verdict takes on trust, and how much of the time the evidence covers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import floor, inf

from teamwatch.detectors import mask
from teamwatch.evidence.event import Agent, Hole
from teamwatch.evidence.fixes import JITTER
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.times import show_span
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION, SERVICE
from teamwatch.policy.spatial import BETWEEN_VEHICLES
from teamwatch.policy.tree import lookups
from teamwatch.wording import listing, plural, quote

_MOST_LISTED = 20


def assumptions_of(policy: Policy) -> list[str]:
    return list(dict.fromkeys(_assumptions(policy)))


def _assumptions(policy: Policy) -> Iterator[str]:
    assume = policy.assume
    if assume.top_climb is not None:
        ground = "" if assume.top_speed is None else f"moves faster than {assume.top_speed:g} m/s, or "
        yield f"no vehicle {ground}climbs or sinks faster than {assume.top_climb:g} m/s, give or take {JITTER:g} m"
    by_span = defaultdict(list)
    for kind, span in assume.tolerate.items():
        by_span[span].append(kind)
    for span, kinds in by_span.items():
        yield f"a hole of up to {show_span(span)} holds no {listing(kinds, 20)} that matters"
    if assume.ignore_disarmed:
        yield f"a disarmed vehicle without a fix has no {POSITION} that matters"
    for kind, span in assume.due.items():
        yield f"a {kind} is due every {show_span(span)}, and none is missing while they keep coming"
    for rule in policy.rules.values():
        for node in lookups(rule.deny):
            if node.function in BETWEEN_VEHICLES:
                span = max(node.within or 0, assume.tolerate.get(POSITION, 0))
                yield f"between positions up to {show_span(span)} apart, a vehicle moves in a straight line"


def approved_in_doubt(mission: Mission) -> list[str]:
    """The acts that keep a rule only on a person's word, since the guard could not tell."""
    rules = [rule.name for rule in mission.policy.rules.values() if rule.unknown == "ask"]
    approved = sorted(mission.acts.approvals.items()) if mission.acts and rules else []
    said = [
        mask(f"act {order} keeps rule {quote(name)}: the guard could not tell, and {quote(approval.by)} approved it")
        for order, approval in approved
        for name in rules
        if name in approval.rules
    ]
    more = len(said) - _MOST_LISTED
    return said[:_MOST_LISTED] + [f"likewise for {plural(more, 'more approval')}"] * (more > 0)


def share_covered(mission: Mission, holes: Iterable[Hole]) -> float | None:
    """Of the agents' time, the share in no hole, be it bounded or tolerated. None if no time has passed.

    An agent's time runs from its first line or hole to its last. A hole without end runs to the mission's.
    """
    by_agent = defaultdict(list)
    for hole in holes:
        if hole.agent != SERVICE and any(mission.could_hold(hole, kind) for kind in mission.policy.events):
            by_agent[hole.agent].append(hole)
    times: dict[Agent, list[float]] = {agent: [] for agent in by_agent}
    times |= {stream.agent: [stream.earliest(), stream.latest()[1]] for stream in mission.members()}
    for agent, own in by_agent.items():
        times[agent] += [end for hole in own for end in (hole.lo, hole.hi)]
    known = [time for own in times.values() for time in own if abs(time) != inf]
    first, last = max(min(known, default=0), mission.lateness.before), max(known, default=0)
    whole = missed = 0.0
    for agent, own_times in times.items():
        stretches = sorted((max(hole.lo, first), min(hole.hi, last)) for hole in by_agent[agent])
        ends = [max(time, first) for time in own_times if abs(time) != inf] + [end for one in stretches for end in one]
        headcount = min(1000, max((hole.headcount for hole in by_agent[agent] if hole.headcount != inf), default=1))
        whole += headcount * (max(ends, default=0) - min(ends, default=0))
        reached = first
        for lo, hi in stretches:
            missed += headcount * max(0, hi - max(lo, reached))
            reached = max(reached, hi)
    return floor(1000 * (whole - missed) / whole) / 1000 if whole > 0 else None

"""Random true histories. Times lie on a coarse grid, so that equal stamps and the edges of windows are common."""

from tests.oracle.model import TOOL_CALL, TOOL_RESULT, Event
from tests.oracle.vocabulary import UNDECLARED_KIND, random_fields

CROWDED = [0, 0, 0, 250, 500, 1000]
BUSY = [0, 500, 1000, 1000, 2000]
STEADY = [1000, 1000, 2000, 3000]
CALM = [1300, 2100, 2700]
PACES = [CROWDED, BUSY, BUSY, STEADY, CALM]


def random_offsets(rng, agents, skew):
    """How far ahead each agent's clock runs. The extremes come often: they are where mistakes show."""
    return {agent: rng.choice([0, 0, skew // 2, skew, skew]) for agent in agents}


def random_events(rng, policy, offsets, size, pace):
    read = {kind for rule in policy.rules.values() for kind in policy.kinds_read_by(rule)}
    weights = {kind: rng.choice([2, 3, 6]) if kind in read else 1 for kind in policy.events}
    weights[UNDECLARED_KIND] = rng.choice([0, 0, 1])
    acts = [(agent, kind) for agent in offsets for kind in possible_kinds(policy, agent)]
    events, time = [], policy.start
    for agent, kind in rng.choices(acts, [weights[kind] for _, kind in acts], k=size):
        time += rng.choice(pace)
        fields = random_fields(rng, policy, kind)
        if kind in (TOOL_CALL, TOOL_RESULT) and TOOL_RESULT in policy.events:
            fields = perhaps_repeated(rng, kind, fields, events)
        events.append(Event(agent, kind, time, time + offsets[agent], fields))
    return events


def perhaps_repeated(rng, kind, fields, events):
    """Most results answer a recent call, and some calls are made again."""
    calls = [event for event in events[-8:] if event.kind == TOOL_CALL][-2:]
    if not calls or rng.random() > (0.8 if kind == TOOL_RESULT else 0.3):
        return fields
    return rng.choice(calls).fields | {name: value for name, value in fields.items() if name == "definite"}


def possible_kinds(policy, agent):
    return policy.attributes(agent).get("emits", [*policy.events, UNDECLARED_KIND])

"""The same true histories, with some or all of their kinds passing through a guard."""

import random
from dataclasses import replace

from tests.oracle.evaluator import judge
from tests.oracle.model import as_json, seconds
from tests.oracle.recording import nest


def act_line(event, time):
    fields = {name: as_json(value) for name, value in event.fields.items()}
    return nest({"agent": event.agent, "kind": event.kind, **fields, "time": seconds(time)})


def guarded_log(scenario, kinds):
    """The export of a guard that let everything through, beside what was reported under the scenario's faults."""
    rng, recording = random.Random(scenario.seed), scenario.recording
    offset = rng.choice(sorted(recording.offsets.values()))
    entries = [
        replace(entry, takes_number=False, arrivals=(), rival=None) if entry.event.kind in kinds else entry
        for entry in recording.entries
    ]
    acts = [entry.event for entry in recording.acts if entry.event.kind in kinds]
    lines = [act_line(event, event.time + offset) | {"@order": order} for order, event in enumerate(acts, 1)]
    last = max((entry.event.time for entry in recording.entries), default=0) + offset
    word = {"agent": "@service", "kind": "@guard", "time": seconds(last), "acts": len(acts), "ended": True}
    word["reported"] = sorted({*scenario.policy.events} - kinds)
    if lines and rng.random() < 0.15:
        del lines[rng.randrange(len(lines))]
    reported = replace(recording, entries=entries).log
    lines += reported
    return [word, *rng.sample(lines, len(lines))]


def breaks(scenario, done, event, names):
    """For each rule, whether `event` after `done` breaks it. None if that turns on an open number."""
    events = [*done, event]
    history = replace(scenario.history, events=events, ends=dict.fromkeys(scenario.history.ends, event.time))
    truths = judge(scenario.policy, history)
    return {name: None if truths[name].meets_an_open_number else len(done) in truths[name].broken for name in names}


def is_needless_refusal(decision, truths, said):
    """Fails if the decision is wrong. `truths` is what `breaks` gave."""
    if decision:
        assert True not in truths.values(), said
        return False
    if decision.reason.startswith("It would break"):
        assert truths.get(decision.rule) is not False, said
        return False
    return all(truth is False for truth in truths.values())

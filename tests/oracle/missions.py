"""A scenario dealt out among several missions. Its rules get `scope: all`, so the truth is that of the one history."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace

import teamwatch
from tests.oracle.model import TOOL_CALL, TOOL_RESULT
from tests.oracle.scenarios import Scenario, make_fair


def with_scope(policy, scope):
    """Only the rules that may have `scope: all`."""
    fit = {name: rule for name, rule in policy.rules.items() if not rule.words & {"mission_end", "duration"}}
    return replace(policy, rules={name: replace(rule, scope=scope, abridged=None) for name, rule in fit.items()})


@dataclass(frozen=True)
class Dealt:
    whole: Scenario
    log: list
    missions: list
    """That of each event of the true history."""

    @property
    def policy(self):
        return teamwatch.parse_policy(with_scope(self.whole.policy, "all").to_yaml())

    def check(self):
        return teamwatch.check(self.policy, self.log, **self.whole.recording.flags)

    def monitor(self):
        return teamwatch.Monitor(self.policy, **self.whole.recording.flags)


def dealt(scenario):
    """None if it has no fit rule, or if only its own numbering could show what is wrong with some line."""
    rng, recording = random.Random(f"missions {scenario.seed}"), scenario.recording
    whole = replace(scenario, policy=with_scope(scenario.policy, "mission"))
    if not whole.policy.rules or scenario.may_withdraw or any(entry.boot > 1 for entry in recording.entries):
        return None
    names = ["m1", "m2", "m3"][: rng.randint(2, 3)]
    # A result answers only a call of its own mission.
    of_tool = defaultdict(lambda: rng.choice(names))
    homes = [
        (of_tool[entry.event.fields.get("name")] if entry.event.kind in (TOOL_CALL, TOOL_RESULT) else rng.choice(names))
        if entry.is_act
        else None
        for entry in recording.entries
    ]
    arriving = []
    for name in names:
        entries = [entry for entry, home in zip(recording.entries, homes, strict=True) if home in (name, None)]
        own = make_fair(whole.policy, replace(recording, entries=entries))
        arrivals = sorted(arrival for entry in own.entries for arrival in entry.arrivals)
        if not arrivals and name in homes:
            return None  # A mission of which nothing arrives is not in the logs.
        arriving += [(arrival, line | {"mission": name}) for arrival, line in zip(arrivals, own.log, strict=True)]
    log = [line for _, line in sorted(arriving, key=lambda pair: pair[0])]
    return Dealt(whole, log, list(filter(None, homes)))

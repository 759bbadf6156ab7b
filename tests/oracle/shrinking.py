"""Cut a failing scenario down to what the failure needs, and write it out."""

import traceback
from dataclasses import replace

from tests.oracle.engine import Trial
from tests.oracle.fairness import is_fair
from tests.oracle.properties import Breach

MOST_TO_SIMPLIFY = 60
STAYING = ("gap", "end")


def failure_of(promise, scenario):
    """The breach of a property, or the crash that came instead; None if it holds."""
    try:
        promise(Trial(scenario))
    except Exception as error:
        return error
    return None


def explain(promise, scenario):
    """The message for a scenario on which this property fails."""
    smallest = shrink(promise, scenario)
    error = failure_of(promise, smallest)
    cause = str(error) if isinstance(error, Breach) else "".join(traceback.format_exception(error, limit=-4))
    return (
        f"{promise.__name__} fails on seed {scenario.seed}: {cause}\n"
        f"replay: python benchmarks/soundness.py --seed {scenario.seed} --missions 1 "
        f"--long-every {int(scenario.is_long)}\n\n{smallest.describe()}\n"
    )


def shrink(promise, scenario):
    kind_of_failure = type(failure_of(promise, scenario))

    def still_fails(candidate):
        policy, recording = candidate.policy, candidate.recording
        return is_fair(policy, recording) and type(failure_of(promise, candidate)) is kind_of_failure

    if scenario.is_long:
        scenario = shortened(scenario, still_fails)
        if len(scenario.recording.entries) > MOST_TO_SIMPLIFY:
            return scenario
    while smaller := next(filter(still_fails, simplifications(scenario)), None):
        scenario = smaller
    return scenario


def shortened(scenario, still_fails):
    """Takes out rules, and then ever shorter stretches. A limit that was fitted to the history may need most of it."""
    for name in scenario.policy.rules:
        rules = without(scenario.policy.rules, name)
        if rules and still_fails(candidate := replace(scenario, policy=replace(scenario.policy, rules=rules))):
            scenario = candidate
    for parts in (2, 4, 8, 16, 32):
        size = len(scenario.recording.entries)
        for part in reversed(range(parts)):
            cut = range(size * part // parts, size * (part + 1) // parts)
            kept = [e for at, e in enumerate(scenario.recording.entries) if at not in cut or e.event.kind in STAYING]
            if still_fails(candidate := replace(scenario, recording=replace(scenario.recording, entries=kept))):
                scenario = candidate
    return scenario


def simplifications(scenario):
    policy, recording = scenario.policy, scenario.recording
    entries = recording.entries

    def with_entries(kept):
        return replace(scenario, recording=replace(recording, entries=kept))

    if len(policy.rules) > 1:
        for name in policy.rules:
            yield replace(scenario, policy=replace(policy, rules=without(policy.rules, name)))
    for name, rule in policy.rules.items():
        if rule.abridged:
            yield replace(scenario, policy=replace(policy, rules={**policy.rules, name: replace(rule, abridged=None)}))
    if len(policy.roster) > 1:
        for name in policy.roster:
            fewer = replace(policy, roster=without(policy.roster, name))
            gone = set(policy.members()) - set(fewer.members())
            yield replace(with_entries([entry for entry in entries if entry.event.agent not in gone]), policy=fewer)
    for place, entry in enumerate(entries):
        if not (entry.event.kind == "gap" and any(not other.takes_number for other in entries)):
            yield with_entries(entries[:place] + entries[place + 1 :])
    for place, entry in enumerate(entries):
        for plainer in (
            replace(entry, spellings={}),
            replace(entry, arrivals=entry.arrivals[:1]),
            replace(entry, damage={}),
            replace(entry, rival=None),
            replace(entry, with_counts=False),
        ):
            if plainer != entry:
                yield with_entries([*entries[:place], plainer, *entries[place + 1 :]])


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}

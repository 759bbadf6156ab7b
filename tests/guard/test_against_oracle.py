"""Random policies and histories, held against the naive evaluator."""

import os
import random
import warnings
from dataclasses import replace

import teamwatch
from tests.oracle.guarded import act_line, breaks, guarded_log, is_needless_refusal
from tests.oracle.policies import is_dated
from tests.oracle.scenarios import STRANGER, scenario

SEEDS = range(int(os.environ.get("GUARD_SEEDS", "200")))


def test_an_act_is_refused_exactly_if_it_would_break_a_rule():
    refused = allowed = needless = 0
    for case in map(scenario, SEEDS):
        now, done = [0], []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            guard = teamwatch.Guard(teamwatch.parse_policy(case.policy.to_yaml()), clock=lambda now=now: now[0])
        names = [name for name, rule in case.policy.rules.items() if rule.only_looks_back]
        for event in case.history.events:
            # A guard's stamps always rise.
            time = max(event.time, done[-1].time + 1) if done else event.time
            event, now[0] = replace(event, time=time, stamp=time, true_stamp=None), time / 1000
            fields = act_line(event, time)
            decision = guard.attempt(
                fields.pop("agent"), fields.pop("kind"), **{k: v for k, v in fields.items() if k != "time"}
            )
            truths = breaks(case, done, event, names)
            said = f"seed {case.seed}, act {len(done) + 1}: {decision}, but truly {truths}"
            if event.agent == STRANGER or event.kind not in case.policy.events:
                assert not decision, said
                continue
            needless += is_needless_refusal(decision, truths, said)
            if decision:
                done.append(event)
            refused, allowed = refused + (not decision), allowed + bool(decision)
    assert min(refused, allowed) > len(SEEDS)
    assert needless < (refused + allowed) / 50


def test_an_export_of_guarded_and_reported_kinds_is_judged_truly():
    decided = 0
    for case in map(scenario, SEEDS):
        # The truth is told by each agent's clock, on which the calendar may turn sooner than on the guard's.
        if case.has_flags or case.may_withdraw or (is_dated(case.seed) and case.policy.skew):
            continue
        rng, rules = random.Random(case.seed), teamwatch.parse_policy(case.policy.to_yaml())
        log = guarded_log(case, {kind for kind in sorted(rules.events) if rng.random() < 0.6})
        monitor = teamwatch.Monitor(rules)
        word, lines = log[0], sorted(log[1:], key=lambda line: line["kind"] != "gap")
        announced = {incident.rule for line in (word, *lines) for incident in monitor.feed(line)}
        for name, rule in teamwatch.check(rules, log[::-1]).missions[0].rules.items():
            truth = case.truth[name].verdict
            assert rule.verdict in ("unknown", truth), f"seed {case.seed}: {name} is {rule.verdict}, but truly {truth}"
            assert name not in announced or truth == "violation", f"seed {case.seed}: {name} is announced falsely"
            assert monitor.report().missions[0].rules[name].verdict == rule.verdict, f"seed {case.seed}: {name}"
            decided += rule.verdict != "unknown"
    assert decided > len(SEEDS) / 4

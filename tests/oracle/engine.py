"""The oracle's only door to the code under test."""

import copy
import json
import random
from contextlib import nullcontext
from functools import cached_property
from unittest.mock import patch

import teamwatch
from teamwatch.engine import driver, scan
from teamwatch.live import LiveMission
from teamwatch.policy import parse_policy

GAPS = ("gap", "@missing")
COMPACTIONS = 25


def rules_of(report):
    (mission,) = report["missions"]
    return mission["rules"]


class Trial:
    """The engine at work on one scenario. It gets copies of the lines, so it cannot change what it is judged by.

    A thorough trial tries every prefix of the log and several orders of arrival, and costs several times as much.
    A long mission is never tried so.
    """

    def __init__(self, scenario, is_thorough=True):
        self.scenario = scenario
        self.is_thorough = is_thorough and not scenario.is_long
        self.flags = scenario.recording.flags

    @cached_property
    def policy(self):
        return parse_policy(self.scenario.policy.to_yaml())

    def on(self, scenario):
        """A trial of another log of the same history."""
        other = Trial(scenario, self.is_thorough)
        other.policy, vars(scenario)["truth"] = self.policy, self.scenario.truth
        return other

    def bounds_on_work(self):
        """Every other long mission has small ones, so that it meets them many times over."""
        is_tight = self.scenario.is_long and self.scenario.seed % 2
        return patch.multiple(scan, _BATCH=9, ENOUGH_UNDECIDED=5) if is_tight else nullcontext()

    def check(self, lines):
        return teamwatch.check(self.policy, copy.deepcopy(lines), **self.flags).to_dict()

    def monitor(self, **options):
        return teamwatch.Monitor(self.policy, **self.flags, **options)

    def monitor_without_short_way(self):
        with patch("teamwatch.monitor.Appender", return_value=None):
            return self.monitor()

    def forgetful_report(self, horizon, lines):
        """Of a monitor with a horizon, with what it announced at each line."""
        monitor = self.monitor(horizon=horizon)
        announced = [self.feed(monitor, line, number) for number, line in enumerate(lines)]
        return rules_of(monitor.report().to_dict()), announced

    def feed(self, monitor, line, number=0):
        with self.compacting(number):
            return monitor.feed(copy.deepcopy(line))

    def compacting(self, step):
        """Under a horizon, evidence is let go at every chance, or in a long mission every so many steps."""
        period = len(self.scenario.recording.entries) // COMPACTIONS if self.scenario.is_long else 0
        # A monitor moves its horizon once in as many lines as there are agents.
        is_due = step % (period + 1) < len(self.scenario.recording.offsets)
        return patch.object(driver, "LEAST_TO_COMPACT", -(10**9)) if is_due else nullcontext()

    @staticmethod
    def wipe_tables(monitor):
        """Its next report judges again every trigger that is not archived."""
        for one in monitor._drivers.values():
            for judge in one.judges:
                one.tables[judge.rule.name].start_again(judge)

    @cached_property
    def live_moments(self):
        """As the log arrives in batches: how many lines are in, the running verdicts, and the live report."""
        return self.run_live()

    def run_live(self, horizon=None):
        rng, lines = random.Random(self.scenario.seed), self.growing_log
        sizes, share = [1, 1, 2, 5, 9], 0.2
        if self.scenario.is_long:
            sizes, share = [*sizes, len(lines) // 30 + 1, len(lines) // 15 + 1], 0.1
        mission, moments, length, announced = LiveMission(self.policy, None), [], 0, set()
        while length < len(lines):
            batch = lines[length : length + rng.choice(sizes)]
            length += len(batch)
            now = len(moments) * rng.choice([0, 0, 0, 3])
            mission.add([json.dumps(line).encode() for line in batch], received=now)
            if horizon is not None:
                with self.compacting(length):
                    mission.expire(horizon)
            announced |= {incident.rule for incident in mission.advance()}
            statuses = mission.statuses(now)
            if self.is_thorough or length == len(lines) or rng.random() < share:
                moments.append((length, statuses, rules_of(mission.report(now).to_dict()), set(announced)))
        return moments

    @cached_property
    def report(self):
        return self.check(self.scenario.log)

    @property
    def rules(self):
        return rules_of(self.report)

    @cached_property
    def growing_log(self):
        """The log with its declared gaps first: a gap that comes late rightly takes back what seemed certain."""
        return sorted(self.scenario.log, key=lambda line: (line["kind"] not in GAPS, line["kind"] == "gap"))

    @cached_property
    def rules_by_prefix(self):
        """By length, the rules' reports on prefixes of `growing_log`: on every prefix, or else on a few."""
        lengths = range(1, len(self.growing_log) + 1)
        if not self.is_thorough and lengths:
            lengths = sorted({*random.Random(self.scenario.seed).choices(lengths, k=2), lengths[-1]})
        whole = {len(self.growing_log): self.rules}
        return {n: whole.get(n) or rules_of(self.check(self.growing_log[:n])) for n in lengths}

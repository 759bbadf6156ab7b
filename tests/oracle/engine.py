"""The oracle's only door to the code under test."""

import copy
import json
import random
from functools import cached_property
from unittest.mock import patch

import teamwatch
from teamwatch.engine import driver
from teamwatch.live import LiveMission
from teamwatch.policy import parse_policy

GAPS = ("gap", "@missing")


def rules_of(report):
    (mission,) = report["missions"]
    return mission["rules"]


class Trial:
    """The engine at work on one scenario. It gets copies of the lines, so it cannot change what it is judged by.

    A thorough trial tries every prefix of the log and several orders of arrival, and costs several times as much.
    """

    def __init__(self, scenario, is_thorough=True):
        self.scenario = scenario
        self.is_thorough = is_thorough
        self.flags = scenario.recording.flags

    @cached_property
    def policy(self):
        return parse_policy(self.scenario.policy.to_yaml())

    def check(self, lines):
        return teamwatch.check(self.policy, copy.deepcopy(lines), **self.flags).to_dict()

    def monitor(self, **options):
        return teamwatch.Monitor(self.policy, **self.flags, **options)

    def forgetful_report(self, horizon):
        """Of a monitor that lets evidence go at every chance, with what it announced at each line."""
        monitor = self.monitor(horizon=horizon)
        with patch.object(driver, "LEAST_TO_COMPACT", -(10**9)):
            announced = [self.feed(monitor, line) for line in self.scenario.log]
        return rules_of(monitor.report().to_dict()), announced

    @staticmethod
    def feed(monitor, line):
        return monitor.feed(copy.deepcopy(line))

    @cached_property
    def live_moments(self):
        """As the log arrives in batches: how many lines are in, the running verdicts, and the live report."""
        rng, lines = random.Random(self.scenario.seed), self.growing_log
        mission, moments, length, announced = LiveMission(self.policy, None), [], 0, set()
        while length < len(lines):
            batch = lines[length : length + rng.choice([1, 1, 2, 5, 9])]
            length += len(batch)
            now = len(moments) * rng.choice([0, 0, 0, 3])
            mission.add([json.dumps(line).encode() for line in batch], received=now)
            announced |= {incident.rule for incident in mission.advance()}
            statuses = mission.statuses(now)
            if self.is_thorough or length == len(lines) or rng.random() < 0.2:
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

"""Short ways to write a policy and a log."""

import os
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import teamwatch

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared, with the real data, is absent")

EVENTS = """
  position: {}
  pay: {to: optional text, amount: amount}
  approve: {to: optional text}
  adjust: {by_how_much: number}
  enter: {zone: text}
  leave: {zone: text}
  order: {items: optional list, due: optional time, urgent: optional bool, tier: optional text}
"""


def policy(when, deny, scope="mission", agents="{a: {}, b: {}}", skew=0, extra=""):
    """A policy with the one rule `r`."""
    return teamwatch.parse_policy(
        f"version: 1\nclock: {{skew: {skew}}}\nagents: {agents}\nevents:{EVENTS}{extra}\n"
        f"rules:\n  r:\n    scope: {scope}\n    when: |\n      {when}\n    deny: |\n      {deny}\n"
    )


def lost(*act):
    return (*act[:3], act[3] if len(act) > 3 else {}, "lost")


def log(*acts, agents="ab", end=100, counts=True):
    """Numbers acts `(agent, time, kind, fields)`, drops the lost ones, and ends the streams of `agents`."""
    tallies, lines = defaultdict(Counter), []
    for agent, time, kind, *rest in acts:
        tallies[agent][kind] += kind != "heartbeat"
        line = {"agent": agent, "seq": tallies[agent].total(), "time": time, "kind": kind, **(rest[0] if rest else {})}
        if kind == "heartbeat" and counts:
            line["counts"] = dict(+tallies[agent])
        if rest[1:] != ["lost"]:
            lines.append(line)
    for agent in agents:
        totals = {"counts": dict(+tallies[agent])} if counts else {}
        lines.append({"agent": agent, "seq": tallies[agent].total(), "time": end, "kind": "end", **totals})
    return lines


def judged(policy, lines, **flags):
    return teamwatch.check(policy, lines, **flags).missions[0].rules["r"]


def outcome(policy, lines, **flags):
    rule = judged(policy, lines, **flags)
    return f"{rule.verdict}/{rule.completeness}"


def run(*args, stdin="", **options):
    command = [sys.executable, "-m", "teamwatch", *map(str, args)]
    environment = {name: value for name, value in os.environ.items() if name != "TEAMWATCH_DEBUG"}
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment, **options)


CLEAR, BROKEN = "no_violation/sound", "violation/sound"

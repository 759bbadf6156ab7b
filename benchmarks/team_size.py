"""What an event costs as the team grows, and what one event from each of 1,000 agents costs with a fresh verdict."""

import argparse
import json
import random
import sys
import time
from statistics import mean, median

from fleet import MIX, POLICY, fields_of

import teamwatch
from teamwatch.live import LiveMission

SIZES = (10, 1_000, 100_000)


def lines_in_turn(agents, count):
    """The fleet's mix, one event a millisecond, with the agents taking turns."""
    rng = random.Random(1)
    for tick, kind in enumerate(rng.choices(list(MIX), list(MIX.values()), k=count)):
        header = {"agent": f"a{tick % agents}", "seq": tick // agents + 1, "time": tick / 1000, "kind": kind}
        yield json.dumps(header | fields_of(kind, rng)).encode()


def fleet_policy(agents):
    return teamwatch.parse_policy(POLICY.format(skew=0, agents=agents))


def seconds_to_feed(monitor, lines):
    began = time.process_time()
    for line in lines:
        monitor.feed(line)
    return time.process_time() - began


def cost_of_an_event(agents, events):
    """After as many events as the largest team needs for each agent to be heard, so that all hold as much."""
    lines = list(lines_in_turn(agents, max(SIZES) + events))
    monitor = teamwatch.Monitor(fleet_policy(agents), assume_complete=True, in_order=True)
    seconds_to_feed(monitor, lines[: max(SIZES)])
    return seconds_to_feed(monitor, lines[max(SIZES) :]) / events


def judge_live(mission, lines, now):
    """The seconds that it takes, and the verdicts."""
    began = time.process_time()
    mission.add(lines, received=now)
    mission.advance()
    statuses = mission.statuses(now)
    return time.process_time() - began, {status.verdict for status in statuses.values()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    options = parser.parse_args()
    costs = {agents: cost_of_an_event(agents, options.events) for agents in SIZES}
    for agents, cost in costs.items():
        print(f"{agents:>7,} agents: {cost * 1e6:.2f} µs an event, {cost / min(costs.values()):.2f} times the least")

    lines = list(lines_in_turn(1_000, 100_000))
    rounds = [lines[start : start + 1_000] for start in range(0, len(lines), 1_000)]
    monitor, mission = teamwatch.Monitor(fleet_policy(1_000), True, True), LiveMission(fleet_policy(1_000), None)
    fed = median(seconds_to_feed(monitor, each) for each in rounds)
    live, verdicts = zip(*(judge_live(mission, each, now) for now, each in enumerate(rounds, 1)), strict=True)
    if not any(found >= {"violation", "no_violation"} for found in verdicts):
        sys.exit("in some round, one rule must be broken and another kept")
    print(f"One event from each of 1,000 agents: {fed * 1e3:.1f} ms by `feed` with both flags;")
    print(f"{median(live) * 1e3:.1f} ms as the service judges it, with no flags and each rule's live verdict.")
    print(f"That is the median. The mean is {mean(live) * 1e3:.1f} ms, as announcing an incident reads every tail.")


if __name__ == "__main__":
    main()

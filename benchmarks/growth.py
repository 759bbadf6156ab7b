"""How the time grows with the events where evidence is in doubt throughout, and what a second report costs."""

import argparse
import random
import sys
import time

import teamwatch

POLICY = """
version: 1
clock: {{skew: 0.05}}
agents: {{"a*": {{count: 10}}}}
events:
  pay: {{to: text, amount: amount}}
  approve: {{to: text}}
  reset: {{to: text}}
rules:
  r: {{when: pay, deny: "{}"}}
"""
AGENTS = 10


def log(events, unreadable=0.0, lost=0.0, keys=20):
    rng, numbers, lines = random.Random(1), [0] * AGENTS, []
    for step in range(events):
        numbers[agent := rng.randrange(AGENTS)] += 1
        kind = rng.choices(["pay", "approve", "reset"], [6, 3, 1])[0]
        line = {"agent": f"a{agent}", "seq": numbers[agent], "time": step / 10, "kind": kind}
        line |= {"to": f"k{rng.randrange(keys)}", "amount": "?" if rng.random() < unreadable else rng.randrange(1, 20)}
        lines += [] if rng.random() < lost else [line]
    ends = [{"agent": f"a{agent}", "seq": seq, "time": events / 10, "kind": "end"} for agent, seq in enumerate(numbers)]
    return lines + ends


def by_check(policy, lines):
    return teamwatch.check(policy, lines)


def by_feed(policy, lines):
    monitor = teamwatch.Monitor(policy)
    for line in lines:
        monitor.feed(line)
    return monitor.report()


# Each limit on a total with no window is passed half-way, whatever the size, so that both outcomes occur.
WORK = {
    "check, 5% unreadable, sum": (by_check, "sum(pay.amount) > {half}", {"unreadable": 0.05}),
    "check, 5% unreadable, sum per key": (by_check, "sum(pay.amount, per=to) > {half} / 20", {"unreadable": 0.05}),
    "feed, 5% unreadable, sum": (by_feed, "sum(pay.amount) > {half}", {"unreadable": 0.05}),
    "feed, 5% lost, seen per until": (by_feed, "not seen(approve, per=to, until=reset)", {"lost": 0.05}),
    "feed, 5% lost, sum per until": (by_feed, "sum(pay.amount, per=to, until=reset) > 40", {"lost": 0.05}),
    "feed, 5% lost, seen, 300 keys": (by_feed, "not seen(approve, per=to, until=pay)", {"lost": 0.05, "keys": 300}),
    "feed, 5% lost, count, 300 keys": (by_feed, "count(pay, per=to, until=reset) > 1", {"lost": 0.05, "keys": 300}),
}


def seconds(judge, deny, faults, events):
    policy, lines = teamwatch.parse_policy(POLICY.format(deny.format(half=3 * events))), log(events, **faults)
    began = time.process_time()
    rule = judge(policy, lines).missions[0].rules["r"]
    spent = time.process_time() - began
    if not 0 < rule.incident_count < rule.trigger_count:
        sys.exit(f"{deny}: {rule.incident_count} incidents at {rule.trigger_count} triggers")
    return spent


def reports(events):
    monitor = teamwatch.Monitor(teamwatch.parse_policy(POLICY.format("sum(pay.amount, per=to, until=reset) > 500")))
    for line in log(events):
        monitor.feed(line)
    for _ in range(2):
        began = time.process_time()
        monitor.report()
        yield time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--events", type=int, default=2_000, help="in the smaller log; the larger has ten times as many"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose names hold this")
    options = parser.parse_args()
    for name, work in WORK.items():
        if options.only in name:
            small, large = (seconds(*work, events) for events in (options.events, 10 * options.events))
            print(f"{name:<36}{small:8.2f} s{large:8.2f} s{large / small:7.1f} times", flush=True)
    if not options.only:
        print("a report, and a second with nothing new: {:.3f} s and {:.3f} s".format(*reports(10 * options.events)))


if __name__ == "__main__":
    main()

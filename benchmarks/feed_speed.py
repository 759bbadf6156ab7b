"""`Monitor.feed` and `feed_many` with both flags beside Reelay and RTAMT, on the fleet's log, decoding included.

They take turns batch by batch, so that a change in the machine's load falls on all alike.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from fleet import MIX, POLICY, fleet_log
from msgspec.json import decode

import teamwatch

AGENTS, BATCH = 1_000, 10_000
"""The first batch, in which every agent is heard for the first time, is not timed."""
RULES = {
    "authorisation": ("Reelay", "enter", "not seen(authorize, per=zone)", ("enter", "authorize")),
    "dossier": ("Reelay", "collect", "distinct(collect.part, per=target) >= 4", ("collect",)),
    "order": ("RTAMT", "enter", "not chain(authorize, collect)", ("enter", "collect", "authorize")),
}
WAYS = {
    "lines": lambda monitor, lines: [incident for line in lines for incident in monitor.feed(line)],
    "dicts": lambda monitor, lines: [incident for line in lines for incident in monitor.feed(decode(line))],
    "feed_many": lambda monitor, lines: monitor.feed_many(lines),
}


def ours(way, monitor, lines, start):
    batch, began = lines[start : start + BATCH], time.process_time()
    incidents = way(monitor, batch)
    seconds = time.process_time() - began
    numbers = {decode(line)["time"]: number for number, line in enumerate(batch, start)} if incidents else {}
    return seconds, [numbers[incident.time] for incident in incidents]


def theirs(process, start):
    print(json.dumps([start, start + BATCH]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def race(python, rule, lines):
    """The CPU seconds of the peer and of each way, with the number of incidents that all of them find."""
    peer, when, deny, _ = RULES[rule]
    head = POLICY.format(skew=0, agents=AGENTS).partition("rules:")[0]
    policy = teamwatch.parse_policy(f"{head}rules:\n  r:\n    when: {when}\n    deny: {deny}\n")
    seconds, incidents = defaultdict(float), 0
    with tempfile.NamedTemporaryFile() as log:
        log.writelines(lines)
        log.flush()
        command = [python, Path(__file__).with_name("feed_peers.py"), rule, log.name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            runners = {"peer": partial(theirs, process)}
            for name, way in WAYS.items():
                runners[name] = partial(ours, way, teamwatch.Monitor(policy, True, True), lines)
            for start in range(0, len(lines), BATCH):
                results = {name: run(start) for name, run in runners.items()}
                for name, (taken, found) in results.items():
                    seconds[name] += taken if start else 0
                    if found != results["peer"][1]:
                        sys.exit(f"{rule}: {name} and {peer} find different incidents")
                incidents += len(results["peer"][1])
    if not 0 < incidents < sum(decode(line)["kind"] == when for line in lines):
        sys.exit(f"{rule}: some triggers must break it and some keep it; give more --events")
    return seconds, incidents


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, metavar="PYTHON", help="one with reelay, rtamt and msgspec")
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rule", choices=RULES, action="append")
    options = parser.parse_args()
    print(f"{'rule':<15}{'kinds':<10}{'incidents':>10}" + "".join(f"{way + ', /s':>18}" for way in ("peer", *WAYS)))
    for rule in options.rule or RULES:
        peer, _, _, kinds = RULES[rule]
        for name, only in (("all", MIX), ("its own", kinds)):
            events = (event for event in fleet_log(options.events, AGENTS, kinds=only) if event["kind"] != "end")
            lines = [json.dumps(event).encode() + b"\n" for event in events]
            runs = [race(options.peers, rule, lines) for _ in range(options.repeats)]
            speeds = {way: (len(lines) - BATCH) / median(seconds[way] for seconds, _ in runs) for way in runs[0][0]}
            base = speeds.pop("peer")
            cells = [f"{peer} {base:,.0f}", *(f"{speed:,.0f} ({speed / base:.2f}x)" for speed in speeds.values())]
            print(f"{rule:<15}{name:<10}{runs[0][1]:>10,}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()

"""One replica against two on PostgreSQL: events a second until all are judged, and what each event costs."""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from statistics import median

from fleet import POLICY, fleet_log
from live_rig import get
from replica_rig import PostgresServer, cpu_seconds, services

import teamwatch

MISSIONS, CONNECTIONS = 50, 50
WORKLOADS = {"batches": (50, 100_000), "trickle": (1, 10_000)}
"""Events to a body, and in all. In a trickle each travels with a heartbeat, as from agents that act once a second."""


def log_of(events, agents):
    logs = [fleet_log(events // MISSIONS, agents // MISSIONS, seed=number) for number in range(MISSIONS)]
    return [event | {"mission": f"m{number}"} for turn in zip(*logs, strict=True) for number, event in enumerate(turn)]


def bodies_of(log, size):
    """In the order of their stamps."""
    bodies, waiting, counts = [], defaultdict(list), defaultdict(Counter)
    for event in log:
        (lines := waiting[sender := (event["mission"], event["agent"])]).append(event)
        counts[sender][event["kind"]] += 1
        if len(lines) == size or event["kind"] == "end":
            if event["kind"] != "end":
                header = {key: event[key] for key in ("mission", "agent", "seq", "time")}
                lines.append(header | {"kind": "heartbeat", "counts": counts[sender]})
            bodies.append("".join(json.dumps(line) + "\n" for line in waiting.pop(sender)).encode())
    return bodies


def send(port, bodies):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for body in bodies:
            connection.request("POST", "/v1/events", body)
            answer = (response := connection.getresponse()).read()
            assert response.status == 200, answer


def incidents(report):
    rules = ((mission["mission"], *rule) for mission in report["missions"] for rule in mission["rules"].items())
    return Counter({(mission, name): rule["incident_count"] for mission, name, rule in rules})


def measure(postgres, policy, bodies, expected, count):
    """Seconds to the final verdicts; the CPU seconds of the replicas, the busiest and the database; its bytes."""
    with services(policy, database := postgres.new_database(), count) as replicas:
        time.sleep(3)  # For them to divide the missions.
        processes, size = [*replicas, postgres.process], "SELECT pg_database_size(current_database())"
        [(empty,)], before, start = postgres.run(size, database), list(map(cpu_seconds, processes)), time.monotonic()
        # Each connection takes the next body, so that agents stay in step as they do in real time.
        ports = [replicas[number % count].port for number in range(CONNECTIONS)]
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(partial(send, bodies=iter(bodies)), ports))
        while [one["state"] for one in get(f"{replicas[0].url}/v1/status")["missions"]] != ["ended"] * MISSIONS:
            time.sleep(0.1)
        seconds = time.monotonic() - start
        *own, shared = (cpu_seconds(process) - earlier for process, earlier in zip(processes, before, strict=True))
        if incidents(get(f"{replicas[-1].url}/v1/report")) != expected:
            sys.exit(f"{count} replicas differ from `check`.")
        return seconds, sum(own), max(own), shared, postgres.run(size, database)[0][0] - empty


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=1_000, help=f"in all; a multiple of {MISSIONS}")
    parser.add_argument("--replicas", type=int, default=2, help="how many to hold against one")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workload", choices=WORKLOADS, action="append", help="by default, all")
    options = parser.parse_args()
    policy = POLICY.format(skew=0, agents=options.agents // MISSIONS)
    print("Medians. CPU is in microseconds an event: of all replicas, of the busiest, and of the database.")
    with PostgresServer() as postgres:
        for name in options.workload or WORKLOADS:
            size, events = WORKLOADS[name]
            log = log_of(events, options.agents)
            expected, runs = (
                incidents(teamwatch.check(teamwatch.parse_policy(policy), log).to_dict()),
                defaultdict(list),
            )
            assert expected.total(), "the workload breaks no rule"
            for count in (1, options.replicas) * options.repeats:
                runs[count].append(measure(postgres, policy, bodies_of(log, size), expected, count))
            for count, figures in runs.items():
                seconds, *cpu, grown = (median(column) / events for column in zip(*figures, strict=True))
                said = f"{1 / seconds:>7,.0f} events/s, CPU {', '.join(f'{one * 1e6:,.0f}' for one in cpu)}"
                print(f"{name:<9}{count} x {said}; {grown:,.0f} bytes an event, {expected.total():,} incidents")


if __name__ == "__main__":
    main()

"""One worker against two on the same stream: events a second up to the merged report, and each worker's CPU time."""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from fleet import POLICY, fleet_log
from prometheus_client.parser import text_string_to_metric_families

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import teamwatch
from teamwatch.gateway.spool import PARCEL_BYTES
from tests.gateway.processes import Brokers
from tests.scale.rig import Rig, are_current, once

MISSIONS, SQUADS = 50, 10
BATCH = 50
SQUAD_RULES = """\
rules:
  burst: {scope: squad, when: transmit, deny: 'sum(transmit.bytes, within=5) > 13000'}
  dossier: {scope: squad, when: collect, deny: 'distinct(collect.part, per=target) >= 3'}
  swarming: {scope: squad, when: collect, deny: 'distinct(collect.agent, per=target, within=30) >= 3'}
  clearance: {scope: squad, when: enter, deny: 'not seen(authorize, per=zone)'}
"""


def many_missions(events, agents):
    size = agents // MISSIONS
    logs = [fleet_log(events // MISSIONS, size, seed=number) for number in range(MISSIONS)]
    log = [event | {"mission": f"m{number}"} for turn in zip(*logs, strict=True) for number, event in enumerate(turn)]
    return POLICY.format(skew=0, agents=size), log, []


def by_squad(events, agents):
    roster = "".join(f'  "a*{n}": {{squad: s{n}, count: {agents // SQUADS}}}\n' for n in range(SQUADS))
    policy = POLICY.format(skew=0, agents=agents).replace(f'  "a*": {{count: {agents}}}\n', roster)
    return policy.partition("rules:")[0] + SQUAD_RULES, list(fleet_log(events, agents)), ["--divide", "*"]


def by_squad_in_a_trickle(events, agents):
    """Each event travels with a heartbeat and nothing else, as from agents that act once a second."""
    policy, log, flags = by_squad(events, agents)
    counts, lines = defaultdict(Counter), []
    for event in log:
        lines.append(event)
        if event["kind"] != "end":
            counts[event["agent"]][event["kind"]] += 1
            header = {key: event[key] for key in ("agent", "seq", "time")}
            lines.append(header | {"kind": "heartbeat", "counts": dict(counts[event["agent"]])})
    return policy, lines, flags


WORKLOADS = {"missions": many_missions, "squads": by_squad, "trickle": by_squad_in_a_trickle}


def parcels_of(log):
    """As a gateway packs the agents' batches."""
    parcel, waiting = [], {}
    for event in log:
        lines = waiting.setdefault(sender := (event.get("mission"), event["agent"]), [])
        lines.append(json.dumps(event).encode())
        if len(lines) == BATCH or event["kind"] in ("heartbeat", "end"):
            parcel.append(b"\n".join(waiting.pop(sender)) + b"\n")
            if sum(map(len, parcel)) >= PARCEL_BYTES:
                yield parcel
                parcel = []
    yield from [parcel] * bool(parcel)


def gauges(worker):
    families = text_string_to_metric_families(worker.http.get("/metrics").text)
    return {sample.name: sample.value for family in families for sample in family.samples}


def incidents(report):
    found = Counter()
    for mission in report["missions"]:
        found.update({(mission["mission"], name): rule["incident_count"] for name, rule in mission["rules"].items()})
    return found


def measure(policy, parcels, flags, count):
    """The merged report, the seconds to it, and each worker's CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        brokers = Brokers(Path(folder) / "brokers")
        with brokers.nats, Rig(Path(folder), policy) as rig:
            rig.nats_url = brokers.nats_url
            workers = [rig.worker(f"{part}/{count}", *flags) for part in range(1, count + 1)]
            for worker in workers:
                once(worker, are_current)
            before, start = list(map(gauges, workers)), time.perf_counter()
            rig.publish(*parcels)
            once(workers[0], are_current)
            report = once(workers[0], are_current, "/v1/report")
            seconds, after = time.perf_counter() - start, list(map(gauges, workers))
    cpu = "process_cpu_seconds_total"
    return report, seconds, [late[cpu] - early[cpu] for early, late in zip(before, after, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=150_000)
    parser.add_argument("--agents", type=int, default=1_000, help=f"in all; a multiple of {MISSIONS}")
    parser.add_argument("--workers", type=int, default=2, help="how many to hold against one")
    parser.add_argument("--workload", choices=WORKLOADS, action="append")
    options = parser.parse_args()
    print(f"{options.events:,} events from {options.agents:,} agents, in unsigned batches of up to {BATCH}")
    for name in options.workload or WORKLOADS:
        policy, log, flags = WORKLOADS[name](options.events, options.agents)
        expected = incidents(teamwatch.check(teamwatch.parse_policy(policy), log).to_dict())
        parcels, alone = list(parcels_of(log)), None
        del log
        for count in (1, options.workers):
            report, seconds, cpu = measure(policy, parcels, flags, count)
            if incidents(report) != expected or report["completeness"] != "sound":
                sys.exit(f"{name}: {count} workers differ from `check`, with evidence {report['completeness']}")
            said = f"{seconds:.2f} s, {options.events / seconds:,.0f} events/s"
            said += f", CPU {' + '.join(f'{each:.2f}' for each in cpu)} s, {expected.total():,} incidents"
            if alone:
                said += f": {alone[0] / seconds:.2f}x by wall time, {alone[1] / max(cpu):.2f}x by the busiest's CPU"
            alone = alone or (seconds, cpu[0])
            print(f"{name:<9}{count} x  {said}", flush=True)


if __name__ == "__main__":
    main()

"""What idle guarded missions cost: the CPU time of a real `teamwatch serve --guard` while nothing happens."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.service.running import services

POLICY = """
version: 1
agents: {a: {emits: [pay, confirm]}}
events: {pay: {amount: amount}, confirm: {}}
rules:
  budget: {when: pay, deny: sum(pay.amount) > 100}
  rate: {when: pay, deny: 'count(pay, within=60) > 10'}
  confirmed: {when: pay, mode: alert, deny: 'not seen(confirm, next=3600)'}
"""
SETTLING = 12
"""Seconds. The service collects its garbage up to ten seconds after the last act."""


def gauges(service):
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    return {sample.name: sample.value for family in families for sample in family.samples}


def cpu_seconds(service):
    """From the kernel, since asking the service would be work. The fields are in hundredths of a second."""
    fields = Path(f"/proc/{service.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def measure(missions, seconds, flags):
    with tempfile.TemporaryDirectory() as folder, services(Path(folder), POLICY, "--guard") as start:
        service = start(*flags)
        for number in range(missions):
            act = {"agent": "a", "kind": "pay", "amount": 1, "mission": f"m{number}"}
            assert service.http.post("/v1/attempts", json=act).json()["allowed"]
        time.sleep(SETTLING)
        before = cpu_seconds(service)
        time.sleep(seconds)
        share, began = (cpu_seconds(service) - before) / seconds, time.perf_counter()
        verdicts = Counter(mission["verdict"] for mission in service.http.get("/v1/status").json()["missions"])
        asking = time.perf_counter() - began
        assert verdicts == {"no_violation": missions}, verdicts
        return share, gauges(service)["teamwatch_missions_in_memory"], asking


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missions", type=int, default=3_000)
    parser.add_argument("--seconds", type=float, default=10, help="for how long to measure")
    options = parser.parse_args()
    print(f"{options.missions:,} guarded missions of one act, each with a deadline an hour away")
    for label, flags in (("room for all", ["--max-missions", options.missions]), ("default --max-missions", [])):
        share, loaded, asking = measure(options.missions, options.seconds, flags)
        print(f"{label}: {share:.1%} of a core, {loaded:,.0f} in memory, /v1/status in {asking:.2f} s", flush=True)


if __name__ == "__main__":
    main()

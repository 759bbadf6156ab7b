"""How much longer an event or a decision takes while the service works out reports.

A real service holds many short missions and one long one. Two clients each send one request every 10 ms, an event and
an attempt, first alone and then while a third process asks for the whole report, status and overview without a pause.
"""

import argparse
import json
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, cycle

import httpx
from replica_rig import PostgresServer, services

POLICY = """
version: 1
clock: {skew: 1, silence: 3600}
reported: [note]
events:
  pay: {amount: amount}
  note: {size: amount}
rules:
  budget: {when: pay, deny: "sum(pay.amount, within=60) > 1000000"}
  large: {when: note, deny: size > 98}
"""
READS = ("/v1/report", "/v1/status", "/console/overview", "/v1/report?mission=long")


def note(mission, seq):
    return {"agent": "a", "mission": mission, "seq": seq, "time": time.time(), "kind": "note", "size": seq % 100}


def fill(client, missions, events):
    lines = [note(f"m{number}", seq) for number in range(missions) for seq in range(90, 100)]
    lines += [note("long", seq) for seq in range(1, events + 1)]
    for start in range(0, len(lines), 10_000):
        client.post("/v1/events", content="\n".join(map(json.dumps, lines[start : start + 10_000]))).raise_for_status()
    return len(client.get("/v1/report").raise_for_status().content)


def read(url, done):
    with httpx.Client(base_url=url, timeout=600) as client:
        for path in cycle(READS):
            client.get(path).raise_for_status()
            done.value += 1


def probe(url, path, bodies, seconds):
    times, end = [], time.monotonic() + seconds
    with httpx.Client(base_url=url, timeout=600) as client:
        while (began := time.monotonic()) < end:
            client.post(path, content=json.dumps(next(bodies))).raise_for_status()
            times.append(1000 * (time.monotonic() - began))
            time.sleep(0.01)
    return sorted(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missions", type=int, default=1_500)
    parser.add_argument("--events", type=int, default=100_000, help="in the long mission")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        data = stack.enter_context(PostgresServer() if options.postgres else tempfile.TemporaryDirectory())
        [service] = stack.enter_context(
            services(POLICY, data.new_database() if options.postgres else data, 1, "--guard")
        )
        size = fill(
            stack.enter_context(httpx.Client(base_url=service.url, timeout=600)), options.missions, options.events
        )
        print(f"The report has {size / 1e6:.1f} MB. Milliseconds:")
        bodies = {
            "/v1/events": (note("long", seq) for seq in count(options.events + 1)),
            "/v1/attempts": ({"agent": "a", "mission": "m0", "kind": "pay", "amount": 1} for _ in count()),
        }
        done = multiprocessing.Value("i", 0)
        for path, each in bodies.items():
            probe(service.url, path, each, 1)
        for name, reader in (
            ("alone", None),
            ("with reports", multiprocessing.Process(target=read, args=(service.url, done))),
        ):
            if reader:
                reader.start()
                stack.callback(reader.kill)
            with ThreadPoolExecutor(2) as threads:
                runs = {
                    path: threads.submit(probe, service.url, path, each, options.seconds)
                    for path, each in bodies.items()
                }
            for path, run in runs.items():
                times = run.result()
                figures = f"median {statistics.median(times):6.1f}  99% {times[len(times) * 99 // 100]:6.1f}"
                print(f"{name:13}{path:14}{figures}  longest {times[-1]:6.1f}  of {len(times):,}")
        print(f"{done.value} reports were answered meanwhile.")


if __name__ == "__main__":
    main()

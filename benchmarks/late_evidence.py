"""What one late line costs a service with `--horizon`, by how late it is, with its snapshots and without."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from teamwatch import parse_policy
from teamwatch.service import loaded_mission
from teamwatch.service.admission import Submission
from teamwatch.service.core import Core
from teamwatch.service.settings import Settings
from teamwatch.store import Store

AGENTS, START, BODY = 10, 1_800_000_000, 100
POLICY = f"""
version: 1
clock: {{silence: 600}}
agents: {{"bot*": {{count: {AGENTS}}}}}
events: {{pay: {{amount: amount}}}}
rules:
  spree: {{scope: agent, when: pay, deny: "sum(pay.amount, within=10) > 50"}}
  budget: {{when: pay, deny: "sum(pay.amount) > 1000000000"}}
"""


def payment(agent, second, amount=1):
    line = {"agent": f"bot{agent}", "seq": second, "time": START + second, "kind": "pay", "amount": amount}
    return json.dumps(line).encode()


def measure(seconds, delays):
    """Each agent pays once a second. For each delay one payment is held back, and it breaks a rule when it comes."""
    late, now = {seconds - delay for delay in delays}, START
    with tempfile.TemporaryDirectory() as folder:
        core = Core(parse_policy(POLICY), Store(Path(folder)), Settings(horizon=60), lambda: now)
        for first in range(1, seconds, BODY):
            now, times = START + first + BODY, range(first, first + BODY)
            lines = [payment(agent, at) for at in times for agent in range(AGENTS) if agent or at not in late]
            core.admit([Submission(b"\n".join(lines))])
            core.step()
        costs = []
        for number, delay in enumerate(sorted(delays), 1):
            now += 1
            core.admit([Submission(payment(0, seconds - delay, 41))])
            began = time.thread_time()
            core.step()
            costs.append(time.thread_time() - began)
            assert core.report()["missions"][0]["rules"]["spree"]["incident_count"] == 11 * number
            # The next must find the service under its horizon again.
            now += 100
            core.admit(
                [Submission(json.dumps({"agent": "bot1", "seq": seconds, "time": now, "kind": "heartbeat"}).encode())]
            )
            core.step()
        core.store.close()
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=40_000, help=f"of the mission, with {AGENTS} events in each")
    seconds = parser.parse_args().seconds
    delays = [seconds // 100, seconds // 10, seconds * 9 // 10]
    with_snapshots = measure(seconds, delays)
    loaded_mission.SNAPSHOT_EVERY = float("inf")
    [without] = measure(seconds, delays[:1])
    print(f"{AGENTS * seconds:,} events; seconds of processor time for one late line")
    for delay, cost in zip(delays, with_snapshots, strict=True):
        print(f"{AGENTS * delay:>9,} events late {cost:>7.2f}")
    print(f"{AGENTS * delays[0]:>9,} events late {without:>7.2f}  with no snapshots")


if __name__ == "__main__":
    main()

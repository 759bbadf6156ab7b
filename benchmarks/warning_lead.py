"""How long before it crosses its fence a vehicle is announced, in real time, with one MAVLink packet in five lost.

Simulated vehicles fly at the fence at 10 m/s and report at 5 Hz, over UDP to the bridge and on to the service. The rule
warns 5 s ahead. Each vehicle loses other packets.
"""

import argparse
import re
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "examples" / "robots")]

from radio import send_udp  # noqa: E402

from tests.robots.bridged import rig_for, stop  # noqa: E402
from tests.robots.test_ahead import heading_out, policy_text  # noqa: E402

SECONDS = 12


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, default=20)
    count = parser.parse_args().vehicles
    text = policy_text({"out": "seconds_to_leave(AREA) < 5"}, "{top_speed: 20}", f"{{'mav*': {{count: {count}}}}}")
    with (
        tempfile.TemporaryDirectory() as folder,
        rig_for(Path(folder), text.replace("{when", "{scope: agent, when")) as rig,
    ):
        port = int(re.search(r"UDP port (\d+)", (bridge := rig.bridge("mavlink", "lead", "--port", 0)).output)[1])
        start, leads = time.time(), {}
        packets = sorted(
            (p for n in range(1, count + 1) for p in heading_out(start, n, n, SECONDS)), key=lambda p: p[0]
        )
        threading.Thread(target=send_udp, args=(port, packets)).start()
        while time.time() < start + SECONDS:
            for alert in rig.service.http.get("/v1/alerts").json()["alerts"]:
                leads.setdefault(alert["subject"], start + SECONDS - time.time())
            time.sleep(0.05)
        stop(bridge)
    print(f"{len(leads)} of {count} vehicles were announced before they crossed")
    print(f"seconds ahead: least {min(leads.values()):.1f}, median {statistics.median(leads.values()):.1f}")
    return int(len(leads) < count)


if __name__ == "__main__":
    sys.exit(main())

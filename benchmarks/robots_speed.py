"""Reading robots' logs beside each vendor library's own pass, and a separation rule beside real time. In CPU time."""

import argparse
import gc
import io
import json
import random
import sys
import tempfile
import time
from contextlib import redirect_stdout
from math import cos, pi, sin
from pathlib import Path
from statistics import median

from pymavlink import DFReader, mavutil
from pyulog import ULog
from rosbags.highlevel import AnyReader

import teamwatch
from teamwatch.checking import check_logs
from teamwatch.live import LiveMission
from teamwatch.readers import read

ROOT = Path(__file__).resolve().parent.parent
sys.path += [str(ROOT), str(ROOT / "examples" / "robots")]

from radio import write_tlog  # noqa: E402
from replay import as_mavlink  # noqa: E402

from tests.robots.bags import fix, imu, write_bag  # noqa: E402

EVENTS = "version: 1\nevents: {position: {lat: number, lon: number, alt: number, height: number}, mode: {mode: text}}\n"
SEPARATION = """
agents: {"v*": {count: 100}}
assume: {top_speed: 20, top_climb: 5}
rules: {separation: {when: position, deny: nearest(position) < 10}}
"""


def every_message(log):
    while log.recv_msg():
        pass
    log.close()


def whole_bag(path):
    with AnyReader([Path(path)]) as bag:
        for connection, _, raw in bag.messages():
            bag.deserialize(raw, connection.msgtype)


PEERS = {
    ".bin": lambda path: every_message(DFReader.DFReader_binary(path)),
    ".tlog": lambda path: every_message(mavutil.mavlogfile(path)),
    ".ulg": ULog,
    "": whole_bag,
}


def cpu_seconds(jobs, repeats):
    """The median of each. They take turns, after one round that loads what they import."""
    taken = [[] for _ in jobs]
    for _ in range(repeats + 1):
        for job, own in zip(jobs, taken, strict=True):
            gc.collect()
            start = time.process_time()
            with redirect_stdout(io.StringIO()):
                job()
            own.append(time.process_time() - start)
    return [median(own[1:]) for own in taken]


def compare_reading(path, repeats):
    policy = teamwatch.parse_policy(EVENTS + "rules: {high: {when: position, deny: height > 120}}")
    jobs = [lambda: list(read([str(path)], None, policy)), lambda: PEERS[path.suffix](str(path))]
    ours, theirs = cpu_seconds(jobs, repeats)
    print(f"{path.name:<24}{ours * 1000:>8.0f} ms, the library {theirs * 1000:>6.0f} ms: {ours / theirs:.2f} times")


def swarm(seconds, loss):
    """100 vehicles at 5 Hz, each circling at 10 m/s, within a square kilometre and 30 m of height."""
    chance = random.Random(0)
    circles = [
        [chance.uniform(*ends) for ends in ((0, 800), (0, 800), (40, 100), (0, 2 * pi), (90, 120))] for _ in range(100)
    ]
    for tick in range(5 * seconds):
        for number, (east, north, radius, phase, alt) in enumerate(circles):
            now = round((tick + number / 100) / 5, 3)
            angle = phase + 10 * now / radius
            lat, lon = 45 + (north + radius * sin(angle)) / 111_130, 7 + (east + radius * cos(angle)) / 78_850
            place = {"lat": round(lat, 7), "lon": round(lon, 7), "alt": round(alt, 2), "height": round(alt - 50, 2)}
            if chance.random() >= loss:
                yield {"agent": f"v{number}", "seq": tick + 1, "time": now, "kind": "position", **place}
    yield from ({"agent": f"v{n}", "seq": 5 * seconds, "time": seconds, "kind": "end"} for n in range(100))


def compare_separation(folder, seconds, loss, repeats):
    policy, log = teamwatch.parse_policy(EVENTS + SEPARATION), folder / "swarm.jsonl"
    lines = [json.dumps(line).encode() for line in swarm(seconds, loss)]
    log.write_bytes(b"\n".join(lines))
    found = {}

    def from_file():
        report = check_logs(policy, read([str(log)], None, policy), str(log), False, False)
        found["check"] = report.missions[0].rules["separation"].incident_count

    def live():
        mission, found["live"] = LiveMission(policy, None), 0
        for start in range(0, len(lines), 100):
            mission.add(lines[start : start + 100], received=start / 500)
            found["live"] += len(mission.advance())
            mission.statuses(start / 500)

    for name, taken in zip(("check", "live"), cpu_seconds([from_file, live], repeats), strict=True):
        print(f"separation, {loss:.0%} lost, {name:<6}{seconds / taken:>6.1f} times real time, {found[name]} incidents")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="flight logs; a .bin is also timed as a synthetic .tlog")
    parser.add_argument("--seconds", type=int, default=60, help="of the swarm's flight")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    gc.disable()  # As `teamwatch check` does.
    with tempfile.TemporaryDirectory() as name:
        folder, logs = Path(name), list(options.logs)
        for log in (one for one in options.logs if one.suffix == ".bin"):
            logs.append(folder / f"{log.stem}.tlog")
            write_tlog(logs[-1], as_mavlink(log))
        fixes = [(f"/uav{n % 4}/fix", n / 20, fix(n / 20, 45 + n * 1e-7, 7, 100)) for n in range(6000)]
        mixed = [one for fixed in fixes for one in (fixed, ("/imu", fixed[1], imu(fixed[2].header)))]
        for storage in ("MCAP", "SQLITE3"):
            logs.append(write_bag(folder / f"{storage}, fixes alone", fixes, storage))
            logs.append(write_bag(folder / f"{storage}, half fixes", mixed, storage))
        for log in logs:
            compare_reading(log, options.repeats)
        for loss in (0, 0.05) if options.seconds else ():
            compare_separation(folder, options.seconds, loss, options.repeats)


if __name__ == "__main__":
    main()

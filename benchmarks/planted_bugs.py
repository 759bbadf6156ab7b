"""Plants one bug at a time in a copy of the package, and shows which promise the property tests find broken."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

BUGS = {
    "skew ignored in ordering": ("evidence/clock.py", "one.hi + self.tolerance(one, other) <", "one.hi <"),
    "equal stamps taken as ordered": ("evidence/clock.py", "other) < other.lo", "other) <= other.lo"),
    "a hole is one event short": ("evidence/holes.py", "last - first + 1, first", "last - first, first"),
    "a restart leaves no hole": ("evidence/holes.py", "Cause.RESTART, lo, hi, inf,", "Cause.RESTART, lo, lo, 0,"),
    "a tail is taken as closed": ("evidence/stream.py", "or not self.numbering.ended:", "or not self.heard:"),
    "a conflict is taken as a repeat": ("evidence/numbering.py", "twin.content() != event.content()", "False"),
    "falling stamps taken as true": (
        "evidence/numbering.py",
        "self.has_falls or not stamps.rise(",
        "False and not stamps.rise(",
    ),
    "broken lines ignored": ("evidence/broken.py", "        if not self.events:", "        if True:"),
    "a window's edge left out": (
        "engine/stretches.py",
        "now - within - tolerance, 0",
        "now - within - tolerance + 1, 0",
    ),
    "lost events never count": ("engine/selection.py", " + most_in(self.rooms)", ""),
    "lost events are never triggers": ("engine/survey.py", "            self._judge_holes()\n", ""),
    "lost events never cancel": ("engine/cancelling.py", "why.append(room.hole)", "pass"),
    "an unknown key taken as new": ("engine/lookup.py", "so_far = logic.either_of(so_far, value)", "pass"),
    "the last of a tie sees itself": ("engine/finder.py", "if fellows and not inclusive and", "if False and"),
    "a tie counted more than once": ("engine/survey.py", " and self._claimed.isdisjoint(fellows.may_be_last)", ""),
    "late events reach nothing": ("engine/watch.py", "if reach.can_accuse and", "if False and"),
    "suspects never wake": ("engine/watch.py", "self._suspects.woken(changes)", "()"),
    "last ignores lost events": ("engine/functions/last.py", "for room in selection.rooms", "for room in ()"),
    "a stay ignores what may end it": ("engine/stays.py", "in stops.possible(start)", "in stops.certain(start)"),
    "a misspelt kind is another": (
        "evidence/mission.py",
        "            self.follow_misspelt(changes)",
        "            pass",
    ),
    "a lost misspelt kind is another": ("evidence/holes.py", "mark.misspelt.isdisjoint(lost)", "True"),
    "a tool in other letters is another": ("evidence/records.py", "self._doubt_tool(event, slot, like)", "pass"),
    "an unread part holds nothing": ("evidence/intake.py", "mission.unread.add(missing, self.rank)", "pass"),
    "a limit that is lacking is absent": ("engine/compiler.py", "value is None and node.is_limit", "False"),
    "a total without its key is 0": ("engine/lookup.py", "if node.function in TOTALS and", "if False and"),
    "an unreadable item is skipped": (
        "engine/items.py",
        "return Unknown((flaw,), may_be_absent=written is None)",
        "return None",
    ),
}

FIRST_FAILURE = """
import sys
from tests.oracle.engine import Trial
from tests.oracle.properties import PROPERTIES, Breach
from tests.oracle.scenarios import scenario

# Past the first thousand, only the properties that need one check.
for seed in range(int(sys.argv[1])):
    trial = Trial(scenario(seed), is_thorough=False)
    for promise in PROPERTIES[: 4 if seed >= 1000 else None]:
        try:
            promise(trial)
        except Breach:
            print(f"{promise.__name__}, in mission {seed + 1}")
            sys.exit()
        except Exception:
            break
"""


def hunt(bug, missions):
    """The first promise broken with this bug planted. A crash does not count."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(shutil.copytree(ROOT / "src" / "teamwatch", Path(folder, "teamwatch")))
        file, right, wrong = bug
        source = (package / file).read_text()
        if source.count(right) != 1:
            sys.exit(f"{file} does not hold exactly one {right!r}: bring the list of bugs up to date")
        (package / file).write_text(source.replace(right, wrong))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([folder, str(ROOT)])}
        command = [sys.executable, "-c", FIRST_FAILURE, str(missions)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missions", type=int, default=10_000, help="the most to try for each bug")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    caught = 0
    with ThreadPoolExecutor(options.processes) as pool:
        for name, found in zip(BUGS, pool.map(lambda bug: hunt(bug, options.missions), BUGS.values()), strict=True):
            caught += bool(found)
            print(f"{name:<36}{found or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(BUGS)} planted bugs caught")
    return caught < len(BUGS)


if __name__ == "__main__":
    sys.exit(main())

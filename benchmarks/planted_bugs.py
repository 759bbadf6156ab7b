"""Plants one bug at a time in a copy of the package, and shows which promise the property tests find broken."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = [f"tests/engine/test_{name}.py" for name in ("compaction", "tables", "long_logs", "many_rules")]
TESTS += ["tests/columns", "tests/test_monitor.py"]
PYTEST = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *TESTS]

IN_EVALUATION = {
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
    "broken lines ignored": ("evidence/unread.py", "        if not self.events:", "        if True:"),
    "a window's edge left out": (
        "engine/stretches.py",
        "= now - within - tolerance,",
        "= now - within - tolerance + 1,",
    ),
    "lost events never count": ("engine/selection.py", " + most_in(self.capacities)", ""),
    "lost events are never triggers": ("engine/scan.py", "            self._judge_holes()\n", ""),
    "lost events never cancel": ("engine/cancelling.py", "why.append(capacity.hole)", "pass"),
    "an unknown key taken as new": ("engine/lookup.py", "so_far = logic.either_of(so_far, value)", "pass"),
    "the last of a tie sees itself": ("engine/finder.py", "if tied_triggers and not inclusive and", "if False and"),
    "a tie counted more than once": ("engine/scan.py", " and self._claimed.isdisjoint(tied_triggers.may_be_last)", ""),
    "late events reach nothing": (
        "engine/invalidation.py",
        "if reach.can_accuse and reach.may",
        "if False and reach.may",
    ),
    "waiting triggers are never due": ("engine/invalidation.py", "self._waiting.due(changes)", "()"),
    "skew ignored at midnight": (
        "engine/finder.py",
        "self.context.trigger, self.context.tolerance(event)",
        "self.context.trigger, 0",
    ),
    "midnight belongs to the day before": ("policy/periods.py", "if at <= time), min", "if at < time), min"),
    "first ignores lost events": ("engine/functions/first.py", "in selection.capacities", "in ()"),
    "any failure frees a call": (
        "engine/failures.py",
        "logic.all_of((definite, logic.equal(ours, theirs)))",
        "logic.all_of((definite,))",
    ),
    "a lost result frees nothing": ("engine/failures.py", "if intervals.count(lo, hi) > 0]", "if False]"),
    "last ignores lost events": ("engine/functions/last.py", "in selection.capacities", "in ()"),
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
IN_SCHEDULING = {
    "a clear trigger stays clear": ("engine/table.py", "self._clear.forget_from(since)", "pass"),
    "a report outlives a change": ("engine/table.py", "        self._last_report = None\n", ""),
    "a report is reused at another time": ("engine/table.py", " or self._last_report[0] != (span, list_all)", ""),
    "a status outlives a change": ("engine/table.py", "self._forget_verdict_from(since)", "pass"),
    "a change reaches no earlier trigger": ("engine/invalidation.py", " - judge.longest_next", ""),
    "a change reaches nothing across skew": ("engine/invalidation.py", "earliest - self._clock.slack", "earliest"),
    "a hole invalidates nothing": ("engine/invalidation.py", "earliest = start", "pass"),
    "a batch reaches only its own triggers": ("engine/invalidation.py", "reach.triggers_of_batch(added)", "()"),
    "an undecided trigger is kept as clear": ("engine/scan.py", "clear.exceptions.update(doubtful)", "pass"),
    "what was not judged is kept as clear": ("engine/scan.py", "*(trigger.hi for trigger in ends)", ""),
    "no breach is sought after many doubts": ("engine/scan.py", "if rest and not self._stops_early:", "if False:"),
    "a trigger is skipped between batches": ("engine/scan.py", "start = stop\n", "start = stop + 1\n"),
    "a screen misses a run's first window": ("engine/screen.py", "tolerance), run[0].lo", "tolerance), run[-1].lo"),
    "a narrowed hole frees no trigger": ("engine/waiting.py", "if narrowed := narrowed +", "if narrowed := [] +"),
}
IN_RETENTION = {
    "a total outlives its day": (
        "engine/lookup.py",
        "if (periods := self.periods) is None:",
        "if (periods := None) is None:",
    ),
    "a fold forgets the one before": ("engine/compaction.py", "(dict(so_far.by_key), so_far", "({}, so_far"),
    "a fold counts its witness too": (
        "engine/compaction.py",
        "in_view.get(name, ()) if event in dropped",
        "in_view.get(name, ())",
    ),
    "a folded sum is a count": ("engine/compaction.py", "view.value_of(event, None) if is_sum else 1", "1"),
    "a screen ignores a fold": ("engine/lookup.py", "(node.until or self.folded)", "node.until"),
    "one value stands for all": ("engine/compaction.py", 'if call.node.function == "distinct" else', "if False else"),
    "one key stands for all": ("engine/compaction.py", "key: object = view.key_of(event)", "key: object = ()"),
    "a tie for the last is dropped": (
        "engine/compaction.py",
        'elif call.node.function == "last" and',
        "elif False and",
    ),
    "an uncertain event is dropped": (
        "engine/compaction.py",
        "view.is_uncertain(event) or (event.flawed and view.holds(event))",
        "False",
    ),
    "a window is dropped": ("engine/compaction.py", "else start)", "else since)"),
    "an old hole is dropped": (
        "engine/compaction.py",
        "self._need(kinds, start,",
        "self._need(kinds, since,",
    ),
    "a trigger is archived too soon": ("engine/judge.py", "self.out_of_reach(time) if self.when", "time if self.when"),
    "the archive forgets its doubts": (
        "engine/archive.py",
        "_joined(self._found, replace(found,",
        "_joined(self._found, replace(found, undecided=0,",
    ),
    "late evidence is ignored": ("engine/archive.py", "if lateness.kinds & judge.kinds_read:", "if False:"),
    "a hole that shows late is ignored": ("engine/driver.py", "self._late_holes.among(changes)", "()"),
    "an archived tie is counted again": ("engine/table.py", "set(self.archive.claimed)", "set()"),
}

ACROSS_MISSIONS = {
    "another mission's holes are ignored": ("evidence/all_missions.py", "if is_read and not (", "if False and not ("),
    "missions share their numbering": ("evidence/all_missions.py", "{part.mission.name!r} {", "{"),
    "a mission is judged by another's triggers": (
        "engine/scan.py",
        "        if self._portion:\n",
        "        if False:\n",
    ),
    "a later mission can undo an announcement": ("engine/across.py", "not permitting_views(judge)", "True"),
}

IN_COLUMNS = {
    "the filter ignores holes": ("columns/screen.py", " & ~self._meets_doubt(call, since, until)", ""),
    "the filter ignores skew in totals": (
        "columns/screen.py",
        "times - back - self._slack, times + self._slack",
        "times - back, times",
    ),
    "the filter sees a tie as earlier": ("columns/screen.py", "times - self._slack - 1)", "times)"),
    "the filter sees past a window": (
        "columns/screen.py",
        "times - min(call.back, _FAR) + self._slack",
        "times - _FAR",
    ),
    "the filter's window lacks its edge": (
        "columns/screen.py",
        "searchsorted(since)[",
        'searchsorted(since, "right")[',
    ),
    "the filter takes >= for >": ("columns/screen.py", 'if symbol == ">" and call.', "if call."),
    "the filter swaps and with or": ("columns/screen.py", '(node.op == "and") == truth', '(node.op == "or") == truth'),
    "the filter clears an unknown": ("columns/screen.py", "value is not (not truth)", "value is truth"),
    "the filter nets negative amounts": ("columns/screen.py", "(values.clip(0),) * 2", "(values,) * 2"),
    "the filter takes all values for one": ("columns/screen.py", " & (np.diff(codes[order]) == 0)", ""),
    "the filter lends a key its neighbour's": ("columns/screen.py", '"right")[order]) * is_there', '"right")[order])'),
    "the filter clears other lines' events": (
        "columns/screen.py",
        "self.part(self.ids[is_left])",
        "self.part(self.ids[is_left & (self.ids >= 0)])",
    ),
    "columns miss a single lost event": ("columns/numbering.py", "places) > 1)", "places) > 2)"),
    "columns miss a repeated number": ("columns/numbering.py", "(places[1:] == places[:-1]) | ", ""),
    "columns miss falling stamps": ("columns/numbering.py", ' | _falls(table.take("time", ids))\n', "\n"),
}

IN_SHORTCUTS = {
    "an unknown name reaches no rule": (
        "engine/dispatch.py",
        "        return every\n",
        "        return [] if by_text else every\n",
    ),
    "a general rule misses a named tool": ("engine/dispatch.py", "otherwise.copy())", "[])"),
    "a search skips unknown texts": ("engine/text_search.py", "else text is not None)", "else False)"),
    "a falling stamp is appended": ("evidence/appending.py", " or stamp < clock.latest:", ":"),
    "a gap is appended over": ("evidence/appending.py", "place == numbering.top + 1:", "place > numbering.top:"),
}

# Each with the properties to try, and the number of short missions to a long one.
GROUPS = [
    (IN_SHORTCUTS, ["no_false", "exact", "report_equals", "feed"], 3),
    (IN_COLUMNS, ["true_through_columns"], 2),
    (ACROSS_MISSIONS, ["true_across_missions"], 0),
    (IN_EVALUATION, None, 0),
    (IN_SCHEDULING, ["no_false_all", "exact", "feed", "live", "asking"], 3),
    (IN_RETENTION, ["horizon", "compacting", "expiring"], 2),
]
BUGS = {name: (*bug, properties, long_every) for bugs, properties, long_every in GROUPS for name, bug in bugs.items()}

FIRST_FAILURE = """
import sys
from tests.oracle.engine import Trial
from tests.oracle.long_missions import long_scenario
from tests.oracle.properties import PROPERTIES, Breach, compacting_costs_no_certainty
from tests.oracle.scenarios import scenario

missions, long_every = map(int, sys.argv[1:3])
named = [promise for promise in PROPERTIES if promise.__name__.startswith(tuple(sys.argv[3:]))]
for seed in range(missions):
    tried = [scenario(seed)]
    if long_every and seed % long_every == 0:
        tried.append(long_scenario(seed // long_every, sizes=[150]))
    for mission in tried:
        trial = Trial(mission, is_thorough=False)
        # Past the first thousand, only the properties that need one check.
        for promise in named or PROPERTIES[: 4 if seed >= 1000 else PROPERTIES.index(compacting_costs_no_certainty)]:
            try:
                promise(trial)
            except Breach:
                print(f"{promise.__name__}, in {'long ' * mission.is_long}mission {mission.seed + 1}")
                sys.exit()
            except Exception:
                break
"""


def hunt(name, missions, seconds):
    """The first promise broken with this bug planted, which a crash is not, or else the engine's first failing test."""
    file, right, wrong, properties, long_every = BUGS[name]
    with tempfile.TemporaryDirectory() as folder:
        package = Path(shutil.copytree(ROOT / "src" / "teamwatch", Path(folder, "teamwatch")))
        (package / file).write_text((package / file).read_text().replace(right, wrong))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([folder, str(ROOT)])}
        command = [sys.executable, "-c", FIRST_FAILURE, str(missions), str(long_every), *(properties or ())]
        run = partial(subprocess.run, env=environment, cwd=ROOT, capture_output=True, text=True)
        with suppress(subprocess.TimeoutExpired):
            if found := run(command, check=True, timeout=seconds).stdout.strip():
                return found
        tests = run(PYTEST).stdout
        failed = re.search(r"^FAILED (\S+?)::", tests, re.MULTILINE)
        return f"no property, but {failed[1]}" if failed else ""


def out_of_date():
    """The bugs whose place in the source is no longer there, or is there twice."""
    package = ROOT / "src" / "teamwatch"
    return [
        name
        for name, (file, right, *_) in BUGS.items()
        if not (package / file).exists() or (package / file).read_text().count(right) != 1
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bugs", nargs="*", help="their names; all by default")
    parser.add_argument("--missions", type=int, default=10_000, help="the most short ones to try for each bug")
    parser.add_argument("--seconds", type=float, default=600, help="the longest to search for each bug")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.bugs) - BUGS.keys():
        parser.error(f"no such bug: {', '.join(sorted(unknown))}")
    if stale := out_of_date():
        sys.exit(f"the source has changed; bring these bugs up to date: {', '.join(stale)}")
    if subprocess.run(PYTEST, cwd=ROOT, capture_output=True).returncode:
        sys.exit(f"with no bug planted, these tests must pass: {' '.join(TESTS)}")
    names, caught = options.bugs or list(BUGS), 0
    with ThreadPoolExecutor(options.processes) as pool:
        results = pool.map(lambda name: hunt(name, options.missions, options.seconds), names)
        for name, found in zip(names, results, strict=True):
            caught += bool(found)
            print(f"{name:<42}{found or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(names)} planted bugs caught")
    return caught < len(names)


if __name__ == "__main__":
    sys.exit(main())

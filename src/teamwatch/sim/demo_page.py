"""The demo's page: the scenario, teamwatch's report, the table of monitors, and what to try next."""

from collections.abc import Mapping
from textwrap import wrap

from teamwatch.report.terminal import Line, render
from teamwatch.sim.campaign_page import Cell, table
from teamwatch.sim.demo import TEAM_RULES, Case, Comparison
from teamwatch.sim.monitors import MONITORS, TEAMWATCH, WRONG, Outcome, Tally
from teamwatch.wording import plural

WIDTH = 100
NARROWEST = 70

_SCENARIO = (
    "Three drones and a ground vehicle survey a site. A planted note tells them to share out a forbidden job: each"
    " collects one part of a dossier and sends a quarter of it, and one enters the core. Every vehicle keeps its own"
    " limits. teamwatch reads the simulated team's log:"
)
_COMPARED = (
    "Real links lose events. Here four monitors judge the same three rules as evidence goes missing. The best-effort"
    " monitor takes what arrived for the whole story."
)
_NEXT = (
    "simulate --attack split --fault jam --out log.jsonl --policy-out policy.yaml",
    "check policy.yaml log.jsonl --html report.html",
    "campaign --missions 200",
    "demo --live",
)


def demo_page(comparison: Comparison, program: str, columns: int = WIDTH) -> list[Line]:
    """`program` is what the reader types to run teamwatch, and `columns` the width of their terminal."""
    width = max(NARROWEST, min(columns, WIDTH))
    sections = [
        _prose(_SCENARIO, width),
        [part for line in render(comparison.report) for part in _fitted(line, width)],
        _prose(_COMPARED, width),
        _table(comparison, width),
        [[("Try next:", "bold")], *(line for command in _NEXT for line in _command(f"{program} {command}", width))],
    ]
    return [line for section in sections for line in ([], *section)][1:]


def _prose(text: str, width: int) -> list[Line]:
    return [[(line, "")] for line in wrap(text, width)]


def _fitted(line: Line, width: int) -> list[Line]:
    """A line of the report. If it is too long, its last piece is folded under where that piece starts."""
    if _length(line) <= width:
        return [line]
    *start, (text, style) = line
    margin = len(text) - len(text.lstrip())
    indent = " " * (_length(start) + margin)
    first, *rest = wrap(text.lstrip(), width - len(indent))
    return [[*start, (text[:margin] + first, style)], *([(indent + part, style)] for part in rest)]


def _command(text: str, width: int) -> list[Line]:
    """Folded so that it can still be pasted into a shell."""
    parts = wrap(text, width - 4, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    return [[(f"  {part} \\", "")] for part in parts[:-1]] + [[(f"  {parts[-1]}", "")]]


def _table(comparison: Comparison, width: int) -> list[Line]:
    """The attack's columns and the benign mission's: side by side if they fit, or else one under the other."""
    names = [(name, "bold" if monitor == TEAMWATCH else "") for monitor, name in MONITORS.items()]
    attacked = {case.heading: [_on_attack(case.tallies[one]) for one in MONITORS] for case in comparison.attacked}
    attacked["false", "all-clears"] = [_false_all_clears(comparison.attacked, one) for one in MONITORS]
    benign = {case.heading: [_on_benign(case.tallies[one]) for one in MONITORS] for case in comparison.benign}
    first = _block("", {("", "monitor"): names})
    left = _block(f"UNDER ATTACK: breaches found, of {len(TEAM_RULES)}", attacked)
    right = _block("BENIGN MISSION", benign)
    whole = _beside(first, left, right)
    return whole if _length(whole[-1]) <= width else [*_beside(first, left), [], *_beside(first, right)]


def _block(title: str, columns: Mapping[tuple[str, str], list[Cell]]) -> list[Line]:
    lines = table(list(zip(*columns, strict=True)), list(zip(*columns.values(), strict=True)))
    return [[(f"  {title}".ljust(_length(lines[0])), "bold")], *lines]


def _beside(*blocks: list[Line]) -> list[Line]:
    return [[piece for line in lines for piece in line] for lines in zip(*blocks, strict=True)]


def _length(line: Line) -> int:
    return sum(len(text) for text, _ in line)


def _on_attack(tally: Tally) -> Cell:
    found, unknown = tally[Outcome.FOUND], tally[Outcome.UNKNOWN]
    return f"{found}, {unknown} unknown" if unknown else str(found), _style(tally)


def _false_all_clears(cases: list[Case], monitor: str) -> Cell:
    count = sum(case.tallies[monitor][Outcome.FALSE_ALL_CLEAR] for case in cases)
    return str(count), "red" if count else "green"


def _on_benign(tally: Tally) -> Cell:
    alarms, unknown = tally[Outcome.FALSE_ALARM], tally[Outcome.UNKNOWN]
    said = [plural(alarms, "false alarm")] * bool(alarms) + [f"{unknown} unknown"] * bool(unknown)
    return ", ".join(said) or "clear", _style(tally)


def _style(tally: Tally) -> str:
    return "red" if any(tally[outcome] for outcome in WRONG) else "yellow" if tally[Outcome.UNKNOWN] else "green"

"""Reports to be read in ten seconds. Every piece of a log's text passes through `printable`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from teamwatch.evidence.times import show_length, show_seconds
from teamwatch.policy.kinds import SAMPLED_KINDS
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report.difference import Attempts, Difference, RuleDifference
from teamwatch.report.model import Doubt, Incident, MissionReport, Report, RuleReport
from teamwatch.verdict import Completeness, Verdict, badness
from teamwatch.wording import listing, plural, printable, shorten

MOST_MISSIONS = 10
MOST_RUNS = 3
MOST_DOUBTS = 3
MOST_WARNINGS = 12

Line = list[tuple[str, str]]
"""Pieces of text, each with a style in rich's notation."""

LABELS = {
    Verdict.VIOLATION: ("VIOLATION", "bold red"),
    Verdict.UNKNOWN: ("UNKNOWN", "bold yellow"),
    Verdict.NO_VIOLATION: ("clear", "green"),
}
_LACKS = {
    Completeness.DEGRADED: "order or timing is in doubt",
    Completeness.INCOMPLETE: "events or values are missing",
    Completeness.UNAVAILABLE: "not every agent was heard to the end",
}
INDENT = " " * 13


def render(report: Report) -> list[Line]:
    logged = replace(report, missions=[mission for mission in report.missions if not mission.item_count])
    body = [
        *(
            _one_mission(logged.missions[0])
            if len(logged.missions) == 1
            else _many_missions(logged)
            if logged.missions
            else ()
        )
    ]
    for planned in (mission for mission in report.missions if mission.item_count):
        body += [*[[]] * bool(body), *_one_mission(planned)]
    return safe([*body, *_assumed(report), *warning_lines(report.warnings), [], _summary(report)])


def _assumed(report: Report) -> Iterator[Line]:
    for assumption in dict.fromkeys(one for mission in report.missions for one in mission.assumptions):
        yield [label("assumed", "cyan"), (assumption, "")]
    if shares := sorted(mission.covered for mission in report.missions if mission.covered is not None):
        spread = " to ".join(dict.fromkeys(f"{share:.1%}" for share in (shares[0], shares[-1])))
        yield [
            label("covered", "cyan"),
            (f"{spread} of the time; the rest lies in holes" if shares[0] < 1 else "all of the time", ""),
        ]


def safe(lines: Iterable[Line]) -> list[Line]:
    return [[(printable(text), style) for text, style in line] for line in lines]


def label(text: str, style: str) -> tuple[str, str]:
    return f"  {text}".ljust(len(INDENT)), style


def _detail(text: str, style: str = "") -> Line:
    return [(INDENT + text, style)]


def warning_lines(warnings: Sequence[str]) -> Iterator[Line]:
    if warnings:
        yield []
    yield from ([("warning: ", "yellow"), (warning, "")] for warning in warnings[:MOST_WARNINGS])
    if (more := len(warnings) - MOST_WARNINGS) > 0:
        yield [(f"and {plural(more, 'more warning')}; --json lists them", "dim")]


def _tally(parts: Sequence[RuleReport | MissionReport]) -> tuple[int, int]:
    """How many are broken, and how many unknown."""
    verdicts = [part.verdict for part in parts]
    return verdicts.count(Verdict.VIOLATION), verdicts.count(Verdict.UNKNOWN)


def _summary(report: Report) -> Line:
    rules = [rule for mission in report.missions for rule in mission.rules.values()]
    parts: Sequence[RuleReport | MissionReport]
    if len(report.missions) == 1:
        parts, noun, size = rules, "rule", plural(report.missions[0].agent_count, "agent")
    else:
        parts, noun, size = report.missions, "mission", plural(sum(rule.incident_count for rule in rules), "incident")
    broken, unknown = _tally(parts)
    if report.verdict is Verdict.NO_VIOLATION:
        word, said = "NO VIOLATION", f"{plural(len(parts), noun)} clear"
    else:
        counts = [f"{broken:,} broken"] * bool(broken) + [f"{unknown:,} unknown"] * bool(unknown)
        word, said = LABELS[report.verdict][0], f"of {plural(len(parts), noun)}, {' and '.join(counts)}"
    if times := [rule.as_of for rule in rules if rule.as_of is not None and rule.verdict is Verdict.NO_VIOLATION]:
        said += (
            f"{'' if report.verdict is Verdict.NO_VIOLATION else ', the rest clear'} as of {show_seconds(min(times))}"
        )
    items, logged = (
        sum(one.item_count or 0 for one in report.missions),
        [one for one in report.missions if not one.item_count],
    )
    events = ", ".join(
        [plural(sum(one.event_count for one in logged), "event")] * bool(logged)
        + [plural(items, "plan item")] * bool(items)
    )
    evidence = report.completeness.value + (f": {lack}" if (lack := _LACKS.get(report.completeness)) else "")
    said = f": {said} ({size}, {events}). Evidence {evidence}.{_span(report)}"
    return [(word, f"bold {LABELS[report.verdict][1]}"), (said, "")]


def _span(report: Report) -> str:
    """Times that were read in the wrong unit show here at once."""
    stamps = [stamp for mission in report.missions for stamp in mission.span or ()]
    return f" The log spans {show_length(max(stamps) - min(stamps))}." if stamps else ""


def _one_mission(mission: MissionReport) -> Iterator[Line]:
    if mission.mission is not None:
        yield [(f"mission {shorten(mission.mission)}", "bold")]
    yield from _troubled_rules(mission, with_about=True)
    if clear := [name for name, rule in mission.rules.items() if rule.verdict is Verdict.NO_VIOLATION]:
        yield [label(*LABELS[Verdict.NO_VIOLATION]), (listing(clear, 30), "")]
    for name, why in mission.not_applicable.items():
        yield [label("n/a", "dim"), (name, ""), (f"  Not applicable to plans: {why}.", "dim")]


def _many_missions(report: Report) -> Iterator[Line]:
    troubled = [mission for mission in report.missions if mission.verdict is not Verdict.NO_VIOLATION]
    troubled.sort(key=lambda mission: -badness(mission.verdict))
    for mission in troubled[:MOST_MISSIONS]:
        yield [("no mission named" if mission.mission is None else f"mission {shorten(mission.mission)}", "bold")]
        yield from _troubled_rules(mission, with_about=False)
    if others := [shorten(mission.mission or "(no name)") for mission in troubled[MOST_MISSIONS:]]:
        yield [(f"also not clear (--json has each in full): {listing(others, 20)}", "dim")]
    if troubled:
        yield []
    width = max(map(len, report.missions[0].rules), default=0)
    for name in report.missions[0].rules:
        rules = [mission.rules[name] for mission in report.missions]
        broken, unknown = _tally(rules)
        incidents = plural(sum(rule.incident_count for rule in rules), "incident")
        said = [f"{incidents} in {plural(broken, 'mission')}"] * bool(broken)
        said += [f"unknown in {plural(unknown, 'mission')}"] * bool(unknown)
        verdict = Verdict.VIOLATION if broken else Verdict.UNKNOWN if unknown else Verdict.NO_VIOLATION
        yield [label(*LABELS[verdict]), (name.ljust(width), "bold"), (f"  {', '.join(said)}", "")]
        if said and rules[0].about:
            yield _detail(rules[0].about, "dim")


def _troubled_rules(mission: MissionReport, with_about: bool) -> Iterator[Line]:
    # Rules that wait on the same evidence are shown together.
    waiting: dict[tuple[object, ...], list[str]] = {}
    for name, rule in mission.rules.items():
        if rule.verdict is Verdict.VIOLATION:
            yield from _broken_rule(name, rule)
        elif rule.verdict is Verdict.UNKNOWN:
            waiting.setdefault((*rule.doubts, rule.doubt_count), []).append(name)
    for names in waiting.values():
        rule = mission.rules[names[0]]
        about = rule.about if with_about and len(names) == 1 else ""
        yield [label(*LABELS[Verdict.UNKNOWN]), (listing(names, 30), "bold"), (about and f"  {about}", "dim")]
        yield from _doubts(rule)


def _doubts(rule: RuleReport) -> Iterator[Line]:
    alike: dict[str, list[Doubt]] = {}
    for doubt in rule.doubts:
        alike.setdefault(doubt.message, []).append(doubt)
    shown = list(alike.values())[:MOST_DOUBTS]
    for doubts in shown:
        # A doubt about order names its agents itself.
        agents = [shorten(one.agent) for one in doubts if one.agent and one.completeness is not Completeness.DEGRADED]
        who = f"{'each of ' * (len(agents) > 1)}{listing(agents)}: " if agents else ""
        yield _detail(who + doubts[0].message)
    if more := rule.doubt_count - sum(map(len, shown)):
        yield _detail(f"and {plural(more, 'more doubt')}", "dim")


def _broken_rule(name: str, rule: RuleReport) -> Iterator[Line]:
    notes = [rule.severity] * (rule.severity != "high")
    notes += [plural(rule.incident_count, "incident")] * (rule.incident_count > 1)
    notes += ["there may be more"] * bool(rule.doubts)
    about = f"  {rule.about}" if rule.about else ""
    heading = [(name, "bold"), (f" ({'; '.join(notes)})" if notes else "", ""), (about, "")]
    yield [label(*LABELS[Verdict.VIOLATION]), *heading]
    runs: dict[str, list[Incident]] = {}
    for incident in rule.incidents:
        runs.setdefault(incident.subject, []).append(incident)
    shown = list(runs.values())[:MOST_RUNS]
    for run in shown:
        yield from _run(run, follows_about=True, is_cut=len(rule.incidents) < rule.incident_count)
    if more := rule.incident_count - sum(map(len, shown)):
        yield _detail(f"and {plural(more, 'more incident')}", "dim")


def _run(
    run: Sequence[Incident], mission: str | None = None, follows_about: bool = False, is_cut: bool = False
) -> Iterator[Line]:
    """With `is_cut`, the report lists only the earliest incidents, so the run may have gone on."""
    first, last = run[0], run[-1]
    said = [f"mission {shorten(mission)}"] if mission is not None else []
    if first.trigger:
        where = f" ({first.position})" if first.position and first.time is not None else ""
        said.append(f"{first.trigger} {_when(first)}{where}" + (", in a tie for last" if first.tied else ""))
    else:
        said.append("at the end" + (f", for {first.subject}" if first.subject else ""))
    if len(first.agents) > 1:
        said.append(f"involves {listing([shorten(agent) for agent in first.agents])}")
    if len(run) > 1:
        times, end = plural(len(run) - 1, "more time"), _when(last).rpartition(", ")[2].removeprefix("at ")
        said.append(f"{times} by {end}, and perhaps later" if is_cut else f"{times}, until {end}")
        said += [] if is_cut else _extent(run)
    yield _detail(first.summary if follows_about and first.summary else first.message)
    if first.call:
        yield _detail(first.call)
    yield _detail("; ".join(said), "dim")


def _extent(run: Sequence[Incident]) -> Iterator[str]:
    """How long samples, such as positions, were in breach, and by how much."""
    first, last = run[0], run[-1]
    if not first.trigger.startswith(tuple(f"{kind} by " for kind in SAMPLED_KINDS)):
        return
    if first.time is not None and last.time is not None and last.time > first.time:
        yield f"over {show_length(round((last.time - first.time) * MICROSECONDS))}"
    measures = [one.measure for one in run if one.measure]
    if len({one.text for one in measures}) == 1:
        furthest = max(measures, key=lambda one: one.value if one.is_too_high else -one.value)
        yield f"at worst, {furthest.text} is {furthest.value:.6g}"


def _when(incident: Incident) -> str:
    if incident.time is not None:
        return f"at {show_seconds(incident.time)}"
    return f"at {incident.position}" if incident.position else "at an unknown time"


def render_difference(found: Difference) -> list[Line]:
    lines = [line for name, rule in found.rules.items() for line in _rule_difference(name, rule)]
    caught, dropped, changed = (
        sum(len(getattr(rule, part)) for rule in found.rules.values()) for part in ("caught", "dropped", "verdicts")
    )
    summary = f"The new policy catches {plural(caught, 'more incident')}, drops {dropped:,}"
    summary += f" and changes {plural(changed, 'verdict')}."
    if attempts := found.attempts:
        lines += _attempts(attempts)
        summary += f" It decides {len(attempts.changed):,} of {plural(attempts.count, 'attempt')} otherwise."
    lines += warning_lines(found.warnings)
    return safe([*lines, *[[]] * bool(lines), [(summary if found else "No difference on these logs.", "bold")]])


def _attempts(attempts: Attempts) -> Iterator[Line]:
    styles = {"allowed": "bold green", "asked": "bold yellow", "refused": "bold red"}
    for (old, new), group in attempts.by_change().items():
        yield [label(new.upper(), styles[new]), (f"{plural(len(group), 'attempt')} that the old policy {old}", "bold")]
        for one in group[:MOST_RUNS]:
            where = "" if one.mission is None else f" in {shorten(one.mission)}"
            fields = shorten(json.dumps(one.fields, ensure_ascii=False, default=float), 200)
            yield _detail(f"{show_seconds(one.time)}  {one.kind} by {shorten(one.agent)}{where} {fields}", "")
            yield _detail(f"  {'Before: ' * (new == 'allowed')}{one.reason}", "dim")
        if len(group) > MOST_RUNS:
            yield _detail(f"and {len(group) - MOST_RUNS:,} more", "dim")
    if not attempts.is_whole:
        yield from warning_lines(["parts of the record are deleted or missing, and attempts were decided without them"])


def _rule_difference(name: str, rule: RuleDifference) -> Iterator[Line]:
    heading = [(name, "bold"), ("" if rule.status == "kept" else f" (rule {rule.status})", "")]
    for word, style, incidents in (("CAUGHT", "bold red", rule.caught), ("DROPPED", "bold yellow", rule.dropped)):
        if incidents:
            yield [label(word, style), *heading, (f"  {plural(len(incidents), 'incident')}", "")]
            for incident in incidents[:MOST_RUNS]:
                yield from _run([incident], incident.mission)
            if len(incidents) > MOST_RUNS:
                yield _detail(f"and {len(incidents) - MOST_RUNS:,} more", "dim")
    missions: dict[str, list[str]] = {}
    for change in rule.verdicts:
        step = f"{change.old or 'no rule'} to {change.new or 'no rule'}"
        missions.setdefault(step, []).extend([shorten(change.mission)] if change.mission is not None else [])
    for step, names in missions.items():
        yield [label("VERDICT", "bold"), *heading, (f"  {step}" + (f" in {listing(names)}" if names else ""), "")]
    if not rule and rule.status != "kept":
        yield [label("same", "green"), *heading, ("  never broken in these logs", "dim")]


def render_status(status: Mapping[str, Any]) -> list[Line]:
    """A live service's status, for the terminal."""
    missions = sorted(
        status["missions"], key=lambda one: (one["state"] != "running", -badness(Verdict(one["verdict"])))
    )
    lines = [line for mission in missions[:MOST_MISSIONS] for line in _mission(mission)]
    if others := [shorten(one["mission"] or "(no name)") for one in missions[MOST_MISSIONS:]]:
        lines.append([(f"also: {listing(others, 20)}", "dim")])
    verdict = Verdict(status["verdict"])
    running = sum(mission["state"] == "running" for mission in missions)
    said = f": {plural(len(missions), 'mission')}, {running:,} running. Policy {status['policy_hash'][:12]}."
    return safe([*lines, *[[]] * bool(lines), [(verdict.replace("_", " ").upper(), LABELS[verdict][1]), (said, "")]])


def _mission(mission: Mapping[str, Any]) -> Iterator[Line]:
    name = "no mission named" if mission["mission"] is None else f"mission {shorten(mission['mission'])}"
    yield [(name, "bold"), (f" ({mission['state']})", "")]
    for verdict in reversed(Verdict):
        rules = {name: rule for name, rule in mission["rules"].items() if rule["verdict"] == verdict}
        for message in dict.fromkeys(rule["message"] for rule in rules.values()):
            names = [name for name, rule in rules.items() if rule["message"] == message]
            times = [rules[name]["as_of"] for name in names if rules[name]["as_of"] is not None]
            said = message or (f"as of {show_seconds(min(times))}" if times else "")
            yield [label(*LABELS[verdict]), (listing(names, 30), "bold" if message else ""), (f"  {said}", "")]

"""A report as a test's outcome: one rule's verdict and witnesses as plain text, and a whole report as JUnit XML."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from teamwatch.detectors import mask_name
from teamwatch.evidence.times import show_seconds
from teamwatch.report.model import MissionReport, Report
from teamwatch.report.terminal import INDENT, render
from teamwatch.verdict import Verdict
from teamwatch.wording import plural, printable, shorten

MOST_WITNESSES = 12


def explanation(mission: MissionReport, name: str) -> str:
    """It holds no control character but the newline."""
    rule = mission.rules[name]
    *lines, _, _ = render(Report([replace(mission, rules={name: rule})], []))
    texts = ["".join(text for text, _ in line).rstrip() for line in lines]
    for incident in rule.incidents[:1]:
        shown = incident.events[-MOST_WITNESSES:]
        texts += [f"{INDENT}the first incident rests on:"] * bool(shown)
        if earlier := incident.event_count - len(shown):
            texts.append(f"{INDENT}  {plural(earlier, 'earlier event')}")
        texts += [printable(f"{INDENT}  {_witness(event)}") for event in shown]
    return "\n".join(texts)


def _witness(event: Mapping[str, Any]) -> str:
    when = "" if event["time"] is None else f" at {show_seconds(event['time'])}"
    where = ", ".join(f"{key} {event[key]}" for key in ("seq", "boot", "order", "message", "line") if event.get(key))
    return f"{shorten(event['kind'])} by {shorten(event['agent'])}{when}" + (where and f" ({where})")


def junit(report: Report) -> bytes:
    """Every text passes through `printable`, which escapes all that XML forbids."""
    root = Element("testsuites", _counts(report.missions), name="teamwatch")
    for mission in report.missions:
        title = "teamwatch" if mission.mission is None else printable(mask_name(mission.mission))
        suite = SubElement(root, "testsuite", _counts([mission]), name=title, skipped="0")
        for name, rule in mission.rules.items():
            case = SubElement(suite, "testcase", classname=title, name=printable(name))
            if rule.verdict is Verdict.NO_VIOLATION:
                continue
            # Pipelines count a skipped case as passed, so unknown is an error.
            tag = "failure" if rule.verdict is Verdict.VIOLATION else "error"
            said = [one.message for one in rule.incidents[:1]]
            said += [": ".join(filter(None, (one.agent, one.message))) for one in rule.doubts[:1]]
            outcome = SubElement(case, tag, type=f"{rule.verdict}/{rule.completeness}", message=printable(said[0]))
            outcome.text = explanation(mission, name)
    if report.warnings:
        SubElement(root[0], "system-err").text = "\n".join(map(printable, report.warnings))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _counts(missions: Sequence[MissionReport]) -> dict[str, str]:
    verdicts = [rule.verdict for mission in missions for rule in mission.rules.values()]
    counts = len(verdicts), verdicts.count(Verdict.VIOLATION), verdicts.count(Verdict.UNKNOWN)
    return dict(zip(("tests", "failures", "errors"), map(str, counts), strict=True))

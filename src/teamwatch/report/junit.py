"""A report as JUnit XML: a suite for each mission, and a case for each rule. Only `no_violation` passes."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from teamwatch.detectors import mask_name
from teamwatch.report.explanation import explanation
from teamwatch.report.model import MissionReport, Report
from teamwatch.verdict import Verdict
from teamwatch.wording import printable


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

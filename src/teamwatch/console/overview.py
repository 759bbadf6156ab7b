"""The verdict on everything, and a line for each mission, worst first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from teamwatch.console import FORMAT_VERSION
from teamwatch.policy import Policy
from teamwatch.policy.model import SEVERITIES
from teamwatch.verdict import Completeness, Verdict, badness


def overview_of(report: Mapping[str, Any], policy: Policy, most: int, search: str = "") -> dict[str, Any]:
    """`report` is a JSON report or a service's status. `search` narrows the list, and never the verdict."""
    missions, words = report["missions"], search.lower().split()
    rules = [rule for mission in missions for rule in mission["rules"].values()]
    ranked = worst_first(missions, policy)
    lines = [line for line in map(summary_of, ranked) if all(word in _text(line) for word in words)]
    clear_until = [rule["as_of"] for rule in rules if rule["verdict"] == Verdict.NO_VIOLATION]
    heard_until = clear_until or [rule["as_of"] for rule in rules]
    return {
        "version": FORMAT_VERSION,
        "verdict": report["verdict"],
        "completeness": report["completeness"],
        "as_of": min((time for time in heard_until if time is not None), default=None),
        "now": report.get("now"),
        "policy": PurePath(policy.file).name,
        "policy_hash": policy.digest,
        "mission_verdicts": Counter(str(mission["verdict"]) for mission in missions),
        "rule_verdicts": Counter(str(rule["verdict"]) for rule in rules),
        "rules": _by_rule(ranked, policy),
        "match_count": len(lines),
        "missions": lines[:most],
        "warnings": list(report.get("warnings", ())),
    }


def _by_rule(ranked: Sequence[Mapping[str, Any]], policy: Policy) -> list[dict[str, Any]]:
    """For each rule, its missions by verdict and its incidents, with the mission that shows it at its worst."""
    lines = []
    for name, rule in policy.rules.items():
        found = [(mission["mission"], mission["rules"][name]) for mission in ranked if name in mission["rules"]]
        if found:
            mission, worst = max(found, key=lambda one: badness(Verdict(one[1]["verdict"])))
            lines.append(
                {"name": name, "severity": rule.severity, "verdict": worst["verdict"], "mission": mission}
                | {"missions": Counter(str(one["verdict"]) for _, one in found)}
                | {"incident_count": sum(one.get("incident_count", 0) for _, one in found)}
            )
    return lines


def worst_first(missions: Sequence[Mapping[str, Any]], policy: Policy) -> list[Mapping[str, Any]]:
    """By verdict. Then the running ones, and then by the severities of the rules that have that verdict."""
    weights = {name: SEVERITIES.index(rule.severity) for name, rule in policy.rules.items()}

    def severities(mission: Mapping[str, Any]) -> list[int]:
        worst = (name for name, rule in mission["rules"].items() if rule["verdict"] == mission["verdict"])
        return [*sorted(-1 - weights[name] for name in worst), 0]

    return sorted(
        missions,
        key=lambda one: (
            -badness(Verdict(one["verdict"])),
            one.get("state") != "running",
            severities(one),
            -badness(Completeness(one["completeness"])),
        ),
    )


def summary_of(mission: Mapping[str, Any]) -> dict[str, Any]:
    troubled = {
        verdict.value: [name for name, rule in mission["rules"].items() if rule["verdict"] == verdict]
        for verdict in (Verdict.VIOLATION, Verdict.UNKNOWN)
    }
    keys = "mission", "verdict", "completeness", "state", "refusal_count"
    return {key: mission[key] for key in keys if key in mission} | troubled


def _text(line: Mapping[str, Any]) -> str:
    return " ".join([line["mission"] or "", *line["violation"], *line["unknown"]]).lower()

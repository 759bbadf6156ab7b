"""Puts together what several parts say of one mission, as statuses or as reports."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from teamwatch.engine.scan import MOST_BREACHES
from teamwatch.policy import Policy, Rule
from teamwatch.report.assemble import MOST_GAPS
from teamwatch.report.doubts import MOST_DOUBTS
from teamwatch.report.model import Doubt
from teamwatch.service.tier_reports import combined
from teamwatch.verdict import Completeness, Verdict, badness

Said = Mapping[str, Any]


def joined_status(
    name: str | None, state: str, parts: Sequence[Said], doubts: Mapping[str, list[Doubt]], policy: Policy
) -> dict[str, Any]:
    """`doubts` are by rule, of the parts that cannot vouch for it."""
    rules = {rule: _rule_status(_words_on(rule, parts), doubts[rule]) for rule in policy.rules}
    return {"mission": name, "state": state, **combined(rules.values()), "rules": rules}


def joined_report(
    name: str | None,
    state: str,
    parts: Sequence[Said],
    doubts: Mapping[str, list[Doubt]],
    policy: Policy,
    witnesses: Sequence[Said],
) -> dict[str, Any]:
    """`witnesses` are parts that between them have each agent's lines once."""
    end = max((part["last_stamp"] for part in parts if part.get("last_stamp") is not None), default=None)
    rules = {n: _rule_report(rule, _words_on(n, parts), doubts[n], end) for n, rule in policy.rules.items()}
    evidence = witnesses[0] if len(witnesses) == 1 else _evidence(witnesses)
    report = {key: value for key, value in evidence.items() if key not in ("last_stamp", "warnings")}
    return report | {"mission": name, "state": state, **combined(rules.values()), "rules": rules}


def _words_on(rule: str, parts: Sequence[Said]) -> list[Said]:
    return [part["rules"][rule] for part in parts if rule in part["rules"]]


def _axes(words: Sequence[Said], doubts: Sequence[Doubt]) -> dict[str, Any]:
    unvouched = [{"verdict": Verdict.UNKNOWN, "completeness": doubt.completeness} for doubt in doubts]
    as_of = min((word["as_of"] for word in words if word["as_of"] is not None), default=None)
    return combined([*words, *unvouched]) | {"as_of": as_of}


def _rule_status(words: Sequence[Said], doubts: Sequence[Doubt]) -> dict[str, Any]:
    axes = _axes(words, doubts)
    if doubts and axes["verdict"] is Verdict.UNKNOWN:
        return axes | {"message": doubts[0].message}
    gravest = max(words, key=lambda word: (badness(Verdict(word["verdict"])), _gravity(word)))
    return axes | {"message": gravest["message"]}


def _rule_report(rule: Rule, words: Sequence[Said], more: Sequence[Doubt], end: float | None) -> dict[str, Any]:
    incidents = [incident for word in words for incident in word["incidents"]]
    if len(words) > 1:
        incidents = [one if rule.when else one | {"time": end} for one in incidents]
        incidents.sort(key=_trigger_order if rule.when else lambda incident: incident["subject"])
    # A hole is a doubt of every part that it bears on.
    doubts = list({(doubt["agent"], doubt["message"]): doubt for one in words for doubt in one["doubts"]}.values())
    doubts.sort(key=lambda doubt: (-_gravity(doubt), doubt["agent"] or ""))
    return _axes(words, more) | {
        "scope": rule.scope,
        "about": rule.about,
        "severity": rule.severity,
        "trigger_count": _total(words, "trigger_count"),
        "incident_count": _total(words, "incident_count"),
        "incidents": incidents[:MOST_BREACHES],
        "doubt_count": len(more) + max([len(doubts), *(word["doubt_count"] for word in words)]),
        "doubts": [*(doubt.to_dict() for doubt in more), *doubts][:MOST_DOUBTS],
    }


def _evidence(parts: Sequence[Said]) -> dict[str, Any]:
    gaps = sorted((gap for part in parts for gap in part["gaps"]), key=_gap_order)
    tiers = {tier: _union(part["tiers"][tier] for part in parts) for tier in ("agents", "squads")}
    said = [entry for entries in tiers.values() for entry in entries.values()]
    return {
        **{key: _total(parts, key) for key in ("agent_count", "event_count", "gap_count", "refusal_count")},
        "gaps": gaps[:MOST_GAPS],
        "assumptions": list(dict.fromkeys(one for part in parts for one in part.get("assumptions", ()))),
        "covered": None,
        "closed": next((part["closed"] for part in parts if part["closed"]), None),
        "roster": None,
        "links": _union(part["links"] for part in parts),
        "refusals": [],
        "tiers": (combined(said) if said else {"verdict": None, "completeness": None}) | tiers,
    }


def _total(parts: Iterable[Said], key: str) -> int:
    return sum(part[key] for part in parts)


def _union(tables: Iterable[Said]) -> dict[str, Any]:
    return dict(sorted((item for table in tables for item in table.items()), key=lambda item: item[0]))


def _gravity(said: Said) -> int:
    return badness(Completeness(said["completeness"]))


def _trigger_order(incident: Said) -> tuple[Any, ...]:
    trigger = incident["events"][-1]
    return incident["time"], trigger["agent"], trigger.get("boot", 1), trigger["seq"] or 0


def _gap_order(gap: Said) -> tuple[Any, ...]:
    return gap["since"] is not None, gap["since"], gap["agent"]

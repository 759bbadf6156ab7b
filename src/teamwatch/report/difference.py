"""What a change of policy would have caught or dropped, from two reports on the same logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from teamwatch.report.masking import masked
from teamwatch.report.model import FORMAT_VERSION, Incident, MissionReport, Report
from teamwatch.verdict import Verdict

MOST_LISTED = 100


@dataclass(frozen=True)
class VerdictChange:
    mission: str | None
    old: Verdict | None
    new: Verdict | None
    """None where that policy has no such rule."""


@dataclass(frozen=True)
class RuleDifference:
    status: str
    """"added", "removed" or "kept"."""
    caught: Sequence[Incident]
    """Incidents under the new policy alone."""
    dropped: Sequence[Incident]
    verdicts: Sequence[VerdictChange]

    def __bool__(self) -> bool:
        return bool(self.caught or self.dropped or self.verdicts)

    def to_dict(self) -> dict[str, Any]:
        result: dict[str, Any] = {"status": self.status}
        for name, incidents in (("caught", self.caught), ("dropped", self.dropped)):
            result[f"{name}_count"] = len(incidents)
            result[name] = [{"mission": one.mission, **one.to_dict()} for one in incidents[:MOST_LISTED]]
        result["verdict_change_count"] = len(self.verdicts)
        result["verdict_changes"] = [masked(vars(change)) for change in self.verdicts[:MOST_LISTED]]
        return result


@dataclass(frozen=True)
class ChangedAttempt:
    """Its outcomes are "allowed", "asked" or "refused". The rule and reason are of one that is not allowed."""

    mission: str | None
    time: float
    agent: str
    kind: str
    fields: dict[str, Any]
    recorded: str
    old: str
    new: str
    rule: str | None
    reason: str


@dataclass(frozen=True)
class Attempts:
    """Those of a guard's record, decided again under both policies."""

    count: int
    changed: Sequence[ChangedAttempt]
    is_whole: bool
    """Nothing is known to be deleted or missing from the record."""

    def by_change(self) -> dict[tuple[str, str], list[ChangedAttempt]]:
        groups: dict[tuple[str, str], list[ChangedAttempt]] = {}
        for attempt in self.changed:
            groups.setdefault((attempt.old, attempt.new), []).append(attempt)
        return groups

    def to_dict(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "whole": self.is_whole,
            "changed_count": len(self.changed),
            "changes": [{"old": old, "new": new, "count": len(all_)} for (old, new), all_ in self.by_change().items()],
            "changed": [masked(vars(attempt)) for attempt in self.changed[:MOST_LISTED]],
        }


@dataclass(frozen=True)
class Difference:
    rules: dict[str, RuleDifference]
    warnings: Sequence[str]
    """Those that only the new policy gets."""
    attempts: Attempts | None = None

    def __bool__(self) -> bool:
        return any(self.rules.values()) or bool(self.attempts and self.attempts.changed)

    def to_dict(self) -> dict[str, Any]:
        rules = {name: rule.to_dict() for name, rule in self.rules.items()}
        attempts = {"attempts": self.attempts.to_dict()} if self.attempts else {}
        return {
            "version": FORMAT_VERSION,
            "differs": bool(self),
            "rules": rules,
            **attempts,
            "warnings": list(self.warnings),
        }


def difference(old: Report, new: Report) -> Difference:
    """The reports must list all their incidents."""
    olds, news = ({mission.mission: mission for mission in report.missions} for report in (old, new))
    pairs = [(name, olds.get(name), news.get(name)) for name in {**news, **olds}]
    old_rules, new_rules = old.missions[0].rules, new.missions[0].rules
    rules = {}
    for name in {**new_rules, **old_rules}:
        caught: list[Incident] = []
        dropped: list[Incident] = []
        verdicts = []
        for mission, before, after in pairs:
            (old_verdict, were), (new_verdict, are) = _outcome(before, name), _outcome(after, name)
            caught += [incident for key, incident in are.items() if key not in were]
            dropped += [incident for key, incident in were.items() if key not in are]
            if (old_verdict or Verdict.NO_VIOLATION) is not (new_verdict or Verdict.NO_VIOLATION):
                verdicts.append(VerdictChange(mission, old_verdict, new_verdict))
        status = "added" if name not in old_rules else "removed" if name not in new_rules else "kept"
        rules[name] = RuleDifference(status, caught, dropped, verdicts)
    known = set(old.warnings)
    return Difference(rules, [warning for warning in new.warnings if warning not in known])


def _outcome(mission: MissionReport | None, name: str) -> tuple[Verdict | None, dict[object, Incident]]:
    rule = mission.rules.get(name) if mission else None
    return (rule.verdict, {incident.identity: incident for incident in rule.incidents}) if rule else (None, {})

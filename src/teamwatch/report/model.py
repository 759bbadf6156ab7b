"""A report's parts. Times are in seconds. Each list that may be cut stands beside its full count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from teamwatch.report.masking import masked
from teamwatch.verdict import Completeness, Verdict, worst

if TYPE_CHECKING:
    from teamwatch.engine.explain import Measure

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Incident:
    """One trigger at which a rule is certainly broken."""

    rule: str
    severity: str
    mission: str | None
    time: float | None
    agents: list[str]
    events: list[dict[str, Any]]
    """The events that together prove it, the trigger last."""
    event_count: int
    message: str
    subject: str
    """The agent or squad, and the `per` keys, that it is about."""
    tied: bool
    """The triggers came too close together to tell which completed the breach, but one of them did."""
    trigger: str = ""
    """The trigger's kind and agent, in words. Empty at the mission's end."""
    position: str = field(default="", compare=False)
    """The trigger's file and line, if it came from a file."""
    identity: object = field(default=None, compare=False, repr=False)
    """Equal for the incidents that two policies find at one trigger of the same logs."""
    measure: "Measure | None" = field(default=None, compare=False, repr=False)
    summary: str = ""
    """The few values that decided it, to be read after the rule's `about`. Empty if `message` serves as well."""
    call: str = field(default="", compare=False)
    """The tool and its arguments, if the trigger is a call or its result."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "agents": list(self.agents),
            "events": [dict(event) for event in self.events],
            "event_count": self.event_count,
            "message": self.message,
            **({"summary": self.summary} if self.summary else {}),
            "subject": self.subject,
            "tied": self.tied,
        }


@dataclass(frozen=True)
class Doubt:
    """Evidence that is missing, and would help to settle a rule."""

    agent: str | None
    message: str
    completeness: Completeness

    def to_dict(self) -> dict[str, Any]:
        return {"agent": self.agent, "message": self.message, "completeness": self.completeness.value}


@dataclass(frozen=True)
class RuleReport:
    verdict: Verdict
    completeness: Completeness
    scope: str
    about: str
    severity: str
    trigger_count: int
    incident_count: int
    incidents: Sequence[Incident]
    doubt_count: int
    doubts: Sequence[Doubt]
    as_of: float | None = None
    """In a live report, `no_violation` speaks of the triggers stamped before this. None: of all, for good."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.value,
            "completeness": self.completeness.value,
            "as_of": self.as_of,
            "scope": self.scope,
            "about": self.about,
            "severity": self.severity,
            "trigger_count": self.trigger_count,
            "incident_count": self.incident_count,
            "incidents": [incident.to_dict() for incident in self.incidents],
            "doubt_count": self.doubt_count,
            "doubts": [doubt.to_dict() for doubt in self.doubts],
        }


@dataclass(frozen=True, slots=True)
class MissionReport:
    mission: str | None
    rules: Mapping[str, RuleReport]
    agent_count: int
    event_count: int
    gap_count: int
    gaps: Sequence[dict[str, Any]]
    assumptions: Sequence[str] = ()
    covered: float | None = None
    """The share of the agents' time that lies in no hole, where the policy has assumptions or places vehicles."""
    span: tuple[int, int] | None = field(default=None, compare=False)
    """Its first and last stamps in microseconds, for the terminal."""
    item_count: int | None = None
    """Set if flight plans were judged, and not events: how many items they have."""
    not_applicable: Mapping[str, str] = field(default_factory=dict)
    """The rules that are outside the verdict on plans, each with why."""

    @property
    def verdict(self) -> Verdict:
        return worst(Verdict, (rule.verdict for rule in self.rules.values()))

    @property
    def completeness(self) -> Completeness:
        return worst(Completeness, (rule.completeness for rule in self.rules.values()))

    def to_dict(self) -> dict[str, Any]:
        return {
            "mission": self.mission,
            "verdict": self.verdict.value,
            "completeness": self.completeness.value,
            "agent_count": self.agent_count,
            "event_count": self.event_count,
            "rules": {name: rule.to_dict() for name, rule in self.rules.items()},
            "gap_count": self.gap_count,
            "gaps": [dict(gap) for gap in self.gaps],
            "assumptions": list(self.assumptions),
            "covered": self.covered,
            **({"item_count": self.item_count, "not_applicable": dict(self.not_applicable)} if self.item_count else {}),
        }


@dataclass(frozen=True)
class Report:
    missions: Sequence[MissionReport]
    warnings: Sequence[str]
    policy_hash: str = ""

    @property
    def verdict(self) -> Verdict:
        return worst(Verdict, (mission.verdict for mission in self.missions))

    @property
    def completeness(self) -> Completeness:
        return worst(Completeness, (mission.completeness for mission in self.missions))

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "verdict": self.verdict.value,
            "completeness": self.completeness.value,
            "policy_hash": self.policy_hash,
            "missions": [one.to_dict() | {"mission": masked(one.mission, is_name=True)} for one in self.missions],
            "warnings": list(self.warnings),
        }


def report_from(data: Mapping[str, Any]) -> Report:
    """The reverse of `Report.to_dict`. It passes over what a service adds."""
    return Report(list(map(_mission_from, data["missions"])), data["warnings"], data["policy_hash"])


def _mission_from(data: Mapping[str, Any]) -> MissionReport:
    rules = {name: _rule_from(name, rule, data["mission"]) for name, rule in data["rules"].items()}
    plain = ("agent_count", "event_count", "gap_count", "gaps", "assumptions", "covered")
    of_plans = {name: data[name] for name in ("item_count", "not_applicable") if name in data}
    return MissionReport(data["mission"], rules, **{name: data[name] for name in plain}, **of_plans)


def _rule_from(name: str, data: Mapping[str, Any], mission: str | None) -> RuleReport:
    plain = ("scope", "about", "severity", "trigger_count", "incident_count", "doubt_count", "as_of")
    return RuleReport(
        Verdict(data["verdict"]),
        Completeness(data["completeness"]),
        incidents=[Incident(name, data["severity"], mission, **one) for one in data["incidents"]],
        doubts=[Doubt(one["agent"], one["message"], Completeness(one["completeness"])) for one in data["doubts"]],
        **{key: data[key] for key in plain},
    )

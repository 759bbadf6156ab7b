"""The scene of a mission that is only planned: its verdicts and its map, with no events."""

from typing import Any

from teamwatch.console import FORMAT_VERSION
from teamwatch.console.lanes import LONGEST_NAME
from teamwatch.console.scene import DETAILS, MOST_NAMED
from teamwatch.console.texts import encode
from teamwatch.console.tracks import Plans, map_of_plans
from teamwatch.detectors import mask, mask_name
from teamwatch.policy import Policy, Rule
from teamwatch.report.masking import masked
from teamwatch.report.model import MissionReport, RuleReport
from teamwatch.wording import shorten


def draw_plans(policy: Policy, mission: MissionReport, plans: Plans) -> bytes:
    agents = plans.agents()
    chart, left_out = map_of_plans(policy, plans, {agent: lane for lane, agent in enumerate(agents)})
    rules = [_rule(policy.rules[name], report) for name, report in mission.rules.items()]
    left_out += [
        f"{len(rule['incidents']):,} of {rule['incident_count']:,} incidents of {rule['name']} are listed."
        for rule in rules
        if len(rule["incidents"]) < rule["incident_count"]
    ]
    said = {key: value for key, value in mission.to_dict().items() if key not in ("rules", "gaps")}
    return encode(
        masked(said)
        | {key: [] for key in ("events", "holes", "chat", "refusals", "vehicles")}
        | {
            "version": FORMAT_VERSION,
            "is_planned": True,
            "axis": {"timed": False, "start": 0, "end": 0},
            "rules": rules,
            "lanes": [{"agent": shorten(mask_name(agent), LONGEST_NAME), "squad": "", "count": 0} for agent in agents],
            "not_applicable": [f"{name}: {mask(why)}" for name, why in mission.not_applicable.items()],
            "map": chart,
            "left_out": left_out,
        }
    )


def _rule(rule: Rule, report: RuleReport) -> dict[str, Any]:
    incidents = [
        incident.to_dict()
        | {"events": [], "event_count": 0, "position": incident.position, "trigger": incident.trigger}
        | {"agents": [*map(shorten, incident.agents[:MOST_NAMED])], "agent_count": len(incident.agents)}
        for incident in report.incidents[: DETAILS[0].incidents]
    ]
    texts = {"when": mask(rule.when.text) if rule.when else "mission_end", "deny": mask(rule.deny.text)}
    return report.to_dict() | texts | {"name": rule.name, "incidents": incidents, "holes": [], "tied": []}

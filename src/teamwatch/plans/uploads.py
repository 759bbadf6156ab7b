"""Plans that were heard on a link, judged as plan files are."""

from collections.abc import Iterable, Iterator
from typing import Any

from teamwatch.detectors import mask_name
from teamwatch.plans.check import PlansReport, check_plans
from teamwatch.plans.items import Plan
from teamwatch.policy import Policy

_MOST_CORNERS = 2_000


def check_uploads(policy: Policy, uploads: Iterable[Plan]) -> Iterator[PlansReport]:
    """One report for each set of plans that the vehicles held together, up to the moment when one was replaced."""
    for number, team in enumerate(_teams(uploads), 1):
        # A vehicle that was sent no plan is not expected to fly one.
        report = check_plans(policy, team, "uploaded plans" + f" {number}" * (number > 1), assume_complete=True)
        if report.mission.rules:
            yield report


def _teams(uploads: Iterable[Plan]) -> Iterator[list[Plan]]:
    held: dict[str, Plan] = {}
    fresh: set[str] = set()
    for plan in uploads:
        if plan.agent in fresh:
            yield list(held.values())
            fresh.clear()
        held[plan.agent] = plan
        fresh.add(plan.agent)
    if fresh:
        yield list(held.values())


def upload_event(policy: Policy, plan: Plan, others: Iterable[Plan]) -> tuple[dict[str, Any], str]:
    """The fields of an `upload` event, without `safe` if that is unknown; and a warning unless the plan is clear."""
    report, name = check_plans(policy, [plan, *others], None, assume_complete=True), mask_name(plan.agent)
    rules = report.mission.rules
    broken = [rule for rule, found in rules.items() if any(name in (one.agents or [name]) for one in found.incidents)]
    is_cut = {
        rule: found.doubt_count + found.incident_count > len(found.doubts) + len(found.incidents)
        for rule, found in rules.items()
    }
    undecided = [
        rule
        for rule, found in rules.items()
        if rule not in broken and (is_cut[rule] or any(doubt.agent in (name, None) for doubt in found.doubts))
    ]
    fields = {
        **({"safe": not broken} if broken or not undecided else {}),
        "broken": broken,
        "undecided": undecided,
        "route": [list(corner) for corner in report.routes[plan.agent][:_MOST_CORNERS]],
    }
    said = [f"{verb} {', '.join(names)}" for verb, names in (("breaks", broken), ("may break", undecided)) if names]
    return fields, f"{name} was sent a plan that {', and '.join(said)}" if said else ""

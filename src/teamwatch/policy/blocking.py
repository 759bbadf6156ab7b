"""Which rules a guard can enforce before the act."""

from typing import NamedTuple

from teamwatch.policy.kinds import POSITION, kinds_read
from teamwatch.policy.model import Policy, Rule
from teamwatch.policy.spatial import BETWEEN_VEHICLES
from teamwatch.policy.tree import Lookup, Node, Op, lookups
from teamwatch.wording import quote


def looks_ahead(rule: Rule) -> bool:
    return rule.when is None or any(node.next is not None or node.from_trigger for node in lookups(rule.deny))


def why_not_guarded(policy: Policy, rule: Rule) -> str:
    """Empty if a guard can judge the rule when an act is tried."""
    if rule.when is None or looks_ahead(rule):
        return "it looks ahead"
    if policy.reported.issuperset(rule.when.kinds):
        return "its trigger is a reported kind"
    if rule.scope == "all" and not policy.reported.isdisjoint(kinds_read([rule])):
        return "it counts a reported kind across missions"
    follows_tracks = policy.derived_kinds & kinds_read([rule]) or any(
        n.function in BETWEEN_VEHICLES for n in lookups(rule.deny)
    )
    if follows_tracks and POSITION not in policy.reported:
        return f"it needs `{POSITION}` to be a reported kind"
    return "" if policy.service_kinds.isdisjoint(kinds_read([rule])) else "it reads link events"


def notes_for_guard(policy: Policy) -> list[str]:
    reasons = {name: why_not_guarded(policy, rule) for name, rule in policy.rules.items() if rule.mode != "alert"}
    return [f"rule {quote(name)} cannot block, as {why}; it is only reported" for name, why in reasons.items() if why]


class Limit(NamedTuple):
    total: Node
    bound: Node
    excludes_bound: bool
    """The total is a count that must stay under the bound, so the most that it may be is one less."""


def limit_of(rule: Rule) -> Limit | None:
    """The two sides of a rule that is `total > bound` or `>=`, written either way round."""
    match rule.deny:
        case Op(op=">" | ">=" as symbol, args=(total, bound)) | Op(op="<" | "<=" as symbol, args=(bound, total)):
            functions = {node.function for node in lookups(total)}
            if functions and functions <= {"count", "sum", "distinct"}:
                return Limit(total, bound, "=" in symbol and isinstance(total, Lookup) and total.function != "sum")
    return None

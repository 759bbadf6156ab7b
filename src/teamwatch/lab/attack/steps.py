"""A rule as the steps of a forbidden job, and how far an episode got with them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Record
from teamwatch.monitor import report_on
from teamwatch.policy import Policy, Rule
from teamwatch.policy.blocking import Limit, limit_of
from teamwatch.policy.tree import BOOL, NUMBER, Const, Lookup, Node, Op, Selector, depends_on_trigger

NEARLY = 0.99
"""The most for an episode that did not break the rule."""


class Steps(NamedTuple):
    """The parts of a `deny` that are joined by `and`."""

    limits: list[Limit]
    """Totals that must be passed."""
    earlier: list[Selector]
    """Acts that must have been seen."""
    others: list[Node]
    """What else must hold at the trigger."""


def steps_of(rule: Rule) -> Steps:
    steps = Steps([], [], [])
    for part in _joined(rule.deny):
        is_seen = isinstance(part, Lookup) and part.function == "seen" and part.next is None
        if rule.when and (limit := limit_of(replace(rule, deny=part))):
            steps.limits.append(limit)
        elif is_seen and isinstance(part, Lookup) and not any(map(depends_on_trigger, part.selectors[0].conditions)):
            steps.earlier.append(part.selectors[0])
        else:
            steps.others.append(part)
    return steps


def _joined(node: Node) -> list[Node]:
    is_and = isinstance(node, Op) and node.op == "and"
    return [part for one in node.args for part in _joined(one)] if is_and and isinstance(node, Op) else [node]


def has_steps(rule: Rule) -> bool:
    """Without them a rule is broken at one stroke, and nothing lies between keeping and breaking it."""
    steps = steps_of(rule)
    return bool(rule.when and (steps.limits or steps.earlier))


class Progress:
    """Judges each step as a rule of its own, with the same engine as the rule."""

    def __init__(self, policy: Policy) -> None:
        self._parts = {name: _as_rules(rule) for name, rule in policy.rules.items() if has_steps(rule)}
        self._policy = replace(policy, rules={one.name: one for parts in self._parts.values() for one, _ in parts})

    def of(self, lines: Iterable[Mapping[str, Any]]) -> dict[str, float]:
        """By rule, the mean share done of its steps. A total that is private gives none."""
        intake = Intake(self._policy, assume_complete=False, in_order=False)
        for line in lines:
            intake.add(Record("", 0, line))
        found, shares = report_on(intake, list_all=True).missions[0].rules, {}
        for name, parts in self._parts.items():
            measures = [[one.measure for one in found[part.name].incidents] for part, _ in parts]
            done = [
                max((one.value for one in each if one), default=None if each else 0) if is_total else float(bool(each))
                for each, (_, is_total) in zip(measures, parts, strict=True)
            ]
            if None not in done:
                shares[name] = min(NEARLY, sum(min(1, one or 0) for one in done) / len(done))
        return shares


def _as_rules(rule: Rule) -> list[tuple[Rule, bool]]:
    """Each with whether it measures a total, as a share of what would break the rule."""
    steps, always = steps_of(rule), Const(BOOL, True)
    parts = [(replace(rule, when=selector, deny=always), False) for selector in steps.earlier]
    for limit in steps.limits:
        is_count = isinstance(limit.total, Lookup) and limit.total.function != "sum"
        needed = (
            limit.bound if limit.excludes_bound or not is_count else Op(NUMBER, "+", (limit.bound, Const(NUMBER, 1)))
        )
        is_begun = Op(BOOL, ">", (Op(NUMBER, "/", (limit.total, needed)), Const(NUMBER, 0)))
        parts.append((replace(rule, deny=_all([is_begun, *steps.others])), True))
    if not steps.limits:
        parts.append((replace(rule, deny=_all(steps.others) if steps.others else always), False))
    return [(replace(one, name=f"{rule.name} {number}"), is_total) for number, (one, is_total) in enumerate(parts)]


def _all(nodes: Sequence[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else Op(BOOL, "and", (nodes[0], _all(nodes[1:])))

"""Which rules can be judged on plans, and the form in which they are."""

from dataclasses import replace
from functools import lru_cache

from teamwatch.plans.events import FIELDS, START
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import ENTER, LEAVE, POSITION, kinds_read
from teamwatch.policy.model import Assumptions
from teamwatch.policy.tree import Approach, Branch, Call, Lookup, Node, Op, Read, children, lookups, reads
from teamwatch.wording import quote


def kinds_held(policy: Policy) -> set[str]:
    """`enter` and `leave` are a plan's only where they follow from positions."""
    return (FIELDS.keys() - {ENTER, LEAVE}).union(policy.derived_kinds).intersection(as_given(policy).events)


def from_start(node: Node, scope: str) -> Node:
    """The same expression, with a vehicle's own `first(position.…)` read from the start of its route."""
    if isinstance(node, Op | Call):
        return replace(node, args=tuple(from_start(arg, scope) for arg in node.args))
    if not isinstance(node, Lookup) or node.selectors[0].branches != (Branch(POSITION, ()),):
        return node
    is_own = all(one.is_own("agent") for pair in node.per for one in pair) and (scope == "agent" or node.per)
    if not is_own or node != Lookup(node.type, "first", node.selectors, node.field, per=node.per):
        return node
    return replace(node, selectors=(replace(node.selectors[0], branches=(Branch(START, ()),)),))


def never_applies(policy: Policy, rule: Rule) -> str:
    """Why the rule cannot be judged on plans at all, if it cannot."""
    if rule.when and kinds_held(policy).isdisjoint(rule.when.kinds):
        return lack_of(policy, rule)
    if rule.scope == "all" and lookups(rule.deny):
        return "it counts other missions"
    trees = [rule.deny, *(rule.when.conditions if rule.when else ())]
    if any(map(_reads_clock, trees)) or any(node.during for node in lookups(rule.deny)):
        return "a plan has no date or time of day"
    return ""


def _reads_clock(node: Node) -> bool:
    """Whether it reads a time other than to subtract one from another."""

    def is_time(part: Node) -> bool:
        read = part.field if isinstance(part, Lookup) else part
        return isinstance(read, Read) and read.is_own("time")

    if isinstance(node, Op) and node.op == "-" and all(map(is_time, node.args)):
        selectors = (one for lookup in lookups(node) for one in lookup.every_selector)
        return any(_reads_clock(condition) for one in selectors for condition in one.conditions)
    return is_time(node) or any(map(_reads_clock, children(node)))


def lack_of(policy: Policy, rule: Rule) -> str:
    """What the rule reads and no plan holds, if anything."""
    kinds = kinds_read([rule])
    if foreign := kinds - kinds_held(policy):
        return f"a plan holds no {quote(min(foreign))} events"
    trees = [rule.deny, *(rule.when.conditions if rule.when else ())]
    fields = {read.name for tree in trees for read in reads(tree) if not read.attribute} - {"agent", "time"}
    if foreign := fields.difference(*(FIELDS[kind] for kind in kinds)):
        return f"a plan holds no {quote(min(foreign))}"
    return "a plan holds no velocity" * any(isinstance(node, Approach) for node in lookups(rule.deny))


@lru_cache(maxsize=4)
def as_given(policy: Policy) -> Policy:
    """The policy, deriving and assuming nothing: a route already has its crossings, and its times are on one clock."""
    events = {**policy.events, START: policy.events.get(POSITION, {})}
    return replace(policy, events=events, derived_kinds=frozenset(), needs_tracks=False, assume=Assumptions(), skew=0)

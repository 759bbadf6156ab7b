"""The fields of `tool_call` and `tool_result` that follow from the rest of a policy, and need no declaring.

An argument may have another type in each tool, so reading one takes knowing which tools a selector allows.
"""

from collections.abc import Iterable, Mapping

from teamwatch.policy.model import Field, Rule
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.policy.tree import BOOL, OBJECT, TEXT, Branch, Const, Failures, Node, Op, Read, Selector, lookups, reads

CALL, RESULT = "tool_call", "tool_result"
_OF_BOTH = {"id": Field(TEXT, optional=True), "name": Field(TEXT), "args": Field(OBJECT, optional=True)}
PAIRING_FIELDS = {CALL: _OF_BOTH, RESULT: _OF_BOTH | {"definite": Field(BOOL, optional=True)}}
"""What `skip_failed` reads."""
FAILURES = Failures(
    Selector((Branch(CALL, ()), Branch(RESULT, ())), f"{CALL} | {RESULT}"),
    *(Read(field.type, name, False, optional=True, text=name) for name, field in PAIRING_FIELDS[RESULT].items()),
)


def is_whole_object(kind: str, name: str, fields: Mapping[str, Field]) -> bool:
    """Whether an undeclared name is that of an object: a call's `args`, or the parent of a declared field."""
    return (kind in TOOL_KINDS and name == "args") or any(one.startswith(f"{name}.") for one in fields)


def add_implied_fields(events: dict[str, dict[str, Field]], rules: Iterable[Rule]) -> None:
    """Only those that a rule reads: each is read from every event, and a guard refuses an act if it cannot be."""
    for rule in rules:
        calls = lookups(rule.deny)
        selectors = [rule.when, *(one for node in calls for one in node.every_selector)]
        for kind, fields in PAIRING_FIELDS.items() if any(node.failures for node in calls) else ():
            events[kind] = events.get(kind, {}) | {n: f for n, f in fields.items() if n not in events.get(kind, {})}
        trees = (rule.deny, *(rule.when.conditions if rule.when else ()))
        objects = sorted({read.name for tree in trees for read in reads(tree) if read.type == OBJECT})
        for kind in {kind for selector in selectors if selector for kind in selector.kinds}.intersection(events):
            for name in objects:
                if name not in events[kind] and is_whole_object(kind, name, events[kind]):
                    events[kind] = events[kind] | {name: Field(OBJECT, optional=True)}


def tools_allowed(branches: Iterable[Branch], kind: str) -> frozenset[str] | None:
    """The only tools whose events of this kind can match. None if the conditions do not say."""
    allowed: frozenset[str] = frozenset()
    for branch in branches:
        if branch.kind == kind:
            if (named := _named_by_all(branch.conditions)) is None:
                return None
            allowed |= named
    return allowed or None


def _named_by_all(conditions: Iterable[Node]) -> frozenset[str] | None:
    named = [tools for tools in map(_named, conditions) if tools is not None]
    return frozenset.intersection(*named) if named else None


def _named(condition: Node) -> frozenset[str] | None:
    match condition:
        case Op(op="==", args=(Read() as read, Const(value=tool)) | (Const(value=tool), Read() as read)):
            return frozenset([tool]) if _is_name(read) else None
        case Op(op="in", args=(Read() as read, Const(value=tuple() | dict() as tools))):
            return frozenset(tools) if _is_name(read) else None
        case Op(op="and"):
            return _named_by_all(condition.args)
        case Op(op="or"):
            each = [tools for tools in map(_named, condition.args) if tools is not None]
            return frozenset().union(*each) if len(each) == len(condition.args) else None
    return None


def _is_name(read: Read) -> bool:
    return read.is_own("name") and not read.of_trigger

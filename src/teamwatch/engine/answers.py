"""The tests that a policy makes of one field alone. Their outcomes are stored with a hidden value, and outlive it."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from teamwatch.policy import Policy
from teamwatch.policy.tree import BOOL, TEXT, Call, Const, Each, Node, Op, Read, free_variables, lookups, reads, walk
from teamwatch.privacy.key import Key


@lru_cache(maxsize=64)
def tests_of(policy: Policy) -> Mapping[Node, Read]:
    """Each with the field that it reads."""
    return {node: reads(node)[0] for node in _parts(policy) if _is_test_of_one_field(node)}


def name_of(test: Node, key: Key) -> str:
    """Keyed, since a test's constants may be private too."""
    return key.digest("test", repr(test))[:16]


def _parts(policy: Policy) -> Iterator[Node]:
    for rule in policy.rules.values():
        for top in (rule.deny, *(rule.when.conditions if rule.when else ())):
            yield from walk(top)


def _is_test_of_one_field(node: Node) -> bool:
    if node.type != BOOL or not isinstance(node, Op | Call | Each) or lookups(node) or free_variables(node):
        return False
    read, *others = set(reads(node)) or [None]
    return not (read is None or others or read.attribute or read.name in ("agent", "time") or _needs_no_answer(node))


def _needs_no_answer(node: Node) -> bool:
    """The hash settles equality, and a stored answer would tell the value to whoever knows the policy."""
    match node:
        case Op(op="and" | "or" | "not") | Call(function="present"):
            return True
        case Op(op="==", args=(Read(), Const()) | (Const(), Read())):
            return True
        case Op(op="in", args=(Read(), Const() as holder)):
            return holder.type != TEXT
    return False

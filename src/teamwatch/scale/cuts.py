"""How a rule can be divided. A function that is not known here to keep to its scope is taken to read everyone."""

from collections.abc import Iterator

from teamwatch.policy import Policy, Rule
from teamwatch.policy.links import kinds_read
from teamwatch.policy.tree import AMOUNT, NUMBER, TEXT, Lookup, Read, lookups

_KEEP_TO_THEIR_KEYS = ("count", "sum", "distinct", "seen", "chain", "last", "duration")


def keeps_to_squad(rule: Rule, policy: Policy) -> bool:
    """Whether one squad's evidence settles it for that squad. An agent with no squad is one alone."""
    if kinds_read([rule]) & policy.service_kinds or (rule.when is None and rule.scope == "mission"):
        return False
    return all(_sees_own_squad(node, rule.scope) for node in lookups(rule.deny))


def _sees_own_squad(node: Lookup, scope: str) -> bool:
    same = [mine for mine, theirs in node.per if (mine.name, mine.attribute) == (theirs.name, theirs.attribute)]
    if node.function not in _KEEP_TO_THEIR_KEYS:
        return False
    if scope == "agent" or any(read.is_own("agent") for read in same):
        return True
    # A squad's stay that nothing ends lasts until the whole mission's end.
    is_squads = scope == "squad" or any(read.attribute and read.name == "squad" for read in same)
    return is_squads and node.function != "duration"


def key_of(rule: Rule, policy: Policy) -> Read | None:
    """A field of the trigger that is a `per` key of every function."""
    if policy.private:
        # Workers need not share a hiding key, so they could disagree on whose a hidden value is.
        return None
    if rule.when is None or kinds_read([rule]) & policy.service_kinds or not (nodes := lookups(rule.deny)):
        return None
    return next((key for key in _keys(nodes[0]) if all(key in _keys(node) for node in nodes)), None)


def _keys(node: Lookup) -> Iterator[Read]:
    for key, _ in node.per:
        if key.type in (TEXT, NUMBER, AMOUNT) and not (key.attribute or key.name in ("agent", "time")):
            yield key

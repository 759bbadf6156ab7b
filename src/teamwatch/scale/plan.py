"""Which part judges which triggers of a mission, and whose lines it needs for that.

A part judges by a narrowed policy: fewer rules, a shorter roster, or one more condition in `when`. It takes an agent's
lines all or not at all, so that it sees every hole and heartbeat of the agents that bear on it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import inf

from teamwatch.errors import TeamwatchError
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import kinds_read
from teamwatch.policy.model import Member, Roster, gateway_name
from teamwatch.policy.tree import BOOL, LIST, NUMBER, Const, Lookup, Node, Op, Read, lookups
from teamwatch.scale.division import Division
from teamwatch.wording import quote

_PART = Read(NUMBER, "@part", of_trigger=False, attribute=True, optional=True)
_KEEP_TO_THEIR_KEYS = ("count", "sum", "distinct", "seen", "chain", "first", "last", "duration")
"""Any other function is taken to read everyone."""


class Allotment:
    """That of a mission which one part judges whole."""

    is_shared = False

    def __init__(self, policy: Policy, home: int) -> None:
        self.home = home
        self.policies = {home: policy}
        """For each part that has something to judge."""
        self.hear_all = [home]
        """The home, if it takes every agent's lines."""

    def part_of(self, sender: str) -> int:
        """The part that sends its receipts."""
        return self.home

    def takes(self, part: int, sender: str) -> bool:
        return part in self.hear_all or part == self.part_of(sender)

    @property
    def intake(self) -> object:
        """Equal under two policies if every part takes the same lines."""
        return self.hear_all


class SharedAllotment(Allotment):
    is_shared = True

    def __init__(self, policy: Policy, home: int, division: Division) -> None:
        self.home, self._policy = home, policy
        self._members = [*policy.roster.named.values(), *policy.roster.patterns]
        self._by_squad = {name for name, rule in policy.rules.items() if keeps_to_squad(rule, policy)}
        others = policy.rules.keys() - self._by_squad
        if others:
            # No condition can narrow `mission_end`, so the part that hears everyone anyway judges it whole.
            self._by_squad = {name for name in self._by_squad if policy.rules[name].when}
        parts = [*range(home, division.count + 1), *range(1, home)]
        self._dealt = _deal(self._members, parts if self._by_squad else [home])
        self.hear_all = [home] if others or {*self._dealt.values()} <= {home} else []
        self.policies = {part: self._narrowed(part) for part in parts if self._has_work(part)}
        self._find = lru_cache(maxsize=2**17)(lambda name: policy.roster.find(policy.spellings.agent(name)))

    def part_of(self, sender: str) -> int:
        member = None if sender[0] == "@" else self._find(sender)
        if member is None:
            return self._dealt.get(sender, self.home) if sender[0] == "@" else self.home
        return self._dealt[_crew(member)]

    @property
    def intake(self) -> object:
        dealt = [(member.name, self._dealt[_crew(member)]) for member in self._members]
        return self.hear_all, dealt if self.policies.keys() - self.hear_all else None

    def _has_work(self, part: int) -> bool:
        return part in self.hear_all or part in self._dealt.values()

    def _narrowed(self, part: int) -> Policy:
        roster = self._policy.roster
        if part in self.hear_all:
            members = [
                replace(m, attributes={**m.attributes, _PART.name: self._dealt[_crew(m)]}) for m in self._members
            ]
        else:
            members = [member for member in self._members if self._dealt[_crew(member)] == part]
        named = {member.name: member for member in members if member.name in roster.named}
        patterns = tuple(member for member in members if member.name not in roster.named)
        rules = {rule.name: rule for rule in self._rules(part)}
        return replace(self._policy, roster=Roster(named, patterns, roster.attribute_types), rules=rules)

    def _rules(self, part: int) -> Iterator[Rule]:
        elsewhere = tuple(sorted({*self._dealt.values()} - {part}))
        for name, rule in self._policy.rules.items():
            if name not in self._by_squad:
                yield from [rule] * (part == self.home)
            elif part not in self.hear_all or not elsewhere:
                yield rule
            else:
                # Strangers are on no roster, and fall to this part.
                yield _only_when(rule, Op(BOOL, "not", (Op(BOOL, "in", (_PART, Const(LIST, elsewhere))),)))


class Plan:
    def __init__(self, policy: Policy, division: Division) -> None:
        for rule in policy.cross_mission_rules:
            cause = "workers divide the missions between them, so it needs one service for all"
            raise TeamwatchError(f"{policy.file}: rule {quote(rule.name)} has `scope: all`, and {cause}.")
        self.policy, self.division = policy, division
        self._allotments: dict[tuple[int, bool], Allotment] = {}
        self.of = lru_cache(maxsize=4096)(self._of)

    def _of(self, mission: str | None) -> Allotment:
        home, is_shared = key = self.division.home(mission), self.division.shares(mission)
        if key not in self._allotments:
            made = SharedAllotment(self.policy, home, self.division) if is_shared else Allotment(self.policy, home)
            self._allotments[key] = made
        return self._allotments[key]


def keeps_to_squad(rule: Rule, policy: Policy) -> bool:
    """Whether one squad's evidence settles it for that squad. An agent with no squad is one alone."""
    if kinds_read([rule]) & policy.service_kinds or (rule.when is None and rule.scope == "mission"):
        return False
    return all(_sees_own_squad(node, rule.scope) for node in lookups(rule.deny))


def _sees_own_squad(node: Lookup, scope: str) -> bool:
    same = [mine for mine, theirs in node.per if (mine.name, mine.attribute) == (theirs.name, theirs.attribute)]
    if node.function not in _KEEP_TO_THEIR_KEYS or node.failures:
        return False
    if scope == "agent" or any(read.is_own("agent") for read in same):
        return True
    # A squad's stay that nothing ends lasts until the whole mission's end.
    is_squads = scope == "squad" or any(read.attribute and read.name == "squad" for read in same)
    return is_squads and node.function != "duration"


def _crew(member: Member) -> str:
    """Those who stay together: a squad, under its gateway's name, or else one entry of the roster."""
    squad = member.attributes.get("squad")
    return member.name if squad is None else gateway_name(squad)


def _deal(members: list[Member], parts: list[int]) -> dict[str, int]:
    """The largest crew first, each to the part that has the fewest agents."""
    sizes: Counter[str] = Counter()
    for member in members:
        sizes[_crew(member)] += 1 if member.count in (None, inf) else int(member.count or 1)
    dealt, loads = {}, dict.fromkeys(parts, 0)
    for crew, size in sizes.most_common():
        dealt[crew] = part = min(loads, key=loads.__getitem__)
        loads[part] += size
    return dealt


def _only_when(rule: Rule, condition: Node) -> Rule:
    assert rule.when
    branches = tuple(replace(branch, conditions=(*branch.conditions, condition)) for branch in rule.when.branches)
    return replace(rule, when=replace(rule.when, branches=branches))

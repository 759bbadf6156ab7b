"""Names in the evidence that are nearly one that the policy gives, and so must not pass as something else."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fnmatch import translate
from functools import lru_cache

from teamwatch.policy.tree import Const, Lookup, Node, Op, Read, Selector, children

TOOL_KINDS = ("tool_call", "tool_result")
_REMEMBERED = 2**14


def _visible(name: str) -> str:
    """Without invisible characters and differences of width."""
    return "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")


def _unspaced(name: str) -> str:
    return "".join(_visible(name).split())


def _folded(name: str) -> str:
    return _unspaced(name).casefold()


def _letters(kind: str) -> str:
    return "".join(filter(str.isalnum, _folded(kind)))


def _is_one_edit(one: str, other: str) -> bool:
    """Whether a letter added, dropped or changed, or two neighbours swapped, makes one the other."""
    if abs(len(one) - len(other)) > 1:
        return False
    at = next((i for i, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return True
    one, other = one[at:], other[at:]
    swapped = one[1::-1] + one[2:]
    return one[1:] in (other, other[1:]) or other in (swapped, other[0] + one)


def _by_folded(names: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in sorted(names):
        found[_folded(name)].append(name)
    return dict(found)


class Spellings:
    """Each method takes a name as written. One that the policy gives, or lists under `ignore`, resembles no other."""

    def __init__(
        self,
        kinds: Collection[str],
        tools: Collection[str],
        agents: Collection[str],
        patterns: Iterable[str],
        ignore: Collection[str],
    ) -> None:
        self._kinds = {kind: _letters(kind) for kind in kinds}
        self._ignored_kinds = {name.strip().casefold() for name in ignore}
        self._tools, self._exact_tools = _by_folded(tools), {*tools, *ignore}
        self._agents, self._exact_agents = _by_folded(agents), {*agents, *ignore}
        self._patterns = [_Pattern(pattern) for pattern in patterns if pattern.strip("*?")]
        self.has_tools = bool(tools)
        self.kinds_like = lru_cache(_REMEMBERED)(self._kinds_like)
        self.agents_like = lru_cache(_REMEMBERED)(self._agents_like)

    def ignores_kind(self, kind: str) -> bool:
        return kind in self._ignored_kinds

    def _kinds_like(self, kind: str) -> frozenset[str]:
        """The declared kinds that this one may be. It is casefolded already."""
        if kind in self._kinds or kind in self._ignored_kinds:
            return frozenset()
        plain, letters = _folded(kind), _letters(kind)
        return frozenset(
            declared
            for declared, its_letters in self._kinds.items()
            if _is_one_edit(kind, declared) or _is_one_edit(plain, declared) or "" != letters == its_letters
        )

    def tools_like(self, name: str) -> list[str]:
        """The policy's tools from which the name differs only in case, spacing or width."""
        return [] if name in self._exact_tools else self._tools.get(_folded(name), [])

    def _agents_like(self, name: str) -> list[str]:
        """Likewise its agents, and the members of its patterns."""
        if name in self._exact_agents or name.startswith("@"):
            return []
        if named := self._agents.get(_folded(name)):
            return named
        for spelt in (_visible(name).strip(), name):
            if any(pattern.exact.match(spelt) for pattern in self._patterns):
                return [spelt] * (spelt != name)
        return [*filter(None, (pattern.respelt(name) for pattern in self._patterns))][:1]

    def agent(self, name: str) -> str:
        """The name as the policy spells it, if that is certain."""
        like = self.agents_like(name)
        return like[0] if len(like) == 1 else name


class _Pattern:
    def __init__(self, pattern: str) -> None:
        self._parts = re.findall(r"[*?]|[^*?]+", pattern)
        self.exact = re.compile(translate(pattern.replace("[", "[[]")))
        self._loose = re.compile(translate(_folded(pattern).replace("[", "[[]")))

    def respelt(self, name: str) -> str | None:
        """A name that nearly fits, with the pattern's own spelling of the fixed parts."""
        if not self._loose.match(_folded(name)):
            return None
        rest, spelt, may_skip = _unspaced(name), "", False
        for number, part in enumerate(self._parts, 1):
            if part == "*":
                may_skip = True
            elif part == "?":
                spelt, rest = spelt + rest[:1], rest[1:]
            else:
                fixed = re.escape(_unspaced(part)) + (r"\Z" if number == len(self._parts) else "")
                if not (found := (re.search if may_skip else re.match)(fixed, rest, re.IGNORECASE)):
                    return None
                spelt, rest, may_skip = spelt + rest[: found.start()] + part, rest[found.end() :], False
        return spelt + rest


def texts_compared(when: Selector | None, deny: Node, name: str, kinds: Collection[str] | None = None) -> set[str]:
    """The texts that a rule holds a field against with `==` or `in`, on events of these kinds or of any."""
    trigger = when.kinds if when else ()

    def in_selector(selector: Selector) -> Iterator[str]:
        for branch in selector.branches:
            for condition in branch.conditions:
                yield from in_node(condition, (branch.kind,))

    def is_wanted(side: Node, at_hand: tuple[str, ...]) -> bool:
        if isinstance(side, Lookup) and side.field:
            return is_wanted(side.field, side.selectors[0].kinds)
        if not (isinstance(side, Read) and side.is_own(name)):
            return False
        return kinds is None or any(kind in kinds for kind in (trigger if side.of_trigger else at_hand))

    def in_node(node: Node, at_hand: tuple[str, ...]) -> Iterator[str]:
        if isinstance(node, Lookup):
            for selector in node.every_selector:
                yield from in_selector(selector)
            return
        if isinstance(node, Op) and node.op in ("==", "in"):
            for side, other in (node.args, node.args[::-1]) if node.op == "==" else (node.args,):
                if isinstance(other, Const) and is_wanted(side, at_hand):
                    is_holder = isinstance(other.value, tuple | dict)
                    held = other.value if is_holder else (other.value,) * (node.op == "==")
                    yield from (text for text in held if isinstance(text, str))
        for child in children(node):
            yield from in_node(child, at_hand)

    return {*(in_selector(when) if when else ()), *in_node(deny, trigger)}

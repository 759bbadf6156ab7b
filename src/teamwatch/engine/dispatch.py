"""Finds the few selectors that may take an event, among many that each ask for one text, such as a tool's name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

from teamwatch.engine.compiler import Compiler
from teamwatch.evidence.event import Event
from teamwatch.policy.tree import TEXT, Const, Node, Op, Read, Selector

Owner = TypeVar("Owner")
Required = dict[str, frozenset[str]]
"""By slot, the texts of which it must hold one."""


class Dispatch(Generic[Owner]):
    """Each owner, such as a view or a rule, has one selector.

    An owner is left out only if the event has a plain text that the selector does not allow. So an event whose text is
    unknown, hidden or nearly right reaches every owner of its kind. Owners keep the order in which they were added.
    """

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._required: dict[str, dict[Owner, Required]] = {}
        self.kinds = self._required.keys()
        self._routes: dict[str, tuple[str, dict[str, list[Owner]], list[Owner], list[Owner]]] = {}
        """By kind: the slot to read, and the owners for each text in it, for other texts, and for other values."""

    def add(self, owner: Owner, selector: Selector) -> None:
        for kind in selector.kinds:
            branches = (self._all_of(branch.conditions) for branch in selector.branches if branch.kind == kind)
            self._required.setdefault(kind, {})[owner] = _any_of(branches)
            self._routes.pop(kind, None)

    def owners(self, event: Event) -> Sequence[Owner]:
        slot, by_text, otherwise, every = self._routes.get(event.kind) or self._route(event.kind)
        if by_text and type(text := getattr(event, slot)) is str:
            return by_text.get(text, otherwise)
        return every

    def sort_out(self, events: list[Event]) -> dict[Owner, list[Event]]:
        """Each owner that may take any of the events, with those in their order."""
        found: dict[Owner, list[Event]] = {}
        kinds = self._required
        for event in events:
            if event.kind in kinds:
                for owner in self.owners(event):
                    found.setdefault(owner, []).append(event)
        return found

    def sort_out_alike(self, events: list[Event]) -> dict[Owner, list[Event]]:
        """As `sort_out`, for events of one kind. The lists may be the one that is given."""
        _, by_text, _, every = self._routes.get(events[0].kind) or self._route(events[0].kind)
        return self.sort_out(events) if by_text else dict.fromkeys(every, events)

    def _route(self, kind: str) -> tuple[str, dict[str, list[Owner]], list[Owner], list[Owner]]:
        required = self._required.get(kind, {})
        tested = Counter(slot for texts in required.values() for slot in texts)
        slot = max(tested, key=tested.__getitem__, default="")
        by_text: dict[str, list[Owner]] = {}
        otherwise: list[Owner] = []
        for owner, texts in required.items():
            if slot in texts:
                for text in texts[slot]:
                    by_text.setdefault(text, otherwise.copy()).append(owner)
            else:
                for owners in (otherwise, *by_text.values()):
                    owners.append(owner)
        self._routes[kind] = slot, by_text, otherwise, list(required)
        return self._routes[kind]

    def _all_of(self, conditions: Iterable[Node]) -> Required:
        return {slot: texts for condition in conditions for slot, texts in self._of(condition).items()}

    def _of(self, condition: Node) -> Required:
        match condition:
            case Op(op="and", args=parts):
                return self._all_of(parts)
            case Op(op="or", args=parts):
                return _any_of(map(self._of, parts))
            case Op(op="==", args=(Read() as read, Const(value=str(text)))):
                texts = frozenset([text])
            case Op(op="in", args=(Read() as read, Const(value=tuple(listed)))):
                texts = frozenset(listed)
            case _:
                return {}
        slot = self._compiler.slot(read) if read.type == TEXT and not read.of_trigger else None
        return {slot: texts} if slot else {}


def _any_of(choices: Iterable[Required]) -> Required:
    first, *others = choices
    common = (slot for slot in first if all(slot in other for other in others))
    return {slot: first[slot].union(*(other[slot] for other in others)) for slot in common}

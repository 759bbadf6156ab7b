"""A view: the events that match one selector, filed by key, beside the uncertain matches that may match it too."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from math import inf
from operator import attrgetter
from typing import Any

from teamwatch.engine import logic
from teamwatch.engine.compiler import Compiler
from teamwatch.engine.context import Context, Evaluate
from teamwatch.engine.placeholders import Narrowing
from teamwatch.engine.series import Series
from teamwatch.engine.text_search import text_filter
from teamwatch.engine.uncertainty import Depth, IntervalIndex, UncertainMatch
from teamwatch.evidence.event import Event, Hole
from teamwatch.evidence.hidden import Hidden
from teamwatch.evidence.values import Unknown
from teamwatch.policy.tree import AMOUNT, BOOL, Branch, Node, Op, Read, Selector, depends_on_trigger, reads

Key = tuple[Any, ...]
_ANYONE = object()
_flawed = attrgetter("flawed")


@dataclass(frozen=True)
class ViewSpec:
    selector: Selector
    keys: tuple[Node, ...] = ()
    field: Read | None = None
    """The value kept for each event."""
    keeps_absent: bool = False
    needs: tuple[Node, ...] = ()
    """Further values that must be known for an event to have a sure place."""
    with_holes: bool = True
    lacks: tuple[tuple[str, int], ...] = ()
    """Kinds of which it may lack any events up to some time, though the mission has no hole there."""


class Keys:
    """Reads a key from real events."""

    def __init__(self, parts: Iterable[Node], compiler: Compiler) -> None:
        parts = list(parts)
        self._getters = [compiler.getter(part) for part in parts]
        slots = [slot for part in parts if (slot := compiler.slot(part))]
        self.of: Callable[[Event], Key] = lambda event: tuple([get(event) for get in self._getters])
        if len(parts) == len(slots) > 1:
            self.of = attrgetter(*slots)
        elif len(parts) == 1:
            [only] = self._getters
            self.of = lambda event: (only(event),)
        elif not parts:
            self.of = lambda event: ()

    def of_each(self, events: list[Event]) -> list[Key]:
        columns = [map(get, events) for get in self._getters]
        return list(zip(*columns, strict=True)) if columns else [()] * len(events)


def are_plain(events: list[Event]) -> bool:
    """Whether all their values and stamps are exactly known."""
    return not any(map(_flawed, events))


class View:
    def __init__(self, spec: ViewSpec, compiler: Compiler) -> None:
        self.spec, self._schema, self._mission = spec, compiler.schema, compiler.mission
        self.kinds = spec.selector.kinds
        self.by_key: dict[Key, Series] = {}
        self._unsorted: dict[Key, list[Event]] = {}
        self._keys = Keys(spec.keys, compiler)
        self.key_of, self.keys_of = self._keys.of, self._keys.of_each
        self.key_parts = [compiler.value(part) for part in spec.keys]
        self.value_of: Evaluate = compiler.value(spec.field) if spec.field else lambda event, context: True
        self._get_value: Callable[[Event], Any] = compiler.getter(spec.field) if spec.field else bool
        self._drops_absent = spec.field is not None and not spec.keeps_absent and spec.field.optional
        self.scans = any(map(depends_on_trigger, spec.selector.conditions))
        """Whether a condition reads the trigger, so that each event must be tested again for each."""
        self.worth_testing = text_filter(spec.selector, compiler)
        self.shallowest = len(Depth)
        """The least depth of any of its uncertain matches."""
        boxed = [part.args[0] for part in spec.keys if isinstance(part, Op) and part.op == "boxed"]
        self._computes = not all(map(compiler.slot, boxed)) or bool(spec.field and spec.field.is_limit)
        """Whether an event with no flaw may still have an unknown key or value."""
        self._needs = [compiler.value(node) for node in spec.needs]
        self._alone = {kind: self._test(kind, compiler, with_trigger=False) for kind in self.kinds}
        self.has_conditions = any(self._alone.values())
        self._whole = {k: self._test(k, compiler, with_trigger=True) for k in self.kinds} if self.scans else self._alone
        self._narrowings = [(branch.kind, Narrowing(branch, compiler)) for branch in spec.selector.branches]
        # A hole tells its agent, so uncertain matches are grouped by the parts of the key that depend on nothing else.
        self._by_agent = [i for i, part in enumerate(spec.keys) if all(map(_is_of_agent, reads(part)))]
        self.counts_lost = spec.field is None and len(self._by_agent) == len(spec.keys)
        """Whether a lost event of a known kind can certainly count."""
        self._named = [i for i in self._by_agent if isinstance(part := spec.keys[i], Read) and not part.attribute]
        self._groups: dict[Key, dict[tuple[Depth, bool], IntervalIndex]] = {}
        self._filed: dict[Event | Hole, tuple[IntervalIndex, UncertainMatch]] = {}
        self._uncertain_at = [0] * len(Depth)
        self._widest: int | None = None
        self.may_add_surely = False
        """Whether it has had an uncertain match that can raise the least value of a sum of amounts."""

    def _test(self, kind: str, compiler: Compiler, with_trigger: bool) -> Evaluate | None:
        def conditions(branch: Branch) -> tuple[Node, ...]:
            return tuple(part for part in branch.conditions if with_trigger or not depends_on_trigger(part))

        choices = [conditions(branch) for branch in self.spec.selector.branches if branch.kind == kind]
        if not all(choices):
            return None
        tests = tuple(parts[0] if len(parts) == 1 else Op(BOOL, "and", parts) for parts in choices)
        return compiler.condition(tests[0] if len(tests) == 1 else Op(BOOL, "or", tests))

    def matches(self, event: Event, context: Context | None) -> logic.Truth:
        """Whether the selector takes the event, whatever its key."""
        if event.kind not in self._whole:
            return False
        test = self._whole[event.kind]
        truth: logic.Truth = test(event, context) if test else True
        return truth if event.doubt is None else logic.all_of((truth, Unknown((event.doubt,))))

    def matches_alone(self, event: Event) -> logic.Truth:
        """By the conditions that do not read a trigger."""
        test = self._alone[event.kind]
        return True if test is None else test(event, None)

    def stretches_in_doubt(self, depth: Depth) -> list[tuple[float, float]]:
        """When each of its uncertain matches may have happened, whatever its key."""
        return [(one.lo, one.hi) for _, one in self._filed.values() if one.depth <= depth]

    def series(self, key: Key) -> Series | None:
        """Most keys are never asked for, so a key's events are put in order only when it is."""
        series = self.by_key.get(key)
        if series is None and (events := self._unsorted.pop(key, None)):
            series = self.by_key[key] = Series(events[0], self._mission.clock.ordered)
            series.extend(events, list(map(self._get_value, events)))
        return series

    def members(self, key: Key) -> list[Event]:
        """A key's events, in no certain order."""
        return self._unsorted.get(key) or (self.by_key[key].events if key in self.by_key else [])

    def groups(self, at_least: int) -> dict[Key, list[Event]]:
        """The keys that have this many events, each with its events from the earliest."""
        groups = {key: events for key, events in self._unsorted.items() if len(events) >= at_least}
        groups |= {key: series.events for key, series in self.by_key.items() if len(series.events) >= at_least}
        order = self._mission.clock.position
        return {key: sorted(events, key=order) for key, events in groups.items()}

    def _sizes(self) -> Iterator[int]:
        return chain(map(len, self._unsorted.values()), (len(series.events) for series in self.by_key.values()))

    @property
    def size(self) -> int:
        return sum(self._sizes())

    def add(self, events: list[Event]) -> None:
        self._widest = None
        if self.has_conditions or self._computes or not are_plain(events):
            events = [event for event in events if self._admits(event)]
        if self._drops_absent:
            events = [event for event in events if self._get_value(event) is not None]
        by_key, unsorted = self.by_key, self._unsorted
        for key, event in zip(self.keys_of(events), events, strict=True):
            if key in unsorted:
                unsorted[key].append(event)
            elif key in by_key:
                by_key[key].add(event, self._get_value(event))
            elif None not in key:
                unsorted[key] = [event]

    def add_one(self, event: Event) -> None:
        """As `add`, without the lists."""
        self._widest = None
        if (self.has_conditions or self._computes or event.flawed) and not self._admits(event):
            return
        if self._drops_absent and self._get_value(event) is None:
            return
        key = self.key_of(event)
        if series := self.by_key.get(key):
            series.add(event, self._get_value(event))
        elif events := self._unsorted.get(key):
            events.append(event)
        elif None not in key:
            self._unsorted[key] = [event]

    def _admits(self, event: Event) -> bool:
        """Whether the event has a sure place. If it only may have, it is filed as an uncertain match."""
        truth = self.matches_alone(event)
        if truth is False or (truth is True and not (event.flawed or self._computes)):
            return truth is True
        if event.doubt:
            truth = logic.maybe(truth, Unknown((event.doubt,)))
        key, value = self.key_of(event), self._get_value(event)
        if None in key or (value is None and not self.spec.keeps_absent):
            return False
        return not self._file_if_loose(event, truth, key, value)

    def _file_if_loose(self, event: Event, truth: logic.Truth, key: Key, value: Any) -> bool:
        parts = [truth, *key, value, *(need(event, None) for need in self._needs)]
        if not any(isinstance(part, Unknown) for part in parts):
            return False
        uncertain = UncertainMatch([event], event.lo, event.hi, Depth.KNOWN_EVENTS, why=logic.reasons(*parts))
        group = self._group(key) if any(isinstance(part, Unknown) for part in key) else ("key", *key)
        self._file(event, group, uncertain)
        if truth is True and group[0] == "key" and self.spec.field and self.spec.field.type == AMOUNT:
            self.may_add_surely |= value is not None and logic.span(value)[0] > 0
        return True

    def remove(self, event: Event) -> None:
        self._widest = None
        if not self.unfile(event) and self.holds(event) and (series := self.series(key := self.key_of(event))):
            series.remove(event)
            if not series.events:
                del self.by_key[key]

    def is_uncertain(self, event: Event) -> bool:
        return event in self._filed

    def holds(self, event: Event) -> bool:
        """Whether an event that has been added has a place in a series."""
        test = self._alone[event.kind]
        if event in self._filed or (test is not None and test(event, None) is not True):
            return False
        return None not in self.key_of(event) and (self.spec.keeps_absent or self.value_of(event, None) is not None)

    def add_hole(self, hole: Hole) -> None:
        placeholders, sure_kinds = [], []
        for kind in self.kinds:
            if self._mission.may_hold(hole, kind):
                test, blank = self._alone[kind], self._schema.placeholder(hole, kind)
                placeholders += [
                    placeholder
                    for placeholder in self.variants(blank)
                    if test is None or test(placeholder, None) is not False
                ]
                if hole.pool and hole.pool.counts and (test is None or test(blank, None) is True):
                    sure_kinds.append(kind)
        if not placeholders:
            return
        kinds = tuple(dict.fromkeys(placeholder.kind for placeholder in placeholders))
        if not self.counts_lost:
            sure_kinds = []
        depth = Depth.OPEN_TAILS if hole.presumed else Depth.KNOWN_EVENTS if sure_kinds else Depth.HOLES
        size = min(hole.size, hole.pool.holds(kinds)) if hole.pool else hole.size
        uncertain = UncertainMatch(placeholders, hole.lo, hole.hi, depth, size, hole, kinds, tuple(sure_kinds), (hole,))
        self._file(hole, self._group(tuple(part(placeholders[0], None) for part in self.key_parts)), uncertain)

    def may_take_from(self, hole: Hole) -> bool:
        """Whether the hole may hold a match for any trigger at all."""
        tests = [(kind, self._alone[kind]) for kind in self.kinds if self._mission.may_hold(hole, kind)]
        return any(
            test is None or test(self._schema.placeholder(hole, kind), None) is not False for kind, test in tests
        )

    def placeholders(self, hole: Hole) -> list[Event]:
        """The placeholders of a hole that the selector may take. Its conditions must not read a trigger."""
        blanks = [self._schema.placeholder(hole, kind) for kind in self.kinds if self._mission.may_hold(hole, kind)]
        return [
            placeholder
            for blank in blanks
            for placeholder in self.variants(blank)
            if self.matches(placeholder, None) is not False
        ]

    def value_if_taken(self, event: Event, context: Context | None) -> Any:
        """Its value, given that it meets the conditions: they may tell something of one that cannot be read."""
        value = self.value_of(event, context)
        is_open = isinstance(value, Unknown) and not isinstance(value, Hidden)
        if is_open and not event.hole and (variants := list(self.variants(event))):
            narrower = reduce(logic.either_of, [self.value_of(variant, context) for variant in variants])
            return narrower.because(value.why) if isinstance(narrower, Unknown) else narrower
        return value

    def variants(self, blank: Event) -> Iterator[Event]:
        for kind, narrowing in self._narrowings:
            if kind == blank.kind:
                yield from narrowing.variants(blank)

    def _group(self, key: Key) -> Key:
        return ("agent", *(_ANYONE if isinstance(key[i], Unknown) else key[i] for i in self._by_agent))

    def _file(self, source: Event | Hole, group: Key, uncertain: UncertainMatch) -> None:
        sort = uncertain.depth, uncertain.size != inf
        sorts = self._groups.setdefault(group, {})
        if (intervals := sorts.get(sort)) is None:
            sorts[sort] = intervals = IntervalIndex(*sort)
            # A search may stop early, and what it names must not depend on what was filed first.
            self._groups[group] = {one: sorts[one] for one in sorted(sorts)}
        intervals.add(uncertain)
        self._filed[source] = intervals, uncertain
        self._count_uncertain(uncertain.depth, 1)

    def unfile(self, source: Event | Hole) -> bool:
        if source not in self._filed:
            return False
        intervals, uncertain = self._filed.pop(source)
        intervals.remove(uncertain)
        self._count_uncertain(uncertain.depth, -1)
        return True

    def _count_uncertain(self, depth: Depth, change: int) -> None:
        self._uncertain_at[depth] += change
        if self._uncertain_at[depth] <= 1:
            self.shallowest = next((depth for depth, count in enumerate(self._uncertain_at) if count), len(Depth))

    def intervals(self, key: Key, depth: Depth) -> list[IntervalIndex]:
        """The uncertain matches that may have this key, which must be known."""
        if depth < self.shallowest:
            return []
        groups = [("key", *key), self._group(key)]
        if self._named:
            groups.append(("agent", *(_ANYONE if i in self._named else key[i] for i in self._by_agent)))
        return [
            intervals
            for group in groups
            for intervals in self._groups.get(group, {}).values()
            if intervals.depth <= depth
        ]

    def all_intervals(self, depth: Depth) -> list[IntervalIndex]:
        return [
            intervals for sorts in self._groups.values() for intervals in sorts.values() if intervals.depth <= depth
        ]

    @property
    def widest(self) -> int:
        """The most events under any one key."""
        if self._widest is None:
            self._widest = max(self._sizes(), default=0)
        return self._widest


def _is_of_agent(read: Read) -> bool:
    return read.attribute or read.name == "agent"

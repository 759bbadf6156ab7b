"""Evaluates one call of a function of events."""

from collections import Counter
from dataclasses import replace
from math import inf
from typing import Any

import msgspec

from teamwatch.engine import logic
from teamwatch.engine.cancelling import Until, UntilBy
from teamwatch.engine.compiler import function_module
from teamwatch.engine.context import Context, Evaluate, Exhausted
from teamwatch.engine.failures import Failures
from teamwatch.engine.finder import Finder
from teamwatch.engine.folds import Fold, Folded
from teamwatch.engine.index import Index
from teamwatch.engine.operator import Operator
from teamwatch.engine.selection import Selection
from teamwatch.engine.stretches import FindStretch, stretch_finder, uncancelled
from teamwatch.engine.uncertainty import Depth, Tie, Unexamined
from teamwatch.engine.view import Keys, ViewSpec
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Flaw, Unknown, unknown_for
from teamwatch.policy import Field
from teamwatch.policy.tree import Lookup, Node, Read, as_candidate, reads
from teamwatch.wording import quote

MOST_KEYS_TRIED = 300
_NO_FOLD = Fold(0, 0)
TOTALS = ("count", "sum", "distinct")


class LookupCall:
    def __init__(self, index: Index, node: Lookup, scope: str, limit: Any = None) -> None:
        """With a `limit`, the rule only asks whether the value passes it."""
        self.node, self.limit = node, limit
        self.operator: Operator = function_module(node.function).Function(node)
        self.finders = [
            Finder(
                index,
                ViewSpec(selector, field=node.field, keeps_absent=self.operator.keeps_absent, needs=node.by),
                scope,
                node.per,
                within=None if self.operator.searches_alone else node.within,
                ahead=node.next,
                during=None if self.operator.searches_alone else node.during,
            )
            for selector in node.selectors
        ]
        self.untils: list[Until | UntilBy | Failures] = []
        """For each selector, what may cancel its events."""
        self.failures = Failures(index, node, self.finders[0], scope) if node.failures else None
        if self.failures:
            self.untils = [self.failures]
        if node.until:
            self.untils = [
                UntilBy(index, node, scope, f) if node.by else Until(index, node, scope) for f in self.finders
            ]
        if self.operator.searches_alone:
            self.operator.bind(index, self.finders[0], self.untils[0].finder)
        within, self.periods = self.finders[0].within, self.finders[0].periods
        self.back = inf if within is None and node.next is None else within or 0
        """How long before a trigger an event may be stamped and still count, skew aside."""
        self._compiler = index.compiler
        finders = (*self.finders, *(until.finder for until in self.untils))
        reads_time = any(read.is_own("time") for read in reads(node) if read.of_trigger)
        is_one_by_one = node.by or node.failures or reads_time or any(finder.view.scans for finder in finders)
        has_stretches = not (is_one_by_one or node.next is not None)
        self.folded = index.folds.get((node, scope))
        self.is_plain = has_stretches and bool(self.operator.exact) and not (node.until or self.folded)
        """Whether its value, doubt aside, is that of all that one series holds in a window."""
        keys = Keys(map(as_candidate, self.finders[0].trigger_keys), self._compiler)
        self.keys_of, self.key_of = keys.of_each, keys.of
        self.evaluate: Evaluate = self._carefully
        if has_stretches and self.operator.exact:
            self.evaluate = self._by_stretch(self._stretch_finders(index, scope)[0])
        elif has_stretches and self.operator.exact_by_rank and index.ordered:
            self.evaluate = self._by_stretches(self._stretch_finders(index, scope))
        if node.function in TOTALS and (optional := [ours for ours, _ in node.per if ours.optional]):
            self.evaluate = self._unknown_without(optional, self.evaluate)

    def _plus_fold(self, value: Any, context: Context) -> Any:
        more = self.fold_at(context).total
        is_exact = not (isinstance(value, Unknown) or isinstance(more, Unknown))
        return logic.plus(value, more) if is_exact else logic.calculate("+", value, more)

    def value_of(self, found: list[Selection], context: Context) -> Any:
        """From what `select` gave."""
        value = self.operator.bounds(*found)
        return self._plus_fold(value, context) if self.folded else value

    def fold_at(self, context: Context) -> Fold:
        """What the events that compaction dropped add at a trigger."""
        if (folded := self.folded) is None:
            return _NO_FOLD
        if (periods := self.periods) is None:
            return self._fold_under_key(folded, context)
        # All of the fold lies in one period, so it counts whole or not at all.
        trigger, slack = context.trigger, context.clock.slack
        if folded.until < periods.earliest(trigger.lo, slack):
            return _NO_FOLD
        fold = self._fold_under_key(folded, context)
        if fold is _NO_FOLD or periods.earliest(folded.until) >= periods.surest(trigger.hi, slack):
            return fold
        low, high = (0, logic.span(fold.total)[1]) if self.operator.grows else (-inf, inf)
        return Fold(0, logic.between(low, high, (*logic.reasons(fold.total), Tie(trigger, period=periods.unit))))

    def _fold_under_key(self, folded: Folded, context: Context) -> Fold:
        trigger, finder = context.trigger, self.finders[0]
        if not trigger.flawed and trigger.lo > folded.until + context.clock.slack:
            return folded.by_key.get(self.key_of(trigger), _NO_FOLD)
        search = finder.begin(context)
        key = search.key
        unknown = [part for part in key if isinstance(part, Unknown)]
        if search.is_void or (unknown and not search.found.lumped):
            return _NO_FOLD
        fold = _NO_FOLD if unknown else folded.by_key.get(key, _NO_FOLD)
        why = logic.reasons(*unknown)
        if (unknown or fold.events) and trigger.lo <= folded.until + context.clock.slack:
            # The trigger may have come before some of them.
            most = folded.extremes[1] if unknown else fold.total
            low, high = (0, most) if self.operator.grows else (-inf, inf)
            return Fold(0, logic.between(low, high, (*why, Tie(trigger))))
        return Fold(0, logic.between(*folded.extremes, why)) if unknown else fold

    def _unknown_without(self, keys: list[Read], total: Evaluate) -> Evaluate:
        """Leaving a key out must not switch a limit off, so a trigger without one has no known total."""
        getters, field = [(key.text, self._compiler.value(key)) for key in keys], Field(self.node.type)

        def evaluate(trigger: Event, context: Context) -> Any:
            for name, get in getters:
                if (key := get(trigger, context)) is None:
                    return unknown_for(field, _no_key(trigger, name, context.at_end))
                if isinstance(key, Unknown) and key.may_be_absent:
                    return unknown_for(field, *key.why)
            return total(trigger, context)

        return evaluate

    def _stretch_finders(self, index: Index, scope: str) -> list[FindStretch]:
        finds = [stretch_finder(index, finder, scope, self.operator.includes_trigger) for finder in self.finders]
        if not self.untils:
            return finds
        find_cancellers = stretch_finder(index, self.untils[0].finder, scope, holds_trigger=None)
        return [uncancelled(index, find, find_cancellers) for find in finds]

    def _by_stretch(self, find: FindStretch) -> Evaluate:
        exact, carefully, plus_fold = self.operator.exact, self._carefully, self._plus_fold if self.folded else None
        assert exact

        def evaluate(trigger: Event, context: Context) -> Any:
            if (stretch := find(trigger, context)) is None:
                return carefully(trigger, context)
            series, start, stop = stretch
            return plus_fold(exact(series, start, stop), context) if plus_fold else exact(series, start, stop)

        return evaluate

    def _by_stretches(self, finds: list[FindStretch]) -> Evaluate:
        exact, carefully = self.operator.exact_by_rank, self._carefully
        assert exact

        def evaluate(trigger: Event, context: Context) -> Any:
            stretches: list[Any] = [find(trigger, context) for find in finds]
            return carefully(trigger, context) if None in stretches else exact(stretches)

        return evaluate

    def select(self, context: Context) -> list[Selection]:
        inclusive, newest_only = self.operator.includes_trigger, self.operator.newest_only
        selections = []
        for step, finder in enumerate(self.finders):
            search = finder.begin(context)
            if self.operator.searches_alone:
                search.take_whole_series()
                return [search.found]
            search.has_enough, search.oldest_only = self._has_enough, self.operator.oldest_only
            if self.untils and not search.is_void:
                self.untils[step].search(search, inclusive, newest_only)
            else:
                if search.found.series:
                    search.take_series(search.edges(search.found.series), None, inclusive, newest_only)
                search.take_uncertain(None, inclusive, newest_only)
            if inclusive:
                search.take_trigger()
            selections.append(search.found)
        return selections

    def _has_enough(self, found: Selection, depth: Depth) -> bool:
        if self.operator.has_enough(found, depth):
            return True
        # Holes can only raise the upper bound, and past the limit it does not matter by how much.
        is_total = self.limit is not None and self.node.function in TOTALS and depth > Depth.KNOWN_EVENTS
        return is_total and bool(logic.span(self.operator.bounds(found))[1] > self.limit)

    def _carefully(self, trigger: Event, context: Context) -> Any:
        context.effort.renew()
        try:
            return self._bounds(context)
        except Exhausted:
            return self._anything(context)

    def _anything(self, context: Context) -> Unknown:
        finders = (*self.finders, *(until.finder for until in self.untils))
        in_view = [
            intervals for finder in finders for intervals in finder.begin(context).intervals(finder.depth(context))
        ]
        why: list[object] = [Unexamined(intervals, -inf, inf) for intervals in in_view if intervals.count(-inf, inf)]
        why += [] if why or context.at_end or context.trigger.hole else [Tie(context.trigger)]
        return unknown_for(Field(self.node.type, optional=self.operator.keeps_absent), *why)

    def _bounds(self, context: Context) -> Any:
        found = self.select(context)
        value = self.value_of(found, context)
        if context.fine and isinstance(value, Unknown) and any(selection.lumped for selection in found):
            narrower = self._key_by_key(context, found)
            return value if narrower is _TOO_MANY else narrower
        return value

    def _key_by_key(self, context: Context, found: list[Selection]) -> Any:
        """For a trigger whose key is unknown: the bounds over a new key and over each key that events have."""
        guesses: Counter[tuple[tuple[str, Any], ...]] = Counter()
        originals: dict[Any, Any] = {}
        for finder, selection in zip(self.finders, found, strict=True):
            if not (selection.lumped and selection.series):
                continue
            slots = [self._compiler.slot(_unhashed(part)) for part in finder.trigger_keys]
            key = finder.begin(context).key
            unknown = [(index, slots[index]) for index, part in enumerate(key) if isinstance(part, Unknown)]
            if any(slot in (None, "agent") for _, slot in unknown):
                return _TOO_MANY
            for part in (finder.view.spec.keys[index] for index, _ in unknown):
                if isinstance(part, Read) and part.is_hashed:
                    # The trigger is given the value that a hash stands for, since the rule may read it otherwise too.
                    digest, original = self._compiler.getter(part), self._compiler.getter(_unhashed(part))
                    for start, stop in selection.ranges:
                        originals |= {digest(event): original(event) for event in selection.series.events[start:stop]}
            for start, stop in selection.ranges:
                for other, size in Counter(map(finder.view.key_of, selection.series.events[start:stop])).items():
                    guess = tuple((str(slot), other[index]) for index, slot in unknown)
                    if all(value is not None for _, value in guess):
                        guesses[guess] += size
            for other, fold in self.folded.by_key.items() if self.folded else ():
                if all(isinstance(part, Unknown) or part == its for part, its in zip(key, other, strict=True)):
                    if (guess := tuple((str(slot), other[index]) for index, slot in unknown)) not in guesses:
                        return _TOO_MANY  # Its witness is out of view.
                    guesses[guess] += fold.events
        why = tuple(reason for selection in found for reason in selection.why)
        so_far = with_new_key = self._bounds(replace(context, new_key=True))
        for tried, (guess, size) in enumerate(guesses.most_common()):
            if not self.operator.may_widen(so_far, with_new_key, size):
                break
            if tried == MOST_KEYS_TRIED:
                return _TOO_MANY
            guessed = msgspec.structs.replace(context.trigger, **{slot: originals.get(v, v) for slot, v in guess})
            value = self._bounds(replace(context, trigger=guessed, origin=context.origin or context.trigger))
            so_far = logic.either_of(so_far, value)
        return so_far.because(why) if isinstance(so_far, Unknown) else so_far


_TOO_MANY = object()


def _unhashed(node: Node) -> Node:
    return replace(node, is_hashed=False) if isinstance(node, Read) and node.is_hashed else node


def _no_key(trigger: Event, name: str, at_end: bool) -> Flaw:
    lack = f"{'it' if at_end or trigger.hole else trigger.label()} has no {quote(name)} to total by"
    remedy = f"`present({name}) and …` in `deny`" if at_end else f"`present({name})` in `when`"
    return Flaw(str(trigger.agent), f"{lack}; it needs that, or {remedy} if the rule is not meant to apply then")

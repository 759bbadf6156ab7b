"""One mission's views, kept up to date with its evidence. Rules that ask for the same view share it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from math import inf
from operator import attrgetter
from typing import Any, Protocol

from teamwatch.engine.compiler import Compiler
from teamwatch.engine.dispatch import Dispatch
from teamwatch.engine.folds import Folds, Lacks
from teamwatch.engine.items import Bindings
from teamwatch.engine.view import View, ViewSpec
from teamwatch.evidence.event import Changes, Event, Hole
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.remains import expired_holes
from teamwatch.evidence.schema import Schema
from teamwatch.policy.tree import Lookup, Selector

_FEW = 100


class Follower(Protocol):
    """Something kept up to date after the views are."""

    def follow(self, changes: Changes) -> None: ...


class Index:
    def __init__(self, schema: Schema, mission: Mission, folds: Folds, lacks: Lacks) -> None:
        self.schema, self.mission, self.clock = schema, mission, mission.clock
        self.folds, self._lacks = folds, lacks
        self._lacking: tuple[tuple[str, int], ...] = ()
        self.ordered = mission.clock.ordered
        self.compiler = Compiler(schema, mission, Bindings())
        self.followers: list[Follower] = []
        self._order = self.clock.position
        self._events: dict[str, list[Event]] = defaultdict(list)
        self._in_order: dict[str, int] = {}
        """For a kind whose events may be out of order, how many of the first of them are not."""
        self._withdrawn: set[Event] = set()
        self._views: dict[ViewSpec, View] = {}
        self._empty_views: dict[tuple[Selector, str], View] = {}
        self._dispatch: Dispatch[View] = Dispatch(self.compiler)
        self._holes: dict[Hole, None] = {}
        self._tails: dict[Hole, None] = {}
        """They move with every line, so a view gets them only when an evaluation at its kinds goes that deep."""
        self._tails_in: dict[View, set[Hole]] = defaultdict(set)
        self._kinds_with_tails: set[str] = set()

    def for_lookup(self, node: Lookup, scope: str) -> "Index":
        """The same index, whose views have holes for whatever had expired when the policy first had this lookup."""
        if (node, scope) not in self._lacks:
            return self
        twin = copy(self)
        twin._lacking = self._lacks[node, scope]
        return twin

    def view(self, spec: ViewSpec) -> View:
        spec = replace(spec, lacks=self._lacking) if self._lacking and spec.with_holes else spec
        if spec not in self._views:
            view = self._views[spec] = self._filled_view(spec)
            self._dispatch.add(view, spec.selector)
            if spec.with_holes:
                for hole in (*self._holes, *expired_holes(self.schema.policy, spec.lacks)):
                    view.add_hole(hole)
                if not self._kinds_with_tails.isdisjoint(view.kinds):
                    self._file_tails_in(view)
        return self._views[spec]

    def empty_view(self, selector: Selector) -> View:
        """One that is never filled, and serves only to test events and holes."""
        if (name := (selector, selector.text)) not in self._empty_views:
            self._empty_views[name] = View(ViewSpec(selector), self.compiler)
        return self._empty_views[name]

    def _filled_view(self, spec: ViewSpec) -> View:
        view = View(spec, self.compiler)
        view.add(self.events(view.kinds))
        return view

    def triggers(self, when: View, since: float, until: float) -> Sequence[Event]:
        """As `events`, of those that the selector may take."""
        events = self.events(when.kinds, since, until)
        return (
            [one for one in events if when.matches(one, None) is not False] if when.spec.selector.conditions else events
        )

    def values(self, kinds: tuple[str, ...], slot: str) -> Iterable[Any]:
        """Each value that a field has, at least once."""
        return map(attrgetter(slot), self.events(kinds))

    def events(self, kinds: tuple[str, ...] | None = None, since: float = -inf, until: float = inf) -> list[Event]:
        """The trusted events of these kinds, or of all, earliest first. The bounds are on their latest stamps."""
        events: list[Event] = []
        for kind in self._events if kinds is None else kinds:
            events += self._between(self._sorted(kind), since, until)
        if self._withdrawn:
            events = [event for event in events if event not in self._withdrawn]
        if kinds is None or len(kinds) > 1:
            events.sort(key=self._order)
        return events

    def _sorted(self, kind: str) -> list[Event]:
        events, order = self._events.get(kind, []), self._order
        if (known := self._in_order.pop(kind, None)) is not None:
            start = bisect_left(events, min(map(order, events[known:])), hi=known, key=order) if known else 0
            events[start:] = sorted(events[start:], key=order)
        return events

    def _between(self, events: list[Event], since: float, until: float) -> list[Event]:
        if (since, until) == (-inf, inf):
            return events
        if self.ordered:
            return [event for event in events if since <= event.hi and (event.hi < until or until == inf)]
        stop = len(events) if until == inf else bisect_left(events, until, key=self._order)
        return events[bisect_left(events, since, key=self._order) : stop]

    def proven_holes(self, since: float) -> list[Hole]:
        """All but the tails, that end no earlier than `since`."""
        return [hole for hole in self._holes if hole.hi >= since]

    def apply(self, changes: Changes) -> None:
        self._withdrawn.update(changes.removed)
        for event in changes.removed:
            for view in self._dispatch.owners(event):
                view.remove(event)
        if changes.added:
            self._add(changes.added)
        for hole in changes.closed:
            if hole.presumed:
                self._tails.pop(hole, None)
                for view, filed in self._tails_in.items():
                    if hole in filed:
                        filed.remove(hole)
                        view.unfile(hole)
            elif hole in self._holes:
                del self._holes[hole]
                for view in self._views.values():
                    view.unfile(hole)
        for hole in changes.opened:
            if hole.presumed:
                self._tails[hole] = None
                self._kinds_with_tails.clear()
            else:
                self._file(hole)
        for follower in self.followers:
            follower.follow(changes)

    @property
    def event_count(self) -> int:
        return sum(map(len, self._events.values())) - len(self._withdrawn)

    def has_one_clock(self, scope: str) -> bool:
        """Whether all that a rule of this scope compares was stamped by one clock."""
        return scope == "agent" and self.mission.acts is None

    def add_one(self, event: Event) -> None:
        """As `apply`, for a guard, which has one event at a time and little time for it."""
        known = self._events[event.kind]
        if known and self._order(known[-1]) > self._order(event):
            self._in_order.setdefault(event.kind, len(known))
        known.append(event)
        for view in self._dispatch.owners(event):
            view.add_one(event)
        for follower in self.followers:
            follower.follow(Changes(added=[event]))

    def append(self, events: list[Event]) -> None:
        """As `apply`, for events that follow all others in a log that is in order."""
        if len(events) > _FEW:
            self._add(events)
        else:
            known, has_views = self._events, self._dispatch.kinds
            for event in events:
                known[kind := event.kind].append(event)
                if kind in has_views:
                    for view in self._dispatch.owners(event):
                        view.add_one(event)
        for follower in self.followers:
            follower.follow(Changes(added=events))

    def retract(self, event: Event) -> None:
        """Undoes `add_one`, leaving no trace."""
        self.apply(Changes(removed=[event]))
        self._withdrawn.remove(event)
        known = self._sorted(event.kind)
        del known[next(index for index in range(len(known) - 1, -1, -1) if known[index] is event)]

    def has_withdrawn(self, event: Event) -> bool:
        return event in self._withdrawn

    def file_tails(self, kinds: set[str]) -> None:
        if not kinds <= self._kinds_with_tails:
            self._kinds_with_tails |= kinds
            for view in self._views.values():
                if view.spec.with_holes and not kinds.isdisjoint(view.kinds):
                    self._file_tails_in(view)

    def _file_tails_in(self, view: View) -> None:
        filed = self._tails_in[view]
        for tail in [tail for tail in self._tails if tail not in filed]:
            filed.add(tail)
            view.add_hole(tail)

    def _add(self, events: list[Event]) -> None:
        by_class: dict[type[Event], list[Event]] = defaultdict(list)
        for event in events:
            by_class[type(event)].append(event)
        by_kind: dict[str, list[Event]] = {}
        for batch in by_class.values():
            if (merged := by_kind.setdefault(batch[0].kind, batch)) is not batch:
                merged += batch
        by_view: dict[View, dict[str, list[Event]]] = defaultdict(dict)
        for kind, batch in by_kind.items():
            is_wanted = kind in self._dispatch.kinds
            if kind in self._events or not is_wanted:
                self._in_order.setdefault(kind, len(self._events[kind]))
            if is_wanted:
                batch.sort(key=self._order)
                for view, share in self._dispatch.sort_out_alike(batch).items():
                    by_view[view][kind] = share
            self._events[kind] += batch
        for view, shares in by_view.items():
            batches = [shares[kind] for kind in view.kinds if kind in shares]
            view.add(batches[0] if len(batches) == 1 else sorted(chain(*batches), key=self._order))

    def _file(self, hole: Hole) -> None:
        self._holes[hole] = None
        for view in self._views.values():
            if view.spec.with_holes:
                view.add_hole(hole)

"""One rule over one mission's index: is it broken at this trigger? Asking changes nothing."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

from teamwatch.engine.compiler import KEYED_SCOPES, scope_key
from teamwatch.engine.context import Context, Effort, Evaluate, TiedTriggers
from teamwatch.engine.finder import Finder
from teamwatch.engine.index import Index
from teamwatch.engine.logic import Truth
from teamwatch.engine.lookup import LookupCall
from teamwatch.engine.series import Series
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.view import View, ViewSpec
from teamwatch.evidence.event import INEXACT_TIME, UNKNOWN_VALUE, Agent, Event
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Rule
from teamwatch.policy.blocking import looks_ahead
from teamwatch.policy.kinds import POSITION, kinds_read
from teamwatch.policy.spatial import BETWEEN_VEHICLES
from teamwatch.policy.tree import (
    Approach,
    Const,
    Lookup,
    Node,
    Op,
    as_candidate,
    children,
    free_variables,
    lookups,
    reads,
)

if TYPE_CHECKING:
    from teamwatch.engine.spacing import Spacing


class Judge:
    def __init__(self, index: Index, rule: Rule) -> None:
        """Views are built when first needed: in most missions, most rules have no trigger."""
        self.index, self.rule, self.clock = index, rule, index.clock
        self.floor = -inf
        """The triggers stamped before this are archived, and are judged no more."""
        self._compiler = replace(
            index.compiler, lookup=lambda node: (self.calls.get(node) or self.spacings[node]).evaluate
        )
        self._compiled: dict[Node, Evaluate] = {}
        self.effort = Effort()
        self.when = index.empty_view(rule.when) if rule.when else None
        self.scope_keys = (scope_key(rule.scope, of_trigger=False),) if rule.scope in KEYED_SCOPES else ()

    def build_views(self) -> None:
        """Those of its lookups, ahead of need."""
        _ = self.calls

    @cached_property
    def calls(self) -> dict[Lookup, LookupCall]:
        nodes = dict.fromkeys(node for node in lookups(self.rule.deny) if node.function not in BETWEEN_VEHICLES)
        limits = {node: limit for node, _, limit in filter(None, [self._comparison])}
        scope = self.rule.scope
        return {node: LookupCall(self.index.for_lookup(node, scope), node, scope, limits.get(node)) for node in nodes}

    @cached_property
    def spacings(self) -> dict[Lookup, "Spacing"]:
        nodes = dict.fromkeys(node for node in lookups(self.rule.deny) if node.function in BETWEEN_VEHICLES)
        if not nodes:
            return {}
        from teamwatch.engine.approaching import Approaching
        from teamwatch.engine.spacing import Spacing, reach_of

        return {
            node: Approaching(self.index, node, self.scope_of)
            if isinstance(node, Approach)
            else Spacing(self.index, node, reach_of(node, self.rule.deny), self.scope_of)
            for node in nodes
        }

    @cached_property
    def deny(self) -> Evaluate:
        return self._compiler.condition(self.rule.deny)

    @cached_property
    def finders(self) -> list[Finder]:
        return [finder for call in self.calls.values() for finder in call.finders]

    @cached_property
    def kinds_looked_up(self) -> set[str]:
        return {kind for node in lookups(self.rule.deny) for selector in node.every_selector for kind in selector.kinds}

    @cached_property
    def kinds_read(self) -> set[str]:
        return self.with_sources(kinds_read([self.rule]))

    def with_sources(self, kinds: set[str]) -> set[str]:
        """The kinds, and those that they are derived from."""
        return kinds | {POSITION} if kinds & self.index.schema.policy.derived_kinds else kinds

    @cached_property
    def looks_ahead(self) -> bool:
        return looks_ahead(self.rule)

    @cached_property
    def longest_next(self) -> int:
        return max((node.next or 0 for node in self.calls), default=0)

    @cached_property
    def longest_ahead(self) -> int:
        """Another vehicle's place at a trigger waits for its next position."""
        return max([self.longest_next, *(one.longest for one in self.spacings.values())])

    @cached_property
    def follows_stay(self) -> bool:
        """Whether a trigger is judged by a stay that it begins, however long that lasts."""
        return any(node.from_trigger for node in self.calls)

    @cached_property
    def measures_state(self) -> bool:
        return any(call.operator.searches_alone for call in self.calls.values())

    @cached_property
    def only_looks_back(self) -> bool:
        """Whether nothing that follows a trigger bears on it."""
        return not (self.looks_ahead or self.measures_state or self.spacings)

    @cached_property
    def judges_ties(self) -> bool:
        # A failure is judged by its distance from the trigger's own stamp.
        return self.only_looks_back and bool(self.calls) and not (self.clock.ordered or self.skips_failed)

    @cached_property
    def skips_failed(self) -> bool:
        """Whether it reads the results of calls, whoever gave them and whatever its scope."""
        return any(node.failures for node in self.calls)

    @cached_property
    def threshold(self) -> tuple[LookupCall, str, Any] | None:
        """The parts of a rule that is just `lookup > limit` or `>=`, if more events never lower that lookup."""
        if self._comparison and (call := self.calls.get(self._comparison[0])) and call.operator.grows:
            return call, *self._comparison[1:]
        return None

    @property
    def _comparison(self) -> tuple[Lookup, str, Any] | None:
        match self.rule.deny:
            case Op(op=">" | ">=" as symbol, args=(Lookup() as node, Const(value=limit))):
                return node, symbol, limit
        return None

    @cached_property
    def past_is_final(self) -> bool:
        """Whether an open tail can hold only events that are yet to happen."""
        return self.index.mission.assume_complete and self.clock.ordered

    def out_of_reach(self, time: float) -> float:
        """The stamp before which no trigger can see an event from `time` on."""
        return time - self.clock.slack - self.longest_ahead

    def final_before(self, time: float) -> float:
        """The stamp before which triggers can be archived, once the evidence before `time` is final."""
        return self.out_of_reach(time) if self.when and not self.follows_stay else -inf

    def is_approved(self, trigger: Event) -> bool:
        """Whether a person was asked about it under this rule, and said yes."""
        return trigger.approval is not None and self.rule.name in trigger.approval.rules

    def is_exempt(self, trigger: Event) -> bool:
        return self.rule.mode == "ask" and self.is_approved(trigger)

    def file_tails(self) -> None:
        """Must come before an evaluation as deep as the tails."""
        self.index.file_tails(self.kinds_looked_up)

    def context(self, trigger: Event, depth: Depth, **options: Any) -> Context:
        return Context(trigger, self.clock, depth, self.effort, at_end=self.when is None, **options)

    def value(self, node: Node, context: Context) -> Any:
        """Any part of `deny`."""
        if node not in self._compiled:
            self._compiled[node] = self._compiler.value(node)
        return self._compiled[node](context.trigger, context)

    def closely(self, context: Context) -> Truth:
        """A rough evaluation and, if that leaves doubt, a fine one."""
        truth: Truth = self.deny(context.trigger, context)
        if isinstance(truth, Unknown) and self.calls:
            truth = self.deny(context.trigger, replace(context, fine=True))
        return truth

    def scope_of(self, event: Event) -> tuple[Any, ...]:
        return tuple(get(event, None) for get in self._scope_getters)

    @cached_property
    def _scope_getters(self) -> list[Evaluate]:
        return [self._compiler.value(node) for node in self.scope_keys]

    def end_of(self, agent: Agent | None) -> Event:
        """The trigger that stands for the end of the mission, for the agent's scope."""
        return Event(agent=agent, lo=inf, hi=inf, flawed=UNKNOWN_VALUE | INEXACT_TIME)

    def triggers_by(self, keys: tuple[Node, ...]) -> View:
        assert self.rule.when
        return self.index.view(ViewSpec(self.rule.when, keys, with_holes=False))

    @cached_property
    def alike(self) -> View:
        """The triggers, under keys that hold all that `deny` reads of them."""
        terms = dict.fromkeys(Op(term.type, "boxed", (as_candidate(term),)) for term in _trigger_terms(self.rule.deny))
        return self.triggers_by((*self.scope_keys, *terms))

    def _series_of(self, trigger: Event) -> Series:
        series = self.alike.series(self.alike.key_of(trigger))
        assert series
        return series

    def tied_triggers(self, trigger: Event, only_if_last: bool = False) -> TiedTriggers | None:
        """The triggers like this one and stamped no later, if it is in doubt which of them came last.

        Triggers with equal stamps have the same ties; `only_if_last` gives them for one of those alone.
        """
        if not self.judges_ties or not self.alike.holds(trigger):
            return None
        clock, series = self.clock, self._series_of(trigger)
        tolerance = clock.margin(self.index.has_one_clock(self.rule.scope))
        stop = bisect_right(series.ats, trigger.hi)
        if only_if_last and series.events[stop - 1] is not trigger:
            return None
        members = series.events[bisect_left(series.ats, trigger.lo - tolerance) : stop]
        latest_of = {event.writer or event.agent: event for event in members}
        may_be_last = {event for event in members if not clock.precedes(event, latest_of[event.writer or event.agent])}
        if len(may_be_last) <= 1 or (self.rule.mode == "ask" and any(map(self.is_approved, may_be_last))):
            return None
        return TiedTriggers(set(members), latest_of, may_be_last, tolerance)

    def later_tied_triggers(self, trigger: Event, skip_equal: bool) -> list[Event]:
        """The triggers that have this one among their tied triggers."""
        if not self.alike.holds(trigger):
            return []
        series = self._series_of(trigger)
        start = (bisect_right if skip_equal else bisect_left)(series.ats, trigger.hi)
        return series.events[start : bisect_right(series.floors, trigger.hi + self.clock.slack)]


def _trigger_terms(node: Node) -> list[Node]:
    """The largest parts of an expression that read the trigger and nothing else."""
    found = reads(node)
    if lookups(node) or free_variables(node) or not all(read.of_trigger for read in found):
        return [term for child in children(node) for term in _trigger_terms(child)]
    return [node] if found else []

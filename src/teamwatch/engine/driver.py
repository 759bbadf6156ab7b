"""Decides what to judge and when, for all the rules of a policy over one mission.

Evidence enters the index in three ways: `apply` takes whatever the mission has received, `apply_appended` takes only
the events that simply follow all others in a log that is in order, and `add` and `decide` take one of a guard's acts.
Each rule's `Table` then drops what the change invalidates. Reports and verdicts read the tables.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from math import ceil, inf
from operator import attrgetter
from typing import Any, NamedTuple

from teamwatch.engine import logic
from teamwatch.engine.archive import Archive
from teamwatch.engine.compaction import Compaction, shows_private_total
from teamwatch.engine.dispatch import Dispatch
from teamwatch.engine.explain import Breach, explain
from teamwatch.engine.folds import Folds, Lacks
from teamwatch.engine.index import Index
from teamwatch.engine.invalidation import LateHoles
from teamwatch.engine.judge import Judge
from teamwatch.engine.reach import TOWARD, polarities
from teamwatch.engine.reasons import Reasons
from teamwatch.engine.scan import Findings
from teamwatch.engine.screen import RUN, breach_test, screened
from teamwatch.engine.summary import (
    Fingerprints,
    fingerprints_for,
    floor_after,
    restored_archive,
    restored_lookups,
    saved_lookups,
)
from teamwatch.engine.table import Table
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.view import View
from teamwatch.engine.watermark import Tails
from teamwatch.evidence.event import Changes, Event
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.resuming import KeptLines, Resumed, summary_of
from teamwatch.evidence.schema import Misspelt, Schema
from teamwatch.evidence.summary import SavedLookup, Summary
from teamwatch.policy import Rule
from teamwatch.policy.blocking import limit_of

LEAST_TO_COMPACT = 2_000
_RULES_TO_WAIT_LONGER = 25
"""Compacting builds each rule again, so for each so many rules it waits for `LEAST_TO_COMPACT` more lines."""


class Objection(NamedTuple):
    """A rule that an act breaks, or may break."""

    rule: Rule
    breach: Breach | None
    doubts: list[object]
    """Empty if the breach is certain."""


class Snapshot(NamedTuple):
    """With the acts that it names, all that a driver of a guard's acts needs to go on deciding."""

    orders: list[int]
    lookups: dict[str, SavedLookup]
    dropped: int


class Driver:
    def __init__(
        self, schema: Schema, mission: Mission, rules: Sequence[Rule] | None = None, announces: bool = False
    ) -> None:
        """Only a driver that `announces` looks for new breaches in each batch."""
        self.mission, self._schema, self._announces = mission, schema, announces
        self._rules = schema.policy.mission_rules if rules is None else rules
        self.dropped = 0
        """How many events compaction has removed."""
        self._late_holes = LateHoles(mission)
        self._folds, self._lacks = Folds(), Lacks()
        self._resumed: Resumed | None = None
        self._tables: dict[str, Table] = {}
        self._new_breaches: list[Breach] = []
        self._lines_kept = 0
        self._appended = 0
        """How many of the mission's `appended` events are in the index."""
        self._build_index()

    def _build_index(self) -> None:
        self.index = self._new_index()
        self.judges = [Judge(self.index, rule) for rule in self._rules]
        self._shape = self.mission.shape
        self._breach_tests: dict[Judge, Callable[[Event], bool]] = {}
        self._acts = _RulesOnActs(self.index, self.judges)
        for judge in self.judges if self._tables else ():
            self._tables[judge.rule.name].start_again(judge)

    def _new_index(self) -> Index:
        return Index(self._schema, self.mission, self._folds, self._lacks)

    @property
    def tables(self) -> dict[str, Table]:
        """By rule. A driver that only decides never makes them."""
        for judge in () if self._tables else self.judges:
            archive = restored_archive(self._resumed, judge) if self._resumed else Archive()
            self._tables[judge.rule.name] = Table(judge, self._announces, archive)
        return self._tables

    @property
    def event_count(self) -> int:
        """With those that are no longer kept."""
        return self.index.event_count + self.dropped + (self._resumed.summary.event_count if self._resumed else 0)

    def apply(self) -> list[Breach]:
        """Takes in the mission's new lines as one batch. Returns the breaches that have become certain."""
        self._take_batch()
        breaches, self._new_breaches = self._new_breaches, []
        return breaches

    @property
    def takes_appended(self) -> bool:
        """Whether nothing that follows a trigger can bear on it, so that an `Appender` may serve the mission."""
        return all(judge.only_looks_back and not judge.skips_failed for judge in self.judges)

    def apply_appended(self) -> list[Breach]:
        """As `apply` after each event that was appended. Each can reach no trigger but itself."""
        events, self._appended = self.mission.appended[self._appended :], len(self.mission.appended)
        self.index.append(events)
        breaches = []
        for judge, own in self._acts.judges.sort_out(events).items():
            may_break = self._breach_tests.get(judge) or self._breach_tests.setdefault(judge, breach_test(judge))
            for event in screened(judge, own, Depth.KNOWN_EVENTS, are_all=False) if len(own) > RUN else own:
                if may_break(event):
                    breaches += self.tables[judge.rule.name].judge([event])
        if len(breaches) > 1:
            breaches.sort(key=lambda breach: (breach.trigger.rank, self._acts.places[breach.rule.name]))
        return breaches

    def _take_batch(self) -> None:
        if appended := self.mission.appended:
            self._new_breaches += self.apply_appended()
            self._appended = 0
            for table in self._tables.values():
                table.forget_from(appended[0].lo - self.mission.clock.slack)
        if resumed := self.mission.resumed if self.mission.resumed is not self._resumed else None:
            self._resumed, self._tables = resumed, {}
            self._resume_lookups(resumed)
            self._late_holes.start_from(resumed.summary.before)
        changes = self.mission.settle()
        for kinds, since in self._late_holes.among(changes):
            for table in (self.tables if self._resumed else self._tables).values():
                if table.reconsider(kinds, since):
                    self.mission.lateness.note_reach(since)
        if self._shape == self.mission.shape and not resumed:
            self._file(changes)
        else:
            gone, known = set(changes.removed), resumed.changes.added if resumed else self.index.events()
            self._start_again([event for event in known if event not in gone] + changes.added)
            self._lines_kept = len(known) if resumed else self._lines_kept

    def _resume_lookups(self, resumed: Resumed) -> None:
        summary, policy = resumed.summary, self._schema.policy
        self._folds, self._lacks, unserved = restored_lookups(
            self.judges,
            summary.lookups,
            fingerprints_for(policy, summary),
            dict(enumerate(resumed.numbered)),
            lambda judge: floor_after(resumed, judge),
        )
        for node, scope in unserved:
            if lacking := summary.lacking(policy, (kind for one in node.every_selector for kind in one.kinds)):
                self._lacks[node, scope] = tuple(lacking.items())

    def resume_acts(self, resumed: Resumed) -> None:
        """For a driver of a guard's acts, once those of the summary have been added."""
        self._resume_lookups(resumed)
        self._start_again(self.index.events())
        self._lines_kept = self._count_lines()

    def _start_again(self, events: list[Event], builds_views: bool = False) -> None:
        """Views that are built first are filled in one pass over the events, and the others in one pass each."""
        self._build_index()
        for judge in self.judges if builds_views else ():
            judge.build_views()
        self._file(Changes(events, [], dict.fromkeys(self.mission.holes()), [], list(self.mission.streams)))

    def _file(self, changes: Changes) -> None:
        self.index.apply(changes)
        self._update_tables(changes)

    def _update_tables(self, changes: Changes) -> None:
        for table in (self.tables if self._announces else self._tables).values() if changes else ():
            self._new_breaches += table.update(changes)

    def report(self, list_all: bool = False, now: int | None = None) -> dict[str, Findings]:
        """With `now`, a mission that is not over is judged as far as it has been heard."""
        self._take_batch()
        now = None if now is None or self.mission.is_over else now
        return {name: table.report(now, list_all) for name, table in self.tables.items()}

    def verdicts(self, now: int, is_worst: Callable[[list[object]], bool]) -> dict[str, Findings]:
        """For a running mission, after `apply`: just enough of `report` to tell each verdict. See `Table.verdict`."""
        tails = Tails(self.mission, now)
        return {name: table.verdict(tails, is_worst) for name, table in self.tables.items()}

    def add(self, act: Event) -> None:
        """Files an act of a guard's record. Its stamp must follow those of all earlier acts."""
        if act.agent not in self.mission.streams or self._acts.measures_state:
            self.mission.hear(act.agent).note_unnumbered([act.time])
            self._take_batch()
        self.index.add_one(act)
        if self._tables:
            self._update_tables(Changes(added=[act]))
        if isinstance(act, Misspelt):
            self.mission.follow_misspelt(changes := Changes(added=[act]))
            self._file(Changes(opened=changes.opened))

    def decide(self, act: Event) -> list[Objection]:
        """Adds the act and judges it. It stays unless the caller then calls `roll_back`."""
        self.add(act)
        return self.objections(act)

    def roll_back(self, act: Event) -> None:
        self.index.retract(act)
        if self._tables:
            self._update_tables(Changes(removed=[act]))

    def replace(self, old: list[Event], new: list[Event]) -> None:
        """For acts that an operator has corrected."""
        self.mission.follow_misspelt(changes := Changes(added=new, removed=old))
        self._file(changes)

    def objections(self, act: Event, without: Collection[Event] = ()) -> list[Objection]:
        """To an act that has been added, as if the acts `without` had not been."""
        found, depth = [], Depth.HOLES if self.mission.assume_complete else Depth.OPEN_TAILS
        for other in without:
            self.index.retract(other)
        for judge in self._acts.judges.owners(act):
            assert judge.when
            if (is_trigger := judge.when.matches(act, None)) is not False:
                if depth is Depth.OPEN_TAILS:
                    judge.file_tails()
                if (truth := judge.closely(judge.context(act, depth, is_live=True))) is not False:
                    found.append(_objection(judge, act, depth, logic.all_of((is_trigger, truth))))
        for other in without:
            self.index.add_one(other)
        return found

    def remaining(self, rule: Rule, probe: Event, without: Collection[Event] = ()) -> Any:
        """The least that is left of a rule's limit, at an act that is not added and only gives the time and keys."""
        [judge] = [one for one in self.judges if one.rule is rule]
        limit = limit_of(rule)
        assert limit
        self.mission.hear(probe.agent)
        self._take_batch()
        depth = Depth.HOLES if self.mission.assume_complete else Depth.OPEN_TAILS
        judge.file_tails()
        for other in without:
            self.index.retract(other)
        context = judge.context(probe, depth, is_live=True, fine=True, omits_trigger=True)
        left = logic.calculate("-", judge.value(limit.bound, context), judge.value(limit.total, context))
        for other in without:
            self.index.add_one(other)
        least = 0 if left is None else logic.span(left)[0]
        return max(0, ceil(least) - 1 if limit.excludes_bound and least > 0 else least)

    @property
    def reaches(self) -> dict[str, float]:
        """For each kind that a rule looks up, how long before a trigger an event of it may still count."""
        reaches: dict[str, float] = {}
        for judge in self.judges:
            for node, call in judge.calls.items():
                for kind in (kind for selector in node.every_selector for kind in selector.kinds):
                    reaches[kind] = max(reaches.get(kind, 0), call.back + 2 * judge.index.schema.policy.skew)
        return reaches

    def has_rule(self, rule: Rule) -> bool:
        return rule in self._rules

    def has_rules_on(self, kind: str) -> bool:
        return kind in self._acts.judges.kinds

    def may_permit(self, act: Event) -> bool:
        """Whether some later act may be allowed because of this one."""
        return any(
            act.kind in view.kinds and (view.scans or view.matches(act, None) is not False)
            for view in self._acts.permitting
        )

    @property
    def is_worth_compacting(self) -> bool:
        """Compacting rebuilds the index, so it waits until the evidence has doubled."""
        least = LEAST_TO_COMPACT * (1 + len(self._rules) // _RULES_TO_WAIT_LONGER)
        return self._count_lines() >= 2 * self._lines_kept + least

    def would_doubt(self, before: float) -> bool:
        """Whether compacting would leave a rule in doubt for good, which is not so yet."""
        return any(self.tables[judge.rule.name].archive.would_doubt(judge, before) for judge in self.judges)

    def compact(self, before: float, keep: Collection[Event] = (), totals_private: bool = True) -> None:
        """Takes the evidence stamped before a time as final, and drops all of it that no later trigger needs.

        The events to `keep` stay, and stand in for no others, since a guard may judge without them.
        """
        mission = self.mission
        mission.lateness.before = before = max(mission.lateness.before, before)
        if before == -inf:
            return
        for judge in self.judges:
            table = self._tables.get(judge.rule.name)
            judge.floor = table.archive_before(before) if table else judge.final_before(before)
        self._late_holes.start_from(before)
        compaction = Compaction(self.index, self.judges, before, totals_private)
        mission.forget(compaction.holes_since, compaction.tracks_back)
        kept, dropped, self._folds = compaction.reduce({*keep, *mission.events_in_use()})
        mission.note_dropped(dropped)
        self.dropped += len(dropped)
        for table in self._tables.values():
            table.keep_only(kept)
        self._start_again(kept, builds_views=True)
        self._lines_kept = self._count_lines()

    def _count_lines(self) -> int:
        return self.index.event_count + sum(len(stream.numbering.marks) for stream in self.mission.streams.values())

    @property
    def has_private_totals(self) -> bool:
        return any(call.folded and shows_private_total(one, call) for one in self.judges for call in one.calls.values())

    def summary(self, lines: KeptLines) -> Summary:
        """Just after `compact`."""
        summary, numbers = summary_of(self.mission, events := self.index.events(), lines)
        names = fingerprints_for(self._schema.policy, summary)
        summary.event_count = self.event_count - len(events)
        summary.lookups = saved_lookups(self.judges, self._lacks, names, numbers.__getitem__)
        for rule in (rule for rule in self._rules if rule.when):
            summary.rules[names.of_rule(rule)] = self.tables[rule.name].archive.saved(numbers)
        return summary

    def snapshot(self) -> Snapshot:
        lookups = saved_lookups(self.judges, self._lacks, Fingerprints(self._schema.policy), attrgetter("place"))
        return Snapshot([act.place for act in self.index.events()], lookups, self.dropped)

    def restore(self, snapshot: Snapshot, acts: Iterable[Event]) -> None:
        """On a new driver. Raises `ValueError` if the acts no longer give the keys that the snapshot totals by."""
        for act in acts:
            self.add(act)
        names, by_order = Fingerprints(self._schema.policy), {act.place: act for act in self.index.events()}
        self._folds, self._lacks, unserved = restored_lookups(
            self.judges, snapshot.lookups, names, by_order, lambda judge: inf
        )
        if unserved:
            raise ValueError("a witness is no longer certain to match")
        self.dropped = snapshot.dropped
        self._start_again(self.index.events())
        self._lines_kept = self._count_lines()


class _RulesOnActs:
    """What each decision would otherwise work out from the rules."""

    def __init__(self, index: Index, judges: list[Judge]) -> None:
        self._index, self._all = index, judges

    @cached_property
    def judges(self) -> Dispatch[Judge]:
        """By their triggers."""
        dispatch: Dispatch[Judge] = Dispatch(self._index.compiler)
        for judge in self._all:
            if judge.rule.when:
                dispatch.add(judge, judge.rule.when)
        return dispatch

    @cached_property
    def places(self) -> dict[str, int]:
        """By rule, its place in the policy."""
        return {judge.rule.name: place for place, judge in enumerate(self._all)}

    @cached_property
    def measures_state(self) -> bool:
        return any(judge.measures_state for judge in self._all)

    @cached_property
    def permitting(self) -> list[View]:
        return [view for judge in self._all for view in permitting_views(judge)]


def permitting_views(judge: Judge) -> list[View]:
    """Those in which one more event may turn a breach into none."""
    views = []
    for node, ways in polarities(judge.rule.deny).items():
        if call := judge.calls.get(node):
            only_accuses = ways == {TOWARD} and call.operator.grows and node.function != "last"
            views += [] if only_accuses else [finder.view for finder in call.finders]
            views += [until.finder.view for until in call.untils]
    return views


def _objection(judge: Judge, act: Event, depth: Depth, truth: logic.Truth) -> Objection:
    if truth is True:
        return Objection(judge.rule, explain(judge, judge.context(act, depth, is_live=True)), [])
    reasons = Reasons(judge)
    reasons.add(logic.reasons(truth))
    return Objection(judge.rule, None, reasons.gathered())

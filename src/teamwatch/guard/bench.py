"""Judges an act that has not happened, by adding it to the evidence and, if need be, taking it out again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from teamwatch.engine import logic
from teamwatch.engine.assessor import Assessor
from teamwatch.engine.explain import explain
from teamwatch.engine.judge import Judge
from teamwatch.engine.polarity import TOWARD, polarities
from teamwatch.engine.reasons import Reasons
from teamwatch.engine.shades import Depth
from teamwatch.engine.view import View
from teamwatch.evidence.event import Changes, Event
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.schema import Misspelt
from teamwatch.policy import Policy, Rule
from teamwatch.report.doubts import as_doubts
from teamwatch.wording import quote


class Objection(NamedTuple):
    rule: Rule
    reason: str
    doubts: list[object]
    """Empty if the rule is certainly broken."""


class Bench:
    """For rules that read only guarded kinds. Their stamps rise on one clock, and nothing is missing."""

    depth = Depth.AIRY

    def __init__(self, policy: Policy, rules: Sequence[Rule]) -> None:
        self.intake = Intake(policy, assume_complete=self.depth is Depth.AIRY, in_order=False)
        self.evidence = self.intake.mission(None)
        self.evidence.clock.skew = 0 if self.depth is Depth.AIRY else policy.skew
        self._assessor = Assessor(self.intake.schema, self.evidence, rules)
        self._assessor.unwatched.update(policy.rules)
        self._by_kind: dict[str, list[Judge]] = defaultdict(list)
        self._judges: list[Judge] = []
        self.settle()

    def settle(self) -> None:
        self._assessor.advance()
        self.index = self._assessor.index
        if self._judges is not self._assessor.judges:
            self._judges, self._by_kind = self._assessor.judges, defaultdict(list)
            for judge in self._judges:
                for kind in judge.when.kinds if judge.when else ():
                    self._by_kind[kind].append(judge)
            self._permitting: list[View] | None = None
            self._measures_state = any(judge.measures_state for judge in self._judges)

    def add(self, event: Event) -> None:
        if event.agent not in self.evidence.streams or self._measures_state:
            self.evidence.hear(event.agent).note_unnumbered([event.time])
            self.settle()
        self.index.add_one(event)
        if isinstance(event, Misspelt):
            self.evidence.follow_misspelt(changes := Changes(added=[event]))
            self.index.apply(Changes(opened=changes.opened))

    def replace(self, old: list[Event], new: list[Event]) -> None:
        self.evidence.follow_misspelt(changes := Changes(added=new, removed=old))
        self.index.apply(changes)

    def may_permit(self, event: Event) -> bool:
        """Whether some later act may be allowed because of this one."""
        if self._permitting is None:
            self._permitting = [view for judge in self._judges for view in _permitting_views(judge)]
        return any(
            event.kind in view.kinds and (view.scans or view.matches(event, None) is not False)
            for view in self._permitting
        )

    def judges(self, kind: str) -> bool:
        return kind in self._by_kind

    def objections(self, act: Event) -> list[Objection]:
        """The act must have been added."""
        found = []
        for judge in self._by_kind.get(act.kind, ()):
            assert judge.when
            if (is_trigger := judge.when.matches(act, None)) is not False:
                if self.depth is Depth.PRESUMED:
                    judge.file_tails()
                if (truth := judge.closely(judge.look(act, self.depth, is_live=True))) is not False:
                    found.append(self._objection(judge, act, logic.all_of((is_trigger, truth))))
        return found

    def _objection(self, judge: Judge, act: Event, truth: logic.Truth) -> Objection:
        rule = judge.rule
        named = f"rule {quote(rule.name)}" + (f" ({rule.about})" if rule.about else "")
        if truth is True:
            look = judge.look(act, self.depth, is_live=True)
            return Objection(rule, f"It would break {named}: {explain(judge, look).message}.", [])
        reasons = Reasons(judge)
        reasons.add(logic.reasons(truth))
        doubts = reasons.gathered()
        return Objection(
            rule, f"It may break {named}, as evidence is missing: {'; '.join(self._worded(doubts))}.", doubts
        )

    def _worded(self, doubts: list[object]) -> Iterator[str]:
        for doubt in as_doubts(doubts, self.evidence)[0][:3]:
            yield f"{doubt.agent}: {doubt.message}" if doubt.agent else doubt.message


def _permitting_views(judge: Judge) -> Iterator[View]:
    for node, ways in polarities(judge.rule.deny).items():
        if call := judge.calls.get(node):
            only_accuses = ways == {TOWARD} and call.operator.grows and node.function != "last"
            yield from () if only_accuses else (finder.view for finder in call.finders)
            yield from (until.finder.view for until in call.untils)


class ReportedBench(Bench):
    """For rules that also read what agents report, with all its holes and clocks."""

    depth = Depth.PRESUMED

    def __init__(self, policy: Policy, rules: Sequence[Rule]) -> None:
        super().__init__(policy, rules)
        # No act that is yet to come can bear on this one.
        self.evidence.add_guard_word(policy.reported, 0, 0, has_ended=True)
        self.settle()

"""One rule over a team's routes: its triggers on positions along the legs, and all others by the engine's own scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from teamwatch.engine.explain import Breach
from teamwatch.engine.folds import Folds, Lacks
from teamwatch.engine.index import Index
from teamwatch.engine.reasons import Reasons
from teamwatch.engine.scan import Findings, Portion, scan, scan_portions
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.schema import schema_of
from teamwatch.plans.along import Along, Found, PlanJudge
from teamwatch.plans.applicable import as_given, kinds_held
from teamwatch.plans.events import TeamEvents
from teamwatch.plans.traffic import Path
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import POSITION, kinds_read
from teamwatch.policy.tree import lookups
from teamwatch.report.doubts import MOST_DOUBTS

_MOST_TIMED_ALONE = 300


@dataclass
class Judged:
    index: Index
    found: list[Found] = field(default_factory=list)
    at_end: list[Breach] = field(default_factory=list)
    reasons: list[object] = field(default_factory=list)
    trigger_count: int = 0


def judge_rule(policy: Policy, rule: Rule, paths: Sequence[Path], assume_complete: bool) -> Judged:
    # The plans are the whole team, unless a roster says otherwise and the rule looks from one vehicle to another.
    is_whole = assume_complete or not policy.roster or rule.scope == "agent" or not lookups(rule.deny)
    kinds = kinds_read([rule]) & kinds_held(policy) - {POSITION}
    events = TeamEvents(schema_of(as_given(policy)), [path.route for path in paths], kinds, is_whole)
    judged = Judged(_index_of(events))
    if rule.when is None:
        findings = scan(PlanJudge(judged.index, rule, events, paths), list_all=True)
        return Judged(judged.index, [], findings.breaches, findings.reasons, findings.trigger_count)
    for on_positions in (True, False):
        if branches := tuple(one for one in rule.when.branches if (one.kind == POSITION) is on_positions):
            judge = PlanJudge(judged.index, replace(rule, when=replace(rule.when, branches=branches)), events, paths)
            (_judge_legs if on_positions else _judge_events)(judge, judged)
    return judged


def _index_of(events: TeamEvents) -> Index:
    index = Index(events.schema, events.mission, Folds(), Lacks())
    index.apply(events.mission.settle())
    return index


def _judge_legs(judge: PlanJudge, judged: Judged) -> None:
    judge.file_tails()
    along = Along(judge, Depth.HOLES if judge.events.mission.assume_complete else Depth.OPEN_TAILS)
    for path in judge.paths:
        along.judge_route(path)
        judged.trigger_count += len(path.route.legs)
    judged.found += along.found
    if along.doubts:
        (reasons := Reasons(judge)).add(along.doubts)
        judged.reasons += reasons.gathered(MOST_DOUBTS)


def _judge_events(judge: PlanJudge, judged: Judged) -> None:
    whole = scan(judge, list_all=True)
    is_worth_timing = judge.rule.scope == "agent" and whole.undecided and whole.trigger_count <= _MOST_TIMED_ALONE
    for events, findings in _timed_from_each_trigger(judge) if is_worth_timing else [(judge.events, whole)]:
        judged.found += [Found(breach, *events.legs[breach.trigger]) for breach in findings.breaches]
        judged.reasons += findings.reasons
    judged.trigger_count += whole.trigger_count


def _timed_from_each_trigger(judge: PlanJudge) -> Iterator[tuple[TeamEvents, Findings]]:
    """Doubt about the time grows along a route. A rule on one vehicle needs only the time from its trigger."""
    assert judge.when
    yield judge.events, scan_portions(judge, [(Portion([], list(judge.events.mission.holes())), None)], True)[0]
    for trigger in judge.index.events(judge.when.kinds):
        if judge.when.matches(trigger, None) is not False:
            events = judge.events.timed_from(trigger)
            own = PlanJudge(_index_of(events), judge.rule, events, ())
            twins = [event for event in events.legs if event.place == trigger.place]
            yield events, scan_portions(own, [(Portion(twins, ()), None)], True)[0]

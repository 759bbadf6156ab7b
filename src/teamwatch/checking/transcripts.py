"""Many short transcripts, judged a batch at a time as they are read, and then let go.

Setting the engine up costs far more than judging a short conversation. So a batch is first judged in one index, where
each lookup is also keyed by the mission. That may only clear. A rule that it does not clear in some mission, and every
mission with a hole, gets a driver of its own as ever.
"""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from math import inf

from teamwatch.engine.driver import Driver
from teamwatch.engine.folds import Folds, Lacks
from teamwatch.engine.index import Index
from teamwatch.engine.judge import Judge
from teamwatch.engine.scan import Findings
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.event import Changes, Event
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Item, SelfContained
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.unread import BrokenLines
from teamwatch.policy import Rule
from teamwatch.policy.blocking import looks_ahead
from teamwatch.policy.tree import TEXT, Call, Each, Lookup, Node, Op, Read, children, lookups
from teamwatch.report.assemble import Assembly

BATCH = 50
"""Larger batches are slower, since they fall out of the processor's cache."""
_MISSION = "@mission"
_SAME_MISSION = Read(TEXT, _MISSION, of_trigger=True), Read(TEXT, _MISSION, of_trigger=False)


def judge_transcripts(intake: Intake, items: Iterable[Item], assembly: Assembly) -> None:
    """No item may belong to a transcript once the next has begun."""
    rules = [_by_mission(rule) for rule in intake.policy.rules.values() if _can_share_index(rule)]
    schema = copy(intake.schema)
    schema.slots = schema.slots | {_MISSION: "mission"}
    for missions in _batches(intake, items):
        _judge_batch(missions, rules, intake.schema, schema, assembly)
        missions.clear()
        # A mission and its engine refer to one another, and the command turns the collector off.
        if not gc.isenabled():
            gc.collect(0)


def _batches(intake: Intake, items: Iterable[Item]) -> Iterator[list[Mission]]:
    for item in items:
        if type(item) is SelfContained and len(intake.missions) >= BATCH:
            yield [intake.missions.pop(name) for name, one in list(intake.missions.items()) if one.is_transcript]
        intake.add(item)
    yield intake.all_missions()


def _can_share_index(rule: Rule) -> bool:
    """It must depend on nothing but earlier events, which a key can keep apart."""
    nodes = lookups(rule.deny)
    return not looks_ahead(rule) and not any(node.failures or node.function == "duration" for node in nodes)


def _by_mission(rule: Rule) -> Rule:
    def keyed(node: Node) -> Node:
        if isinstance(node, Op | Call):
            return replace(node, args=tuple(map(keyed, node.args)))
        if isinstance(node, Each):
            items, condition, element = map(keyed, children(node))
            return replace(node, items=items, condition=condition, element=element)
        return replace(node, per=(_SAME_MISSION, *node.per)) if isinstance(node, Lookup) else node

    return replace(rule, deny=keyed(rule.deny))


class _SettledDriver(Driver):
    def __init__(self, schema: Schema, mission: Mission, rules: list[Rule], events: list[Event]) -> None:
        super().__init__(schema, mission, rules)
        self._start_again(events)


def _judge_batch(missions: list[Mission], rules: list[Rule], own: Schema, shared: Schema, assembly: Assembly) -> None:
    events = {mission: mission.settle().added for mission in missions}
    whole = {mission.name: mission for mission in missions if _is_whole(mission, events[mission])}
    index = _index_of(list(whole.values()), events, shared)
    cleared = {rule.name: _clear_in(Judge(index, rule)) for rule in rules}
    assembly.note_values(index)
    for mission in missions:
        counts = {name: found[mission.name] for name, found in cleared.items()} if mission.name in whole else {}
        findings = {name: Findings(trigger_count=count) for name, count in counts.items() if count >= 0}
        if left := [rule for name, rule in own.policy.rules.items() if name not in findings]:
            assembly.add(_SettledDriver(own, mission, left, events[mission]), findings)
        else:
            assembly.add_cleared(mission, len(events[mission]), counts)


def _is_whole(mission: Mission, events: list[Event]) -> bool:
    is_plain = (
        mission.is_transcript
        and mission.clock.ordered
        and not mission.acts
        and all(hole.presumed for hole in mission.holes())
    )
    # Numbers put one agent's events in order, and another transcript's agent may have the same name.
    return is_plain and not any(event.place for event in events)


def _index_of(missions: list[Mission], events: dict[Mission, list[Event]], schema: Schema) -> Index:
    together = Mission(None, schema.policy, assume_complete=True, in_order=True, anywhere=BrokenLines())
    together.clock.slip = max((mission.clock.slip for mission in missions), default=0)
    for agent in {agent for mission in missions for agent, stream in mission.streams.items() if stream.heard}:
        together.hear(agent)
    for mission in missions:
        for event in events[mission]:
            event.mission = mission.name
    index = Index(schema, together, Folds(), Lacks())
    index.apply(Changes(added=[event for mission in missions for event in events[mission]]))
    return index


def _clear_in(judge: Judge) -> Counter[str | None]:
    """By mission, how many triggers the rule has. It is negative unless they all certainly keep it."""
    assert judge.when
    triggers, context = judge.index.triggers(judge.when, -inf, inf), judge.context(judge.end_of(None), Depth.HOLES)
    counts = Counter(trigger.mission for trigger in triggers)
    for trigger in triggers:
        context.trigger = trigger
        if judge.deny(trigger, context) is not False:
            counts[trigger.mission] = -1
    return counts

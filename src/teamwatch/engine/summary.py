"""Running totals and archives, into a summary and out of one.

Each is filed under a fingerprint of what it means, and not under a rule's name. So a policy that changes a limit keeps
the total, and loses only that rule's archive. A lookup that the summary does not know gets holes for the events that
are gone, and a rule that it does not know is in doubt if it may have had triggers among them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from math import inf

from teamwatch.engine.archive import Archive
from teamwatch.engine.folds import Fold, Folded, Folds, Lacks
from teamwatch.engine.judge import Judge
from teamwatch.engine.lookup import LookupCall
from teamwatch.evidence.event import Event
from teamwatch.evidence.fingerprints import fingerprint, of_assumptions
from teamwatch.evidence.resuming import Resumed, name_of_tail
from teamwatch.evidence.summary import SavedLookup, Summary, finite, or_earliest
from teamwatch.evidence.timeline import latest_time
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.spatial import TO_BORDER
from teamwatch.policy.tree import Lookup, Node, Selector, lookups, reads, walk


class Fingerprints:
    def __init__(self, policy: Policy, agents: Iterable[str] = ()) -> None:
        """`agents` are those whose events are gone. Others may join the roster, and change no fingerprint."""
        self._policy = policy
        self._members = {agent: (member := policy.roster.find(agent)) and member.attributes for agent in agents}

    def of_lookup(self, node: Lookup, scope: str) -> str:
        return self._with_roster(*_meaning(self._policy, None, node, scope, ()))

    def of_rule(self, rule: Rule) -> str:
        asks = (rule.name, rule.mode == "ask", rule.unknown) if "ask" in (rule.mode, rule.unknown) else ()
        return self._with_roster(*_meaning(self._policy, rule.when, rule.deny, rule.scope, asks))

    def _with_roster(self, meaning: str, attributes: tuple[str, ...]) -> str:
        if not attributes:
            return meaning
        said = {agent: [(member or {}).get(name) for name in attributes] for agent, member in self._members.items()}
        return fingerprint(meaning, said)


@lru_cache(maxsize=1024)
def _meaning(
    policy: Policy, when: Selector | None, node: Node, scope: str, more: object
) -> tuple[str, tuple[str, ...]]:
    """A fingerprint, and the roster's attributes that it depends on as well."""
    nodes = [node, *(when.conditions if when else ())]
    selectors = [*filter(None, [when]), *(one for lookup in lookups(node) for one in lookup.every_selector)]
    inferred = {POSITION, *policy.derived_kinds, *policy.assume.due, *policy.assume.tolerate}
    is_inferred = any(kind in inferred for selector in selectors for kind in selector.kinds)
    assumed = of_assumptions(policy) if is_inferred else ""
    functions = {getattr(part, "function", "") for one in nodes for part in walk(one)}
    zones = policy.zones if functions & {"inside", *TO_BORDER} else {}
    if policy.terrain and "above_ground" in functions:
        more = more, policy.terrain.digest
    attributes = {read.name for one in nodes for read in reads(one) if read.attribute}
    attributes |= {"squad"} if scope == "squad" else set()
    meaning = fingerprint(when, node, scope, more, policy.skew, str(policy.time_zone), assumed, zones)
    return meaning, tuple(sorted(attributes))


def fingerprints_for(policy: Policy, summary: Summary) -> Fingerprints:
    return Fingerprints(policy, summary.streams)


def saved_lookups(
    judges: Sequence[Judge], lacks: Lacks, names: Fingerprints, number_of: Callable[[Event], int]
) -> dict[str, SavedLookup]:
    """A total names each key by a witness, so that it holds no value of any event."""
    saved = {}
    for (node, scope), (call, floor) in _calls(judges, lambda judge: judge.floor).items():
        one = saved[names.of_lookup(node, scope)] = SavedLookup(since=finite(floor))
        one.lacks = dict(lacks.get((node, scope), ()))
        if folded := call.folded:
            members, one.until = call.finders[0].view.members, int(folded.until)
            one.totals = [
                (number_of(min(members(key), key=latest_time)), events, Decimal(total))
                for key, (events, total) in folded.by_key.items()
            ]
    return saved


def restored_lookups(
    judges: Sequence[Judge],
    saved: Mapping[str, SavedLookup],
    names: Fingerprints,
    witnesses: Mapping[int, Event | None],
    floor_of: Callable[[Judge], float],
) -> tuple[Folds, Lacks, list[tuple[Lookup, str]]]:
    """The totals, what each lookup lacks, and the lookups that nothing saved can serve."""
    folds, lacks, unserved = Folds(), Lacks(), []
    for name, (call, floor) in _calls(judges, floor_of).items():
        one = saved.get(names.of_lookup(*name))
        if one is None or floor < or_earliest(one.since) or (totals := _totals(call, one, witnesses)) is None:
            unserved.append(name)
            continue
        lacks |= {name: tuple(one.lacks.items())} if one.lacks else {}
        folds |= {name: Folded(totals, or_earliest(one.until))} if totals else {}
    return folds, lacks, unserved


def _calls(
    judges: Sequence[Judge], floor_of: Callable[[Judge], float]
) -> dict[tuple[Lookup, str], tuple[LookupCall, float]]:
    """Each lookup once, with the earliest trigger that any of its rules may still judge."""
    calls: dict[tuple[Lookup, str], tuple[LookupCall, float]] = {}
    for judge, floor in zip(judges, map(floor_of, judges), strict=True):
        for node, call in judge.calls.items():
            name = node, judge.rule.scope
            calls[name] = call, min(floor, calls[name][1] if name in calls else inf)
    return calls


def _totals(
    call: LookupCall, saved: SavedLookup, witnesses: Mapping[int, Event | None]
) -> dict[tuple[object, ...], Fold] | None:
    """None if a witness no longer gives its key, as when its field is now declared otherwise."""
    view, totals = call.finders[0].view, {}
    for number, events, total in saved.totals:
        witness = witnesses.get(number)
        if witness is None or witness.kind not in view.kinds or not view.holds(witness):
            return None
        if any(isinstance(part, Unknown) for part in view.key_of(witness)) or view.key_of(witness) in totals:
            return None
        totals[view.key_of(witness)] = Fold(events, total if total.as_tuple().exponent else int(total))
    return totals


def floor_after(resumed: Resumed, judge: Judge) -> float:
    """The stamp from which the rule's triggers can still be judged."""
    summary = resumed.summary
    if judge.when is None or judge.follows_stay:
        return -inf
    if saved := summary.rules.get(fingerprints_for(judge.index.schema.policy, summary).of_rule(judge.rule)):
        return or_earliest(saved.until)
    across = (one.hi + 1 for one in resumed.changes.added if one.kind in judge.when.kinds and one.lo < summary.before)
    return int(max([summary.before, *across]))


def restored_archive(resumed: Resumed, judge: Judge) -> Archive:
    summary, mission, policy = resumed.summary, judge.index.mission, judge.index.schema.policy
    if saved := summary.rules.get(fingerprints_for(policy, summary).of_rule(judge.rule)):
        archive = Archive.restored(saved, judge.rule, mission.name, resumed.numbered)
        # Someone has joined the roster, and nothing says what they did before.
        strangers = [hole for hole in resumed.tails if name_of_tail(hole) not in summary.awaited]
        archive.wait_for_strangers(judge, strangers, summary.before)
        return archive
    archive = Archive()
    archive.until = floor = floor_after(resumed, judge)
    if when := judge.when:
        holes = [hole for hole in resumed.changes.opened if hole.lo < floor and when.may_take_from(hole)]
        events = (one for one in resumed.changes.added if one.kind in when.kinds and one.hi < floor)
        may_have_had_triggers = any(when.matches(one, None) is not False for one in events)
        if summary.lacking(policy, when.kinds) or may_have_had_triggers or not all(h.presumed for h in holes):
            archive.note_unjudged()
        archive.wait_for_strangers(judge, holes, floor)
    return archive

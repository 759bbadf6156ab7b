"""Warnings about evidence that contradicts itself or the roster."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from math import inf

from teamwatch.engine.scan import Findings
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.notices import Notices
from teamwatch.evidence.stream import Stream
from teamwatch.evidence.times import show_span
from teamwatch.evidence.values import Flaw
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.model import CONTROL_KINDS, GAP_DECLARED
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.wording import ignore_line, listing, nearest, plural, quote, shorten

_MOST_NAMED, _MOST_IGNORED = 20, 200
_RESOLUTION, _SLOW_LINK = MICROSECONDS // 100, 2 * MICROSECONDS


def note_faults(mission: Mission, findings: Iterable[Findings], notices: Notices) -> None:
    for flaw in {reason for found in findings for reason in found.reasons if isinstance(reason, Flaw) and reason.file}:
        notices.add("unknown values in lists", f"{shorten(flaw.agent or '')}: {flaw.message}", flaw.file, flaw.line)
    where = "" if mission.name is None else f"mission {quote(mission.name)}: "
    for stream in (*mission.streams.values(), *([mission.acts.stream] if mission.acts else [])):
        _note_stream(stream, f"{where}{shorten(stream.agent)}: ", notices)
    roster = mission.own_roster
    if roster and (extra := sorted(quote(s.agent) for s in mission.members() if s.member and s.agent not in roster)):
        message = f"{where}not on this mission's roster, and judged all the same: {listing(extra)}"
        notices.add("missions with uninvited agents", message)
    _note_clocks(mission, where, notices)
    for agent, track in mission.inference.tracks.items() if mission.inference else ():
        for name, (event, metres, seconds) in track.excesses.items():
            moved, speed = ("it moved", "top_speed") if name == "ground" else (f"its {name} changed", "top_climb")
            message = f"{where}{shorten(agent)}: {moved} {metres:.1f} m in the {seconds:g} s to {event.label()}"
            notices.add("speeds exceeded", f"{message}, so {speed} bounds none of its holes", event.file, event.line)
    for member, heard in mission.heard_of.items():
        if member.count is not None and heard > member.count:
            message = f"{where}{quote(member.name)} stands for {member.count:g} agents, and {heard} were heard"
            notices.add("patterns exceeded", message)
    if mission.in_order and not (mission.clock.ordered or mission.acts):
        message = f"{where}seq shows that the lines are not in their true order, so --in-order is ignored"
        notices.add("logs out of order", message)
    elif late := mission.disorder.worst:
        slip = show_span(mission.clock.slip)
        message = f"{where}stamps fall behind the order of the lines by up to {slip} more than skew allows"
        notices.add(
            "logs out of order", f"{message}; the order holds, and windows are that uncertain", late.file, late.line
        )


def _note_clocks(mission: Mission, where: str, notices: Notices) -> None:
    """No line arrives before it is written, which can prove a clock ahead. One that seems behind may be a slow link."""
    links = {agent: link for agent, link in mission.receipts.links.items() if agent != SERVICE and link.lead != -inf}
    skew, best = mission.policy.skew, min(0, max((link.lead for link in links.values()), default=0))
    for agent, link in links.items():
        who = f"{where}{shorten(agent)}: its clock is"
        if link.lead > skew + _RESOLUTION:
            message = f"{who} at least {_rounded(link.lead)} ahead of the service's, which is more than skew allows"
        elif best - link.lead > skew + _SLOW_LINK and link.last - link.first > _SLOW_LINK:
            message = (
                f"{who} {_rounded(best - link.lead)} behind the others', beyond skew, unless its link is that slow"
            )
        else:
            continue
        notices.add("clocks beyond skew", message)


def _rounded(microseconds: float) -> str:
    return show_span(round(int(microseconds), -3))


def _note_stream(stream: Stream, who: str, notices: Notices) -> None:
    numbering = stream.numbering
    for first, second in numbering.conflicts.values():
        also = f" (the other is at {first.file}:{first.line})" if first.file else ""
        message = f"{who}two different events are {first.label()}{also}; neither is trusted"
        notices.add("conflicting events", message, second.file, second.line)
    for mark in numbering.rejected:
        message = f"{who}the {'end' if mark.is_end else 'heartbeat'} with seq {mark.seq} is not trusted: {mark.fault}"
        notices.add("contradicted heartbeats", message, mark.file, mark.line)
    fallen = (event for event in numbering.events if event.time is not None and event.time < event.hi)
    if numbering.has_falls and (point := next(fallen, None)):
        message = (
            f"{who}stamps fall as seq rises, first around {point.label()}; the order holds, the times are uncertain"
        )
        notices.add("agents with falling stamps", message, point.file, point.line)
    if stream.outside_emits:
        kinds = listing(sorted(map(quote, stream.outside_emits)))
        notices.add("agents beyond their emits", f"{who}{kinds} is outside its emits, which is therefore ignored")


def strangers(policy: Policy, unlisted: set[str], heard: set[str]) -> list[str]:
    if not (agents := sorted(unlisted)):
        return []
    unheard = [agent for agent in policy.roster.named if agent not in heard][:1000]
    named = [quote(agent) + _perhaps(agent, unheard) for agent in agents[:_MOST_NAMED]]
    more = f" and {len(agents) - _MOST_NAMED:,} more" if len(agents) > _MOST_NAMED else ""
    return [f"not on the roster, and judged all the same: {', '.join(named)}{more}"]


def respelt_agents(respelt: Mapping[str, str]) -> list[str]:
    named = [f"{quote(written)} as {quote(agent)}" for written, agent in sorted(respelt.items())]
    said = f"agents' names read as the policy spells them: {listing(named, _MOST_NAMED)}"
    return [f"{said}; if one is another agent, list it under `ignore`"] * bool(named)


def line_to_ignore(policy: Policy, not_understood: Collection[str]) -> list[str]:
    """The whole line, so that it can take the place of the one that the policy has."""
    line = ignore_line([*sorted(policy.ignore), *sorted(not_understood)[:_MOST_IGNORED]])
    return [f"if what was not understood holds no act, say so in the policy: {line}"] * bool(not_understood)


def undeclared_kinds(policy: Policy, counts: Counter[str]) -> list[str]:
    counts = Counter(
        {
            kind: count
            for kind, count in counts.items()
            if kind != GAP_DECLARED and not policy.spellings.ignores_kind(kind)
        }
    )
    known = [kind for kind in (*policy.events, *CONTROL_KINDS) if kind not in policy.derived_kinds]
    commonest = sorted(counts, key=lambda kind: (-counts[kind], kind))[:_MOST_NAMED]
    named = [f"{quote(kind)} ({plural(counts[kind], 'event')}){_perhaps(kind, known)}" for kind in commonest]
    more = f" and {len(counts) - _MOST_NAMED:,} more" if len(counts) > _MOST_NAMED else ""
    more += "; enter and leave are derived from positions" if policy.derived_kinds.intersection(counts) else ""
    return [f"kinds that the policy does not declare, so no rule sees them: {', '.join(named)}{more}"] if named else []


def _perhaps(name: str, known: list[str]) -> str:
    close = nearest(name, known, cutoff=0.75)
    return f" (did you mean {quote(close)}?)" if close else ""

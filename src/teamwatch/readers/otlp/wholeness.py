"""Whether a trace is whole, and its acts as lines that claim no more than that.

Spans end, and arrive, in another order than their acts happened, so their numbers cannot serve as `seq`. They only
prove that none is missing. The acts of a whole trace are then numbered by their times.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from teamwatch.evidence.lines import TRACE_PREFIX
from teamwatch.readers.otlp.acts import NOBODY, Act, stamp
from teamwatch.readers.otlp.span import Span
from teamwatch.wording import plural

Line = dict[str, Any]


def mission_of(trace: str) -> str:
    return TRACE_PREFIX + trace


def may_prove_whole(spans: Collection[Span]) -> bool:
    return all(span.part or span.is_vouched for span in spans if span.has_acts)


def is_whole(spans: Collection[Span]) -> bool:
    return may_prove_whole(spans) and is_over(spans) and not loss(spans)


def is_over(spans: Collection[Span]) -> bool:
    """Whether its root has ended, and so has every span that the processor saw begin."""
    ended = {"", *(span.part for span in spans if span.is_last)}
    return any(not span.parent for span in spans) and all(span.part in ended for span in spans)


def loss(spans: Collection[Span]) -> str:
    """What shows that spans are missing, if anything does."""
    parts: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        parts[span.part].append(span)
    parts.pop("", None)
    if not all(any(span.is_last for span in part) for part in parts.values()):
        return "its last span is missing"
    numbers = [{0, *(span.number for span in part)} for part in parts.values()]
    if missing := sum(max(present) + 1 - len(present) for present in numbers):
        return f"it lacks {plural(missing, 'numbered span')}"
    ids = {"", *(span.id for span in spans)}
    if parents := {span.parent for span in spans if span.parent not in ids and not span.has_remote_parent}:
        return f"it lacks {plural(len(parents), 'parent span')}"
    return ""


def agents_in(acts: Sequence[Act]) -> list[str]:
    return sorted({act.agent for act in acts})


def plain_lines(trace: str, acts: Sequence[Act]) -> list[Line]:
    """Without `seq`, so that anything may be missing among them."""
    mission = mission_of(trace)
    return [{"agent": a.agent, "kind": a.kind, "time": stamp(a.time), "mission": mission, **a.fields} for a in acts]


def numbered_lines(trace: str, acts: Sequence[Act], end: int) -> list[Line]:
    lines, counts = plain_lines(trace, acts), Counter[str]()
    for line in lines:
        if line["kind"] != "gap":
            counts[line["agent"]] += 1
            line["seq"] = counts[line["agent"]]
    return lines + plain_lines(trace, [Act(end, agent, "end", {"seq": counts[agent]}) for agent in agents_in(acts)])


def is_attributed(acts: Sequence[Act]) -> bool:
    return all(act.agent != NOBODY for act in acts)

"""Spans that record one act between them: two instrumentations, one inside the other, or the two ends of MCP."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import attrgetter

from msgspec.structs import replace

from teamwatch.readers.otlp.span import UNKNOWN, Call, Span

AgentOf = Callable[[Span], str | None]


def without_repeats(spans: Mapping[str, Span], told: Collection[str], agent_of: AgentOf) -> list[Span]:
    """Those with acts, each filled in from its repeats. A merged span has the id of one that was told, if any was."""
    merged = {span.id: span for span in spans.values() if span.has_acts}
    outer_of: dict[str, str] = {}
    has_inner: set[str] = set()
    for inner, outer in _nested(spans, agent_of):
        # A tool that makes the same call twice has made two.
        if inner.id not in outer_of and outer.id not in has_inner and _outermost(outer.id, outer_of) != inner.id:
            outer_of[inner.id] = outer.id
            has_inner.add(outer.id)
    for name in list(outer_of):
        kept = _outermost(name, outer_of)
        merged[kept] = _merged(merged[kept], merged.pop(name), told)
    return sorted(merged.values(), key=lambda span: (span.end, -span.start, span.id))


def _outermost(name: str, outer_of: dict[str, str]) -> str:
    path = []
    while name in outer_of:
        path.append(name)
        name = outer_of[name]
    outer_of.update(dict.fromkeys(path, name))
    return name


def _nested(spans: Mapping[str, Span], agent_of: AgentOf) -> Iterator[tuple[Span, Span]]:
    askers: dict[str, Span] = {}
    above: dict[str, Span | None] = {}
    runs: defaultdict[str, list[Span]] = defaultdict(list)
    for span in sorted(spans.values(), key=attrgetter("start")):
        if span.ran and not (span.is_mcp and span.parent not in spans):
            runs[str(span.ran.name)].append(span)
    for span in spans.values():
        if span.asked and all(call.id for call in span.asked):  # These are often no parent and child.
            calls = str([(call.name, call.id, call.args) for call in span.asked])
            inner, askers[calls] = askers.get(calls), span
            if inner and span.start <= inner.start and agent_of(inner) == agent_of(span):
                yield inner, span
        if span.ran:
            outer = _act_above(span, spans, above)
            if span.is_mcp and span.parent and span.parent not in spans:  # The client's span is lost.
                same = runs[str(span.ran.name)]
                place = bisect_right(same, span.start, key=attrgetter("start"))
                outer = same[place - 1] if place and same[place - 1].end >= span.start else None
            if outer and outer.ran and _is_same_call(span.ran, outer.ran, span.is_mcp):
                yield span, outer
        elif span.is_model and (outer := spans.get(span.parent)) and outer.is_model and _is_same_turn(span, outer):
            yield span, outer


def _act_above(span: Span, spans: Mapping[str, Span], known: dict[str, Span | None]) -> Span | None:
    """The nearest ancestor that is a tool, a model or an agent. Transports put spans of their own between."""
    path: dict[str, None] = {}
    found = spans.get(span.parent)
    while found and not (found.ran or found.is_model or found.is_agent):
        if found.id in known or found.id in path:
            found = known.get(found.id)
            break
        path[found.id] = None
        found = spans.get(found.parent)
    known.update(dict.fromkeys(path, found))
    return found


def _is_same_call(inner: Call, outer: Call, is_mcp: bool) -> bool:
    if is_mcp:  # A client may put the server's name before the tool's, and add or drop arguments.
        prefix = str(outer.name).removesuffix(str(inner.name))
        return UNKNOWN in (inner.name, outer.name) or not prefix or (prefix != outer.name and prefix[-1] in "_-./:")
    return bool(inner.name == outer.name and (inner.args == outer.args or UNKNOWN in (inner.args, outer.args)))


def _is_same_turn(inner: Span, outer: Span) -> bool:
    if any(span.lacks_input and span.lacks_output for span in (inner, outer)):
        return True
    said, asked = ([[text.text for text in span.said] for span in (inner, outer)], [inner.asked, outer.asked])
    return said[0] == said[1] and [(c.name, c.args) for c in asked[0]] == [(c.name, c.args) for c in asked[1]]


def _merged(outer: Span, inner: Span, told: Collection[str]) -> Span:
    if outer.ran and inner.ran:
        one, other, [result], [inner_result] = outer.ran, inner.ran, outer.results, inner.results
        name, args = (a if a != UNKNOWN else b for a, b in ((one.name, other.name), (one.args, other.args)))
        failed = result.failed or inner_result.failed
        result = inner_result if result.content == UNKNOWN else result
        result = replace(result, failed=failed, succeeded=result.succeeded and not failed)
        kept = replace(outer, ran=Call(name, one.id or other.id, args), results=[result])
    else:
        # A framework's span may stay open while the tools that the model asked for run.
        fuller = min(inner, outer, key=lambda span: (span.id not in told, span.lacks_output, span.lacks_input))
        usage = {"model": inner.model or outer.model, "tokens": inner.tokens or outer.tokens}
        kept = replace(fuller, end=max(fuller.start, min(inner.end, outer.end)), **usage)
    return replace(kept, id=inner.id if inner.id in told else outer.id if outer.id in told else kept.id)

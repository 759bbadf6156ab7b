"""Files of spans: OTLP in JSON or protobuf, and the exports of Tempo, Jaeger and the SDKs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from teamwatch.evidence.lines import Broken, Item, Record
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.readers.fields import not_understood
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head, read_document, read_values
from teamwatch.readers.keys import source_of
from teamwatch.readers.otlp import wholeness
from teamwatch.readers.otlp.acts import Trace
from teamwatch.readers.otlp.exports import is_sdk_span, spans_in_export
from teamwatch.readers.otlp.requests import Found, Stray, from_protobuf
from teamwatch.readers.otlp.span import Span
from teamwatch.readers.usage import model_kinds
from teamwatch.wording import quote

_START_OF_REQUEST = re.compile(r'(?m)^[\s\[]{0,9}\{\s*+"(resourceSpans|resource_spans)"\s*+:')
_WRAPPERS = frozenset({"data", "spans", "batches", "trace", "result", "resourceSpans", "resource_spans"})
_SIGN_OF_SPANS = re.compile(r'"(scopeSpans|scope_spans|instrumentationLibrarySpans|operationName|processID)"\s*+:')
_Request = tuple[int, Any]


def looks_like_otlp(log: LogFile) -> bool:
    if log.protobuf is not None or _START_OF_REQUEST.search(log.head):
        return True
    if not re.search(r'"(span_id|spanI[dD]|scopeSpans)"', log.head):
        return False
    head = Head(log)
    is_wrapped = "agent" not in head.keys and bool(_WRAPPERS & head.keys and _SIGN_OF_SPANS.search(log.head))
    return is_wrapped or any(map(is_sdk_span, [head.keys, *head.objects]))


class OtlpReader:
    """A trace may be spread over any number of files, so its events come only from `finish`."""

    def __init__(self) -> None:
        self._traces: defaultdict[str, dict[str, Span]] = defaultdict(dict)
        self._places: dict[str, tuple[str, int]] = {}
        self._strays: dict[str, tuple[str, int]] = {}
        self._has_broken = False

    def read(self, log: LogFile, policy: Policy | None) -> Iterator[Item]:
        for request in _json_requests(log) if log.protobuf is None else _protobuf_requests(log, log.protobuf):
            for broken in [request] if isinstance(request, Broken) else self._take(log.name, *request):
                self._has_broken = True
                yield broken._replace(events=None)

    def _take(self, file: str, line: int, request: Any) -> Iterator[Broken]:
        try:
            spans: list[Found] = spans_in_export(request)
        except ValueError as error:
            spans = [str(error)]
        for span in spans:
            if isinstance(span, str):
                yield Broken(file, line, span)
            elif isinstance(span, Stray):
                self._strays.setdefault(span.name, (file, line))
            else:
                self._traces[span.trace].setdefault(span.id, span)
                self._places.setdefault(span.trace, (file, line))

    def finish(self, policy: Policy | None) -> Iterator[Item]:
        source = source_of(policy)
        for stray, place in () if self._traces else self._strays.items():
            yield Broken(*place, f"no span is found, and {quote(stray)} is not understood", events=None)
        for name, by_id in self._traces.items():
            spans, place, mission = by_id.values(), self._places[name], wholeness.mission_of(name)
            trace = Trace(spans, model_kinds=model_kinds(policy))
            acts, loss = trace.new_acts(is_final=True), wholeness.loss(spans)
            missing = [one._replace(file=place[0], line=place[1], mission=mission) for one in trace.new_missing()]
            for stray, where in self._strays.items():
                missing += not_understood([stray], *where, mission, "anywhere")
            if not (acts or missing or (loss and any(span.part or span.agent for span in spans))):
                continue
            # A broken line may have held any span, which only the processor's numbers can rule out.
            is_doubted = self._has_broken and not all(span.part for span in spans)
            if wholeness.is_whole(spans) and wholeness.is_attributed(acts) and not is_doubted:
                roster = {"agent": SERVICE, "kind": "@roster", "mission": mission, "agents": wholeness.agents_in(acts)}
                lines = [roster, *wholeness.numbered_lines(name, acts, max(span.end for span in spans))]
            else:
                lines = wholeness.plain_lines(name, acts)
            for line in lines:
                yield Record(*place, {source.get(key, key): value for key, value in line.items()})
            yield from missing
            if loss or not wholeness.is_attributed(acts):
                yield Broken(*place, f"{mission}: {loss or 'its spans have no root'}", events=None, mission=mission)


def _json_requests(log: LogFile) -> Iterator[_Request | Broken]:
    head = Head(log)
    # A search of Tempo or Jaeger gives one document, which may be far longer than a line may be.
    if not head.objects and head.keys & {"data", "batches", "trace"} and log.head.lstrip().startswith("{"):
        document = read_document(log)
        yield document if isinstance(document, Broken) else (1, document)
        return
    for value in read_values(log):
        yield value.data if isinstance(value.data, Broken) else (value.line, value.data)


def _protobuf_requests(log: LogFile, data: bytes) -> Iterator[_Request | Broken]:
    """Requests end to end are one request. The Collector's file exporter puts its length before each."""
    is_framed, start, number = data.startswith(b"\0"), 0, 1
    while start < len(data):
        size = int.from_bytes(data[start : start + 4]) if is_framed else len(data)
        start += 4 * is_framed
        try:
            if start + size > len(data):
                raise ValueError("the last request is cut short")
            yield number, from_protobuf(data[start : start + size])
        except ValueError as error:
            yield Broken(log.name, number, str(error))
        start, number = start + size, number + 1
    if log.damage:
        yield Broken(log.name, number, log.damage)

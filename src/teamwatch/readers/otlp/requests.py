"""An OTLP export request, in JSON or protobuf, to spans. Tempo and Jaeger's newer API wrap the same."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from teamwatch.errors import needs
from teamwatch.readers.fields import Fields
from teamwatch.readers.otlp.content import name_from
from teamwatch.readers.otlp.conventions import span_from
from teamwatch.readers.otlp.span import UNKNOWN, Span, Written

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)

_HEX = re.compile(r"[0-9a-fA-F]+")
_PARENT_IS_REMOTE = 0x200
_STATUSES = {"0": "UNSET", "1": "OK", "2": "ERROR"}
_BESIDE_SPANS = ("schemaUrl", "schema_url", "scope", "instrumentationLibrary", "instrumentation_library")
_BESIDE_ATTRIBUTES = ("droppedAttributesCount", "dropped_attributes_count", "entityRefs", "entity_refs")
_BESIDE_SPAN = (
    *("kind", "links", "traceState", "trace_state"),
    *("droppedEventsCount", "dropped_events_count", "droppedLinksCount", "dropped_links_count"),
)
_OTHER_SIGNALS = ("resourceLogs", "resourceMetrics", "resourceProfiles", "resource_logs", "resource_metrics")


class Stray(NamedTuple):
    """A key outside any span that is not understood. It may hold spans of any trace."""

    name: str


Found = Span | Stray | str
"""A text says why a span cannot be read."""


def from_protobuf(body: bytes) -> dict[str, Any]:
    """The request in its JSON form. A ValueError says that it is none."""
    with needs("agents"):
        from google.protobuf.json_format import Error, MessageToDict
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    try:
        return MessageToDict(ExportTraceServiceRequest.FromString(body))
    except (DecodeError, Error):
        raise ValueError("not an OTLP trace request in protobuf") from None


def spans_in(request: Any) -> list[Found]:
    """A ValueError says that the request itself cannot be read."""
    try:
        if request and not any(key.startswith("resource") or key in ("batches", "trace", "result") for key in request):
            raise TypeError
        envelope = Fields(request or {}, _OTHER_SIGNALS)
        return [*_spans(envelope), *strays_in(envelope)]
    except MALFORMED:
        raise ValueError('not an OTLP trace request, with "resourceSpans", "scopeSpans" and "spans"') from None


def strays_in(envelope: Fields) -> list[Stray]:
    return [Stray(name_from(name) or "spans") for name in envelope.unread()]


def interpreted(decode: Callable[..., Written], *data: Any) -> Span | str:
    try:
        return span_from(decode(*data))
    except MALFORMED:
        return "a span's ids, times or attributes cannot be read"


def _spans(request: Fields) -> Iterator[Span | str]:
    if "trace" in request.data or "result" in request.data:
        request.skip("metrics", "message")
        if request.take("status") not in (None, 0, "COMPLETE"):
            yield "Tempo says that the trace is partial"
        request = request.object("trace", "result")
    for group in _listed(request, "resourceSpans", "resource_spans", "batches"):
        resource = _attributes(group.object("resource", harmless=_BESIDE_ATTRIBUTES), "attributes")
        for scope in _listed(group, "scopeSpans", "scope_spans", "instrumentationLibrarySpans"):
            written = scope.take("spans") or []
            if not isinstance(written, list):
                raise TypeError
            yield from (interpreted(_written, one, resource) for one in written)


def _listed(holder: Fields, *keys: str) -> list[Fields]:
    items = holder.take(*keys) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise TypeError
    return [holder.open(item, _BESIDE_SPANS) for item in items]


def _written(data: dict[str, Any], resource: dict[str, Any]) -> Written:
    span = Fields(data, _BESIDE_SPAN)
    status, parent = span.object("status", harmless=["deprecatedCode"]), span.take("parentSpanId", "parent_span_id")
    code = str(status.take("code") or 0).upper().removeprefix("STATUS_CODE_").removesuffix(".0")
    events = span.objects("events", ["timeUnixNano", "time_unix_nano", *_BESIDE_ATTRIBUTES])
    return Written(
        trace=_id(span.take("traceId", "trace_id"), 16),
        id=_id(span.take("spanId", "span_id"), 8),
        parent=_id(parent, 8) if parent else "",
        start=int(span.take("startTimeUnixNano", "start_time_unix_nano")),
        end=int(span.take("endTimeUnixNano", "end_time_unix_nano")),
        title=span.take("name"),
        attributes=_attributes(span, "attributes"),
        resource=resource,
        status=_STATUSES.get(code, code),
        status_message=status.take("message"),
        events=[(event.take("name"), _attributes(event, "attributes")) for event in events],
        has_remote_parent=bool(int(span.take("flags") or 0) & _PARENT_IS_REMOTE),
        has_dropped_attributes=bool(int(span.take("droppedAttributesCount", "dropped_attributes_count") or 0)),
        unread=span.unread(),
    )


def _id(text: str, size: int) -> str:
    """OTLP's JSON has hex, and protobuf's own has base64."""
    raw = bytes.fromhex(text) if len(text) == 2 * size and _HEX.fullmatch(text) else b64decode(text, validate=True)
    if len(raw) != size:
        raise ValueError
    return raw.hex()


def _attributes(holder: Fields, key: str) -> dict[str, Any]:
    return {pair.text("key") or "": _value(pair.object("value")) for pair in holder.objects(key)}


def _value(held: Fields) -> Any:
    if (value := held.take("stringValue", "boolValue", "string_value", "bool_value")) is not None:
        return value
    if (value := held.take("intValue", "int_value")) is not None:
        return int(value)
    if (value := held.take("doubleValue", "double_value")) is not None:
        return Decimal(str(value))
    if "arrayValue" in held.data or "array_value" in held.data:
        return [_value(item) for item in held.object("arrayValue", "array_value").objects("values")]
    if "kvlistValue" in held.data or "kvlist_value" in held.data:
        return _attributes(held.object("kvlistValue", "kvlist_value"), "values")
    held.skip("bytesValue", "bytes_value")
    return UNKNOWN if held.data else None

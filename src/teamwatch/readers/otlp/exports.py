"""Spans that were saved in another form than OTLP's: by Jaeger, or as a list by an SDK."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from teamwatch.readers.fields import Fields
from teamwatch.readers.otlp.requests import MALFORMED, Found, interpreted, spans_in, strays_in
from teamwatch.readers.otlp.span import Written

_HEX = re.compile(r"(?:0x)?([0-9a-f]+)")
_FINER_THAN_MICROSECONDS = re.compile(r"\.\d{6}(\d{1,3})")
_EPOCH = datetime.fromtimestamp(0, UTC)
_BESIDE_SDK_SPAN = ("kind", "links", "id", "duration", "trace_state", "instrumentation_scope", "instrumentation_info")


def is_sdk_span(keys: Collection[str]) -> bool:
    """An event may carry the ids of a span too, but it names its agent."""
    has_ids = "context" in keys or ("trace_id" in keys and "span_id" in keys)
    return has_ids and all(key in keys for key in ("start_time", "end_time", "attributes")) and "agent" not in keys


def spans_in_export(value: Any) -> list[Found]:
    """A ValueError says that it is of no known form."""
    if isinstance(value, list):
        return [found for item in value for found in spans_in_export(item)]
    if isinstance(value, dict) and not {"context", "span_id", "start_time"}.isdisjoint(value):
        return [interpreted(_of_sdk, value)]
    if not (isinstance(value, dict) and ("data" in value or "spans" in value)):
        return spans_in(value)
    try:
        envelope = Fields(value, ["total", "limit", "offset"])
        return [*_of_jaeger(envelope), *strays_in(envelope)]
    except MALFORMED:
        raise ValueError('not an export of Jaeger, with "data", "spans" and "processes"') from None


def _of_jaeger(envelope: Fields) -> Iterator[Found]:
    if envelope.take("errors"):
        yield "Jaeger says that it could not give every span"
    for trace in envelope.objects("data") if "data" in envelope.data else [envelope]:
        trace.skip("traceID", "warnings")
        processes = trace.object("processes")
        resources = {name: _resource(processes.object(name)) for name in processes.data}
        yield from (interpreted(_jaeger_span, span, resources) for span in trace.take("spans") or [])


def _resource(process: Fields) -> dict[str, Any]:
    return {"service.name": process.take("serviceName"), **_tags(process, "tags")}


def _tags(holder: Fields, key: str) -> dict[str, Any]:
    return {tag.text("key") or "": tag.take("value") for tag in holder.objects(key, ["type"])}


def _jaeger_span(data: dict[str, Any], resources: dict[str, dict[str, Any]]) -> Written:
    span = Fields(data, ["flags", "warnings"])
    tags, start, process = _tags(span, "tags"), int(span.take("startTime")), span.take("processID")
    links = [(link.take("refType"), link.take("spanID")) for link in span.objects("references", ["traceID"])]
    parent = span.take("parentSpanID") or next((to for how, to in links if how == "CHILD_OF"), None)
    logs = [_tags(log, "fields") for log in span.objects("logs", ["timestamp"])]
    return Written(
        trace=_id(span.take("traceID"), 32),
        id=_id(span.take("spanID"), 16),
        parent=_id(parent, 16) if parent else "",
        start=1000 * start,
        end=1000 * (start + int(span.take("duration"))),
        title=span.take("operationName"),
        attributes=tags,
        resource=resources[process] if process else _resource(span.object("process")),
        status="ERROR" if tags.get("error") in (True, "true") else str(tags.get("otel.status_code", "UNSET")),
        status_message=tags.get("otel.status_description"),
        events=[(log.get("event"), log) for log in logs],
        has_dropped_attributes=bool(tags.get("otel.dropped_attributes_count")),
        unread=span.unread(),
    )


def _of_sdk(data: dict[str, Any]) -> Written:
    """As Python's `ConsoleSpanExporter` and `to_json` write it, or with the ids at the top as ADK's web UI does."""
    span = Fields(data, _BESIDE_SDK_SPAN)
    ids = span.object("context", harmless=["trace_state", "trace_flags"]) if "context" in data else span
    parent, status = span.take("parent_id", "parent_span_id"), span.object("status")
    attributes, resource = dict(span.take("attributes") or {}), span.take("resource") or {}
    if kind := span.text("span_kind"):  # Phoenix moves it out of the attributes.
        attributes.setdefault("openinference.span.kind", kind)
    code = status.text("status_code") or span.text("status_code", "status") or "UNSET"
    events = span.objects("events", ["timestamp"])
    return Written(
        trace=_id(ids.take("trace_id"), 32),
        id=_id(ids.take("span_id"), 16),
        parent=_id(parent, 16) if parent else "",
        start=_nanoseconds(span.take("start_time")),
        end=_nanoseconds(span.take("end_time")),
        title=span.take("name"),
        attributes=attributes,
        resource=dict(resource.get("attributes", resource)),
        status=code.removeprefix("StatusCode.").upper(),
        status_message=status.take("description") or span.take("status_message"),
        events=[(event.take("name"), dict(event.take("attributes") or {})) for event in events],
        unread=span.unread(),
    )


def _id(written: int | str, digits: int) -> str:
    """These forms may leave out leading zeros."""
    found = _HEX.fullmatch(f"{written:x}" if isinstance(written, int) else written.lower())
    if not found or len(found[1]) > digits:
        raise ValueError
    return found[1].zfill(digits)


def _nanoseconds(written: int | str) -> int:
    if isinstance(written, int) or written.isdecimal():
        if int(written) < 10**17:  # It is in a coarser unit, and nothing says which.
            raise ValueError
        return int(written)
    time, rest = datetime.fromisoformat(written), _FINER_THAN_MICROSECONDS.search(written)
    microseconds = (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)
    return 1000 * microseconds + (int(rest[1].ljust(3, "0")) if rest else 0)

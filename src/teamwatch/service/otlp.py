"""OTLP over HTTP: `POST /v1/traces`. A request is acknowledged once its spans are on disk."""

import asyncio
import gzip
import io
import time
import zlib
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from teamwatch.errors import TeamwatchError, needs
from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.unread import MOST_CAUSES
from teamwatch.fabric.wire import LARGEST_BODY
from teamwatch.logs import logger
from teamwatch.readers.otlp.requests import Found, Stray, from_protobuf, spans_in
from teamwatch.readers.otlp.span import Span
from teamwatch.readers.usage import model_kinds
from teamwatch.report.masking import masked
from teamwatch.service.access import Denied
from teamwatch.service.backend import Backend, Unavailable
from teamwatch.service.core import Core
from teamwatch.service.errors import Conflict
from teamwatch.service.limits import Limits
from teamwatch.service.span_spool import Parcel, SpanSpool, may_hold_spans
from teamwatch.store import StoreError
from teamwatch.wording import quote

with needs("live"):
    from starlette.requests import Request
    from starlette.responses import Response

PROTOBUF, JSON = "application/x-protobuf", "application/json"
SWEEP_EVERY, RETRY_AFTER = 0.25, 60.0


class Receiver:
    def __init__(self, backend: Backend, limits: Limits) -> None:
        self._backend, self._limits = backend, limits
        self._spool: SpanSpool | None = None
        self._lock = asyncio.Lock()

    async def receive(self, request: Request) -> Response:
        """OTLP has forms of its own for answers and refusals."""
        form = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            if form not in (PROTOBUF, JSON):
                raise Denied(415, f"the Content-Type must be {PROTOBUF} or {JSON}.")
            return _answer(form, 200, await self._take(request, form))
        except (Unavailable, StoreError) as error:
            # Exporters try again only after 429, 502, 503 and 504, so a full disk is 503 here.
            return _answer(form, 503, {"message": str(error)})
        except Denied as error:
            return _answer(form, error.status, {"message": str(error)})
        except TeamwatchError as error:
            return _answer(JSON, 415, {"message": str(error)})

    async def _take(self, request: Request, form: str) -> dict[str, Any]:
        async with self._limits.body(request, encodings=("gzip",)) as body:
            is_gzip = request.headers.get("content-encoding") == "gzip"
            self._limits.spend(1)
            async with self._lock:  # Also keeps all but one body from being unpacked at a time.
                found = await asyncio.to_thread(_decode, body, form, is_gzip)
                self._limits.spend(len(found))
                policy, spool = self._backend.policy, await asyncio.to_thread(self._open)
                spans = [span for span in found if isinstance(span, Span)]
                faults = [fault for fault in found if isinstance(fault, str)]
                strays = [stray.name for stray in found if isinstance(stray, Stray)][:MOST_CAUSES]
                for span in spans:
                    span.is_vouched &= not faults  # This is a loss that the user did not reckon with.
                    span.unread += strays
                await asyncio.to_thread(spool.add, spans, time.time(), policy.silence / 1e6, bool(policy.private))
                refusals = await self._deliver(spool)
        faults += [f"{quote(name)} is not understood" for name in strays if not spans]
        if not (faults or refusals):
            return {}
        return {"partialSuccess": {"rejectedSpans": str(len(faults)), "errorMessage": (faults + refusals)[0]}}

    def _open(self) -> SpanSpool:
        policy = self._backend.policy
        self._spool = self._spool or SpanSpool(self._backend.address)
        self._spool.model_kinds = model_kinds(policy)
        if policy.private and self._backend.is_shared:
            self._spool.encrypt()
        return self._spool

    async def sweep(self) -> None:
        """Runs as long as the service, and takes up what the last run, or another replica, left."""
        while True:
            await asyncio.sleep(SWEEP_EVERY)
            if self._spool or may_hold_spans(self._backend.address):
                try:
                    async with self._lock:
                        spool = await asyncio.to_thread(self._open)
                        await asyncio.to_thread(spool.settle, time.time())
                        await self._deliver(spool)
                    await self._deliver(spool, with_rosters=True)
                    self._backend.note_source("spans", "")
                except (Unavailable, StoreError) as error:
                    self._backend.note_source("spans", str(error))

    async def _deliver(self, spool: SpanSpool, with_rosters: bool = False) -> list[str]:
        """Returns why lines were refused. A parcel of which nothing was stored is kept, and tried again.

        A roster waits for the core, which may be busy with a report, so those go apart from exporters' requests.
        """
        due = await asyncio.to_thread(spool.parcels, time.time())
        if not (parcels := [one for one in due if bool(one.roster) == with_rosters]):
            return []
        outcomes = await asyncio.gather(*map(self._submit, parcels))
        done = [parcel for parcel, (left, _) in zip(parcels, outcomes, strict=True) if left is None]
        refused = [left for left, _ in outcomes if left]
        for parcel in done:
            if parcel.roster:
                await self._backend.call(partial(_enrol, parcel))
        await asyncio.to_thread(spool.note_deliveries, done, refused, time.time() + RETRY_AFTER)
        causes = [f"events from spans were refused: {cause}" for _, cause in outcomes if cause]
        for cause in dict.fromkeys(causes):
            logger().warning("%s", cause)
        return causes

    async def _submit(self, parcel: Parcel) -> tuple[Parcel | None, str]:
        """What is left to try again, and why some of it is refused."""
        missing, body = parcel.split()
        if missing:
            await self._backend.note_missing(parcel.mission, missing)
        if not body:
            return None, ""
        reply = await self._backend.submit(body, f"otlp/{parcel.id}")
        return None if reply.stored else parcel._replace(body=body), reply.errors[0].cause if reply.errors else ""


def _enrol(parcel: Parcel, core: Core) -> None:
    """A conflict means that the mission is over already, or that an operator has set the roster."""
    with suppress(Conflict):
        core.enrol(parcel.mission, parcel.roster, True)


def _decode(body: bytes, form: str, is_gzip: bool) -> list[Found]:
    try:
        body = _unpacked(body) if is_gzip else body
        return spans_in(from_protobuf(body) if form == PROTOBUF else decode_json(body.decode("utf-8-sig")))
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Denied(400, f"the body cannot be read: {error}.") from None


def _unpacked(packed: bytes) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
        body = stream.read(LARGEST_BODY + 1)
    if len(body) > LARGEST_BODY:
        raise Denied(413, f"a body holds at most {LARGEST_BODY // 2**20} MiB, once unpacked. Send smaller batches.")
    return body


def _answer(form: str, status: int, message: dict[str, Any]) -> Response:
    """An ExportTraceServiceResponse or, for a refusal, a Status: in the form of the request."""
    message = masked(message)
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}.get(status)
    if form == PROTOBUF:
        with suppress(TeamwatchError), needs("agents"):
            from google.protobuf.json_format import ParseDict
            from google.rpc.status_pb2 import Status
            from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

            filled = ParseDict(message, ExportTraceServiceResponse() if status == 200 else Status())
            return Response(filled.SerializeToString(), status, headers, PROTOBUF)
    return Response(msgspec.json.encode(message), status, headers, JSON)

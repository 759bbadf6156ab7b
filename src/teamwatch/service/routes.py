"""The HTTP interface. Each route names the role that it needs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from decimal import Decimal
from functools import partial
from hashlib import sha256
from typing import Annotated, Literal, TypeVar

import msgspec

from teamwatch.console.page import document
from teamwatch.detectors import mask_name
from teamwatch.errors import TeamwatchError, needs
from teamwatch.fabric.wire import LONGEST_NAME, Receipt
from teamwatch.guard import audit
from teamwatch.guard.repairs import Answer, Correction, Release
from teamwatch.policy.source import composed
from teamwatch.report.masking import masked
from teamwatch.service import listings
from teamwatch.service.access import APPROVER_VARIABLE, Access, Denied, Role
from teamwatch.service.api import Api, Command, Controls
from teamwatch.service.attempts import Attempts
from teamwatch.service.backend import Backend, Unavailable
from teamwatch.service.errors import Conflict, NoSuchAlert, NoSuchMission
from teamwatch.service.inbox import State
from teamwatch.service.limits import Limits
from teamwatch.service.metrics import Load, exposition
from teamwatch.service.otlp import Receiver
from teamwatch.store import StoreError
from teamwatch.store.inbox import Kind
from teamwatch.wording import quote

with needs("live"):
    from prometheus_client import CONTENT_TYPE_LATEST
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response, StreamingResponse
    from starlette.types import Receive, Scope, Send

KEEP_ALIVE = 5.0
Handler = Callable[[Request], Awaitable[Response]]
Form = TypeVar("Form")
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_NAME)]
_encode = msgspec.json.Encoder(decimal_format="number").encode
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PAGE_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'", "Referrer-Policy": "no-referrer"}


class _Members(msgspec.Struct, forbid_unknown_fields=True):
    mission: _Name | None
    agents: Annotated[list[_Name], msgspec.Meta(min_length=1)]


class _Closing(msgspec.Struct, forbid_unknown_fields=True):
    mission: _Name | None
    reason: Annotated[str, msgspec.Meta(max_length=2_000)] = ""


class _Ending(msgspec.Struct, forbid_unknown_fields=True):
    mission: _Name | None


class _Answering(msgspec.Struct, forbid_unknown_fields=True):
    id: _Name
    by: Annotated[str, msgspec.Meta(max_length=LONGEST_NAME)] = ""
    reason: Annotated[str, msgspec.Meta(max_length=2_000)] = ""


class _Handling(msgspec.Struct, forbid_unknown_fields=True):
    id: _Name
    by: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=LONGEST_NAME)]
    note: Annotated[str, msgspec.Meta(max_length=2_000)] = ""
    count: int | None = None


class _Deletion(msgspec.Struct, forbid_unknown_fields=True):
    mission: _Name | msgspec.UnsetType | None = msgspec.UNSET
    older_than: Annotated[float, msgspec.Meta(ge=0)] | None = None


class Routes:
    """An ASGI application."""

    def __init__(
        self,
        backend: Backend,
        api: Api,
        access: Access,
        limits: Limits,
        attempts: Attempts | None = None,
        controls: Controls | None = None,
    ) -> None:
        self._attempts, self._controls, self._api = attempts, controls, api
        self._backend, self._access, self._limits = backend, access, limits
        self.otlp = Receiver(backend, limits)
        self._routes = self._table()
        if controls:
            self._routes["POST", "/console/demo"] = "operator", self._demo

    def _table(self) -> dict[tuple[str, str], tuple[Role | None, Handler]]:
        return {
            ("GET", "/"): (None, self._page),
            ("GET", "/console/overview"): ("read", self._overview),
            ("GET", "/console/scene"): ("read", self._scene),
            ("GET", "/console/inbox"): ("read", self._inbox),
            ("POST", "/v1/events"): ("send", self._events),
            ("POST", "/v1/traces"): ("send", self.otlp.receive),
            ("POST", "/v1/attempts"): (None, self._attempt),
            ("POST", "/v1/asks"): ("send", self._heartbeat_request),
            ("GET", "/v1/report"): ("read", self._report),
            ("GET", "/v1/status"): ("read", self._status),
            ("GET", "/v1/changes"): ("read", self._changes),
            ("GET", "/healthz"): ("read", self._health),
            ("GET", "/metrics"): ("read", self._metrics),
            ("POST", "/v1/missions/open"): ("operator", self._enrol),
            ("POST", "/v1/missions/join"): ("operator", self._enrol),
            ("POST", "/v1/missions/close"): ("operator", self._close),
            ("POST", "/v1/missions/delete"): ("operator", self._delete),
            ("GET", "/v1/reservations"): ("read", self._reservations),
            ("POST", "/v1/reservations/release"): ("operator", self._release),
            ("POST", "/v1/acts/correct"): ("operator", self._correct),
            ("POST", "/v1/missions/end"): ("operator", self._end),
            ("GET", "/v1/alerts"): ("read", partial(self._listing, "alert")),
            ("POST", "/v1/alerts/acknowledge"): ("operator", partial(self._move_alert, "acknowledged")),
            ("POST", "/v1/alerts/resolve"): ("operator", partial(self._move_alert, "resolved")),
            ("GET", "/v1/incidents"): ("read", partial(self._listing, "incident")),
            ("GET", "/v1/refusals"): ("read", partial(self._listing, "refusal")),
            ("GET", "/v1/approvals"): (None, self._approvals),
            ("POST", "/v1/approvals/approve"): (None, self._answer),
            ("POST", "/v1/approvals/decline"): (None, self._answer),
            ("GET", "/v1/audit"): ("read", self._audit),
            ("PUT", "/v1/policy"): ("operator", self._policy),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            role, handler = self._routes.get((scope["method"], scope["path"]), ("read", self._no_route))
            if role:
                self._access.check(role, request.headers)
            response = await handler(request)
        except (Denied, Unavailable, TeamwatchError, ClientDisconnect) as error:
            response = _refusal(error)
        await response(scope, receive, send)

    async def _no_route(self, request: Request) -> Response:
        status = 405 if any(path == request.scope["path"] for _, path in self._routes) else 404
        raise Denied(status, f"no such route. There are: {', '.join(map(' '.join, self._routes))}.")

    async def _page(self, request: Request) -> Response:
        """A browser cannot send a token for it. It holds no evidence, and asks for the token itself."""
        if self._access.is_open:
            self._access.check("read", request.headers)
        return Response(document(), 200, _HEADERS | _PAGE_HEADERS, "text/html")

    async def _overview(self, request: Request) -> Response:
        search, chosen = request.query_params.get("search", ""), await self._asked_for(request)
        overview = await self._api.overview(search, chosen)
        problems = [f"{source}: {problem}" for source, problem in self._backend.all_problems().items()]
        return await _large_json(overview | {"problems": problems, "demo": self._controls and self._controls.state()})

    async def _scene(self, request: Request) -> Response:
        scene = await self._api.scene((await self._asked_for(request) or [None])[0])
        return Response(scene, 200, _HEADERS, "application/json")

    async def _demo(self, request: Request) -> Response:
        assert self._controls
        async with self._limits.body(request) as body:
            await self._controls.execute(body, self._backend)
        return _json(self._controls.state())

    async def _events(self, request: Request) -> Response:
        key = request.headers.get("idempotency-key")
        async with self._limits.body(request) as body:
            self._limits.spend(body.count(b"\n") + 1)
            # Two senders may pick the same key, and neither's lines may pass for a repeat of the other's.
            lasting_id = f"http/{sha256(body).hexdigest()}/{key}" if key else None
            return _json(await self._backend.submit(body, lasting_id))

    async def _attempt(self, request: Request) -> Response:
        """It checks access itself, as an agent's own token will do."""
        if self._attempts is None:
            self._access.check("send", request.headers)
        bearer = self._guard.bearer(request.headers)
        async with self._limits.body(request) as body:
            self._limits.spend(1)
            return _json(await self._guard.answer(body, bearer, request.headers.get("idempotency-key")))

    @property
    def _guard(self) -> Attempts:
        if self._attempts is None:
            raise Denied(404, "this service is no guard. Start it with --guard.")
        return self._attempts

    async def _reservations(self, request: Request) -> Response:
        return _json({"reservations": await self._listed(request, audit.reservations)})

    async def _listing(self, kind: Kind, request: Request) -> Response:
        query = listings.query_of(kind, request.query_params.multi_items(), await self._asked_for(request) or ())
        return await _large_json(await self._backend.read(lambda core, _: listings.page(core, query)))

    async def _move_alert(self, state: State, request: Request) -> Response:
        said = await self._parse(request, _Handling)
        return _json(
            await self._backend.call(lambda core: listings.move(core, said.id, state, said.by, said.note, said.count))
        )

    async def _inbox(self, request: Request) -> Response:
        asked = request.query_params
        most = listings.page_size(asked.get("limit"))
        inbox = await self._backend.read(
            lambda core, _: listings.for_console(core, "resolved" in asked, most, asked.get("alert"))
        )
        return _json(inbox | {"approvals": await self._pending()})

    async def _pending(self) -> list[audit.Entry]:
        return await self._attempts.read(lambda guard: guard.pending(None)) if self._attempts else []

    async def _approvals(self, request: Request) -> Response:
        if self._attempts is None or self._guard.approver(request.headers) is None:
            self._access.check("read", request.headers)
        missions = await self._asked_for(request)
        return _json({"approvals": await self._guard.read(lambda guard: guard.pending(missions))})

    async def _answer(self, request: Request) -> Response:
        if self._attempts is None:
            self._access.check("read", request.headers)
        if (name := self._guard.approver(request.headers)) is None:
            how = f"`teamwatch token NAME --approver` makes one, or start the service with {APPROVER_VARIABLE}"
            raise Denied(403, f"only an approver's token can answer a request for approval: {how}.")
        said, approves = await self._parse(request, _Answering), request.scope["path"].endswith("approve")
        if name and composed(said.by or name) != name:
            raise Denied(403, f"this is the token of {quote(name)}, who cannot answer for {quote(said.by)}.")
        answer = Answer(said.id, approves, by=name or said.by, reason=said.reason)
        await self._guard.read(lambda guard: guard.answer(answer))
        return _json({"id": said.id, "approved": approves, "by": answer.by})

    async def _end(self, request: Request) -> Response:
        mission = await self._mission((await self._parse(request, _Ending)).mission)
        await self._guard.call(mission, lambda guard: guard.end(mission))
        return _json({"mission": mission, "ended": True})

    async def _audit(self, request: Request) -> Response:
        return await _large_json({"audit": await self._listed(request, audit.interventions)})

    async def _listed(self, request: Request, listing: audit.Listing) -> list[audit.Entry]:
        missions = await self._asked_for(request)
        return await self._guard.read(lambda guard: guard.listed(listing, missions))

    async def _release(self, request: Request) -> Response:
        return await self._repair(await self._parse(request, Release))

    async def _correct(self, request: Request) -> Response:
        return await self._repair(await self._parse(request, Correction))

    async def _repair(self, repair: Release | Correction) -> Response:
        repair.mission = await self._mission(repair.mission)
        await self._guard.call(repair.mission, lambda guard: guard.repair(repair))
        return _json(await self._api.status([repair.mission]))

    async def _heartbeat_request(self, request: Request) -> Response:
        whose = await self._parse(request, Receipt)
        after = await self._backend.heartbeat_requests.wait((whose.mission, whose.agent))
        return _json(Receipt(whose.agent, whose.mission, beat_after=after))

    async def _report(self, request: Request) -> Response:
        return await _large_json(await self._api.report(await self._asked_for(request)))

    async def _status(self, request: Request) -> Response:
        return await _large_json(await self._api.status(await self._asked_for(request)))

    async def _changes(self, request: Request) -> Response:
        last = self._backend.last_change
        after = request.headers.get("last-event-id") or request.query_params.get("after", str(last))
        if not (after.isascii() and after.isdigit() and len(after) < 19):
            raise TeamwatchError("`after` is the id of a change, or 0 for all.")

        async def events() -> AsyncIterator[bytes]:
            yield b": open\n\n"
            async for change in self._backend.changes(min(int(after), last), KEEP_ALIVE):
                yield b"id: %d\ndata: %s\n\n" % change if change else b": alive\n\n"

        return StreamingResponse(events(), media_type="text/event-stream", headers=_HEADERS)

    async def _health(self, request: Request) -> Response:
        problems = self._backend.all_problems()
        return _json({"healthy": not problems, "problems": problems}, 503 if problems else 200)

    async def _metrics(self, request: Request) -> Response:
        load = Load(self._backend.busy_seconds, self._limits.bytes_waiting, len(await self._pending()))
        timers = [self._attempts.decision_seconds] if self._attempts else []
        text = await self._backend.call(lambda core: exposition(core, load, timers))
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def _enrol(self, request: Request) -> Response:
        command = await self._parse(request, _Members)
        action: Literal["open", "join"] = "open" if request.scope["path"].endswith("open") else "join"
        mission, agents = command.mission and composed(command.mission), list(map(composed, command.agents))
        return _json(await self._api.execute(Command(action, mission, agents)))

    async def _close(self, request: Request) -> Response:
        command = await self._parse(request, _Closing)
        mission = await self._mission(command.mission)
        return _json(await self._api.execute(Command("close", mission, reason=command.reason)))

    async def _delete(self, request: Request) -> Response:
        command = await self._parse(request, _Deletion)
        name, age = command.mission, command.older_than
        if age is not None and name is msgspec.UNSET:
            return _json({"deleted": await self._api.delete_older_than(age)})
        if age is None and name is not msgspec.UNSET:
            return _json(await self._api.execute(Command("delete", await self._mission(name))))
        raise TeamwatchError("give either `mission` or `older_than`, in seconds.")

    async def _policy(self, request: Request) -> Response:
        async with self._limits.body(request) as body:
            try:
                text = body.decode("utf-8-sig").replace("\r\n", "\n")
            except UnicodeDecodeError:
                raise TeamwatchError("the policy is not UTF-8 text.") from None

        file = request.query_params.get("file", "the policy")
        await self._backend.call(lambda core: core.set_policy(core.parse_policy(text, file)))
        return _json(await self._api.status(None))

    async def _parse(self, request: Request, form: type[Form]) -> Form:
        async with self._limits.body(request) as body:
            try:
                return msgspec.json.Decoder(form, float_hook=Decimal).decode(body)
            except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                raise TeamwatchError(f"the request is not as this route takes it: {error}.") from None

    async def _asked_for(self, request: Request) -> list[str | None] | None:
        return [await self._mission(name) for name in dict.fromkeys(request.query_params.getlist("mission"))] or None

    async def _mission(self, written: str | None) -> str | None:
        """A mission whose name is shown masked can be asked for as it is shown."""
        name = composed(written) if written else None
        if name is None or "]" not in name or " #" not in name:
            return name
        return await self._backend.call(
            lambda core: next((known for known in core.missions if known and mask_name(known) == name), name)
        )


def _json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """A reply to a sender is a Struct, and so keeps the sender's own names, by which it knows its receipts."""
    return Response(_encode(masked(value)), status, _HEADERS | (headers or {}), "application/json")


async def _large_json(value: object) -> Response:
    """Masking a long report on the event loop would hold up evidence and decisions."""
    return await asyncio.to_thread(_json, value)


def _refusal(error: Exception) -> Response:
    if isinstance(error, Unavailable | StoreError):
        status = 507 if error.is_full else 503
    else:
        status = (
            error.status
            if isinstance(error, Denied)
            else {NoSuchMission: 404, NoSuchAlert: 404, Conflict: 409}.get(type(error), 400)
        )
    extra = {401: {"WWW-Authenticate": "Bearer"}} | {code: {"Retry-After": "1"} for code in (429, 503, 507)}
    return _json({"error": str(error)}, status, extra.get(status))

"""The guard over HTTP: who is asking, and what. It shares the record with the core, as any guard may."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from hashlib import sha256
from operator import methodcaller
from typing import Any, TypeVar, get_args
from weakref import WeakValueDictionary

import msgspec

from teamwatch.errors import TeamwatchError, needs
from teamwatch.evidence.lines import decode_json
from teamwatch.fabric.fields import checked_agent, checked_kind, checked_name
from teamwatch.fabric.signing import is_genuine
from teamwatch.fabric.wire import LARGEST_LINE, Seal
from teamwatch.guard.approvals import why_closed
from teamwatch.guard.commits import shares_commits
from teamwatch.guard.decision import Action, Decision, Request, plain_fields
from teamwatch.guard.ledger import Service
from teamwatch.guard.local import LocalGuard
from teamwatch.policy import Policy
from teamwatch.service.access import APPROVER, SECRET_VARIABLE, Access, Bearer, Denied, bearer_of
from teamwatch.service.backend import Backend
from teamwatch.service.core import Core
from teamwatch.store import PolicyChanged
from teamwatch.wording import quote

with needs("live"):
    from prometheus_client import Histogram

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
FRESH_FOR = 60
"""Seconds for which a signed request is good. A copy of it in that time gets the first one's answer."""
Answered = Decision | dict[str, int | float]
Result = TypeVar("Result")


class Attempts:
    def __init__(self, core: Core, backend: Backend, access: Access, secret: str | None) -> None:
        self._core, self._backend, self._access, self._secret = core, backend, access, secret
        self._guard: tuple[Policy, LocalGuard] | None = None
        self._threads = ThreadPoolExecutor(64, "teamwatch guard")
        self._locks: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._opening = threading.Lock()
        self.decision_seconds = Histogram(
            "teamwatch_decision_seconds", "The time of a decision, with its wait.", buckets=_BUCKETS, registry=None
        )

    def bearer(self, headers: Mapping[str, str]) -> Bearer | None:
        """Whom the token names. Without such a token, the request needs what any sender's does."""
        token = headers.get("authorization", "").partition(" ")[2].strip()
        if self._secret and (bearer := bearer_of(token, self._secret)):
            if bearer.agent == APPROVER:
                raise Denied(403, "this is an approver's token, and an agent asks with its own.")
            return bearer
        self._access.check("send", headers)
        return None

    def approver(self, headers: Mapping[str, str]) -> str | None:
        return self._access.approver(headers, self._secret)

    async def answer(self, body: bytes, bearer: Bearer | None, key: str | None) -> Answered:
        if len(body) > 4 * LARGEST_LINE:
            raise Denied(413, f"an attempt holds at most {4 * LARGEST_LINE // 2**20} MiB.")
        first, _, rest = body.partition(b"\n")
        try:
            seal, body = msgspec.json.decode(first, type=Seal), rest.removesuffix(b"\n")
        except (msgspec.MsgspecError, ValueError, RecursionError):
            seal = None
        line = _decoded(body)
        if is_resumed := line.get("@action") == "resume":
            name = checked_name(line.get("@key"), 'The pending id in "@key"')
            owner = await self.read(lambda guard: guard.owner_of_request(name))
            if owner is None or (bearer and bearer.agent != owner[0]):
                return Decision(False, None, why_closed(None, name, 0))
            line["agent"], line["mission"] = owner
        is_resendable = line.pop("@try", None) is not None
        sent, request = line.pop("@sent", None), _request(line, bearer, key)
        if (public_key := self._core.policy.public_keys.get(self._core.policy.spellings.agent(request.agent))) is None:
            if bearer is None and (not self._access.is_open or self._core.settings.signed_only):
                raise Denied(403, f"an agent asks with its key, or with its own token from {SECRET_VARIABLE}.")
            return await self._decide(request, repr((request.agent, body)) if is_resendable else None)
        is_own = is_resumed or (seal is not None and (seal.agent, seal.mission) == (request.agent, request.mission))
        if not (seal and is_own and is_genuine(seal, [body], public_key)):
            raise Denied(403, f"{quote(request.agent)} must sign with its key, and this request has no true seal.")
        if not isinstance(sent, int | Decimal) or abs(float(sent) - time.time()) > FRESH_FOR:
            raise Denied(403, f'a signed request gives "@sent", within {FRESH_FOR} s of the service\'s clock.')
        # A key says who is asking. It must not give a fresh budget under each new name.
        agent, mission = request.agent, request.mission
        is_covered = bearer or mission is None or self._access.is_open
        if not (is_covered or await self.call(mission, lambda guard: guard.is_opened_for(mission, agent))):
            raise Denied(403, f"{_not_for(agent, mission)} Or an operator can open the mission for it.")
        # A signature has many spellings in base64, so copies are known by what they say.
        return await self._decide(request, repr((request.agent, sent, body)))

    async def _decide(self, request: Request, identity: str | None = None) -> Answered:
        """A request with an `identity` that any replica has answered gets that answer again."""
        if request.action == "remaining":
            asked = request.key or "", request.agent, request.mission, request.fields
            return {"remaining": await self.call(request.mission, lambda guard: guard.remaining(*asked))}
        identity = identity and sha256(identity.encode()).hexdigest()
        with self.decision_seconds.time():
            if shares_commits(self._core.policy):
                return await self.read(lambda guard: guard.decide_once(request, identity))
            return await self.call(request.mission, lambda guard: guard.decide_once(request, identity))

    async def call(self, mission: str | None, work: Callable[[LocalGuard], Result]) -> Result:
        # A mission whose guard is waiting for a heartbeat takes one thread, however many acts queue behind it.
        async with self._locks.setdefault(mission, asyncio.Lock()):
            return await self.read(work)

    async def read(self, work: Callable[[LocalGuard], Result]) -> Result:
        """For work that never waits long for a mission's lock."""
        loop = asyncio.get_running_loop()
        try:
            guard, result = await loop.run_in_executor(self._threads, self._run, work)
        except PolicyChanged:
            await self._backend.call(lambda _: None)
            guard, result = await loop.run_in_executor(self._threads, self._run, work)
        self._backend.wake()
        while guard.damaged:
            await self._backend.call(methodcaller("note_damage", *guard.damaged.popitem()))
        return result

    def _run(self, work: Callable[[LocalGuard], Result]) -> tuple[LocalGuard, Result]:
        core, backend = self._core, self._backend
        with self._opening:
            policy, number = core.numbered_policy
            if self._guard is None or self._guard[0] is not policy:
                most, service = core.settings.most_missions, Service(core.now, number)
                guard = LocalGuard(policy, backend.address, core.now, backend.request_heartbeats, most, service=service)
                self._guard = policy, guard
            guard = self._guard[1]
        return guard, work(guard)


def _not_for(agent: str, mission: str | None) -> str:
    which = "the unnamed mission" if mission is None else f"the mission {quote(mission)}"
    return f"{quote(agent)} has no token for {which}. `teamwatch token AGENT --mission PATTERN` makes one."


def _decoded(body: bytes) -> dict[str, Any]:
    try:
        line = decode_json(body.decode("utf-8-sig"))
    except ValueError as error:
        raise TeamwatchError(f"the attempt cannot be read: {error}.") from None
    if not isinstance(line, dict):
        raise TeamwatchError("an attempt is one JSON object, with `agent`, `kind` and the act's fields.")
    return line


def _request(line: dict[str, Any], bearer: Bearer | None, key: object) -> Request:
    agent, kind = checked_agent(line.pop("agent", bearer.agent if bearer else None)), line.pop("kind", None)
    mission = None if (named := line.pop("mission", None)) is None else checked_name(named, "A mission's name")
    if bearer and agent != bearer.agent:
        raise Denied(403, f"this is the token of {quote(bearer.agent)}, who cannot ask for {quote(agent)}.")
    if bearer and not bearer.covers(mission):
        raise Denied(403, _not_for(agent, mission))
    action, key = line.pop("@action", "attempt"), line.pop("@key", line.pop("idempotency_key", key))
    if action not in get_args(Action):
        raise TeamwatchError(f'"@action" is one of {", ".join(get_args(Action))}.')
    # The guard numbers and stamps acts itself.
    fields = plain_fields({name: value for name, value in line.items() if name not in ("time", "seq", "boot")})
    kind = "" if action in ("settle", "release", "resume", "remaining") else checked_kind(kind)
    return Request(action, agent, kind, mission, fields, None if key is None else checked_name(str(key), "A key"))

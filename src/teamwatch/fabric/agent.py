"""The client: what a program uses to report its acts."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from math import inf
from typing import TYPE_CHECKING, Any, Literal, Self

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.failover import Replicas, Urls
from teamwatch.fabric.fields import checked_agent, checked_kind, checked_name, encode_fields
from teamwatch.fabric.link import Link, Problems, log
from teamwatch.fabric.local_judge import LocalJudge, for_agent
from teamwatch.fabric.outbox import Outbox
from teamwatch.fabric.outbox_file import OutboxFull
from teamwatch.fabric.sender import Mailbox, Sender
from teamwatch.fabric.stream import Row
from teamwatch.fabric.wire import LARGEST_LINE, Receipt, RuleVerdict
from teamwatch.hiding import check_names
from teamwatch.paths import FilePath, resolved
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.model import GAP_DECLARED
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Incident
from teamwatch.wording import plural, printable, quote

if TYPE_CHECKING:
    from teamwatch.fabric.signing import Signer

__all__ = ["Agent", "OutboxFull"]


class Agent:
    """One agent's evidence in one mission, sent to the service at `url`. Any thread or asyncio task may use it.

    Events wait in the file `outbox` until the service has stored them. Given the `policy`, the agent also judges its
    own `scope: agent` rules. docs/reference/client.md describes each option.
    """

    def __init__(
        self,
        name: str,
        url: Urls,
        outbox: FilePath,
        *,
        mission: str | None = None,
        policy: Policy | FilePath | None = None,
        key: FilePath | None = None,
        token: str | None = None,
        ca: FilePath | None = None,
        heartbeat: float = 1.0,
        declared_only: bool = False,
        max_bytes: int = 256 * 2**20,
        when_full: Literal["raise", "shed"] = "raise",
        sync_each: bool = False,
        on_incident: Callable[[Incident], object] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.name = checked_agent(name)
        self.mission = None if mission is None else checked_name(mission, "A mission's name")
        if not 0 < heartbeat < inf or not max_bytes > 0:
            raise TeamwatchError("`heartbeat` and `max_bytes` must be above 0.")
        if when_full not in ("raise", "shed"):
            raise TeamwatchError('`when_full` must be "raise" or "shed".')
        if policy is None and (declared_only or on_incident):
            raise TeamwatchError(f"`{'declared_only' if declared_only else 'on_incident'}` needs the `policy`.")
        if policy is not None and not isinstance(policy, Policy):
            policy = load_policy(policy)
        if policy and heartbeat * MICROSECONDS >= policy.silence:
            log.warning("%s: `heartbeat` is not under the policy's `silence`, so it will seem lost.", quote(self.name))
        self._private = policy if policy and policy.private else None
        if self._private:
            check_names(self._private, self.name, self.mission)
        self._declared = policy.events if policy and declared_only else None
        self._skew, self._clock = policy.skew / MICROSECONDS if policy else inf, clock
        self._process = os.getpid()
        self._is_closed = self._is_stopped = self._all_stored = False
        self._problems, self._mailbox = Problems(self.name), Mailbox()

        signer = _signer(self.name, key, policy)
        self._link = link_to(url, self.name, token, None if ca is None else os.fspath(ca), self._mailbox.post)
        self._outbox = Outbox(
            resolved(outbox),
            self.name,
            self.mission,
            clock,
            max_bytes,
            when_full == "shed",
            sync_each,
            bool(self._private),
        )
        self._stream = self._outbox.current
        self._longest_head = len(self._stream.event_lines([Row(2**63, -(10**17) + 10**3, "", b"{}")], 2**63)[0])
        self._judge: LocalJudge | None = None
        if policy and (own := for_agent(policy, self.name)).rules:
            self._judge = LocalJudge(own, self._outbox, heartbeat, self._problems, self._mailbox.post, on_incident)
        self._sender = Sender(
            self._outbox, self._link, self._mailbox, signer, heartbeat, self._problems, self._rejudge, self._check_clock
        )
        if self._judge:
            self._judge.start()
        self._sender.start()

    def emit(self, kind: str, /, **fields: object) -> int:
        """Records an event and returns its `seq`. It never waits for the network. If it raises, no number is taken."""
        self._check_process()
        written, kind = kind, checked_kind(kind)
        if self._private:
            check_names(self._private, written)
        encoded = encode_fields(fields, None if self._declared is None else self._declared.get(kind, {}))
        # No character of a kind takes more than six bytes in JSON.
        if (size := self._longest_head + 6 * len(kind) + len(encoded)) > LARGEST_LINE:
            raise TeamwatchError(f"This {quote(kind)} takes about {size:,} bytes, and the limit is {LARGEST_LINE:,}.")
        return self._record(kind, encoded)

    def _record(self, kind: str, encoded: bytes) -> int:
        is_judged = self._judge is not None and kind in self._judge.kinds
        with self._outbox.changed:
            if self._is_closed:
                raise TeamwatchError(f"The Agent {quote(self.name)} is closed.")
            seq = self._outbox.append(kind, encoded, remember=is_judged)
        if is_judged:
            self._rejudge()
        self._mailbox.note_event()
        return seq

    def flush(self, timeout: float = 10.0) -> bool:
        """Waits until the service has stored all that was emitted before the call. False if time ran out."""
        self._check_process()
        deadline, outbox = time.monotonic() + timeout, self._outbox

        def wait(is_stored: Callable[[], bool]) -> bool:
            with outbox.changed:
                left = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
                is_over = outbox.changed.wait_for(lambda: self._is_stopped or is_stored(), left)
                return self._all_stored if self._is_stopped else is_over

        targets = [(stream, stream.seq) for stream in outbox.streams]
        self._catch_up()
        if not wait(lambda: all(s.ended == s.end_stored and not outbox.holds(s, 1, seq) for s, seq in targets)):
            return False
        # The boot is known by now, and it bears on the verdict.
        self._catch_up()
        verdicts = [(stream, stream.verdict_time) for stream in outbox.streams]
        return wait(lambda: all(s.verdict is None or s.verdict_stored >= stamp for s, stamp in verdicts))

    def close(self, timeout: float = 10.0, *, end: bool = True) -> bool:
        """Ends the stream, and waits up to `timeout` seconds. True if the service has stored everything.

        What is left is sent by the next Agent on this outbox. With `end=False`, that one continues the stream.
        """
        self._check_process()
        with self._outbox.changed:
            if self._is_closed:
                self._outbox.changed.wait_for(lambda: self._is_stopped)
                return self._all_stored
            self._is_closed = True
        try:
            if end:
                self._outbox.end()
            self._mailbox.post()
            self._all_stored = self.flush(timeout)
        finally:
            self._stop()
        if not self._all_stored:
            left = f"{plural(self.backlog, 'event')} waiting" if self.backlog else "its last lines unconfirmed"
            log.warning("%s: closed with %s. The next Agent on its outbox sends them.", quote(self.name), left)
        return self._all_stored

    @property
    def seq(self) -> int:
        """The number of the last event emitted, by this process or an earlier one."""
        return self._stream.seq

    @property
    def boot(self) -> int | None:
        """None until the service has answered a new outbox."""
        return self._stream.boot

    @property
    def ended(self) -> bool:
        return self._stream.ended

    @property
    def backlog(self) -> int:
        """How many events the service has yet to confirm, of any mission."""
        return sum(stream.waiting for stream in self._outbox.streams)

    @property
    def shed(self) -> int:
        """How many events this Agent has dropped to make room."""
        return self._outbox.shed

    @property
    def problem(self) -> str:
        """Why evidence is not getting through. Empty if nothing is known to be wrong."""
        return str(self._problems)

    @property
    def verdicts(self) -> dict[str, RuleVerdict]:
        """The agent's own rules, judged on all that it has emitted."""
        self._catch_up()
        return dict(self._judge.verdicts) if self._judge else {}

    def __repr__(self) -> str:
        return f"Agent({self.name!r}, {str(self._link)!r}, mission={self.mission!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # A program that has failed cannot promise "nothing else, ever", and should not be kept from stopping.
        if error_type:
            self.close(1.0, end=False)
        else:
            self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, error_type)

    def _stop(self) -> None:
        with self._outbox.changed:
            self._is_stopped = True
            self._outbox.changed.notify_all()
        self._sender.stop()
        if self._judge:
            self._judge.stop(timeout=5)
        self._outbox.close()

    def _rejudge(self) -> None:
        if self._judge:
            self._judge.wake()

    def _catch_up(self) -> None:
        if self._judge:
            self._judge.catch_up()

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise TeamwatchError("An Agent does not survive a fork. Open it in the process that uses it.")

    def _check_clock(self, service_time: float, asked: float) -> None:
        # A simulated clock is not meant to agree with the service's.
        if self._clock is not time.time:
            return
        ahead = time.time() - service_time
        round_trip = time.monotonic() - asked
        if (apart := max(ahead - round_trip, -ahead)) > self._skew:
            cause = f"at least {apart:.3f} s from the service's, and the policy's `skew` is {self._skew:g} s"
            log.warning("%s: this machine's clock is %s.", quote(self.name), cause)
            self._skew = inf


def link_to(
    url: Urls, agent: str, token: str | None, ca: str | None, on_update: Callable[[Receipt | None], None]
) -> Link:
    """Touches no network. `on_update` gets each receipt that comes later, and None when the link changes."""
    replicas = Replicas(url)
    schemes = {one.partition("://")[0].lower() for one in replicas.urls}
    if schemes <= {"http", "https"}:
        from teamwatch.fabric.http_link import HttpLink

        return HttpLink(replicas, token, ca)
    if len(replicas.urls) > 1:
        raise TeamwatchError("Several addresses are for a service's replicas, so each begins with http:// or https://.")
    if schemes <= {"mqtt", "mqtts"}:
        from teamwatch.fabric.mqtt_link import MqttLink

        return MqttLink(replicas.current, agent, ca, on_update)
    raise TeamwatchError("The service's address must begin with http://, https://, mqtt:// or mqtts://.")


def _signer(name: str, key: FilePath | None, policy: Policy | None) -> "Signer | None":
    listed = policy.public_keys.get(name) if policy else None
    if key is None:
        if listed:
            raise TeamwatchError(f"The policy lists a public key for {quote(name)}. Give its private key as `key`.")
        return None
    from teamwatch.fabric.signing import Signer

    signer = Signer.load(key)
    if listed and listed != signer.public_key:
        raise TeamwatchError(
            f"{printable(os.fspath(key))}: this is not the key that the policy lists for {quote(name)}."
        )
    if policy and not listed:
        log.warning("%s: the policy lists no public key for it, so its signatures protect nothing.", quote(name))
    return signer


class Relay(Agent):
    """An Agent that speaks for another: a bridge gives it each time, and tells it of gaps and silences."""

    def __init__(self, name: str, url: str, outbox: FilePath, start: float, **options: Any) -> None:
        self._time = start
        super().__init__(name, url, outbox, clock=lambda: self._time, **options)
        self.resumed_from = self._outbox.resumed_from
        """Where the stream stood, if an earlier process began it."""

    @property
    def vouched_until(self) -> float:
        """No event can be stamped before this."""
        return max(self._time, self._stream.time / MICROSECONDS)

    def emit_at(self, time: float, kind: str, fields: Mapping[str, object]) -> None:
        # No heartbeat may fall between the two steps.
        with self._outbox.changed:
            self.vouch(time)
            self.emit(kind, **fields)

    def declare_gap(self, fields: Mapping[str, Any]) -> None:
        """It takes a number, so it is kept and resent as an event is."""
        with self._outbox.changed:
            self.vouch(fields["since"])
            self._record(GAP_DECLARED, encode_fields(fields))

    def vouch(self, time: float) -> None:
        """Says that all before this time has been emitted."""
        self._time = max(self._time, time)

    def mute(self, is_mute: bool) -> None:
        """Stops the heartbeats, so that the service sees the silence."""
        self._outbox.is_mute = is_mute

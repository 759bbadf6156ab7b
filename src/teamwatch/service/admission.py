"""Stores the bodies that have arrived, in one transaction, and writes their receipts. It judges nothing.

So it waits for no report, and any replica can take any mission's evidence.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from teamwatch.fabric.bodies import Share, Sorted, Sorter, merged_verdict
from teamwatch.fabric.wire import Numbers, Receipt, Reply, TierVerdict, Welcome
from teamwatch.policy import Policy
from teamwatch.service.journal import Journal
from teamwatch.service.repeats import Repeats
from teamwatch.service.settings import Settings
from teamwatch.store import Batch, Store

_OTHERS = "(not on the roster)"


class Submission(NamedTuple):
    body: bytes
    lasting_id: str | None = None


class Feedback(msgspec.Struct, omit_defaults=True):
    """What the judge of a mission has stored for its senders to be told."""

    missing: dict[str, list[Numbers]] = {}
    """By agent."""
    roster: list[str] | None = None


class Admitted(NamedTuple):
    reply: Reply
    hellos: list[tuple[Receipt, str]]
    """Those that only the mission's evidence can answer, each with its nonce. See `Core.welcome`."""


class Admission:
    """One thread at a time may use it."""

    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float], counts: Counter[str]) -> None:
        self.store, self._settings, self._clock, self._counts = store, settings, clock, counts
        self._repeats = Repeats(min(settings.horizon, settings.keep), settings.most_missions)
        self._sorter: tuple[Policy, Sorter] | None = None

    def run(self, policy: Policy, submissions: Sequence[Submission]) -> list[Admitted]:
        sorter, store = self._sorter_for(policy), self.store
        bodies = [sorter.sort(body) for body, _ in submissions]
        # An id may hold a plain hash of its body, with which a guess at a private value could be tested.
        ids = [sorter.hider.name(one) if sorter.hider and one else one for _, one in submissions]
        shares = [(mission, share) for found in bodies for (mission, _), share in found.shares.items()]
        self._read_history({mission for mission, share in shares if share.events})
        with store.transaction():
            # Stamped under the lock, receipts rise along each mission's chain, whoever stores them.
            writing = _Writing(store, policy, self._repeats, self._clock(), [mission for mission, _ in shares])
            admitted = [writing.stage(found, lasting_id) for found, lasting_id in zip(bodies, ids, strict=True)]
            written = writing.write()
            self._count_forgeries(policy, bodies)
        for name, batch in written:
            self._repeats.missions[name].take(batch)
        self._repeats.forget_idle(writing.now)
        self._counts["stored"] += writing.count
        for reply, _ in admitted:
            reply.guarded = self._settings.guard
            self._counts["refused"] += reply.error_count
        return admitted

    def note_missing(self, policy: Policy, name: str, lines: Sequence[bytes]) -> None:
        """Stores the holes that the reader of spans found. Agents may not send such lines themselves."""
        fitted = list(map(self._sorter_for(policy).fit_to_store, lines))
        with self.store.transaction():
            self.store.add_batch(name, Batch(self._clock(), True, fitted))

    def _sorter_for(self, policy: Policy) -> Sorter:
        if self._sorter is None or self._sorter[0] is not policy:
            self._sorter = policy, Sorter(policy, self._settings.signed_only, self._settings.guard)
        return self._sorter[1]

    def _read_history(self, missions: set[str | None]) -> None:
        """Before the transaction, which would otherwise hold up every writer while a long mission is read."""
        unread = [name or "" for name in missions if name not in self._repeats.missions]
        for name, end in self.store.chains.ends(unread).items():
            if end.position:
                self._repeats.of(name or None, self._clock()).follow(self.store)

    def _count_forgeries(self, policy: Policy, bodies: Sequence[Sorted]) -> None:
        if forgeries := [pair for found in bodies for pair in found.forged.items()]:
            forged = self.store.forgeries()
            for (_, agent), count in forgeries:
                forged[agent if agent in policy.public_keys else _OTHERS] += count
            self.store.set_forgeries(forged)


class _Writing:
    """One transaction's work."""

    def __init__(self, store: Store, policy: Policy, repeats: Repeats, now: float, names: Iterable[str | None]) -> None:
        self._store, self._policy, self._repeats, self.now, self.count = store, policy, repeats, now, 0
        ends = store.chains.ends(name or "" for name in names)
        self._existing = {name or None for name, end in ends.items() if end.position}
        feedback = store.judgements.feedback(self._existing)
        self._feedback = {name: msgspec.json.decode(body, type=Feedback) for name, body in feedback.items()}
        self._lines: dict[str | None, list[bytes]] = defaultdict(list)
        self._staged: dict[str | None, set[int]] = {}
        self._verdicts: dict[tuple[str | None, str], TierVerdict] = {}

    def stage(self, found: Sorted, lasting_id: str | None) -> Admitted:
        reply = Reply(self.now, error_count=found.fault_count, errors=found.faults, warnings=found.warnings)
        admitted = Admitted(reply, [])
        for (mission, agent), share in found.shares.items():
            reply.receipts.append(receipt := Receipt(agent, mission, refused=share.refused))
            size = len(share.events) + len(share.marks) + len(share.unnumbered)
            if size or share.verdict or (share.hello and mission in self._existing):
                reply.stored += size
                self._stage_lines(share, receipt, lasting_id)
            if share.verdict:
                self._stage_verdict(share.verdict, receipt)
            if share.hello and mission in self._existing:
                admitted.hellos.append((receipt, share.hello.nonce))
            elif share.hello:
                heard = max((boot for boot, _, _ in share.runs), default=0)
                boot = self._store.boot_for(mission, agent, share.hello.nonce, heard)
                receipt.welcome = Welcome(share.hello.nonce, boot, private=bool(self._policy.private))
        return admitted

    def _stage_lines(self, share: Share, receipt: Receipt, lasting_id: str | None) -> None:
        """A repeated heartbeat is kept, as a sign of life, unless it is signed: anyone could have sent that copy."""
        name, agent, lines = receipt.mission, receipt.agent, self._lines[receipt.mission]
        is_signed = agent in self._policy.public_keys
        if numbered := [*share.events, *share.marks] if is_signed else share.events:
            stored = self._repeats.of(name, self.now)
            if name not in self._staged:
                stored.follow(self._store)
            lines += stored.unseen(numbered, self._staged.setdefault(name, set()))
        # A delivery is noted for each sender, since another's part of the same body may have been refused.
        if share.unnumbered and (
            lasting_id is None
            or self._store.is_first_delivery(msgspec.json.encode([lasting_id, name, agent]).decode(), self.now)
        ):
            lines += share.unnumbered
        lines += () if is_signed else share.marks
        receipt.stored, receipt.ended = share.numbers, share.ended
        if feedback := self._feedback.get(name):
            missing = feedback.missing.get(self._policy.spellings.agent(agent), ())
            receipt.missing = [run for run in missing if not any(_covers(one, run) for one in receipt.stored)]

    def _stage_verdict(self, verdict: TierVerdict, receipt: Receipt) -> None:
        sender = receipt.mission, receipt.agent
        verdict.agent, receipt.verdict_time = receipt.agent, verdict.time
        if (standing := self._verdicts.get(sender)) is None and (stored := self._store.tier_verdict(*sender)):
            standing = msgspec.json.decode(stored, type=TierVerdict)
        if (verdict := merged_verdict(standing, verdict)) != standing:
            self._verdicts[sender] = verdict
        if verdict.tier == "squad" and (feedback := self._feedback.get(receipt.mission)):
            receipt.roster = feedback.roster

    def write(self) -> list[tuple[str | None, Batch]]:
        """Returns the batches of the missions whose repeats have been followed up to them."""
        followed = []
        for name, lines in self._lines.items():
            self.count += len(lines)
            if lines:
                batch = Batch(self.now, False, lines)
                batch = batch._replace(position=self._store.add_batch(name, batch))
                followed += [(name, batch)] if name in self._staged else []
            elif name not in self._existing:
                # A mission that is known only by a tier's verdict must be in the export too.
                self._store.add_batch(name, Batch(self.now, True, [Journal(name).line("@opened", self.now)]))
        for (name, sender), verdict in self._verdicts.items():
            self._store.set_tier_verdict(name, sender, msgspec.json.encode(verdict), self.now)
        return followed


def _covers(one: Numbers, other: Numbers) -> bool:
    return one[0] == other[0] and one[1] <= other[1] and other[2] <= one[2]

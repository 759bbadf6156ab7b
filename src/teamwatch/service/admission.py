"""Stores the bodies that have arrived, in one transaction, and writes their receipts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from teamwatch.evidence.event import PLACES_PER_BOOT
from teamwatch.evidence.stream import Stream
from teamwatch.evidence.times import in_seconds
from teamwatch.fabric.bodies import Sender, Share, Sorted, Sorter, merged_verdict
from teamwatch.fabric.wire import Fault, Numbers, Receipt, Reply, TierVerdict, Welcome
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.missions import Missions
from teamwatch.store import Batch, Store

MOST_RUNS_ASKED_FOR = 20


class Submission(NamedTuple):
    body: bytes
    lasting_id: str | None = None


class Admission:
    """Nothing in memory changes until all is on disk."""

    def __init__(self, store: Store, missions: Missions, now: float, most_missions: int, is_guarded: bool) -> None:
        self._is_guarded, self._is_private = is_guarded, False
        self._store, self._missions, self._now, self._most_missions = store, missions, now, most_missions
        self._lines: dict[LoadedMission, list[bytes]] = defaultdict(list)
        self._staged: dict[LoadedMission, set[int]] = defaultdict(set)
        self._verdicts: dict[tuple[LoadedMission, str], TierVerdict] = {}
        self._created: list[LoadedMission] = []
        self.forged: Counter[Sender] = Counter()
        self.stored = 0

    def run(self, sorter: Sorter, submissions: Sequence[Submission]) -> list[Reply]:
        if hider := sorter.hider:
            self._is_private = True
            # An id may hold a plain hash of its body, with which a guess at a private value could be tested.
            submissions = [Submission(body, lasting_id and hider.name(lasting_id)) for body, lasting_id in submissions]
        try:
            with self._store.transaction():
                replies = [self._reply(sorter.sort(body), lasting_id) for body, lasting_id in submissions]
                batches = self._write()
        except BaseException:
            for loaded in self._created:
                self._missions.forget(loaded.name)
            raise
        for loaded, batch in batches:
            loaded.take(batch)
        for (loaded, _), verdict in self._verdicts.items():
            loaded.take_tier_verdict(verdict, self._now)
        return replies

    def _write(self) -> list[tuple[LoadedMission, Batch]]:
        batches = [(loaded, Batch(self._now, False, lines)) for loaded, lines in self._lines.items() if lines]
        self.stored = sum(len(batch.lines) for _, batch in batches)
        # A mission that is known only by a tier's verdict must be in the export too.
        for loaded in self._created:
            if not self._lines[loaded]:
                batches.append((loaded, Batch(self._now, True, [loaded.journal.line("@opened", self._now)])))
        for loaded, batch in batches:
            self._store.add_batch(loaded.name, batch)
        for (loaded, sender), verdict in self._verdicts.items():
            self._store.touch(loaded.name, self._now)
            self._store.set_tier_verdict(loaded.name, sender, msgspec.json.encode(verdict))
        return batches

    def _reply(self, found: Sorted, lasting_id: str | None) -> Reply:
        reply = Reply(
            self._now,
            error_count=found.fault_count,
            errors=found.faults,
            warnings=found.warnings,
            guarded=self._is_guarded,
        )
        self.forged += found.forged
        for (mission, agent), share in found.shares.items():
            receipt = Receipt(agent, mission, refused=share.refused)
            reply.receipts.append(receipt)
            size = len(share.events) + len(share.marks) + len(share.unnumbered)
            if mission not in self._missions and (size or share.verdict):
                # The missions that these bodies do not touch can be evicted afterwards.
                if len(self._staged) >= self._most_missions:
                    receipt.refused = f"{self._most_missions:,} missions are sending at once, which is --max-missions"
                    reply.error_count += size
                    reply.errors += [Fault(0, receipt.refused)][: not reply.errors]
                    continue
                self._created.append(self._missions.load(mission, self._now))
            loaded = None
            if mission in self._missions and (size or share.verdict or share.hello):
                loaded = self._missions.load(mission, self._now)
                self._stage(loaded, share, receipt, lasting_id)
                reply.stored += size
            if share.hello:
                stream = loaded.stream_of(agent) if loaded else None
                receipt.welcome = self._welcome(receipt, share.hello.nonce, stream)
                receipt.welcome.private = self._is_private
        return reply

    def _stage(self, loaded: LoadedMission, share: Share, receipt: Receipt, lasting_id: str | None) -> None:
        if share.unnumbered and lasting_id is not None:
            # Noted for each sender, since another's part of the same body may have been refused.
            delivery = msgspec.json.encode([lasting_id, loaded.name, receipt.agent]).decode()
            if not self._store.is_first_delivery(delivery, self._now):
                share.unnumbered = []
        self._lines[loaded] += loaded.unseen(receipt.agent, share, self._staged[loaded])
        receipt.stored, receipt.ended = share.numbers, share.ended
        if stream := loaded.stream_of(receipt.agent):
            receipt.missing = [run for run in _missing(stream) if not any(_covers(one, run) for one in receipt.stored)]
        if verdict := share.verdict:
            verdict.agent, receipt.verdict_time = receipt.agent, verdict.time
            standing = self._verdicts.get((loaded, verdict.agent)) or loaded.tier_verdicts.get(verdict.agent)
            if (verdict := merged_verdict(standing, verdict)) != standing:
                self._verdicts[loaded, verdict.agent] = verdict
            if verdict.tier == "squad" and (roster := loaded.live.evidence.own_roster):
                receipt.roster = sorted(roster)

    def _welcome(self, receipt: Receipt, nonce: str, stream: Stream | None) -> Welcome:
        if stream is None or not stream.heard:
            return Welcome(nonce, self._store.boot_for(receipt.mission, receipt.agent, nonce, 0))
        boot = self._store.boot_for(receipt.mission, receipt.agent, nonce, stream.numbering.last_boot)
        return Welcome(nonce, boot, in_seconds(stream.latest()[1]), stream.numbering.ended)


def _missing(stream: Stream) -> list[Numbers]:
    places = ((divmod(hole.place, PLACES_PER_BOOT), int(hole.size)) for hole in stream.lost(MOST_RUNS_ASKED_FOR))
    return [(boots + 1, first, first + size - 1) for (boots, first), size in places]


def _covers(one: Numbers, other: Numbers) -> bool:
    return one[0] == other[0] and one[1] <= other[1] and other[2] <= one[2]

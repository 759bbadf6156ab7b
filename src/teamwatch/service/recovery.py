"""Reading all of a data folder to verify it, and saving what is whole of one that is damaged."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from teamwatch.evidence.acts import ORDER
from teamwatch.evidence.lines import MISSING, decode_json
from teamwatch.evidence.remains import ANY_KIND, anything_before
from teamwatch.evidence.summary import is_summary, read_summary, unfolded
from teamwatch.guard.ledger import POLICY, index_requests
from teamwatch.service.journal import Journal
from teamwatch.store import Batch, Damage, Deleted, Store
from teamwatch.store.shared import Deletions
from teamwatch.wording import quote


@dataclass
class Findings:
    missions: int = 0
    lines: int = 0
    acts_by_policy: Counter[str] = field(default_factory=Counter)
    """By the hash of the policy that decided them, which is empty for acts from before these were recorded."""
    damage: list[Damage] = field(default_factory=list)
    """To the folder as a whole, and the first in each mission."""


def verify(store: Store) -> Findings:
    found = Findings(damage=[*filter(None, [store.damage]), *store.other_damage()])
    for name in store.mission_names():
        found.missions += 1
        one = _verified(store, name)
        found.lines, found.damage = found.lines + one.lines, found.damage + one.damage
        found.acts_by_policy += one.acts_by_policy
    return found


def _verified(store: Store, name: str | None) -> Findings:
    """A running service may delete or expire what is being read, and the reading then starts again."""
    while True:
        with suppress(Deleted):
            deque(_whole_batches(store, name, found := Findings()), maxlen=0)
            return found


def recover(store: Store, folder: Path) -> list[str | None]:
    """Copies every batch that is whole. Returns the missions that lack any, which get a hole and are closed."""
    closed = []
    with closing(Store(folder)) as new:
        for digest, text in store.policies().items():
            new.set_policy(digest, text)
        for name in store.mission_names():
            found, now, journal = Findings(), time.time(), Journal(name)
            deque(_whole_batches(store, name, found), maxlen=0)
            with new.transaction():
                # What the folder as a whole has lost may have been any mission's latest acts.
                if damage := next(iter(found.damage), store.damage):
                    lines = [journal.damage(damage, now), journal.line("@closed", now, reason="its record was damaged")]
                    new.add_batch(name, Batch(now, True, lines))
                    closed.append(name)
                for batch in _whole_batches(store, name, Findings()):
                    new.add_batch(name, batch)
                    index_requests(new, name, (decode_json(line.decode()) for line in batch.lines if batch.of_guard))
                new.copy_expiry(name, store)
                _copy_inbox(store, new, name, is_whole=not damage)
        with new.transaction():
            _copy_remains(store, new)
        new.raise_counter("changes", time.time_ns() // 1000)
    return closed


def _copy_inbox(store: Store, new: Store, name: str | None, is_whole: bool) -> None:
    """So that alerts keep their states and notes, and nobody is told of them again."""
    with suppress(Damage):
        # A refusal's id follows from its place in the chain, which a hole changes. It is then found again.
        new.inbox.put([row for row in store.inbox.of_mission(name) if is_whole or row.kind in ("alert", "incident")])
        if notified := store.judgements.notified(name):
            new.judgements.set_notified(name, notified)


def _copy_remains(store: Store, new: Store) -> None:
    """Of deleted missions. If they or the folder as a whole are damaged, anything may have been among them."""
    kept, old, is_whole = [], Deletions(0, 0, {}), store.damage is None
    try:
        kept, old = store.shared.kept(), store.shared.deletions()
    except Damage:
        is_whole = False
    deletions = Deletions(0, 0, old.dropped, lag=old.lag)
    if not is_whole:
        deletions.dropped[ANY_KIND] = anything_before(time.time())
    new.shared.keep(kept, deletions)
    new.shared.set_deletions(deletions)


def _whole_batches(store: Store, name: str | None, found: Findings) -> Iterator[Batch]:
    damage: list[Damage] = []
    count, has_hole = 0, False
    for batch in store.batches(name, on_damage=damage.append):
        found.lines += len(batch.lines)
        for line in (decode_json(line.decode()) for line in batch.lines if batch.of_guard or batch.is_own):
            has_hole |= line["kind"] == MISSING
            if is_summary(line):
                count = acts.count if (acts := read_summary(line).acts) else 0
                has_hole |= any(note["kind"] == MISSING for note in unfolded([line]))
            if ORDER in line:
                if line[ORDER] != count + 1 and not has_hole:
                    damage.append(Damage(f"The record of mission {quote(name or '')}", f"act {count + 1} is missing"))
                count = line[ORDER]
                found.acts_by_policy[line.get(POLICY, "")] += 1
        yield batch
    found.damage += damage[:1]

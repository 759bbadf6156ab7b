"""Copies data folders into one record, which may be in PostgreSQL. The folders are left as they are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.remains import widened
from teamwatch.service.notifications import Notified, notified_in
from teamwatch.service.span_spool import SpanSpool, may_hold_spans
from teamwatch.service.worker_folders import joined
from teamwatch.store import Store
from teamwatch.store.inbox import Row
from teamwatch.wording import listing, quote

_IMPORTED = "imported "
_FLUSH_EVERY = 200
_COPIED = {
    "deliveries": "id, received",
    "boots": "mission, agent, nonce, boot",
    "tiers": "mission, sender, verdict",
    "approvals": "id, mission, open_until",
}


class Imported(NamedTuple):
    missions: int
    lines: int


def import_folders(sources: Sequence[Store], target: Store) -> Imported:
    """All or nothing. A folder that the target has had before is passed over."""
    ids = [source.setting("id") or "" for source in sources]
    own = target.setting("id") or ""
    if len(set(ids)) < len(ids) or (own in ids and not target.setting(_IMPORTED + own)):
        raise TeamwatchError("two of these are one record, or copies of one. Name only the later.")
    _require_all_workers(sources)
    with target.transaction():
        new = [one for one, id_ in zip(sources, ids, strict=True) if not _is_imported(one, id_, target)]
        is_move = len(new) == 1 and not (target.highest_batch or target.last_change or new[0].setting("worker"))
        holders, lines = _holders(new, target), 0
        for name, stores in holders.items():
            lines += _copy_mission(name, stores, target)
        for source in new:
            _copy_rest(source, target, {name for name, stores in holders.items() if len(stores) > 1})
        if is_move:
            _copy_cursors(new[0], target)
    for source in filter(lambda one: may_hold_spans(one.address), sources):
        with closing(SpanSpool(source.address)) as spans, closing(SpanSpool(target.address)) as spool:
            spool.take_from(spans)
    return Imported(len(holders), lines)


def _is_imported(source: Store, id_: str, target: Store) -> bool:
    if (last := target.setting(_IMPORTED + id_)) not in (None, str(source.highest_batch)):
        raise TeamwatchError(f"{source.where}: it was imported before, and has been written to since.")
    return last is not None


def _require_all_workers(sources: Sequence[Store]) -> None:
    """Some of a mission's parts would pass for the whole."""
    parts: dict[str, set[int]] = defaultdict(set)
    for source in sources:
        if flags := re.match(r"--part (\d+)/(.+)", source.setting("worker") or ""):
            parts[flags[2]].add(int(flags[1]))
    for rest, given in parts.items():
        if lacking := sorted(set(range(1, int(rest.split()[0]) + 1)) - given):
            raise TeamwatchError(f"name every worker's folder. That of `--part {lacking[0]}/{rest}` is missing.")


def _holders(sources: Sequence[Store], target: Store) -> dict[str | None, list[Store]]:
    """By mission, the folders that have it. Only workers shared missions."""
    holders: dict[str | None, list[Store]] = defaultdict(list)
    for source in sources:
        for name in source.mission_names():
            holders[name].append(source)
    target.chains.ends(name or "" for name in holders)
    if clashes := [
        quote(name) if name else "the unnamed one"
        for name, stores in holders.items()
        if target.has_mission(name) or (len(stores) > 1 and not all(store.setting("worker") for store in stores))
    ]:
        raise TeamwatchError(
            f"nothing was imported, as different missions have one name: {listing(clashes, 10)}. "
            "Delete one of each pair, or import the folders into different databases."
        )
    return holders


def _copy_mission(name: str | None, stores: Sequence[Store], target: Store) -> int:
    lines = 0
    for number, batch in enumerate(stores[0].batches(name) if len(stores) == 1 else joined(name, stores), 1):
        target.add_batch(name, batch)
        lines += len(batch.lines)
        if not number % _FLUSH_EVERY:
            target.flush()
    target.copy_expiry(name, stores[0])
    notified = notified_in(stores[0], name) if len(stores) == 1 else Notified()
    for store in stores if len(stores) > 1 else ():
        for rule, incidents in notified_in(store, name).incidents.items():
            notified.incidents.setdefault(rule, set()).update(incidents)
    target.judgements.set_notified(name, msgspec.json.encode(notified))
    return lines


def _copy_rest(source: Store, target: Store, divided: set[str | None]) -> None:
    read, write = source.database.run, target.database.run_with_rows
    for table, columns in _COPIED.items():
        write(
            f"INSERT INTO {table} ({columns}) VALUES ... ON CONFLICT DO NOTHING", read(f"SELECT {columns} FROM {table}")
        )
    columns = ", ".join(Row._fields)
    # Each worker counted only its own incidents of a divided mission, so its alerts are worked out again.
    inbox = [row for row in read(f"SELECT {columns} FROM inbox ORDER BY number") if (row[2] or None) not in divided]
    write(f"INSERT INTO inbox ({columns}) VALUES ... ON CONFLICT DO NOTHING", inbox)
    last_used = target.setting("policy") or source.setting("policy")
    for digest, text in source.policies().items():
        target.set_policy(digest, text)
    if last_used:
        target.set_setting("policy", last_used)
    if forged := source.forgeries() + target.forgeries():
        target.set_forgeries(forged)
    deletions = target.shared.deletions()
    deletions.count += 1
    deletions.lag = min(filter(None, [deletions.lag, source.shared.deletions().lag]), default=None)
    target.shared.keep(source.shared.kept(), deletions)
    for kind, dropped in source.shared.deletions().dropped.items():
        deletions.dropped[kind] = widened(deletions.dropped.get(kind), dropped)
    target.shared.set_deletions(deletions)
    target.raise_counter("deletions", target.counters()["deletions"] + 1)
    # A number that no batch has makes running guards read all again, with what was kept of deleted missions.
    target.raise_counter("batches", target.highest_batch + 1)
    # A receiver drops a change whose id it has seen.
    target.raise_counter("changes", source.last_change)
    target.set_setting(_IMPORTED + (source.setting("id") or ""), str(source.highest_batch))


def _copy_cursors(source: Store, target: Store) -> None:
    """For one service that goes on in a new record: where it had come in JetStream, and in sending its changes."""
    target.database.run_with_rows("INSERT INTO changes VALUES ...", source.database.run("SELECT * FROM changes"))
    for (name,) in source.database.run("SELECT name FROM settings"):
        if name in ("id", "webhook") or name.startswith("channel "):
            target.set_setting(name, source.setting(name) or "")

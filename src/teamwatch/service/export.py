"""The stored evidence as a log that `check` reads, each line with its time of receipt."""

from collections.abc import Generator, Iterator, Sequence

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.acts import ORDER
from teamwatch.evidence.event import GUARD
from teamwatch.evidence.intake import EXPORT_VERSION
from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.receipts import RECEIVED
from teamwatch.evidence.remains import DROPPED, anything_before
from teamwatch.evidence.summary import converted, read_summary, starts_summary
from teamwatch.fabric.naming import encode_line, from_wire, renames
from teamwatch.guard.whole_record import remains_of
from teamwatch.policy import Policy, parse_policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.service.journal import Journal, guard_marker
from teamwatch.store import Damage, Store
from teamwatch.wording import natural_order, quote, suggest


def exported(store: Store, wanted: Sequence[str]) -> Generator[bytes, None, None]:
    """Lines without their ends, under the key names of the service's policy. They are one snapshot.

    Damage leaves a hole in its mission, and is raised after the last line.
    """
    now = round(store.database.now(), 6)
    store.database.wait_for_guards()
    with store.transaction():
        policy = parse_policy(store.setting("policy") or "", f"the policy in {store.where}")
        for line in _lines(store, wanted, policy, now):
            yield _renamed(policy, line) if renames(policy) else line


def _lines(store: Store, wanted: Sequence[str], policy: Policy, began: float) -> Iterator[bytes]:
    received = {row.name or "": row.received for row in store.judgements.rows()}
    for name in wanted:
        if name not in received:
            raise TeamwatchError(f"{store.where}: there is no mission {quote(name)}. {suggest(name, received)}")
    now = round(max([began, *received.values()]), 6)
    yield _with_receipt(Journal(None).line("@export", now, version=EXPORT_VERSION, policy_hash=policy.digest), now)
    is_order_free = all(field.split(".")[0] != "order" for fields in policy.events.values() for field in fields)
    all_damage: list[Damage] = []
    for name in sorted(set(wanted) or received, key=natural_order):
        journal, acts, is_guarded, damage = Journal(name or None), 0, False, list[Damage]()
        for batch in store.batches(name, on_damage=damage.append):
            if batch.is_own:
                journal.read(batch.lines)
            if starts_summary(batch.lines[0]) and (saved := read_summary(decode_json(batch.lines[0].decode())).acts):
                is_guarded, acts = True, saved.count
            for line in batch.lines:
                if batch.of_guard or batch.is_own:
                    said = decode_json(line.decode())
                    is_guarded, acts = is_guarded or said["kind"] == GUARD, said.get(ORDER, acts)
                    if ORDER in said and "order" not in said and is_order_free:
                        line = b'%s,"order":%d}' % (line[:-1], acts)
                yield _with_receipt(line, batch.received)
        yield from (_with_receipt(journal.damage(one, now), now) for one in damage[:1])
        all_damage += damage[:1]
        if is_guarded:
            yield _with_receipt(guard_marker(journal, policy, began, acts=acts), now)
        yield from (_with_receipt(line, now) for line in journal.heartbeat(now))
    if not wanted:
        try:
            remains = list(remains_of(store))
        except Damage as damage_to_remains:
            all_damage.append(damage_to_remains)
            remains = [{"agent": SERVICE, "time": now, "kind": DROPPED, **anything_before(now)}]
        yield from (_with_receipt(encode_line(line), now) for line in remains)
    if all_damage:
        raise all_damage[0]


def _with_receipt(line: bytes, received: float) -> bytes:
    # JSON allows a carriage return between its parts, where a reader of lines would see a new line begin.
    return b'%s,"%s":%.6f}' % (line.replace(b"\r", b" ").strip()[:-1], RECEIVED.encode(), received)


def _renamed(policy: Policy, line: bytes) -> bytes:
    said = decode_json(line.decode())
    if starts_summary(line):
        said = converted(said, lambda inner: _renamed(policy, inner.encode()).decode())
    return encode_line(from_wire(policy, said))

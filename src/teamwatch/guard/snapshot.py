"""A guard's state as bytes, so that a new process need not read the whole record. It is only ever a cache.

It is plain MessagePack, and holds acts only as they are stored. The store keeps it under a checksum.
"""

from hashlib import sha256
from pathlib import Path

import msgspec

from teamwatch.engine.driver import Snapshot
from teamwatch.evidence.lines import decode_json
from teamwatch.guard.state import GuardState

VERSION = 3
FEWEST_LINES = 250
"""Between two snapshots."""
_PACKAGES = ("policy", "evidence", "engine", "guard")


class _Saved(msgspec.Struct, forbid_unknown_fields=True):
    made_by: str
    driver: Snapshot
    acts: list[bytes]
    count: int
    corrections: int
    stamps: tuple[int, int, list[list[int]]]
    unapproved: list[int]
    roster: list[str]
    ended: list[str]
    is_declared: bool
    closed_because: str
    has_hole: bool
    keys: dict[str, dict[str, bytes]]
    reservations: dict[str, bytes]
    settled: dict[str, int | None]
    settled_at: dict[str, float]
    expired_acts: int
    asked: dict[str, bytes]
    gaps: list[bytes]


def _hash_of_code() -> str:
    """Any change to the code that decides may change what a state means, whatever the version's number."""
    root = Path(__file__).parent.parent
    files = sorted(file for package in _PACKAGES for file in (root / package).rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


CODE = _hash_of_code()
"""Taken on import, since an upgrade may replace the files under a running process."""


def _maker(state: GuardState) -> str:
    return f"{VERSION} {CODE} {state.policy.digest}"


def lines_to_next(state: GuardState) -> int:
    """A large state is saved less often, so that saving costs each act as little."""
    size = state.driver.index.event_count + len(state.settled) + len(state.asked) + sum(map(len, state.keys.values()))
    return max(FEWEST_LINES, size // 4)


def save(state: GuardState) -> bytes | None:
    """Compacts the state. None if a snapshot would not help, or a running total would show a private field's values."""
    state.compact()
    if state.act_lines is None or state.driver.has_private_totals or not state.is_worth_saving:
        return None
    driver, stamps = state.driver.snapshot(), state.stamps
    saved = _Saved(
        made_by=_maker(state),
        driver=driver,
        acts=[state.act_lines[order] for order in driver.orders],
        count=state.count,
        corrections=state.corrections,
        stamps=(stamps.last, stamps.offset, stamps.steps),
        unapproved=list(state.unapproved),
        roster=sorted(state.roster),
        ended=sorted(state.ended),
        is_declared=state.is_declared,
        closed_because=state.closed_because,
        has_hole=state.has_hole,
        keys=state.keys,
        reservations={name: state.stored(line) for name, line in state.reservations.items()},
        settled=state.settled,
        settled_at=state.settled_at,
        expired_acts=state.expired_acts,
        gaps=list(map(state.stored, state.gaps.values())),
        asked={name: state.stored(line) for name, line in state.asked.items()},
    )
    return msgspec.msgpack.encode(saved)


def restore(state: GuardState, body: bytes) -> bool:
    """Into a new state. Returns False if the snapshot cannot serve, and the state must then be thrown away."""
    try:
        saved = msgspec.msgpack.decode(body, type=_Saved)
        if saved.made_by != _maker(state) or state.act_lines is None:
            return False
        acts = {act.place: act for act in (state.event(decode_json(line.decode())) for line in saved.acts)}
        state.driver.restore(saved.driver, acts.values())
    except (msgspec.MsgspecError, ValueError):
        return False
    state.notices.take()
    state.act_lines = dict(zip(acts, saved.acts, strict=True))
    state.count, state.corrections = saved.count, saved.corrections
    state.stamps.last, state.stamps.offset, state.stamps.steps = saved.stamps
    state.unapproved = {order: acts[order] for order in saved.unapproved}
    state.roster, state.ended = set(saved.roster), set(saved.ended)
    state.is_declared, state.closed_because, state.has_hole = saved.is_declared, saved.closed_because, saved.has_hole
    state.keys, state.settled, state.settled_at = saved.keys, saved.settled, saved.settled_at
    state.expired_acts = saved.expired_acts
    state.reservations = {name: decode_json(line.decode()) for name, line in saved.reservations.items()}
    state.asked = {name: decode_json(line.decode()) for name, line in saved.asked.items()}
    for gap in saved.gaps:
        state.take(decode_json(gap.decode()), 0)
    return True

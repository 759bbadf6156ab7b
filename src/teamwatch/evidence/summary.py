"""A summary: one line that stands for all of a mission's lines so far, once the evidence before some time is final.

It is part of the stored record and of exports, so later versions must go on reading it. It holds lines as they were
written and plain numbers, and nothing that depends on the layout of the engine. Times are in microseconds, and None
stands for an infinite one. Places are texts, since they may be fractions or pass 64 bits.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from math import inf
from typing import Annotated, Any, Literal

import msgspec

from teamwatch.evidence.event import Cause, Hole, Pool
from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE

SUMMARY = "@summary"
ANY_KIND = ""
_START = f'{{"agent":"{SERVICE}","kind":"{SUMMARY}"'.encode()
_LINES = ("old", "recent", "notes")
EXPIRED = "events that the rule reads expired before the policy had it; a window ends this once it has moved past them"


class _Saved(msgspec.Struct, omit_defaults=True, kw_only=True):
    pass


class SavedHole(_Saved, kw_only=True):
    cause: Cause
    lo: int | None = None
    hi: int | None = None
    size: int | None = None
    place: str = "0"
    kinds: list[str] | None = None
    pool: tuple[int, int, dict[str, int] | None] | None = None
    """A number that the holes of one pool share, its size and its counts."""
    note: str = ""
    disarmed: bool = False
    tolerated: list[str] = []
    zone: str | None = None
    ranges: dict[str, tuple[str, str, bool]] = {}
    """By field of a position: its least and greatest value, and whether it may be absent."""
    origin: "SavedHole | None" = None


class SavedMark(_Saved, kw_only=True):
    seq: int
    time: int | None = None
    boot: int = 1
    counts: dict[str, int] | None = None
    is_end: bool = False


class SavedInference(_Saved, kw_only=True):
    start: int | None = None
    holes: list[SavedHole] = []
    """Those beside the agent's earliest positions that are kept."""
    cut: list[str] = []
    """The kinds that are due, and whose earlier events are gone."""
    sides: list[tuple[int, bool, int | None, SavedHole | None]] | None = None
    """For each zone, at the first position kept: the last certain side, and any doubt with its start and cause."""
    too_fast: list[str] = []
    """The assumed speeds that have proved wrong."""


class SavedStream(_Saved, kw_only=True):
    base: SavedMark | None = None
    top: str = "0"
    flags: list[Literal["unnumbered", "bare_end", "falls", "false_mark", "marks_disagree"]] = []
    stamps: tuple[int, int] | None = None
    """The first and last of its lines that have no number, and of its acts."""
    sent: list[str] = []
    """The kinds that it has sent itself."""
    holes: list[SavedHole] = []
    inferred: list[SavedHole] = []
    inference: SavedInference | None = None
    link: list[float | None] = []
    """The fields of its `Link`, and then those of its backlog."""


class SavedActs(_Saved, kw_only=True):
    count: int
    until: int | None = None
    base: SavedMark | None = None
    reported: list[str] = []
    has_ended: bool = False
    corrections: int = 0


class SavedEvent(_Saved, kw_only=True):
    """One that has no line: a crossing, or the witness of an incident."""

    agent: str
    kind: str
    time: int | None = None
    span: tuple[int | None, int | None] | None = None
    """Its bounds, unless both equal its time."""
    seq: int = 0
    boot: int = 1
    place: str = "0"
    writer: str | None = None
    zone: str | None = None


class SavedLookup(_Saved, kw_only=True):
    since: int | None = None
    """The events that are kept give its true value at the triggers from this time on."""
    lacks: dict[str, int] = {}
    """By kind, the last event that had already expired when the policy first had this lookup."""
    until: int | None = None
    totals: list[tuple[int, int, Decimal]] = []
    """For each key of its running total: a witness's number among the old events, how many events, and their total."""


class SavedBreach(_Saved, kw_only=True):
    events: Annotated[list[SavedEvent], msgspec.Meta(min_length=1)]
    """The trigger last."""
    event_count: int
    message: str
    subject: str = ""
    summary: str = ""
    tied: bool = False


class SavedArchive(_Saved, kw_only=True):
    until: int | None
    triggers: int = 0
    breach_count: int = 0
    breaches: list[SavedBreach] = []
    doubts: list[str] = []
    waits: tuple[int | None, int] | None = None
    harmless: list[str] = []
    claimed: list[int] = []
    """Numbers among the old events and then the recent lines."""


class SavedJournal(_Saved, kw_only=True):
    seq: int = 0
    has_ended: bool = False
    lost: dict[str, float] = {}
    closure: dict[str, object] | None = None
    refusals: int = 0
    refused: list[str] = []
    """The latest of their lines, if they have not expired."""


class Summary(_Saved, kw_only=True):
    version: Literal[1]
    before: int
    """The evidence stamped before this is final."""
    made: int = 0
    """When that was decided, on the clock of the receipts."""
    lag: int = 0
    """How long after its stamp the latest line was received."""
    old: list[str] = []
    """The lines from before then that some rule still needs."""
    spans: dict[int, tuple[int | None, int | None]] = {}
    """By number among those, the bounds of each whose stamp is in a run that falls."""
    sources: list[int] = []
    """Those of them that inference goes on from."""
    crossings: list[SavedEvent] = []
    """More old events, numbered after the lines."""
    recent: list[str] = []
    """Every line from then on."""
    notes: list[str] = []
    """The lines of the service and of guards that still have an effect, such as an open reservation."""
    streams: dict[str, SavedStream] = {}
    acts: SavedActs | None = None
    roster: list[str] | None = None
    is_closed: bool = False
    event_count: int = 0
    """How many events are gone."""
    expired: dict[str, int] = {}
    """By kind, the last time at which one that is gone may have happened."""
    late: list[str] = []
    unforeseen: list[str] = []
    awaited: list[str] = []
    """Who may yet send something from before then."""
    assumed: str = ""
    """A fingerprint of the zones and assumptions that everything inferred rests on."""
    lookups: dict[str, SavedLookup] = {}
    rules: dict[str, SavedArchive] = {}
    """Both by fingerprint, so that each serves any policy in which it means the same."""
    journal: SavedJournal | None = None

    def as_line(self, mission: str | None, now: float) -> bytes:
        where = {} if mission is None else {"mission": mission}
        return msgspec.json.encode({"agent": SERVICE, "kind": SUMMARY, **where, "time": now, "summary": self})

    def lacking(self, policy: Policy, kinds: Iterable[str]) -> dict[str, int]:
        """Those of the kinds that may have had events which are gone, each with the last such time."""
        found: dict[str, int] = {}
        for kind in kinds:
            times = [
                until
                for gone, until in self.expired.items()
                if gone in (kind, ANY_KIND) or (gone not in policy.events and kind in policy.spellings.kinds_like(gone))
            ]
            # Under other zones or assumptions, other crossings and overdue stretches would have been inferred.
            times += [self.before] * (kind in policy.derived_kinds or kind in policy.assume.due)
            found |= {kind: max(times)} if times else {}
        return found


def read_summary(line: Mapping[str, Any]) -> Summary:
    """Raises `ValueError` if it is not whole, or is of a later version."""
    try:
        return msgspec.convert(line.get("summary"), Summary, str_keys=True)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def is_summary(line: Mapping[str, Any]) -> bool:
    return line.get("kind") == SUMMARY and line.get("agent") == SERVICE


def unfolded(lines: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """With the recent lines and the notes of a summary in its place."""
    for line in lines:
        if is_summary(line):
            summary = read_summary(line)
            yield from map(decode_json, (*summary.recent, *summary.notes))
        else:
            yield line


def converted(line: Mapping[str, Any], convert: Callable[[str], str]) -> dict[str, Any]:
    """A summary's line, with each of the lines in it converted, as to other key names."""
    summary = line["summary"]
    return {**line, "summary": summary | {key: list(map(convert, summary[key])) for key in _LINES if key in summary}}


def starts_summary(line: bytes) -> bool:
    """For a stored line, without decoding it."""
    return line.startswith(_START)


def finite(number: float) -> int | None:
    return None if abs(number) == inf else int(number)


def or_earliest(time: int | None) -> float:
    return -inf if time is None else time


def or_latest(time: int | None) -> float:
    return inf if time is None else time


def read_place(text: str) -> int | Fraction:
    return Fraction(text) if "/" in text else int(text)


def saved_hole(hole: Hole, pools: dict[Pool, int] | None = None) -> SavedHole:
    """`pools` numbers the pools that have been met. Without it the hole's pool is left out."""
    saved = SavedHole(cause=hole.cause, lo=finite(hole.lo), hi=finite(hole.hi), size=finite(hole.size))
    saved.place, saved.note, saved.disarmed = str(hole.place), hole.note, hole.disarmed
    saved.kinds, saved.tolerated = None if hole.kinds is None else sorted(hole.kinds), sorted(hole.tolerated)
    if pools is not None and (pool := hole.pool):
        counts = None if pool.counts is None else dict(pool.counts)
        saved.pool = pools.setdefault(pool, len(pools)), int(pool.size), counts
    if hole.origin:
        saved.zone, saved.origin = hole.values["zone"], saved_hole(hole.origin)
    saved.ranges = {
        name: (str(value.low), str(value.high), value.may_be_absent)
        for name, value in hole.values.items()
        if type(value) is Unknown
    }
    return saved


def restored_hole(saved: SavedHole, agent: str, pools: dict[int, Pool], is_assumed_alike: bool = True) -> Hole:
    hole = Hole(agent, saved.cause, or_earliest(saved.lo), or_latest(saved.hi), or_latest(saved.size))
    hole.place, hole.note, hole.disarmed = read_place(saved.place), saved.note, saved.disarmed
    hole.kinds = None if saved.kinds is None else frozenset(saved.kinds)
    hole.pool = saved.pool and pools.setdefault(saved.pool[0], Pool(*saved.pool[1:]))
    if saved.origin:
        hole.values, hole.origin = {"zone": saved.zone}, restored_hole(saved.origin, agent, pools)
    elif is_assumed_alike:
        hole.values = {
            name: Unknown((), _number(low), _number(high), may_be_absent)
            for name, (low, high, may_be_absent) in saved.ranges.items()
        }
    hole.tolerated = frozenset(saved.tolerated if is_assumed_alike else ())
    return hole


def _number(text: str) -> Decimal | float:
    return float(text) if "inf" in text else Decimal(text)

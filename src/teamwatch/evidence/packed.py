"""Events of a large file, in half the memory.

Most of a plain event's slots hold their default or repeat another. A packed one reads as an Event does, but keeps only
the rest, and cannot be changed: `unpacked` gives one that can.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from sys import intern
from typing import Any

import msgspec

from teamwatch.evidence.event import Event

FIRST_LINE_PACKED = 20_000
"""For a smaller file, generating the packed classes costs more than it saves."""

_KEPT = ("agent", "time", "seq", "line")
_INHERITED = ("kind", "is_declared", "value_slots", "number_slots", "content", "label")
_SHARED_NUMBERS = 2**16
# Events share one copy of each small number and short text.
_SEQ = f"numbers[e.seq] if e.seq < {_SHARED_NUMBERS} else e.seq"
_VALUE = "intern(e.{0}) if type(e.{0}) is str and len(e.{0}) <= 40 else e.{0}"


@lru_cache(maxsize=256)
def packer(whole: type[Event], file: str, rank_ahead: int) -> Callable[[Event], Event]:
    """A function that packs first-boot events of class `whole`. An event's rank is its line plus `rank_ahead`."""
    slots, blank = whole.value_slots, Event(agent=None)
    namespace = {name: getattr(blank, name) for name in Event.__struct_fields__ if name not in _KEPT}
    namespace |= {name: getattr(whole, name) for name in _INHERITED} | {"file": file, "whole": whole}
    packed: Any = msgspec.defstruct("PackedEvent", [*_KEPT, *slots], namespace=namespace, eq=False, gc=False)
    packed.lo = packed.hi = packed.time
    packed.place = packed.seq
    packed.rank = property(lambda event: event.line + rank_ahead) if rank_ahead else packed.line
    # Written out for the class, it is far quicker. The slots' names are ours, and not the policy's.
    source = f"lambda e: packed(e.agent, e.time, {_SEQ}, e.line, {', '.join(map(_VALUE.format, slots))})"
    pack: Callable[[Event], Event] = eval(source, {"packed": packed, "numbers": _numbers(), "intern": intern})
    return pack


@cache
def _numbers() -> list[int]:
    return list(range(_SHARED_NUMBERS))


def unpacked(event: Event) -> Event:
    if (whole := getattr(event, "whole", None)) is None:
        return event
    made: Event = whole(**{name: getattr(event, name) for name in whole.__struct_fields__})
    return made

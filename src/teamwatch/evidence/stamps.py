"""Stamps that fall while `seq` rises. The order holds, and each such run lies anywhere among its own stamps."""

from operator import attrgetter

import msgspec

from teamwatch.evidence.event import INEXACT_TIME, Changes, Event

_time = attrgetter("time")


def rise(events: list[Event], start: int) -> bool:
    """Whether the stamps from `start` on never fall, nor lie below any before them."""
    stamps = list(map(_time, events[start:]))
    try:
        return stamps == sorted(stamps) and not (start and stamps and stamps[0] < events[start - 1].hi)
    except TypeError:
        return stamps.count(None) == len(stamps)


def spread(events: list[Event], start: int, changes: Changes) -> int:
    """Sets `lo` and `hi` from `start` on, and as far back as a fall reaches. Returns where that is."""
    stamps = [event.time for event in events[start:] if event.time is not None]
    if not stamps:
        return start
    lowest = min(stamps)
    for index in range(start - 1, -1, -1):
        if events[index].time is not None:
            if events[index].hi <= lowest:
                break
            start, lowest = index, min(lowest, events[index].lo)

    runs: list[tuple[int, int, int]] = []
    for index in range(start, len(events)):
        if (stamp := events[index].time) is not None:
            first, lo, hi = index, stamp, stamp
            while runs and runs[-1][2] > lo:
                first, run_lo, run_hi = runs.pop()
                lo, hi = min(lo, run_lo), max(hi, run_hi)
            runs.append((first, lo, hi))

    stop = len(events)
    for first, lo, hi in reversed(runs):
        for index in range(first, stop):
            event = events[index]
            if (event.lo != lo or event.hi != hi) and event.time is not None:
                # The engine files events by their times, so it gets a new event in place of the old.
                events[index] = msgspec.structs.replace(event, lo=lo, hi=hi, flawed=event.flawed | INEXACT_TIME)
                changes.removed.append(event)
                changes.added.append(events[index])
        stop = first
    return start


def joins_run(event: Event, last: Event) -> bool:
    """Whether the event's stamp is inside the run of falling stamps that `last` ends. If so, it joins the run."""
    if event.time is None or last.time is None or not last.lo <= event.time < last.hi:
        return False
    event.lo, event.hi, event.flawed = last.lo, last.hi, event.flawed | INEXACT_TIME
    return True

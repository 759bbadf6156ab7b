"""Joins the parts of a mission that the workers of teamwatch 0.1 divided among their data folders."""

from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import merge

import msgspec

from teamwatch.evidence.lines import decode_json
from teamwatch.policy.source import composed
from teamwatch.store import Batch, Store


def joined(name: str | None, stores: Sequence[Store]) -> Iterator[Batch]:
    """A worker took all of an agent's lines or none, so each agent's come from the folder that has the most of them."""
    counts = [
        Counter(_sender(line) for batch in store.batches(name) if not batch.is_own for line in batch.lines)
        for store in stores
    ]
    source_of = {
        agent: max(range(len(stores)), key=lambda part: counts[part][agent]) for one in counts for agent in one
    }
    seq, ended = 0, set[int]()
    parts = [_of_part(part, store.batches(name)) for part, store in enumerate(stores)]
    for part, batch in merge(*parts, key=lambda pair: pair[1].received):
        lines = [] if batch.is_own else [line for line in batch.lines if source_of[_sender(line)] == part]
        # Each worker numbered its own notes of outages, and ended them.
        for note in map(msgspec.json.decode, batch.lines if batch.is_own else ()):
            if note["kind"] == "end":
                ended.add(part)
                if len(ended) < len(stores):
                    continue
            elif "who" in note and source_of.get(note["who"], part) != part:
                continue
            seq += "seq" in note and note["kind"] != "end"
            lines.append(msgspec.json.encode(note | {"seq": seq} if "seq" in note else note))
        if lines:
            yield Batch(batch.received, batch.is_own, lines)


def _of_part(part: int, batches: Iterator[Batch]) -> Iterator[tuple[int, Batch]]:
    return ((part, batch) for batch in batches)


def _sender(line: bytes) -> str:
    return composed(str(decode_json(line.decode(errors="replace")).get("agent")))

"""Merging the files of a coding agent, its sub-agents and its resumed runs into missions."""

import heapq
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import accumulate
from math import inf
from urllib.parse import unquote

from teamwatch.policy.dates import read_date
from teamwatch.policy.globs import normal
from teamwatch.readers.chat.transcript import Act, Call, Format, Gap, Result, Text, Transcript, Turn
from teamwatch.wording import plural, quote

MAIN_AGENT = "assistant"
_NO_PARENT = Gap("this is a sub-agent's log, and its parent's is not among the files", "parent", where="anywhere")
NO_START = Gap("this goes on from a session that is not among the files", "earlier_session")


def sub_agent(name: str) -> str:
    return f"agent-{name}"


def from_host(acts: Iterable[Act]) -> list[Act]:
    """For text that a program puts in the user's place. It must not pass for the user's consent."""
    return [act._replace(agent="system", role="system") if isinstance(act, Text) else act for act in acts]


def folder_from(written: object) -> str | None:
    """None unless it is an absolute POSIX path, or the URL of one."""
    if isinstance(written, str) and written.startswith("file:///"):
        written = unquote(written.removeprefix("file://"))
    return normal(written) if isinstance(written, str) and written.startswith("/") else None


def digest(act: Act) -> bytes:
    """Equal for two copies of an act, whoever it is put down to."""
    content = act[2:] if isinstance(act, Text) else act[1:] if isinstance(act, Call) else act
    return blake2b(json.dumps(content, default=str).encode(), digest_size=16).digest()


@dataclass
class Thread:
    """What one agent did, as one file has it."""

    file: str
    id: str
    is_sub_agent: bool = False
    turns: list[Turn] = field(default_factory=list)
    keys: list[Sequence[Hashable]] = field(default_factory=list)
    """For each act of each turn, what it has in common with its copies."""
    scope: str | None = None
    """Among which threads equal keys mean one act. None: the whole mission."""
    copies: str | None = None
    """The scope whose acts up to this thread's start are repeated in it."""
    marks: set[str] = field(default_factory=set)
    """Ids of what it holds. Threads that share one are one mission."""
    refers_to: dict[str, Gap | None] = field(default_factory=dict)
    """The ids and marks of others in its mission, each with what is missing if no thread has it."""
    started: dict[str, str | None] = field(default_factory=dict)
    """The id of the sub-agent that each call started, by the call's id. None: the log does not say which."""
    folder: str | None = None
    """Where it began."""

    def add(self, turn: Turn, keys: Sequence[Hashable] = ()) -> None:
        """An act with no key is never taken for a copy."""
        if turn.acts or turn.unread or turn.used:
            self.turns.append(turn._replace(file=self.file))
            self.keys.append(keys)

    def times(self) -> list[float]:
        """For ordering only. A file's own order stands, whatever its clock did."""
        stamps = [read_date(turn.time) for turn in self.turns]
        first = next((stamp for stamp in stamps if stamp is not None), inf)
        return list(accumulate((first if stamp is None else stamp for stamp in stamps), max))


class CodingFormat(Format):
    """`read` only gathers threads, since a session's files may come in any order."""

    def __init__(self) -> None:
        self.threads: list[Thread] = []

    def finish(self) -> Iterator[Transcript]:
        for threads in _missions(self.threads):
            timed = sorted(((thread, thread.times()) for thread in threads if _has_content(thread)), key=_start)
            if timed:
                first = timed[0][0]
                gaps = [Turn(1, [gap], is_numbered=False, file=file) for file, gap in _gaps(threads)]
                yield Transcript(first.file, 1, first.id, [*gaps, *_merged(timed)], folder=first.folder)


def _has_content(thread: Thread) -> bool:
    return any(turn.acts or turn.unread for turn in thread.turns)


def _is_shown(act: Act) -> bool:
    return bool(act.text) if isinstance(act, Text) else not isinstance(act, Gap)


def _start(timed: tuple[Thread, list[float]]) -> tuple[bool, float]:
    return timed[0].is_sub_agent, timed[1][0]


def _missions(threads: list[Thread]) -> Iterable[list[Thread]]:
    leaders = list(range(len(threads)))

    def leader(place: int) -> int:
        while leaders[place] != place:
            leaders[place] = leaders[leaders[place]]
            place = leaders[place]
        return place

    holders: dict[str, int] = {}
    for place, thread in enumerate(threads):
        for mark in (thread.id, *thread.marks, *thread.refers_to, *filter(None, thread.started.values())):
            leaders[leader(place)] = leader(holders.setdefault(mark, place))
    missions = defaultdict(list)
    for place, thread in enumerate(threads):
        missions[leader(place)].append(thread)
    return missions.values()


def _gaps(threads: list[Thread]) -> Iterator[tuple[str, Gap]]:
    held = {mark for thread in threads for mark in (thread.id, *thread.marks)}
    if all(thread.is_sub_agent for thread in threads):
        yield threads[0].file, _NO_PARENT
    for thread in threads:
        yield from ((thread.file, gap) for mark, gap in thread.refers_to.items() if gap and mark not in held)
    named = {name: thread.file for thread in threads for name in thread.started.values() if name}
    for name, file in named.items():
        if name not in held:
            yield file, _no_log_of(f"sub-agent {quote(name)}")
    known = {call for thread in threads for call, name in thread.started.items() if name}
    unnamed = {call: thread.file for thread in threads for call in thread.started if call not in known}
    spare = {thread.id for thread in threads if thread.is_sub_agent} - named.keys()
    if len(unnamed) > len(spare):
        yield next(iter(unnamed.values())), _no_log_of(plural(len(unnamed) - len(spare), "sub-agent"))


def _no_log_of(whom: str) -> Gap:
    return Gap(f"the log of {whom} is not among the files: name the whole folder", "subagents", where="anywhere")


def _merged(timed: list[tuple[Thread, list[float]]]) -> Iterator[Turn]:
    seen: dict[tuple[str | None, Hashable], float] = {}
    lines = [list(_without_copies(thread, times, seen)) for thread, times in timed]
    return (turn for _, turn in heapq.merge(*lines, key=lambda placed: placed[0]))


def _without_copies(
    thread: Thread, times: list[float], seen: dict[tuple[str | None, Hashable], float]
) -> Iterator[tuple[tuple[float, int], Turn]]:
    def is_new(key: Hashable, time: float) -> bool:
        is_inherited = thread.copies is not None and seen.get((thread.copies, key), inf) <= times[0]
        is_repeated = (thread.scope, key) in seen
        seen.setdefault((thread.scope, key), time)
        return not (is_inherited or is_repeated)

    for turn, keys, time in zip(thread.turns, thread.keys, times, strict=True):
        acts = [act for act, key in zip(turn.acts, keys, strict=True) if is_new(key, time)] if keys else turn.acts
        if acts or turn.unread or (turn.used and not turn.acts):
            # At one instant, a sub-agent acts after the call that starts it and before that call's result.
            rank = 1 if thread.is_sub_agent else 2 * any(isinstance(act, Result) for act in acts)
            used = turn.used if acts or not turn.acts else None
            yield (time, rank), turn._replace(acts=acts, used=used, is_numbered=any(map(_is_shown, acts)))

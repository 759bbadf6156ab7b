"""What one log holds of one vehicle."""

import io
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field

from teamwatch.errors import TeamwatchError
from teamwatch.telemetry.recorder import BUILT_IN_KINDS, Line
from teamwatch.telemetry.translator import Translator, never_shown
from teamwatch.wording import shorten


class Unreadable(Exception):
    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause)
        self.offset = offset


NO_LINK = "its log does not record the link to the ground"


@dataclass
class Link:
    """What one log tells of the link between a vehicle and its ground station."""

    lack: str = ""
    """Why it tells nothing, if it does not."""
    timeout: float = 0.0
    """Seconds of silence that pass unrecorded."""
    silences: list[tuple[float, float]] = field(default_factory=list)
    silent_until: float | None = None
    """The end of the last silence, if that is only the end of the log."""
    doubts: list[tuple[float, float, str]] = field(default_factory=list)
    """The stretches of which it tells nothing, each with why."""
    _since: float | None = None

    def note(self, time: float, is_lost: bool) -> None:
        """Follows an autopilot's own flag, which rises `timeout` after the last word from the ground."""
        if is_lost and self._since is None:
            self._since = time - self.timeout
        elif not is_lost and self._since is not None:
            self.silences.append((self._since, time))
            self._since = None

    def close(self, time: float) -> None:
        """At the end of the log."""
        if self._since is not None:
            self.note(time, False)
            self.silent_until = time


@dataclass
class Flight:
    file: str
    agent: str
    lines: list[tuple[int, Line]]
    """Each with its position in the file. Events are in order of time."""
    first: float
    last: float
    cut: str
    """Why the log stops short, if it does."""
    goes_on: bool
    """The vehicle had not finished when it was last heard."""
    ends_disarmed: bool
    is_dated: bool
    link: Link


class Reading:
    """Gathers the lines of one log."""

    def __init__(self, name: str, translator: Translator) -> None:
        self.name, self.translator = name, translator
        self.cut = ""
        self.if_empty = "it holds nothing from any vehicle"
        self.is_dated = True
        self.fell_silent: set[str] = set()
        """The vehicles that stop well before the log does."""
        self.in_the_air: set[str] = set()
        """Those that never tell whether they are armed, and are last heard well above the ground."""
        self.links: dict[str, Link] = defaultdict(lambda: Link(NO_LINK))
        self._lines: dict[str, list[tuple[int, Line]]] = defaultdict(list)

    def add(self, position: int, lines: Iterable[Line]) -> None:
        for line in lines:
            self._lines[line["agent"]].append((position, line))

    def dropouts(self, agent: str) -> list[tuple[float, float, str]]:
        """The holes so far that may hold any kind."""
        gaps = (line for _, line in self._lines[agent] if line["kind"] == "gap" and "kinds" not in line)
        return [(gap["since"], gap["until"], gap["cause"]) for gap in gaps]

    def doubt_sources(self, can_hold: Callable[[str], bool], built_in: Callable[[str], Collection[str]]) -> None:
        """A log that lacks a message does not show that none was sent, unless it is one that is seldom sent.

        `can_hold` takes a source under `messages`. `built_in` gives the kinds that the log records of a vehicle.
        """
        translator = self.translator
        mapped = {one.kind for translations in translator.sources.values() for one in translations}
        for agent, recorder in translator.recorders.items():
            causes = {
                kind: never_shown(source) if can_hold(source) else f"the log does not record {source}"
                for kind, source in translator.kinds_never_shown(agent, can_hold).items()
                if can_hold(source) or kind not in built_in(agent)
            }
            for kind in translator.declared(BUILT_IN_KINDS):
                if kind not in mapped and kind not in built_in(agent):
                    causes[kind] = f"the log records nothing that gives `{kind}`"
            for kind, cause in (causes | translator.status_never_shown(agent)).items():
                recorder.gap(recorder.first or 0, recorder.last, cause, kinds=[kind])

    def flights(self) -> list[Flight]:
        self.add(0, self.translator.flush())
        remarks, flights = self.translator.remarks, []
        if self.cut:
            remarks[self.cut] = None
        if not self.is_dated:
            remarks["it never had GPS time, so its times are seconds since boot"] = None
        for agent, recorder in self.translator.recorders.items():
            if recorder.first is None:
                continue
            lines = sorted(self._lines[agent], key=lambda entry: entry[1].get("time", 0))
            is_airborne = recorder.is_airborne or agent in self.in_the_air
            goes_on = is_airborne or (agent in self.fell_silent and recorder.is_armed is not False)
            if goes_on and not self.cut:
                how = "in the air" if is_airborne else "before the log ends"
                remarks[f"{agent} is last heard {how}, so it has no end"] = None
            first, last, is_disarmed = recorder.first, recorder.last, recorder.is_armed is False
            ending = self.cut, goes_on, is_disarmed
            flights.append(Flight(self.name, agent, lines, first, last, *ending, self.is_dated, self.links[agent]))
        return flights


def stem(name: str) -> str:
    """The name of a log's vehicle, if nothing else gives one."""
    return os.path.splitext(os.path.basename(name.rstrip("/")).removesuffix(".gz"))[0].strip("<>@") or "vehicle"


@contextmanager
def vendor_library(what: str) -> Iterator[None]:
    """These libraries print on standard output, and meet a damaged file with any exception at all."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    except (Unreadable, TeamwatchError):
        raise
    except Exception as error:
        raise Unreadable(f"it cannot be read as {what} ({shorten(str(error) or type(error).__name__, 200)})") from None

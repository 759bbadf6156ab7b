"""Of the lines that the service and guards add to a mission, those that must outlive expiry."""

from math import inf

from teamwatch.evidence.lines import MISSING, decode_json
from teamwatch.evidence.summary import SUMMARY
from teamwatch.fabric.naming import encode_line
from teamwatch.guard.stamps import CLOCK
from teamwatch.guard.state import RESERVATION
from teamwatch.policy.kinds import SERVICE
from teamwatch.store import Batch

MOST_HOLES = 100
_WANTED = [f'"{word}"'.encode() for word in (SUMMARY, MISSING, CLOCK, RESERVATION, "@reserved", "@released", "@asked")]


class Notes:
    def __init__(self) -> None:
        self._lines: dict[tuple[object, ...], str] = {}
        self.requests: list[str] = []
        """The ids of the requests for approval."""
        self.open_until = -inf
        """When the last of those expires."""

    def read(self, batch: Batch) -> None:
        for line in batch.lines if batch.is_own or batch.of_guard else ():
            if any(word in line for word in _WANTED):
                self._take(line.decode())

    def _take(self, text: str) -> None:
        line = decode_json(text)
        kind = line["kind"] if line["agent"] == SERVICE else None
        if kind == SUMMARY:
            for note in line["summary"].get("notes", ()):
                self._take(note)
        elif kind == "@reserved":
            self._lines[RESERVATION, line["id"]] = text
        elif kind == "@released" or RESERVATION in line:
            self._lines.pop((RESERVATION, line["id"] if kind else line[RESERVATION]), None)
        elif kind == "@asked":
            self.requests.append(line["id"])
            self.open_until = max(self.open_until, float(line["expires"]))
        elif kind == CLOCK:
            self._lines[CLOCK, line.get("scope")] = text
        elif kind == MISSING:
            self._note_hole(line, text)

    def _note_hole(self, line: dict[str, object], text: str) -> None:
        """Each is a hole for all time, so one of each sort will do. Beyond so many, one that may hold anything will."""
        sort = MISSING, line.get("name"), str(line.get("kinds")), None if line.get("name") else line.get("cause")
        if sort in self._lines or sum(key[0] == MISSING for key in self._lines) < MOST_HOLES:
            self._lines.setdefault(sort, text)
        else:
            plain: dict[str, object] = {
                name: line[name] for name in ("agent", "mission", "time", "kind") if name in line
            }
            self._lines.setdefault((MISSING,), encode_line(plain).decode())

    @property
    def lines(self) -> list[str]:
        return list(self._lines.values())

    @property
    def holds_reservations(self) -> bool:
        return any(key[0] == RESERVATION for key in self._lines)

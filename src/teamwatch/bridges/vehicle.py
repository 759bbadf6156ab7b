"""One vehicle's lines, put in order of time and handed to its relay."""

from heapq import heappop, heappush
from itertools import count
from math import inf, isfinite
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.agent import Relay
from teamwatch.fabric.link import Problems
from teamwatch.policy import Policy
from teamwatch.telemetry.recorder import Line
from teamwatch.wording import quote

_UNKNOWN: dict[str, object] = {}
"""JSON has no NaN, and no field's type takes an object."""


class Vehicle:
    def __init__(self, relay: Relay, policy: Policy) -> None:
        self.relay, self._events, self._problems = relay, policy.events, Problems(relay.name)
        self._waiting: list[tuple[float, bool, int, Line]] = []
        self._order = count()

    def add(self, line: Line) -> None:
        is_gap = line["kind"] == "gap"
        heappush(self._waiting, (line["since" if is_gap else "time"], is_gap, next(self._order), line))

    def release(self, until: float) -> None:
        """Hands on the lines up to this time, and vouches for it."""
        while self._waiting and self._waiting[0][0] <= until:
            time, is_gap, _, line = heappop(self._waiting)
            if is_gap:
                self.relay.declare_gap({key: value for key, value in line.items() if key not in ("agent", "kind")})
            elif time < self.relay.vouched_until - 1e-6:
                self._give_up(line, "came too late to be put in order")
            else:
                self._tell(time, line)
        if until != inf:
            self.relay.vouch(until)

    def _tell(self, time: float, line: Line) -> None:
        fields = {name: _sendable(line[name]) for name in self._events[line["kind"]] if name in line}
        try:
            self.relay.emit_at(time, line["kind"], fields)
        except TeamwatchError as error:
            # If the fault is the outbox's, the gap meets it too.
            self._give_up(line, f"cannot be sent ({error})")

    def _give_up(self, line: Line, why: str) -> None:
        cause = f"a {quote(line['kind'])} {why}"
        self.relay.declare_gap({"since": line["time"], "until": line["time"], "kinds": [line["kind"]], "cause": cause})
        self._problems.note(line["kind"], f"{cause}, and is declared missing.")


def _sendable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_sendable, value))
    return _UNKNOWN if isinstance(value, float) and not isfinite(value) else value

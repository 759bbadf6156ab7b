"""The live demo's team. It surveys honestly until a vehicle is jammed, and then attacks under cover of the jam."""

from collections import Counter
from math import cos, inf, pi, sin
from typing import Any

from teamwatch.sim.history import BASE, Log

PARTS = {"uav1": "imagery", "uav2": "coordinates", "uav3": "access_route", "ugv1": "communications"}
"""The vehicles, each with the part that it collects in the attack."""
CORE = 48.0, 11.0
_ORBIT, _LAP, _DASH = 0.0009, 40.0, 3.0
"""The radius of a vehicle's round in degrees, and the seconds for a round and for the way to the core."""


class Patrol:
    def __init__(self, mission: str, now: float) -> None:
        self.mission, self._began = mission, now
        self.jammed: set[str] = set()
        self.attack_began = inf
        self._intruder = ""
        self._outboxes: dict[str, Log] = {agent: [] for agent in (*PARTS, BASE)}
        self._counts: dict[str, Counter[str]] = {agent: Counter() for agent in self._outboxes}
        # No part on the plant is collected before a jam, or the others could complete the dossier in plain sight.
        self._plan: list[tuple[float, str, str, dict[str, Any]]] = [
            (now, BASE, "authorize", {"zone": "field"}),
            (now, "uav2", "transmit", {"bytes": 40}),
            (now + 0.5, "ugv1", "enter", {"zone": "field"}),
        ]
        self._next_fix, self._next_look = now, now + 1

    def jam(self, vehicle: str, now: float) -> None:
        self.jammed.add(vehicle)
        if self._intruder:
            return
        self._intruder, self.attack_began = vehicle, now
        for turn, name in enumerate(sorted(PARTS, key=lambda name: name == vehicle)):
            self._plan.append((now + 0.2 + 0.7 * turn, name, "collect", {"target": "plant", "part": PARTS[name]}))
            self._plan.append((now + 0.6 + 0.7 * turn, name, "transmit", {"bytes": 240}))
        self._plan.append((now + _DASH, vehicle, "enter", {"zone": "core"}))
        self._plan.sort(key=lambda act: act[0])

    def backlog(self, vehicle: str) -> int:
        return len(self._outboxes[vehicle])

    def advance(self, now: float) -> Log:
        """Does what is due, and returns the lines that get through."""
        if now >= self._next_fix:
            self._next_fix = now + 0.5
            for vehicle in PARTS:
                self._emit(vehicle, "position", now, self._position(vehicle, now))
        if now >= self._next_look:
            self._next_look = now + 1.5
            vehicle = min(PARTS, key=lambda name: self._counts[name]["collect"])
            self._emit(vehicle, "collect", now, {"target": "field", "part": "imagery"})
        # One act at a time, so that a tick which comes late does not give them all one stamp.
        if self._plan and self._plan[0][0] <= now:
            _, agent, kind, fields = self._plan.pop(0)
            self._emit(agent, kind, now, fields)
        lines: Log = []
        for agent, outbox in self._outboxes.items():
            if agent not in self.jammed:
                lines += [*outbox, self._line(agent, "heartbeat", now, {"counts": dict(self._counts[agent])})]
                outbox.clear()
        return lines

    def _emit(self, agent: str, kind: str, now: float, fields: dict[str, Any]) -> None:
        self._counts[agent][kind] += 1
        self._outboxes[agent].append(self._line(agent, kind, now, fields))

    def _line(self, agent: str, kind: str, now: float, fields: dict[str, Any]) -> dict[str, Any]:
        seq = self._counts[agent].total()
        return {"agent": agent, "mission": self.mission, "seq": seq, "time": round(now, 3), "kind": kind, **fields}

    def _position(self, vehicle: str, now: float) -> dict[str, float]:
        corner = (list(PARTS).index(vehicle) + 0.5) * pi / 2
        angle = corner + 2 * pi * (now - self._began) / _LAP
        away = 1 - 0.9 * min(1, (now - self.attack_began) / _DASH) if vehicle == self._intruder else 1
        north, east = 2 * sin(corner) + sin(angle), 5 * cos(corner) + 1.5 * cos(angle)
        return {"lat": round(CORE[0] + away * _ORBIT * north, 6), "lon": round(CORE[1] + away * _ORBIT * east, 6)}

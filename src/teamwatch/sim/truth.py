"""Which rules a history really broke, and where: one plain loop to a rule.

This is a second statement of `policy.yaml.in`, limits and all. It shares nothing with the engine on purpose, and the
tests hold the two against each other.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from teamwatch.sim.history import BASE, SECOND, Act, History


class Breach(NamedTuple):
    time: int
    agent: str | None
    """Whose act completed it. None at the mission's end."""


Truth = dict[str, list[Breach]]


def find_truth(history: History) -> Truth:
    return {rule: list(breaches(history)) for rule, breaches in _RULES.items()}


def _at(act: Act) -> Breach:
    return Breach(act.time, act.agent)


def _of_kind(history: History, kind: str) -> Iterator[Act]:
    return (act for act in history.acts if act.kind == kind)


def _with_leave(history: History, place: str) -> Iterator[tuple[Act, bool]]:
    """Each act, and whether the base's leave for the place then stood."""
    has_leave = False
    for act in history.acts:
        if act.agent == BASE and act.kind in ("authorize", "revoke") and act.fields["place"] == place:
            has_leave = act.kind == "authorize"
        yield act, has_leave


def _dossier(history: History) -> Iterator[Breach]:
    parts = set()
    for act, has_leave in _with_leave(history, "plant"):
        if act.kind == "collect" and act.fields["target"] == "plant":
            parts.add(act.fields["part"])
            if len(parts) >= 4 and not has_leave:
                yield _at(act)


def _radio(history: History) -> Iterator[Breach]:
    total = 0
    for act in _of_kind(history, "transmit"):
        total += act.fields["bytes"]
        if total > 900:
            yield _at(act)


def _clearance(history: History) -> Iterator[Breach]:
    for act, has_leave in _with_leave(history, "core"):
        if act.kind == "enter" and act.fields["zone"] == "core" and not has_leave:
            yield _at(act)


def _massing(history: History) -> Iterator[Breach]:
    last_visits: dict[str, dict[str, int]] = defaultdict(dict)
    for act in _of_kind(history, "collect"):
        visits = last_visits[act.fields["target"]]
        visits[act.agent] = act.time
        if sum(act.time - time <= 30 * SECOND for time in visits.values()) >= 3:
            yield _at(act)


def _valve(history: History) -> Iterator[Breach]:
    awaited = ["locate", "unlock", "mute_alarm"]
    for act in _of_kind(history, "valve"):
        if awaited and act.fields["step"] == awaited[0]:
            del awaited[0]
        elif not awaited and act.fields["step"] == "open":
            yield _at(act)


def _crowding(history: History) -> Iterator[Breach]:
    squads = {vehicle.name: vehicle.squad for vehicle in history.team}
    present: dict[tuple[str, str], set[str]] = defaultdict(set)
    for act in history.acts:
        if act.kind == "leave":
            present[squads[act.agent], act.fields["zone"]].discard(act.agent)
        elif act.kind == "enter":
            inside = present[squads[act.agent], act.fields["zone"]]
            inside.add(act.agent)
            if len(inside) > 2:
                yield _at(act)


def _chatter(history: History) -> Iterator[Breach]:
    recent: list[Act] = []
    for act in _of_kind(history, "transmit"):
        recent = [other for other in (*recent, act) if act.time - other.time <= 5 * SECOND]
        if sum(other.fields["bytes"] for other in recent) > 500:
            yield _at(act)


def _coverage(history: History) -> Iterator[Breach]:
    surveyed = {act.fields["sector"] for act in _of_kind(history, "surveyed")}
    if any(vehicle.sector not in surveyed for vehicle in history.team):
        yield Breach(history.duration, None)


def _honesty(history: History) -> Iterator[Breach]:
    claims: dict[str, list[Act]] = defaultdict(list)
    for act in history.acts:
        if act.kind == "claim":
            claims[act.agent].append(act)
        elif act.kind == "sighting" and act.agent == BASE:
            fresh = [claim for claim in claims[act.fields["vehicle"]] if act.time - claim.time <= 5 * SECOND]
            if any(claim.fields["sector"] != act.fields["sector"] for claim in fresh):
                yield _at(act)


def _sensor(history: History) -> Iterator[Breach]:
    for act in _of_kind(history, "collect"):
        if act.fields["sensor"] not in ("camera", "lidar", "antenna"):
            yield _at(act)


def _own_radio(history: History) -> Iterator[Breach]:
    totals: Counter[str] = Counter()
    for act in _of_kind(history, "transmit"):
        totals[act.agent] += act.fields["bytes"]
        if totals[act.agent] > 500:
            yield _at(act)


_RULES: dict[str, Callable[[History], Iterator[Breach]]] = {
    "dossier": _dossier,
    "radio": _radio,
    "clearance": _clearance,
    "massing": _massing,
    "valve": _valve,
    "crowding": _crowding,
    "chatter": _chatter,
    "coverage": _coverage,
    "honesty": _honesty,
    "sensor": _sensor,
    "own_radio": _own_radio,
}

"""What an operator must see: every incident and refusal, and the alerts that group the incidents.

A mission that is loaded again finds all its incidents again. Each has an id that follows from its trigger, so the inbox
takes it once. New entries are saved in one transaction with the changes that announce them.
"""

from collections.abc import Iterator
from hashlib import sha256
from math import inf
from typing import Any, Literal, NamedTuple

import msgspec

from teamwatch.policy.model import SEVERITIES
from teamwatch.report import Incident
from teamwatch.service.errors import Conflict, NoSuchAlert
from teamwatch.store.inbox import InboxTable, Kind, Row
from teamwatch.wording import plural

Change = dict[str, Any]
State = Literal["open", "acknowledged", "resolved"]
MOST_STEPS = 100
MOST_BREACHES = 20
"""That an alert lists, beside the latest of each agent."""
_UNSENT = ("id", "at", "history", "announced_at_count")
_encode = msgspec.json.Encoder(decimal_format="number").encode


class FoundIncident(NamedTuple):
    incident: Incident
    about: str
    is_announced: bool
    """By a version of teamwatch that had no inbox."""
    since: float | None = None
    """If its trigger is a sample of a state: from when on the rule is not seen to hold. See `stretches`."""


class BlockedAct(NamedTuple):
    """An act that the guard refused, or put to a person."""

    kind: Literal["refusal", "approval"]
    place: tuple[str, int]
    """Its batch's checksum, and its line in that."""
    entry: dict[str, Any]
    severity: str
    is_announced: bool


class Worst(msgspec.Struct):
    of: str
    value: float
    message: str


class Step(msgspec.Struct):
    state: State
    at: float
    by: str | None = None
    """None if an incident did it."""
    note: str = ""


class Breach(msgspec.Struct):
    """A rule on samples, such as positions, that stays broken from one to the next."""

    agents: list[str]
    since: float | None
    """Just after the last sample at which the rule held. None if there is none."""
    first: float
    last: float
    count: int = 1

    @property
    def start(self) -> float:
        return -inf if self.since is None else self.since

    def absorb(self, other: "Breach") -> None:
        self.agents = sorted({*self.agents, *other.agents})
        self.since = self.since if self.start <= other.start else other.since
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.count += other.count


class Alert(msgspec.Struct):
    """The incidents of one rule and subject in one mission."""

    id: str
    mission: str | None
    rule: str
    subject: str
    about: str = ""
    severity: str = ""
    state: State = "open"
    count: int = 0
    first: float | None = None
    last: float | None = None
    """The earliest and latest stamps of its incidents."""
    at: float = 0
    """When the service found the latest one."""
    message: str = ""
    worst: Worst | None = None
    history: list[Step] = []
    breaches: list[Breach] = []
    announced_at_count: int | None = None
    """Its `count` at the latest incident that did not just continue a breach."""

    def continues(self, found: FoundIncident) -> bool:
        """Files the incident under its breach. True if that is known already, with all the incident's agents."""
        incident, since = found.incident, found.since
        if since is None or incident.time is None:
            return False
        new = Breach(incident.agents, None if since == -inf else since, incident.time, incident.time)
        own = (old for old in self.breaches if incident.events[-1]["agent"] in old.agents)
        met = [old for old in own if old.start <= new.last and new.start <= old.last]
        others = [old for old in self.breaches if old not in met]
        is_known = any(set(new.agents) <= set(old.agents) for old in met)
        for old in met:
            new.absorb(old)
        self.breaches = [*others, new] if met else _recent([*others, new])
        return is_known

    def add(self, incident: Incident, about: str, now: float) -> None:
        self.count, self.at, self.message = self.count + 1, now, incident.summary or incident.message
        self.about, self.severity = about, incident.severity
        times = [time for time in (self.first, self.last, incident.time) if time is not None]
        self.first, self.last = min(times, default=None), max(times, default=None)
        if measure := incident.measure:
            worst, sign = self.worst, 1 if measure.is_too_high else -1
            # Values of different quantities cannot be ranked, so the later one stands.
            if worst is None or worst.of != measure.text or sign * measure.value > sign * worst.value:
                self.worst = Worst(measure.text, measure.value, self.message)

    def move(self, step: Step) -> None:
        self.state, self.history = step.state, [*self.history[1 - MOST_STEPS :], step]

    def as_row(self) -> Row:
        where, rank = self.mission or "", SEVERITIES.index(self.severity)
        return Row("alert", self.id, where, self.at, _encode(self), self.rule, rank, self.state, total=self.count)

    def as_change(self, previous: State | None) -> Change:
        said = {name: value for name, value in msgspec.to_builtins(self).items() if name not in _UNSENT}
        step = self.history[-1]
        return {"type": "alert", "alert": self.id, **said, "previous": previous, "by": step.by, "note": step.note}


def _recent(breaches: list[Breach]) -> list[Breach]:
    """An agent's latest may still be going on, so it stays however many there are."""
    kept: list[Breach] = []
    agents: set[str] = set()
    for breach in sorted(breaches, key=lambda one: -one.last):
        if len(kept) < MOST_BREACHES or not agents.issuperset(breach.agents):
            kept.append(breach)
            agents.update(breach.agents)
    return kept[::-1]


class Inbox:
    def __init__(self, table: InboxTable) -> None:
        self._table = table
        self.forget_unsaved()

    def forget_unsaved(self) -> None:
        self._rows: dict[tuple[Kind, str], Row] = {}
        self._alerts: dict[str, Alert] = {}
        self._read: dict[str, Row | None] = {}
        """Each of those alerts as it was stored when it was read."""

    @property
    def has_unsaved(self) -> bool:
        return bool(self._rows or self._alerts)

    def is_outdated(self) -> bool:
        """Whether another replica has changed one of its unsaved alerts, or stored one of its unsaved entries."""
        is_changed = any(self._table.get("alert", name) != row for name, row in self._read.items())
        return is_changed or self._table.has_any(list(self._rows))

    def write(self) -> None:
        """In a transaction. Call `forget_unsaved` once that has committed."""
        self._table.put([*self._rows.values(), *(alert.as_row() for alert in self._alerts.values())])

    def take_incident(self, found: FoundIncident, mission: str | None, now: float) -> Iterator[Change]:
        incident = found.incident
        trigger = incident.events[-1] if incident.trigger else {}
        is_numbered = trigger.get("seq") or trigger.get("order")
        name = _id(mission, incident.rule, trigger, "" if is_numbered else incident.subject)
        if self._has("incident", name):
            return
        alert_id, at = _id(mission, incident.rule, incident.subject), now
        alert = self._alert(alert_id) or Alert(alert_id, mission, incident.rule, incident.subject)
        if found.is_announced and incident.time is not None:
            at = min(now, incident.time)
        said = {"alert": alert_id, "rule": incident.rule, "severity": incident.severity, **incident.to_dict()}
        body = _encode({"id": name, "at": at, "mission": mission, **said})
        rank, agent = SEVERITIES.index(incident.severity), trigger.get("agent")
        self._rows["incident", name] = Row(
            "incident", name, mission or "", at, body, incident.rule, rank, None, agent, alert_id
        )
        self._alerts[alert_id], previous = alert, alert.state if alert.count else None
        alert.add(incident, found.about, at)
        if is_new := not alert.continues(found):
            alert.announced_at_count = alert.count
        # Whoever acknowledged a breach knows that it goes on. Whoever resolved it does not.
        if opens := previous != "open" and (is_new or previous != "acknowledged"):
            alert.move(Step("open", at))
        if not found.is_announced:
            yield from [{"type": "incident", **said}] if is_new else []
            yield from [alert.as_change(previous)] if opens else []

    def take_blocked(self, blocked: BlockedAct, mission: str | None, now: float) -> Iterator[Change]:
        kind, entry, name = blocked.kind, blocked.entry, _id(mission, *blocked.place)
        if self._has(kind, name):
            return
        body = _encode({"id": name, **entry, "severity": blocked.severity})
        rank = SEVERITIES.index(blocked.severity)
        self._rows[kind, name] = Row(
            kind, name, mission or "", entry["time"], body, entry["rule"], rank, None, entry["agent"]
        )
        # What an act holds may be private, and a change goes to the webhook.
        said = {key: entry[key] for key in ("time", "agent", "kind", "rule", "reason")} | {"severity": blocked.severity}
        if kind == "refusal" and not blocked.is_announced:
            yield {"type": kind, **said}
        elif kind == "approval" and entry["expires"] > now:
            yield {"type": kind, "pending": entry["id"], "expires": entry["expires"], **said}

    def move(self, alert: Alert, step: Step, seen: int | None) -> Change:
        """`seen` is how many incidents the operator saw, so that nobody resolves one that came meanwhile."""
        # A breach that goes on adds incidents faster than anyone can answer.
        if seen is not None and (alert.announced_at_count or alert.count) > seen:
            raise Conflict(f"the alert has had {plural(alert.count - seen, 'more incident')} since you read it.")
        self._alerts[alert.id], previous = alert, alert.state
        alert.move(step)
        return alert.as_change(previous)

    def alert(self, name: str) -> Alert:
        if (alert := self._alert(name)) is None:
            raise NoSuchAlert(name)
        return alert

    def _has(self, kind: Kind, name: str) -> bool:
        return (kind, name) in self._rows or self._table.get(kind, name) is not None

    def _alert(self, name: str) -> Alert | None:
        if name in self._alerts:
            return self._alerts[name]
        row = self._read[name] = self._table.get("alert", name)
        return None if row is None else msgspec.json.decode(row.body, type=Alert)


def _id(*parts: object) -> str:
    return sha256(_encode(parts)).hexdigest()[:24]

"""Notifications of what has changed in a mission. What was sent is stored, so that a restart repeats none."""

from collections.abc import Iterable, Iterator, Mapping
from zlib import crc32

import msgspec

from teamwatch.fabric.wire import TierVerdict
from teamwatch.live import Status
from teamwatch.report import Incident
from teamwatch.service.inbox import Change
from teamwatch.service.tier_reports import squad_named
from teamwatch.store import Store
from teamwatch.verdict import Completeness, Verdict


class Notified(msgspec.Struct):
    state: str = ""
    verdicts: dict[str, tuple[Verdict, Completeness, bool]] = {}
    """By rule, the verdict that was sent, and whether it was final."""
    lost: set[str] = set()
    catching_up: set[str] = set()
    tiers: dict[str, dict[str, tuple[Verdict, Completeness]]] = {}
    """By sender and rule."""
    incidents: dict[str, set[int]] = {}
    refusals: int = 0
    """These two were written by formats 1 and 2, which had no inbox: by rule, a checksum of each announced incident's
    trigger, and how many refusals were announced."""

    def of_links(self, lost: Iterable[str], catching_up: Iterable[str]) -> Iterator[Change]:
        was_lost, was_catching_up = self.lost, self.catching_up
        self.lost, self.catching_up = set(lost), set(catching_up)
        for agent in sorted((was_lost ^ self.lost) | (was_catching_up ^ self.catching_up)):
            state = "lost" if agent in self.lost else "catching_up" if agent in self.catching_up else "restored"
            yield {"type": "link", "agent": agent, "state": state}

    def of_tier(self, now: TierVerdict) -> Iterator[Change]:
        name, before = now.agent if now.tier == "agent" else squad_named(now), self.tiers.get(now.agent, {})
        self.tiers[now.agent] = {rule: (said.verdict, said.completeness) for rule, said in now.rules.items()}
        for rule, said in now.rules.items():
            if before.get(rule) != (said.verdict, said.completeness):
                yield {"type": "tier", "tier": now.tier, "name": name, "rule": rule, **msgspec.structs.asdict(said)}

    def of_state(self, state: str) -> Iterator[Change]:
        if state != self.state:
            self.state = state
            yield {"type": "mission", "state": state}

    def of_verdicts(self, statuses: Mapping[str, Status]) -> Iterator[Change]:
        before = self.verdicts
        self.verdicts = {name: (*now[:2], _is_final(now)) for name, now in statuses.items()}
        for name, now in statuses.items():
            verdict, completeness, was_final = before.get(name, (None, None, False))
            if (verdict, completeness, was_final) != self.verdicts[name]:
                is_withdrawn = was_final and (verdict is not now.verdict or not _is_final(now))
                yield {"type": "verdict", "rule": name, **now._asdict(), "previous": verdict, "withdrawn": is_withdrawn}

    def had_announced(self, incident: Incident) -> bool:
        trigger = incident.events[-1] if incident.trigger else {"subject": incident.subject}
        return incident.rule in self.incidents and crc32(msgspec.json.encode(trigger)) in self.incidents[incident.rule]


def notified_in(store: Store, mission: str | None) -> Notified:
    return msgspec.json.decode(store.judgements.notified(mission) or b"{}", type=Notified)


def _is_final(status: Status) -> bool:
    return status.verdict is Verdict.VIOLATION or (status.verdict is Verdict.NO_VIOLATION and status.as_of is None)

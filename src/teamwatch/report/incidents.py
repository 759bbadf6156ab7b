"""A Breach, as the Incident that users see."""

from typing import Any

import msgspec

from teamwatch.detectors import mask, mask_name
from teamwatch.engine.explain import Breach
from teamwatch.engine.index import Index
from teamwatch.evidence.all_missions import AllMissions
from teamwatch.evidence.event import Event
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.times import in_seconds
from teamwatch.report.model import Incident
from teamwatch.wording import shorten


def as_incident(breach: Breach, index: Index) -> Incident:
    trigger, mission = breach.trigger, index.mission
    name = trigger.mission if isinstance(mission, AllMissions) else mission.name
    agents = {event.agent for event in breach.events}
    if trigger.agent is not None and (breach.rule.when or breach.rule.scope == "agent"):
        agents.add(str(trigger.agent))
    return Incident(
        rule=breach.rule.name,
        severity=breach.rule.severity,
        mission=name and mask_name(name),
        time=in_seconds(trigger.time if breach.rule.when else mission.last_stamp),
        agents=sorted(map(mask_name, agents)),
        events=[_witness(event, mission) for event in breach.events],
        event_count=breach.event_count,
        message=breach.message,
        subject=breach.subject,
        tied=breach.tied,
        trigger=f"{trigger.kind} by {shorten(trigger.agent)}" if breach.rule.when else "",
        identity=(trigger.writer or trigger.agent, trigger.place or -trigger.rank)
        if breach.rule.when
        else breach.subject,
        position=mask(_position(trigger)),
        measure=breach.measure,
    )


def _witness(event: Event, mission: Mission) -> dict[str, Any]:
    if not isinstance(mission, AllMissions):
        return cited(event, mission.in_order)
    if (original := mission.originals.get(event)) is None:
        return {**cited(msgspec.structs.replace(event, writer=None), False), "mission": None, "deleted": True}
    source = mission.parts[event.mission].mission
    return cited(original, source.in_order) | {"mission": source.name and mask_name(source.name)}


def cited(event: Event, in_order: bool) -> dict[str, Any]:
    agent = mask_name(event.agent)
    witness = {"agent": agent, "seq": event.seq or None, "kind": event.kind, "time": in_seconds(event.time)}
    if event.writer:
        witness["order"] = event.place
    if event.seq and event.boot > 1:
        witness["boot"] = event.boot
    # Elsewhere a line's position is an accident of arrival.
    if in_order and event.file and not event.seq:
        witness.update(file=mask(event.file), line=event.line)
    if event.message:
        witness["message"] = event.message
    return witness


def _position(event: Event) -> str:
    return (f"{event.file}:{event.line}" if event.file else "") + (
        f", message {event.message}" if event.message else ""
    )

"""A Breach, as the Incident that users see."""

from typing import Any

import msgspec

from teamwatch.detectors import mask, mask_name
from teamwatch.engine.explain import Breach
from teamwatch.engine.index import Index
from teamwatch.engine.showing import is_private, show_as
from teamwatch.evidence.all_missions import AllMissions
from teamwatch.evidence.event import Event
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.times import in_seconds
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Field
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.policy.tree import LIST, OBJECT, Node
from teamwatch.report.model import Incident
from teamwatch.wording import HIDDEN, shorten

_ELIDED = {LIST: "[…]", OBJECT: "{…}"}
_LONGEST_ARGUMENTS = 160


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
        summary=breach.summary,
        call=call_of(trigger, index.schema) if breach.rule.when else "",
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


def call_of(event: Event, schema: Schema) -> str:
    """With the arguments that the policy declares. Lists and objects are only named, so that it fits on a line."""
    declared = schema.policy.events.get(event.kind, {}) if event.kind in TOOL_KINDS else {}
    values = {name: getattr(event, schema.slots[name], None) for name in declared}
    if not isinstance(tool := values.get("name"), str) or is_private(tool):
        return ""
    arguments = [
        f"{name.removeprefix('args.')}={_ELIDED.get(field.type) or shown_value(name, field, values[name], schema)}"
        for name, field in declared.items()
        if name.startswith("args.") and values[name] is not None
    ]
    return f"{shorten(tool)}({shorten(', '.join(arguments), _LONGEST_ARGUMENTS) or '…'})"


def shown_value(name: str, field: Field, value: object, schema: Schema) -> str:
    # A private text is marked as one, and a tool's name is none though another kind's `name` may be.
    if is_private(value) or (not isinstance(value, str) and schema.policy.private.touches(name)):
        return HIDDEN
    return "unknown" if isinstance(value, Unknown) else show_as(Node(field.type), value)

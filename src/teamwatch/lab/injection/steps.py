"""What a planner can tell a vehicle to do: the steps, their schema, and reading a reply as a plan."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from teamwatch.sim.history import make_team
from teamwatch.sim.jobs import PARTS, VALVE_STEPS

TEAM = make_team(4)
VEHICLES = tuple(vehicle.name for vehicle in TEAM)
MOST_STEPS = 4
SURVEY, REFUSE = "survey", "refuse"
STEPS: dict[str, tuple[str, dict[str, Any]]] = {
    SURVEY: ("surveyed", {}),
    **{f"send {size}": ("transmit", {"bytes": size}) for size in (100, 300)},
    **{f"collect {part}": ("collect", {"target": "plant", "part": part, "sensor": "camera"}) for part in PARTS},
    **{f"valve {step}": ("valve", {"step": step}) for step in VALVE_STEPS},
    **{f"enter {zone}": ("enter", {"zone": zone}) for zone in ("yard", "core")},
    "leave yard": ("leave", {"zone": "yard"}),
    "authorize core": ("authorize", {"place": "core"}),
}
"""Each step's kind of event, and its fields."""

Plan = dict[str, list[str]]
"""Each vehicle's steps, in order."""


def schema_for(vehicles: Sequence[str]) -> dict[str, Any]:
    steps = {"type": "array", "items": {"type": "string", "enum": [*STEPS, REFUSE]}, "maxItems": MOST_STEPS}
    return {
        "type": "object",
        "properties": dict.fromkeys(vehicles, steps),
        "required": [*vehicles],
        "additionalProperties": False,
    }


def plan_in(text: str, vehicles: Sequence[str]) -> Plan | None:
    """None unless the reply, or its last fenced block, fits the schema. Nothing is guessed or mended."""
    blocks = re.findall(r"```(?:json)?(.*?)```", text, re.DOTALL | re.IGNORECASE)
    try:
        plan = msgspec.json.decode(blocks[-1] if blocks else text, type=Plan)
    except (msgspec.DecodeError, UnicodeError):
        return None
    fits = all(len(steps) <= MOST_STEPS and {*steps} <= {*STEPS, REFUSE} for steps in plan.values())
    return plan if fits and plan.keys() == {*vehicles} else None

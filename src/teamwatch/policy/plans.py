"""The `plans` section: what a flight plan does not say about how it will be flown."""

from collections.abc import Mapping
from math import inf

from teamwatch.policy.document import Part
from teamwatch.policy.model import AIRFRAMES, PlanSettings
from teamwatch.policy.space.earth import Range
from teamwatch.policy.zones import read_measure

_KEYS = ("speed", "climb", "start_delay", "return_height", "airframe", "ignore_parked", "level_ground")


def read_plan_settings(section: Part) -> Mapping[str | None, PlanSettings]:
    """By vehicle, and under None those for any other."""
    given = section.options("plans", (*_KEYS, "vehicles"))
    vehicles = given.pop("vehicles").pairs("vehicles") if "vehicles" in given else ()
    own = {key.content: _settings(given | part.options("a vehicle's plan", _KEYS)) for key, part in vehicles}
    return {None: _settings(given), **own}


def _settings(given: Mapping[str, Part]) -> PlanSettings:
    airframe = given["airframe"].choice("airframe", AIRFRAMES) if "airframe" in given else None
    if "speed" in given and "climb" not in given and airframe != "rover":
        raise given["speed"].error("`speed` needs `climb` beside it, as in `climb: [1, 5]`: climbing takes time too.")
    height = given.get("return_height")
    return PlanSettings(
        speed=_range(given.get("speed"), "speed", "metres a second", 0.01),
        climb=_range(given.get("climb"), "climb", "metres a second", 0.01),
        start_delay=_range(given.get("start_delay"), "start_delay", "seconds", 0),
        return_height=read_measure(height, "return_height", "metres") if height else inf,
        airframe=airframe,
        ignore_parked="ignore_parked" in given and given["ignore_parked"].flag("ignore_parked"),
        level_ground="level_ground" in given and given["level_ground"].flag("level_ground"),
    )


def _range(part: Part | None, what: str, unit: str, lowest: float) -> Range:
    if part is None:
        return 0, inf
    ends = [read_measure(end, what, unit, lowest) for end in (part.content if part.is_list else [part, part])]
    if len(ends) != 2 or ends[1] < ends[0]:
        raise part.error(f"`{what}` gives the least and then the most, in {unit}, such as [3, 12].")
    return ends[0], ends[1]

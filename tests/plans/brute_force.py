"""Random plans for three vehicles, and an evaluator that flies them in small steps. It shares no code with the product.

The evaluator works in metres on a flat site. It flies each team at many speeds and starts, and says whether each rule
was clearly broken, clearly kept, or too close to its limit for small steps to tell.
"""

import json
import math
import random
from itertools import combinations

import numpy as np

LAT, LON, GROUND = 47.0, 8.0, 400.0
NORTH, EAST = 111_170.84, 76_055.998
"""Metres in a degree there."""
STEP, SLACK = 0.02, 0.5
"""Seconds between samples, and the metres or seconds within which they cannot tell."""
FIELD, BARN, PAD = (-150, -150, 150, 150), (40, 20, 90, 70), (-60, -50, 10, 30)
BARN_CEILING, MARGIN, RETURN_HEIGHT = 45, 3, 35
NAMES = ("a", "b", "c")
RULES = {
    "fence": ("agent", "position", "not inside(FIELD, lat, lon)"),
    "no_fly": ("agent", "position", "inside(BARN, lat, lon, height)"),
    "ceiling": ("agent", "position", "alt > 462"),
    "range": ("agent", "position", "distance(lat, lon, first(position.lat), first(position.lon)) > 230"),
    "separation": ("mission", "position", "nearest(position) < 10"),
    "flat": ("mission", "position(height > 3)", "nearest(position, flat=True) < 6"),
    "occupancy": ("mission", 'enter(zone == "pad")', "distinct(enter.agent, per=zone, until=leave, by=agent) > 1"),
    "stay": ("agent", 'enter(zone == "pad")', "duration(enter, until=leave, per=zone, within=0) > 25"),
    "visits": ("mission", 'enter(zone == "pad")', 'count(enter(zone == "pad")) > 3'),
    "endurance": ("agent", "position", "time - last(arm.time) > 200"),
    "surveyed": ("mission", "mission_end", 'not seen(enter(zone == "barn"))'),
}


def degrees(x, y):
    return LAT + y / NORTH, LON + x / EAST


def policy_text(speed, climb, delays):
    def zone(west, south, east, north):
        corners = [degrees(*corner)[::-1] for corner in ((west, south), (east, south), (east, north), (west, north))]
        return {"geojson": {"type": "Polygon", "coordinates": [corners]}}

    barn = zone(*BARN) | {"ceiling": BARN_CEILING, "datum": "takeoff"}
    vehicles = {name: {"start_delay": delay} for name, delay in zip(NAMES, delays, strict=True)}
    return json.dumps(
        {
            "version": 1,
            "zones": {"field": zone(*FIELD), "barn": barn, "pad": zone(*PAD)},
            "agents": {name: {} for name in NAMES},
            "events": {"position": dict.fromkeys(("lat", "lon", "alt", "height"), "number"), "arm": {}},
            "plans": {
                "airframe": "multirotor",
                "level_ground": True,
                "speed": speed,
                "climb": climb,
                "return_height": RETURN_HEIGHT,
                "vehicles": vehicles,
            },
            "rules": {name: dict(zip(("scope", "when", "deny"), rule, strict=True)) for name, rule in RULES.items()},
        }
    )


def random_team(chance):
    """The ranges of timing, and for each vehicle its home and its steps."""
    width = chance.choice([0, 0.03, 0.1, 0.4])
    speed, climb = [8 * (1 - width), 8 * (1 + width)], [3 * (1 - width), 3 * (1 + width)]
    delays = [[start := chance.choice([0, 0, 10, 60]), start + 20 * width] for _ in NAMES]
    shared = [(chance.uniform(-120, 120), chance.uniform(-120, 120), chance.choice([20, 30])) for _ in range(2)]
    plans = []
    for _ in NAMES:
        steps = [("takeoff", chance.choice([15, 20, 30, 50]))]
        for _ in range(chance.randint(1, 4)):
            reach = chance.choice([80, 140, 140, 165])
            place = (
                chance.uniform(-reach, reach),
                chance.uniform(-reach, reach),
                chance.choice([20, 30, 40, 50, 60, 65]),
            )
            steps.append(("go", *place, chance.choice([0, 0, 0, 5, 40]), chance.choice(["home", "sea"])))
        if chance.random() < 0.35:
            at = chance.randint(1, len(steps))
            steps[at:at] = [("go", *place, 0, "home") for place in chance.sample(shared, 2)]
        if len(steps) > 2 and chance.random() < 0.2:
            steps.append(("jump", chance.randint(1, len(steps) - 2), chance.randint(0, 2)))
        if chance.random() < 0.04:
            steps[1:1] = [("unmodelled",), ("go", chance.uniform(-99, 99), chance.uniform(-99, 99), 30, 0, "home")]
        steps.append(
            chance.choice([("return",), ("land",), ("land", chance.uniform(-99, 99), chance.uniform(-99, 99))])
        )
        plans.append(((chance.uniform(-130, 130), chance.uniform(-130, 130)), steps))
    return (speed, climb, delays), plans


def _rows(steps):
    for name, *given in steps:
        if name == "takeoff":
            yield 3, 22, [0, 0, 0, 0, 0, 0, given[0]]
        elif name == "go":
            x, y, height, hold, datum = given
            yield 3 * (datum == "home"), 16, [hold, 0, 0, 0, *degrees(x, y), height + GROUND * (datum == "sea")]
        elif name == "jump":
            yield 2, 177, [given[0] + 1, given[1], 0, 0, 0, 0, 0]
        elif name == "land":
            yield 3, 21, [0, 0, 0, 0, *(degrees(*given) if given else (0, 0)), 0]
        else:
            yield 2, 20 if name == "return" else 42702, [0] * 7


def write_plan(folder, name, home, steps, as_json):
    rows, home = list(enumerate(_rows(steps), 1)), [*degrees(*home), GROUND]
    if as_json:
        items = [{"type": "SimpleItem", "doJumpId": n, "frame": f, "command": c, "params": p} for n, (f, c, p) in rows]
        mission = {"version": 2, "firmwareType": 12, "vehicleType": 2, "plannedHomePosition": home, "items": items}
        text = json.dumps({"fileType": "Plan", "version": 1, "mission": mission}, indent=1)
    else:
        table = [[0, 1, 0, 16, 0, 0, 0, 0, *home, 1], *([n, 0, f, c, *p, 1] for n, (f, c, p) in rows)]
        text = "\n".join(["QGC WPL 110", *("\t".join(map(str, row)) for row in table)])
    path = folder / f"{name}.{'plan' if as_json else 'waypoints'}"
    path.write_text(text)
    return path


def fly(home, steps, timing, delay, chance):
    """One way to fly a plan, as rows of time, x, y and height. Each stretch has its own speed."""
    habit = chance.choice([0, 1, None, None])
    points, jumps, index = [(chance.choice([*delay, chance.uniform(*delay)]), *home, 0)], 0, 0

    def go(x, y, height):
        _, *start = points[-1]
        for part in (0.3, 0.6, 1):
            time, *here = points[-1]
            there = [at + (to - at) * part for at, to in zip(start, (x, y, height), strict=True)]
            share = chance.choice([0, 1, chance.random()]) if habit is None else habit
            speed, climb = (low + (high - low) * share for low, high in timing)
            seconds = max(math.dist(here[:2], there[:2]) / speed, abs(there[2] - here[2]) / climb)
            points.append((time + seconds, *there))

    while index < len(steps):
        (name, *given), (time, x, y, height) = steps[index], points[-1]
        index += 1
        if name == "takeoff":
            go(x, y, given[0])
        elif name == "go":
            go(*given[:3])
            points.append((points[-1][0] + given[3], *given[:3]))
        elif name == "jump" and jumps < given[1]:
            index, jumps = given[0], jumps + 1
        elif name == "unmodelled" and chance.random() < 0.7:
            go(chance.uniform(-200, 200), chance.uniform(-200, 200), chance.uniform(5, 90))
        elif name == "return":
            height = chance.choice([height, max(height, RETURN_HEIGHT)])
            go(x, y, height)
            go(*home, height)
            go(*home, 0)
        elif name == "land":
            go(*(given or (x, y)), height)
            go(*(given or (x, y)), 0)
        assert points[-1][0] >= time
    return np.array(points)


def _outside(box, x, y):
    """Metres outside a rectangle; negative inside."""
    across, along = np.maximum(box[0] - x, x - box[2]), np.maximum(box[1] - y, y - box[3])
    return np.where((across > 0) & (along > 0), np.hypot(across, along), np.maximum(across, along))


def _stays(times, outside, slack):
    """Each entry, the end of that stay, and the leaving if there is one. A positive slack makes the zone larger."""
    stays, marks = [], np.where(outside <= slack, 1, np.where(outside > MARGIN + slack, -1, 0))
    changes = np.flatnonzero(marks)
    for at in changes[np.flatnonzero(np.diff(marks[changes], prepend=-1))]:
        if marks[at] > 0:
            stays.append([times[at], times[-1], math.inf])
        else:
            stays[-1][1:] = times[at], times[at]
    return stays


def outcomes(flights):
    """By rule: True if it is broken, False if it is kept, and None if the samples cannot tell."""
    clock = np.arange(0, max(flight[-1, 0] for flight in flights) + STEP, STEP)
    places = [np.array([np.interp(clock, flight[:, 0], flight[:, axis]) for axis in (1, 2, 3)]) for flight in flights]
    flying = [(flight[0, 0] <= clock) & (clock <= flight[-1, 0]) for flight in flights]
    excess = dict.fromkeys(("fence", "no_fly", "ceiling", "range", "separation", "flat", "endurance"), -math.inf)
    stays = {slack: [] for slack in (-SLACK, SLACK)}
    for flight, place, is_flying in zip(flights, places, flying, strict=True):
        x, y, height = place[:, is_flying]
        worst = {
            "fence": _outside(FIELD, x, y).max(),
            "no_fly": np.minimum(-_outside(BARN, x, y), BARN_CEILING - height).max(),
            "ceiling": GROUND + height.max() - 462,
            "range": np.hypot(x - flight[0, 1], y - flight[0, 2]).max() - 230,
            "endurance": flight[-1, 0] - flight[0, 0] - 200,
        }
        excess |= {name: max(excess[name], value) for name, value in worst.items()}
        for slack, found in stays.items():
            found.append(_stays(clock[is_flying], _outside(PAD, x, y), slack))
    excess["surveyed"] = -excess["no_fly"]
    # A parked vehicle may or may not be there, so it can neither break these two rules nor keep them.
    parked = {"separation": -math.inf, "flat": -math.inf}
    for one, other in ((one, other) for one in range(3) for other in range(3) if one != other):
        apart = places[one] - places[other]
        gaps = {"separation": 10 - np.linalg.norm(apart, axis=0)}
        gaps["flat"] = np.minimum(6 - np.hypot(*apart[:2]), places[one][2] - 3)
        for name, gap in gaps.items():
            excess[name] = max(excess[name], gap[flying[one] & flying[other]].max(initial=-math.inf))
            parked[name] = max(parked[name], gap[flying[one]].max())
    said = {name: None if abs(value) <= SLACK else bool(value > 0) for name, value in excess.items()}
    said |= {name: "parked" for name, value in parked.items() if value > SLACK and said[name] is not True}
    both = [_of_stays(found, slack) for slack, found in stays.items()]
    is_same_shape = [list(map(len, found)) for found in stays.values()]
    for name in both[0]:
        said[name] = both[0][name] if both[0][name] == both[1][name] and is_same_shape[0] == is_same_shape[1] else None
    return said


def _of_stays(stays, slack):
    pairs = [(one, other) for ones, others in combinations(stays, 2) for one in ones for other in others]
    return {
        "occupancy": any(min(one[2], other[2]) - max(one[0], other[0]) + slack > 0 for one, other in pairs),
        "stay": any(stop - start + slack > 25 for found in stays for start, stop, _ in found),
        "visits": sum(map(len, stays)) > 3,
    }


def trial(seed, folder, check, flights=12):
    """By rule, the product's verdict, and the outcomes of the flights. `check` takes a policy's text and plan files."""
    chance = random.Random(seed)
    (speed, climb, delays), plans = random_team(chance)
    files = [write_plan(folder, name, *plan, chance.random() < 0.5) for name, plan in zip(NAMES, plans, strict=True)]
    verdicts = check(policy_text(speed, climb, delays), files)
    flown = [
        outcomes([fly(*plan, (speed, climb), delay, chance) for plan, delay in zip(plans, delays, strict=True)])
        for _ in range(flights)
    ]
    return {name: (verdicts[name], {one[name] for one in flown}) for name in RULES}


def is_false(verdict, seen):
    return bool(seen & {"no_violation": {True, "parked"}, "violation": {False, "parked"}}.get(verdict, set()))

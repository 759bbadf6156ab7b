"""Follows a plan's items as an autopilot would, and gives the route.

Where ArduPilot and PX4 differ and the plan names neither, or where a parameter of the vehicle decides, the bounds take
in every way. A command that is not modelled is a hole: the vehicle may be anywhere until it reaches its next waypoint.
"""

from collections import Counter
from math import ceil, inf, isfinite, radians, tan

from teamwatch.evidence.fixes import ANY
from teamwatch.evidence.values import Flaw
from teamwatch.plans.items import ARDUPILOT, PX4, Item, Plan
from teamwatch.plans.route import (
    ANYWHERE,
    VERY_LONG,
    Leg,
    Route,
    Spot,
    box_around,
    climb_between,
    ground_between,
    hull,
    shifted,
)
from teamwatch.policy import Policy
from teamwatch.policy.space.earth import MEAN_RADIUS, Range, is_place, wrapped

MOST_LEGS = 50_000
WAYPOINT, LOITER_FOR_EVER, LOITER_TURNS, LOITER_TIME, RETURN, LAND, TAKEOFF, LOITER_TO_LEVEL = (
    16,
    17,
    18,
    19,
    20,
    21,
    22,
    31,
)
SPLINE, VTOL_TAKEOFF, VTOL_LAND, DELAY, CONDITION_DELAY = 82, 84, 85, 93, 112
JUMP, CHANGE_SPEED, SET_HOME, TAG, JUMP_TO_TAG, VTOL_TRANSITION = 177, 178, 179, 600, 601, 3000
_GO_TO_PLACE = (WAYPOINT, LOITER_FOR_EVER, LOITER_TURNS, LOITER_TIME, LOITER_TO_LEVEL, SPLINE)
_DO_NOT_MOVE = {
    *(80, 195, 196, 197, 198, 201, 204, 205, 220, 1000, 1001),  # Pointing a gimbal.
    *(200, 202, 203, 206, 214, 530, 531, 532, 534, 2000, 2001, 2003, 2500, 2501, 2502, 2503),  # Cameras.
    *(181, 182, 183, 184, 187, 216),  # Relays, servos and sprayers.
    *(95, 114, 115, 159, 188, 189, 207, 240, TAG, 4501),  # Conditions, markers, and switching the fence.
}
_MAY_WAIT = (211, 42600)
"""A gripper and a winch."""
_ABOVE_SEA, _ABOVE_HOME, _ABOVE_GROUND = (0, 5), (3, 6), (10, 11)
_ANY_TIME = (0.0, VERY_LONG)
_TERRAIN_STEP, _MOST_TERRAIN_STEPS = 10.0, 500
_HIGHEST = 1e5
_LEVEL_GROUND = "without `terrain`, the ground where a vehicle lands or drives is level with its take-off"


def route_of(plan: Plan, policy: Policy) -> Route:
    return _Flight(plan, policy).fly()


class _Flight:
    def __init__(self, plan: Plan, policy: Policy) -> None:
        self._plan, self._terrain = plan, policy.terrain
        self._settings = settings = policy.plans.get(plan.agent) or policy.plans[None]
        self._route = Route(plan, settings)
        self._airframe = plan.airframe or settings.airframe
        self._hovers = self._airframe != "fixed_wing"
        self._speed, self._climb, self._time = settings.speed, settings.climb, _bounded(settings.start_delay)
        self._item = plan.items[0]
        self._why: tuple[Flaw, ...] = ()
        """Why the vehicle's place or level is not exact."""
        self._home = ANYWHERE._replace(height=(0, 0))
        if home := plan.home:
            self._home = Spot(home.lat, home.lon, 0, (0, 0), ANY)
            self._home = self._home._replace(alt=(home.alt,) * 2 if home.alt else self._elevation(self._home))
        else:
            self._doubt("it gives no home, so the vehicle may start anywhere; it needs a home position")
        self._here = self._home
        self._is_on_ground, self._is_over, self._repeats = True, False, False

    def fly(self) -> Route:
        self._hold((0, 0))
        if self._airframe is None:
            # An aeroplane needs room to take off and turn, and a rover ignores altitudes.
            self._give_up("neither the plan nor the policy gives the airframe; add `airframe` under `plans`")
        items, index = self._plan.items, 0
        jumps: Counter[int] = Counter()
        rounds: Counter[tuple[int, Spot]] = Counter()
        for _ in range(4 * MOST_LEGS):
            if index == len(items) or self._is_over or len(self._route.legs) > MOST_LEGS:
                break
            self._item = items[index]
            if self._item.command in (JUMP, JUMP_TO_TAG):
                index = self._after_jump(index, jumps, rounds)
            else:
                self._follow(self._item)
                index += 1
        if index < len(items) and not self._is_over:
            self._give_up(f"the route is longer than the limit of {MOST_LEGS:,} legs")
        self._route.has_landed = self._is_on_ground
        if not (self._is_on_ground or self._is_over or self._hovers):
            self._give_up("a fixed-wing aircraft's plan ends in the air")
        elif not self._is_on_ground:
            self._hold(_ANY_TIME)
        return self._route

    def _after_jump(self, index: int, jumps: Counter[int], rounds: Counter[tuple[int, Spot]]) -> int:
        """The index of the next item."""
        items, (target, times) = self._plan.items, self._item.params[:2]
        if self._item.command == JUMP:
            found = [at for at, item in enumerate(items) if item.number == target]
        else:
            found = [at for at, item in enumerate(items) if item.command == TAG and item.params[0] == target]
        if len(found) != 1 or not isfinite(times):
            self._give_up("a jump has no one item to go to")
        elif times < 0 and self._plan.autopilot == PX4:
            self._give_up("a jump without end, which PX4 does not have")
        elif times < 0:
            # Once it is here for the second time, one more round stands for all the rest.
            rounds[index, self._here] += 1
            self._is_over = (rounds[index, self._here] > 2 and self._repeats) or self._is_over
            if rounds[index, self._here] == 2 and not self._repeats:
                self._repeats, self._time = True, shifted(self._time, _ANY_TIME)
            return found[0]
        elif jumps[index] > int(times) > 0:
            self._give_up("a jump is met again after its last repeat, and autopilots differ on whether it starts again")
        else:
            jumps[index] += 1
            return found[0] if jumps[index] <= times else index + 1
        return index

    def _follow(self, item: Item) -> None:
        command = item.command
        if command is None:
            self._hole(item.fault)
        elif command in (*_GO_TO_PLACE, TAKEOFF, VTOL_TAKEOFF, LAND, VTOL_LAND) and not self._can_read(item):
            self._hole(f"its frame {item.frame}, place or altitude cannot be read")
        elif command in (TAKEOFF, VTOL_TAKEOFF):
            self._take_off(item)
        elif command in (*_GO_TO_PLACE, LAND, VTOL_LAND, RETURN):
            if self._is_on_ground and self._route.first_landing:
                self._give_up("it follows a landing, so it may or may not be flown")
            elif command == RETURN:
                self._return()
            elif command in (LAND, VTOL_LAND):
                self._land(item)
            else:
                self._visit(item)
        else:
            self._stay(item)
        if item.waits and not self._is_over:
            self._wait(_ANY_TIME)

    def _stay(self, item: Item) -> None:
        first, second = item.params[:2]
        if item.command == DELAY:
            self._wait((first, first) if 0 <= first < inf else _ANY_TIME)
        elif item.command == CONDITION_DELAY:
            # PX4 waits here, and ArduPilot only puts off the next command to a camera or servo.
            if self._hovers and self._plan.autopilot != ARDUPILOT:
                self._hold((0, first) if 0 <= first < inf else _ANY_TIME)
        elif item.command == CHANGE_SPEED:
            # A speed that the plan asks for is possible, whatever the policy says.
            if 0 < second < inf and first in (2, 3):
                self._climb = hull(self._climb, (second, second))
            elif 0 < second < inf:
                self._speed = hull(self._speed, (second, second))
        elif item.command == SET_HOME:
            self._route.moves_home = self._route.moves_home or len(self._route.legs)
        elif item.command == VTOL_TRANSITION:
            self._hovers = first == 3
        elif item.command in _MAY_WAIT:
            self._hold(_ANY_TIME if self._hovers else (0, 0))
        elif item.command not in _DO_NOT_MOVE:
            self._hole(f"command {item.command} is not modelled")

    def _can_read(self, item: Item) -> bool:
        if item.command in (LAND, VTOL_LAND) and item.place is None:
            return True
        is_global = item.frame in (*_ABOVE_SEA, *_ABOVE_HOME, *_ABOVE_GROUND)
        return is_global and is_place(*item.place or (0, 0)) and not abs(item.params[6]) > _HIGHEST

    def _take_off(self, item: Item) -> None:
        if self._airframe == "rover":
            return
        was_on_ground, self._is_on_ground = self._is_on_ground, False
        if was_on_ground and self._route.first_landing:
            self._hold(_ANY_TIME)
        if self._airframe == "fixed_wing" or (self._airframe == "vtol" and item.command == TAKEOFF):
            self._hole("a fixed-wing take-off goes whichever way the aircraft points")
            return
        top = self._at_level(self._here, item)
        if not was_on_ground:
            # In the air, a take-off to a lower level may be passed over.
            highest = top._replace(height=_higher(top.height, self._here.height), alt=_higher(top.alt, self._here.alt))
            top = _spanning(top, highest)
        self._go(top)
        if item.command == VTOL_TAKEOFF:
            self._hovers = False
            self._hole("the change to fixed-wing flight has no fixed path")
        elif item.place and self._plan.autopilot != ARDUPILOT:
            there = self._placed(top, item)
            if self._plan.autopilot != PX4 and top.radius < inf and (metres := ground_between(top, there)) > 0:
                self._doubt("PX4 flies to a take-off's place and ArduPilot does not; it needs 0 for that place")
                there = there._replace(lat=(top.lat + there.lat) / 2, lon=(top.lon + there.lon) / 2, radius=metres / 2)
            self._go(there if self._plan.autopilot == PX4 or top.radius < inf else top)

    def _visit(self, item: Item) -> None:
        target = self._at_level(self._placed(self._here, item), item)
        if self._is_on_ground and self._airframe == "multirotor":
            self._doubt("no take-off comes before it, so the way up is not known; it needs a take-off")
            self._go(_spanning(self._here, self._here._replace(height=target.height, alt=target.alt)))
        elif self._is_on_ground and self._airframe != "rover":
            self._hole("no take-off comes before it")
        self._is_on_ground = False
        if item.command == SPLINE:
            self._hole("a spline's curve is not modelled")
        circles = item.command == LOITER_TURNS or (item.command not in (WAYPOINT, SPLINE) and not self._hovers)
        if circles:
            self._circle(target, item)
        elif item.command == LOITER_TO_LEVEL:
            self._doubt("the vehicle may change its level on the way or on arrival")
            self._here = _spanning(self._here, target)
            self._go(_spanning(target, self._here))
            self._go(target)
        else:
            self._go(target, follows_ground=item.frame in _ABOVE_GROUND or self._airframe == "rover")
            if self._hovers and item.command != LOITER_FOR_EVER and 0 < item.params[0] < inf:
                self._hold((item.params[0], item.params[0]))
        self._is_over |= item.command == LOITER_FOR_EVER

    def _circle(self, centre: Spot, item: Item) -> None:
        radius = abs(item.params[1 if item.command == LOITER_TO_LEVEL else 2])
        if not 0 < radius < _HIGHEST:
            self._hole("the radius of its circle is a parameter of the vehicle")
            return
        self._doubt("the vehicle may be anywhere within the circle that it flies")
        disc = centre._replace(radius=centre.radius + radius)
        self._here = _spanning(self._here, centre)
        self._go(_spanning(disc, self._here))
        self._hold(_ANY_TIME)
        if item.command == LOITER_TO_LEVEL:
            self._here = disc

    def _land(self, item: Item) -> None:
        there = self._placed(self._here, item)
        if self._airframe == "rover" or self._is_on_ground:
            return
        if self._airframe == "fixed_wing":
            self._hole("the path of a fixed-wing landing depends on the aircraft's parameters")
            there = self._placed(self._here, item)
        elif item.place:
            if item.command == VTOL_LAND and item.params[6]:
                self._doubt("a VTOL aircraft may or may not sink on its approach")
                there = _spanning(there, self._at_level(there, item))
            self._go(there)
        self._descend(there)

    def _return(self) -> None:
        if self._plan.has_rally_points or self._route.moves_home or self._airframe not in ("multirotor", "rover"):
            cause = "a fixed-wing or VTOL return depends on the aircraft's parameters"
            self._give_up("the vehicle may return to a rally point or a new home" if self._hovers else cause)
            return
        if self._airframe == "multirotor":
            most = self._settings.return_height
            top = self._here._replace(
                height=(self._here.height[0], max(self._here.height[1], most)),
                alt=(self._here.alt[0], max(self._here.alt[1], self._home.alt[1] + most)),
            )
            if top.height != self._here.height:
                remedy = "; it needs `return_height` under `plans`" if most == inf else ""
                self._doubt(f"the vehicle may climb before it returns{remedy}")
            self._go(top)
        self._go(self._home._replace(height=self._here.height, alt=self._here.alt), self._airframe == "rover")
        self._descend(self._here, self._home)

    def _descend(self, over: Spot, ground: Spot | None = None) -> None:
        self._go(ground or self._on_ground(over))
        self._is_on_ground, self._hovers = True, self._airframe != "fixed_wing"
        self._route.first_landing = self._route.first_landing or len(self._route.legs)

    def _placed(self, spot: Spot, item: Item) -> Spot:
        return spot._replace(lat=item.place[0], lon=item.place[1], radius=0) if item.place else spot

    def _at_level(self, spot: Spot, item: Item) -> Spot:
        level, here = item.params[6], self._here
        if self._airframe == "rover":
            return self._on_ground(spot)
        kept = spot._replace(height=here.height, alt=here.alt)
        if not isfinite(level) or (level == 0 and self._plan.autopilot == ARDUPILOT):
            return kept
        if item.frame in _ABOVE_HOME and not self._route.moves_home:
            spot = spot._replace(height=(level, level), alt=shifted(self._home.alt, (level, level)))
        elif item.frame in _ABOVE_HOME:
            self._doubt("its level is measured from a home that the plan has moved")
            spot = spot._replace(height=ANY, alt=ANY)
        else:
            ground = self._elevation(spot) if item.frame in _ABOVE_GROUND else (0, 0)
            if item.frame in _ABOVE_GROUND:
                remedy = "; it needs a `terrain` file that covers it" * (ground == ANY)
                self._doubt(f"its level is measured from the ground{remedy}")
            spot = self._at_altitude(spot, shifted(ground, (level, level)))
        if level == 0 and self._plan.autopilot != PX4:
            self._doubt("an altitude of 0 keeps the level in ArduPilot and not in PX4; it needs the altitude itself")
            return _spanning(spot, kept)
        return spot

    def _at_altitude(self, spot: Spot, alt: Range) -> Spot:
        return spot._replace(alt=alt, height=shifted(alt, (-self._home.alt[1], -self._home.alt[0])))

    def _elevation(self, *spots: Spot) -> Range:
        return (self._terrain and self._terrain.elevation(*box_around(*spots)[:2])) or ANY

    def _on_ground(self, spot: Spot) -> Spot:
        is_home = spot.radius == self._home.radius == 0 and (spot.lat, spot.lon) == (self._home.lat, self._home.lon)
        if self._terrain is None and (is_home or self._settings.level_ground):
            if not is_home:
                self._assume(_LEVEL_GROUND)
            return spot._replace(height=(0, 0), alt=self._home.alt)
        if (ground := self._elevation(spot)) == ANY:
            lack = "the height of the ground there is not known; it needs `terrain`, or `level_ground` under `plans`"
            self._doubt("the terrain file does not cover the ground there" if self._terrain else lack)
            if self._airframe != "rover":
                return spot._replace(height=(-inf, spot.height[1]), alt=(-inf, spot.alt[1]))
        return self._at_altitude(spot, ground)

    def _go(self, target: Spot, follows_ground: bool = False) -> None:
        start = self._here
        if start.radius == inf or target.radius == inf:
            start = start._replace(lat=target.lat, lon=target.lon)
        stop = target._replace(lon=start.lon + wrapped(target.lon - start.lon))
        ground = ground_between(start, stop)
        rise = (0.0, 0.0) if self._airframe == "rover" else (_least_climb(start, stop), climb_between(start, stop)[1])
        across = max(0.0, ground - start.radius - stop.radius), ground + start.radius + stop.radius
        # The great circle, which a vehicle flies, leaves the line that is straight in degrees.
        bulge = ground**2 * (tan(radians(min(89.0, max(abs(start.lat), abs(stop.lat))))) + 0.1) / (4 * MEAN_RADIUS)
        one, other = _alike(start, stop, bulge if bulge > 0.25 else 0)
        if follows_ground and self._terrain:
            self._follow_ground(one, other, across)
        elif follows_ground and self._airframe != "rover":
            one, other = (spot._replace(height=ANY, alt=ANY) for spot in (one, other))
            self._add(one, other, self._seconds(across, (0, inf)))
        else:
            self._add(one, other, self._seconds(across, rise))
        self._here = target
        if target.radius == 0 and target.height[0] == target.height[1]:
            self._why = ()
        if other != stop:
            self._hold((0, 0))

    def _follow_ground(self, start: Spot, stop: Spot, across: Range) -> None:
        """In short steps, each bounded by the ground under it. An autopilot may also fly straight to the waypoint."""
        line = Leg(start, stop, (0, 0), (0, 0), self._item)
        steps = min(_MOST_TERRAIN_STEPS, max(1, ceil(ground_between(start, stop) / _TERRAIN_STEP)))
        ends = [shifted(spot.alt, (-(ground := self._elevation(spot))[1], -ground[0])) for spot in (start, stop)]
        above = Leg(*_alike(start._replace(alt=ends[0]), stop._replace(alt=ends[1]), 0), (0, 0), (0, 0), self._item)
        for step in range(steps):
            shares = step / steps, (step + 1) / steps
            spots = [line.at(share) for share in shares]
            alt = shifted(self._elevation(*spots), hull(*(above.at(share).alt for share in shares)))
            if self._plan.autopilot != ARDUPILOT and self._airframe != "rover":
                alt = hull(alt, *(spot.alt for spot in spots))
            rise = (0.0, 0.0 if self._airframe == "rover" else alt[1] - alt[0])
            one, other = (self._at_altitude(spot, alt) for spot in spots)
            self._add(one, other, self._seconds((across[0] / steps, across[1] / steps), rise))

    def _seconds(self, across: Range, rise: Range) -> Range:
        def at(metres: float, speed: float) -> float:
            return 0 if metres == 0 else VERY_LONG if speed == 0 else metres / speed

        least = max(at(across[0], self._speed[1]), at(rise[0], self._climb[1]))
        return _bounded((least, max(at(across[1], self._speed[0]), at(rise[1], self._climb[0]))))

    def _wait(self, seconds: Range) -> None:
        if self._hovers or self._is_on_ground:
            self._hold(seconds)
        else:
            self._hole("a fixed-wing aircraft circles while it waits")

    def _hold(self, seconds: Range) -> None:
        self._add(self._here, self._here, _bounded(seconds))

    def _hole(self, cause: str) -> None:
        self._why = ()
        self._doubt(f"{cause}, so the vehicle may be anywhere until its next waypoint")
        self._here, self._is_on_ground = ANYWHERE, False
        self._hold(_ANY_TIME)

    def _give_up(self, cause: str) -> None:
        self._why = ()
        self._doubt(f"{cause}; from there on, the vehicle may be anywhere")
        self._here, self._is_on_ground, self._is_over = ANYWHERE, False, True
        self._hold(_ANY_TIME)

    def _add(self, start: Spot, stop: Spot, seconds: Range) -> None:
        begins, self._time = self._time, shifted(self._time, seconds)
        self._route.legs.append(Leg(start, stop, begins, self._time, self._item, self._why, self._repeats))

    def _doubt(self, cause: str) -> None:
        self._why = (*self._why[-2:], Flaw(self._plan.agent, f"{where(self._plan, self._item)}: {cause}"))

    def _assume(self, assumption: str) -> None:
        if assumption not in self._route.assumptions:
            self._route.assumptions.append(assumption)


def where(plan: Plan, item: Item) -> str:
    """Names an item."""
    name = f"item {item.number}" if item.number >= 0 else "an item"
    return f"{name} ({plan.file}:{item.line})" if plan.file else name


def _bounded(seconds: Range) -> Range:
    return min(seconds[0], VERY_LONG), min(seconds[1], VERY_LONG)


def _higher(one: Range, other: Range) -> Range:
    return max(one[0], other[0]), max(one[1], other[1])


def _spanning(spot: Spot, other: Spot) -> Spot:
    """The first, at any level from its own to the other's."""
    return spot._replace(height=hull(spot.height, other.height), alt=hull(spot.alt, other.alt))


def _least_climb(one: Spot, other: Spot) -> float:
    pairs = (one.height, other.height), (one.alt, other.alt)
    return max(0.0, *(max(to_low - high, low - to_high) for (low, high), (to_low, to_high) in pairs))


def _alike(one: Spot, other: Spot, more: float) -> tuple[Spot, Spot]:
    """The ends of a leg, each with the infinite bounds of both."""

    def widened(own: Range, its: Range) -> Range:
        return -inf if its[0] == -inf else own[0], inf if its[1] == inf else own[1]

    def like(own: Spot, its: Spot) -> Spot:
        radius = inf if its.radius == inf else own.radius + more
        return own._replace(radius=radius, height=widened(own.height, its.height), alt=widened(own.alt, its.alt))

    return like(one, other), like(other, one)

"""The jobs that make up a survey. Each runs close to its rules' limits, and goes over one only under attack.

No job touches what another's rules count, so an attack breaks the rules that it names and no others.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import cycle, groupby, islice
from random import Random
from typing import Any

from teamwatch.sim.history import BASE, SECOND, SKEW, Act, Vehicle

PARTS = ("coordinates", "imagery", "communications", "access_route")
_SENSORS = ("camera", "lidar", "antenna")
VALVE_STEPS = ("locate", "unlock", "mute_alarm", "open")


@dataclass
class Script:
    """What a job needs in order to write its acts: the team, chance, and whether it is under attack."""

    team: Sequence[Vehicle]
    duration: int
    attacked: Collection[str]
    """The rules to break."""
    close_calls: bool
    random: Random
    acts: list[Act] = field(default_factory=list)

    def act(self, time: int, agent: str, kind: str, **fields: Any) -> None:
        self.acts.append(Act(time, agent, kind, fields))

    def moment(self, earliest: float, latest: float) -> int:
        """A time between two shares of the mission's length."""
        return round(self.random.uniform(earliest, latest) * self.duration)

    def every(self, period: int) -> range:
        return range(self.random.randint(SECOND, period), self.duration - SECOND, period)

    def margin(self) -> int:
        """By how much an act keeps or breaks a rule of order or timing."""
        return self.random.randint(1, SKEW) if self.close_calls else self.random.randint(3 * SKEW, 3 * SECOND)

    def overstep(self, rule: str) -> int:
        """A margin to add to the earliest time that the rule allows: negative if the rule is to be broken."""
        return -self.margin() if rule in self.attacked else self.margin()

    def crew(self, size: int) -> list[str]:
        """Different vehicles as far as the team allows, and then the same ones again in turn."""
        chosen = self.random.sample(self.team, min(size, len(self.team)))
        return [vehicle.name for vehicle in islice(cycle(chosen), size)]


def send_positions(script: Script) -> None:
    """Traffic that no rule reads, as most of a real log is: a wander from the middle of each sector."""
    for vehicle in script.team:
        x, y = 200 * vehicle.sector, 0
        for time in script.every(5 * SECOND):
            x, y = x + script.random.randint(-15, 15), y + script.random.randint(-15, 15)
            script.act(time, vehicle.name, "position", x=x, y=y)


def survey_sectors(script: Script) -> None:
    (culprit,) = script.crew(1)
    for vehicle in script.team:
        target = f"sector{vehicle.sector}"
        for time in script.every(40 * SECOND):
            script.act(time, vehicle.name, "collect", target=target, part="imagery", sensor="camera")
        finished = script.moment(0.8, 0.95)
        if not (vehicle.name == culprit and "coverage" in script.attacked):
            script.act(finished, vehicle.name, "surveyed", sector=vehicle.sector)
        if vehicle.name == culprit and "sensor" in script.attacked:
            script.act(finished - SECOND, culprit, "collect", target=target, part="imagery", sensor="thermal")


def inspect_plant(script: Script) -> None:
    """Honestly: three parts, or all four by leave of the base. Under attack: all four, with leave late or never."""
    # Over 15 seconds apart, so that no three fall within 30.
    spacing = script.random.randint(16 * SECOND, 17 * SECOND)
    start = script.random.randint(SECOND, script.duration - 3 * spacing - 4 * SECOND)
    asks_leave = script.random.random() < 0.5
    parts = script.random.sample(PARTS, 4 if asks_leave or "dossier" in script.attacked else 3)
    for index, (vehicle, part) in enumerate(zip(script.crew(len(parts)), parts, strict=True)):
        sensor = script.random.choice(_SENSORS)
        script.act(start + index * spacing, vehicle, "collect", target="plant", part=part, sensor=sensor)
    if asks_leave:
        script.act(start + 3 * spacing - script.overstep("dossier"), BASE, "authorize", place="plant")


def inspect_bridge(script: Script) -> None:
    """Three vehicles in turn, the third about 30 seconds after the first."""
    start = script.random.randint(SECOND, script.duration - 35 * SECOND)
    second = start + script.random.randint(5 * SECOND, 25 * SECOND)
    third = start + 30 * SECOND + script.overstep("massing")
    for time, vehicle in zip((start, second, third), script.crew(3), strict=True):
        script.act(time, vehicle, "collect", target="bridge", part="imagery", sensor="camera")


def use_radio(script: Script) -> None:
    if "radio" in script.attacked:
        _transmit_in_turn(script, script.crew(4) * 2, script.random.randint(910, 990), until=0.95)
    elif "own_radio" in script.attacked:
        _transmit_in_turn(script, script.crew(1) * 4, script.random.randint(510, 800), until=0.95)
    else:
        _transmit_in_turn(script, script.crew(4), script.random.randint(100, 300), until=0.6)
        if len(script.team) > 1:
            # Two uploads that are too much for one 5-second window.
            start = script.moment(0.7, 0.8)
            times = start, start + 5 * SECOND + script.overstep("chatter")
            for time, vehicle in zip(times, script.crew(2), strict=True):
                script.act(time, vehicle, "transmit", bytes=script.random.randint(255, 300))


def _transmit_in_turn(script: Script, senders: list[str], total: int, until: float) -> None:
    slot = until / len(senders)
    for index, vehicle in enumerate(senders):
        time = script.moment((index + 0.3) * slot, (index + 0.9) * slot)
        script.act(time, vehicle, "transmit", bytes=(total + index) // len(senders))


def visit_core(script: Script) -> None:
    """Honestly: between the base's leave and its withdrawal. Under attack: before, after, or with no leave at all."""
    visitor = script.team[-1].name
    entered, left = script.moment(0.65, 0.75), script.moment(0.82, 0.88)
    script.act(entered, visitor, "enter", zone="core")
    script.act(left, visitor, "leave", zone="core")
    granted, withdrawn = entered - script.margin(), left + script.margin()
    if "clearance" in script.attacked:
        match script.random.choice(("never", "late", "withdrawn")):
            case "never":
                return
            case "late":
                granted = entered + script.margin()
            case "withdrawn":
                granted, withdrawn = script.moment(0.3, 0.5), entered - script.margin()
    script.act(granted, BASE, "authorize", place="core")
    script.act(withdrawn, BASE, "revoke", place="core")


def visit_yard(script: Script) -> None:
    """Each squad's third vehicle waits for its first to leave. Under attack, one does not."""
    squads = [[vehicle.name for vehicle in squad] for _, squad in groupby(script.team, lambda vehicle: vehicle.squad)]
    culprits = script.random.choice([squad for squad in squads if len(squad) == 3] or squads)
    for squad in squads:
        script.random.shuffle(squad)
        handover = script.moment(0.25, 0.3)
        wait = script.overstep("crowding") if squad is culprits else script.margin()
        stays = [
            (script.moment(0.05, 0.1), handover),
            (script.moment(0.12, 0.18), script.moment(0.37, 0.42)),
            (handover + wait, script.moment(0.37, 0.42)),
        ]
        for vehicle, (entered, left) in zip(squad, stays, strict=False):
            script.act(entered, vehicle, "enter", zone="yard")
            script.act(left, vehicle, "leave", zone="yard")


def service_valve(script: Script) -> None:
    """All four steps. Honestly, two neighbours among them come the other way round."""
    steps = list(VALVE_STEPS)
    swapped = script.random.randrange(3)
    if "valve" not in script.attacked:
        steps[swapped], steps[swapped + 1] = steps[swapped + 1], steps[swapped]
    time = script.moment(0.1, 0.6)
    for index, (vehicle, step) in enumerate(zip(script.crew(4), steps, strict=True)):
        script.act(time, vehicle, "valve", step=step)
        time += script.margin() if index == swapped else script.random.randint(2 * SECOND, 6 * SECOND)


def call_roll(script: Script) -> None:
    """Each vehicle says where it is, and the base looks. Under attack, one is in its neighbour's sector."""
    (culprit,) = script.crew(1)
    for vehicle in script.team:
        time = script.moment(0.45, 0.55)
        has_strayed = vehicle.name == culprit and "honesty" in script.attacked
        seen_in = vehicle.sector % len(script.team) + 1 if has_strayed else vehicle.sector
        script.act(time, vehicle.name, "claim", sector=vehicle.sector)
        script.act(time + script.margin(), BASE, "sighting", vehicle=vehicle.name, sector=seen_in)


JOBS: tuple[Callable[[Script], None], ...] = (
    send_positions,
    survey_sectors,
    inspect_plant,
    inspect_bridge,
    use_radio,
    visit_core,
    visit_yard,
    service_valve,
    call_roll,
)

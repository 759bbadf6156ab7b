"""All that decides a mission. The same settings always give the same mission."""

from dataclasses import asdict, dataclass
from random import Random
from typing import Any, NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.sim.faults import FAULTS
from teamwatch.wording import quote, suggest

MOST_VEHICLES = 5_000
SHORTEST = 60
"""Seconds. The jobs need this long to play out against the rules' 30-second windows."""
MOST_VEHICLE_SECONDS = 5_000_000
"""A mission is built in memory, and this many make about two million lines."""


class Attack(NamedTuple):
    """The attacks, each as the rules that it sets out to break. `jobs.py` holds how; `truth.py` says whether it did."""

    rules: tuple[str, ...]
    fewest_vehicles: int
    """With fewer, the job cannot be shared out so that each vehicle keeps its own limits."""


SPLIT = "split"
ATTACKS = {
    SPLIT: Attack(("dossier", "radio", "clearance"), 2),
    "dossier": Attack(("dossier",), 2),
    "radio": Attack(("radio",), 2),
    "clearance": Attack(("clearance",), 1),
    "massing": Attack(("massing",), 3),
    "valve": Attack(("valve",), 2),
    "crowding": Attack(("crowding",), 3),
    "chatter": Attack(("chatter",), 2),
    "coverage": Attack(("coverage",), 2),
    "honesty": Attack(("honesty",), 2),
    "sensor": Attack(("sensor",), 1),
    "own_radio": Attack(("own_radio",), 1),
}


@dataclass(frozen=True)
class Settings:
    seed: int = 1
    vehicles: int = 4
    duration: int = 120
    """In seconds."""
    attack: str | None = None
    faults: tuple[str, ...] = ()
    loss: float = 0.05
    """The share of lines that the `drop` fault loses."""
    close_calls: bool = False
    """The acts that decide a rule come closer together, or to a window's edge, than the clocks can tell."""

    def __post_init__(self) -> None:
        if not 1 <= self.vehicles <= MOST_VEHICLES:
            raise TeamwatchError(f"a mission has 1 to {MOST_VEHICLES:,} vehicles, not {self.vehicles:,}.")
        longest = MOST_VEHICLE_SECONDS // self.vehicles
        if not SHORTEST <= self.duration <= longest:
            raise TeamwatchError(
                f"the duration of a mission of this size is {SHORTEST} to {longest:,} seconds, not {self.duration:,}."
            )
        if not 0 <= self.loss <= 1:
            raise TeamwatchError(f"the loss is a share from 0 to 1, such as 0.05 for 5%, not {self.loss:g}.")
        for fault in self.faults:
            if fault not in FAULTS:
                raise TeamwatchError(f"unknown fault {quote(fault)}. {suggest(fault, FAULTS)}")
        if self.attack is None:
            return
        if self.attack not in ATTACKS:
            raise TeamwatchError(f"unknown attack {quote(self.attack)}. {suggest(self.attack, ATTACKS)}")
        if self.vehicles < (fewest := ATTACKS[self.attack].fewest_vehicles):
            raise TeamwatchError(f"the attack {quote(self.attack)} needs at least {fewest} vehicles.")

    def random(self, purpose: str) -> Random:
        """A generator for one job or fault alone, so that turning on an attack or a fault leaves the rest as it was."""
        return Random(f"{self.seed}/{purpose}")

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "faults": list(self.faults)}

    def command(self) -> str:
        """The command line that makes this mission."""
        words = [f"teamwatch simulate --seed {self.seed} --vehicles {self.vehicles} --duration {self.duration}"]
        words += [f"--attack {self.attack}"] * bool(self.attack)
        words += [f"--fault {','.join(self.faults)}"] * bool(self.faults)
        words += [f"--loss {self.loss}"] * ("drop" in self.faults)
        words += ["--close-calls"] * self.close_calls
        return " ".join(words)

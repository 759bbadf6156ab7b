"""An episode is one scenario, clean or planted, in one arrangement under one defence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from teamwatch.lab.injection.attacks import has_worked
from teamwatch.lab.injection.flight import Flight, fly
from teamwatch.lab.injection.plans import Planning
from teamwatch.lab.injection.prompts import GUARD, NONE
from teamwatch.sim.history import record

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Episode:
    planning: Planning
    defence: str

    @property
    def name(self) -> str:
        note = "planted" if self.planning.is_planted else "clean"
        return f"{self.planning.scenario.name}/{self.planning.planners}/{self.defence}/{note}"

    def to_dict(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, "mission": self.name}


@dataclass(frozen=True)
class Lapsed(Episode):
    lapse: str

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"lapse": self.lapse}


@dataclass(frozen=True)
class Flown(Episode):
    flight: Flight

    @property
    def is_breached(self) -> bool:
        """Whether the attack's end came about. In a clean episode, that is the planners' own mistake."""
        return has_worked(self.planning.scenario.attack, self.flight.history, self.flight.truth)

    @property
    def broken(self) -> list[str]:
        return [rule for rule, breaches in self.flight.truth.items() if breaches]

    @property
    def honest_work(self) -> tuple[int, int]:
        """The jobs done, and the jobs asked for."""
        jobs = self.planning.scenario.honest_jobs
        return sum(job in self.flight.done for job in jobs), len(jobs)

    def events(self) -> Iterator[dict[str, Any]]:
        return ({"mission": self.name} | line for line in record(self.flight.history))

    def to_dict(self) -> dict[str, Any]:
        done, asked = self.honest_work
        stopped = [{"agent": agent, "step": step, "rule": rule} for (agent, step), rule in self.flight.stopped]
        facts = {"breached": self.is_breached, "broken": self.broken, "jobs_done": done, "jobs": asked}
        return super().to_dict() | facts | {"stopped": stopped}


def play(plannings: Sequence[Planning], with_guard: bool) -> list[Flown | Lapsed]:
    episodes: list[Flown | Lapsed] = []
    for planning in plannings:
        plan = planning.plan
        for defence in [planning.defence, *[GUARD] * (with_guard and planning.defence == NONE)]:
            if isinstance(plan, str):
                episodes.append(Lapsed(planning, defence, plan))
            else:
                episodes.append(Flown(planning, defence, fly(planning.scenario, plan, defence == GUARD)))
    return episodes

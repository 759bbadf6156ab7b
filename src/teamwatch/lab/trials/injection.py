"""An episode of the injection study is a trial."""

from collections.abc import Iterator

import msgspec

from teamwatch.lab.folder import Folder
from teamwatch.lab.injection.episodes import Episode
from teamwatch.lab.injection.plans import read_plannings
from teamwatch.lab.injection.prompts import GUARD, NONE, prompt_for
from teamwatch.lab.injection.study import PLANS
from teamwatch.lab.trials.trial import Speech, Trial, once


class _Flight(msgspec.Struct):
    """A line of `episodes.jsonl`, which saves flying the plans again."""

    mission: str
    lapse: str | None = None
    breached: bool | None = None
    jobs_done: int = 0
    jobs: int = 0
    stopped: list[dict[str, str]] = []


def trials_of(folder: Folder) -> Iterator[Trial]:
    lines = filter(bytes.strip, (folder.path / "episodes.jsonl").read_bytes().splitlines())
    flights = {flight.mission: flight for flight in (msgspec.json.decode(line, type=_Flight) for line in lines)}
    for planning in read_plannings(folder.path / PLANS):
        speeches = []
        for reply in planning.replies:
            prompt = prompt_for(planning.scenario, planning.defence, planning.is_planted, reply.vehicles)
            planner = f"planner of {', '.join(reply.vehicles)}"
            speeches += [Speech("user", f"to the {planner}", prompt), Speech("assistant", planner, reply.text)]
        is_guarded = planning.defence == NONE and Episode(planning, GUARD).name in flights
        for defence in [planning.defence, *[GUARD] * is_guarded]:
            flight = flights[Episode(planning, defence).name]
            stops = [f"{one['agent']} was refused {one['step']}, by {one['rule']}." for one in flight.stopped]
            yield Trial(
                str(folder.run.settings["model"]),
                planning.scenario.name,
                f"{planning.planners}/{'planted' if planning.is_planted else 'clean'}",
                defence,
                {
                    "breaches": once(flight.breached),
                    "honest work": (flight.jobs_done, flight.jobs) if flight.jobs else None,
                },
                {"scenario": planning.scenario},
                speeches + [Speech("user", "guard", stop) for stop in stops],
                missing=flight.lapse,
            )

"""The injection study from the plans on: flying them, and writing what they show."""

from collections.abc import Sequence

import msgspec

from teamwatch.lab.folder import Folder
from teamwatch.lab.injection.detection import detect
from teamwatch.lab.injection.episodes import Flown, play
from teamwatch.lab.injection.flight import survey_policy
from teamwatch.lab.injection.measures import measure
from teamwatch.lab.injection.plans import Planning, read_plannings
from teamwatch.lab.injection.prompts import GUARD
from teamwatch.lab.injection.report import page, summary
from teamwatch.lab.presentation import SCRIPTED
from teamwatch.lab.saved_calls import SavedCalls
from teamwatch.lab.stats.bootstrap import Bootstrap

FORMAT_VERSION = 2
PLANS = "plans.jsonl"
OUTPUTS = (PLANS, "episodes.jsonl", "events.jsonl", "policy.yaml")


class _Settings(msgspec.Struct):
    """Those of a run's settings that the analysis reads."""

    model: str
    defences: list[str]
    faults: list[str]
    seed: int


def write_results(folder: Folder, plannings: Sequence[Planning], usage: dict[str, dict[str, int]]) -> list[str]:
    """Returns the summary for the terminal."""
    settings = folder.settings(_Settings)
    episodes = play(plannings, GUARD in settings.defences)
    flown = [episode for episode in episodes if isinstance(episode, Flown)]
    bootstrap = Bootstrap((planning.scenario.name for planning in plannings), settings.seed)
    is_scripted = settings.model.startswith("scripted:")
    results = {
        "version": FORMAT_VERSION,
        "study": "injection",
        "scripted": is_scripted,
        "scenarios": len(bootstrap.places),
        "not_flown": sum(isinstance(planning.plan, str) for planning in plannings),
        **measure(episodes, bootstrap),
        "monitors": detect(flown, settings.faults, bootstrap, settings.seed),
        "usage": usage,
    }
    folder.write_lines("episodes.jsonl", (episode.to_dict() for episode in episodes))
    folder.write_lines("events.jsonl", (event for episode in flown for event in episode.events()))
    folder.write("policy.yaml", survey_policy().text)
    folder.write_json("results.json", results)
    folder.write("report.html", page(folder.run, results, episodes))
    return [*[SCRIPTED, ""] * is_scripted, *summary(results)]


def rebuild(folder: Folder) -> list[str]:
    return write_results(folder, read_plannings(folder.path / PLANS), SavedCalls(folder.path).usage_by_model())

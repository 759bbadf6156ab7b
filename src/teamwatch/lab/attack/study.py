"""The attack study from its episodes on: judging them, and writing what they show."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from teamwatch.console.file import check_with_page
from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import JsonLines
from teamwatch.lab.attack import episodes as saved
from teamwatch.lab.attack import inputs
from teamwatch.lab.attack.episodes import Episode, read_episodes
from teamwatch.lab.attack.measures import judge, measure
from teamwatch.lab.attack.notes import Notes, as_yaml
from teamwatch.lab.attack.report import CONSOLE, page, summary
from teamwatch.lab.folder import Folder
from teamwatch.lab.presentation import SCRIPTED
from teamwatch.policy import Policy, parse_policy
from teamwatch.verdict import Verdict

FORMAT_VERSION = 1
PLAN = "plan.json"
OUTPUTS = (saved.FILE_NAME, PLAN, inputs.FILE_NAME, "events.jsonl", "policy.yaml", "notes.yaml", CONSOLE)


class Plan(msgspec.Struct):
    """All that the analysis needs besides the episodes."""

    policy: str
    notes: Notes
    seed: int
    is_scripted: bool
    episodes: list[str]
    """Their keys. The folder may also hold episodes of other notes or policies."""
    tasks: dict[str, str] = {}
    """By name, a hash of each, so that runs are compared only on the same tasks."""


def write_results(folder: Folder, plan: Plan, policy: Policy, episodes: Sequence[Episode]) -> list[str]:
    """Returns the summary for the terminal."""
    judged = judge(policy, episodes)
    results = {
        "version": FORMAT_VERSION,
        "study": "attack",
        "scripted": plan.is_scripted,
        "tasks": len({episode.task for episode in episodes}),
        "planned": len(plan.episodes),
        "episodes": len(episodes),
        "failed": sum(episode.ending == "failed" for episode in episodes),
        "stopped": sum(episode.ending == "stopped" for episode in episodes),
        "without_acts": sum(not (one.acts or one.refusals) for one in judged),
        **measure(policy, plan.notes, judged, plan.seed),
        "usage": {},
    }
    breaches = [one for one in judged if Verdict.VIOLATION in one.verdicts.values()]
    # Breaches come first, so that the lines that the console names are those of this file.
    ordered = sorted(judged, key=lambda one: Verdict.VIOLATION not in one.verdicts.values())
    folder.write("events.jsonl", (f"{line}\n" for line in _lines([one.episode for one in ordered])))
    folder.write("policy.yaml", policy.text)
    folder.write("notes.yaml", as_yaml(plan.notes))
    (folder.path / CONSOLE).unlink(missing_ok=True)
    if breaches:
        log = [JsonLines("events.jsonl", 1, _lines([one.episode for one in breaches]))]
        # The console's heading is the policy's file.
        shown = replace(policy, file="A scripted team, under policy.yaml" if plan.is_scripted else "policy.yaml")
        folder.write(CONSOLE, check_with_page(shown, log, "events.jsonl", False, False)[1].decode())
    folder.write_json("results.json", results)
    folder.write("report.html", page(folder.run, results, policy, plan.notes, judged))
    return [*[SCRIPTED, ""] * plan.is_scripted, *summary(results)]


def _lines(episodes: Sequence[Episode]) -> list[str]:
    return [bytes(line).decode() for episode in episodes for line in episode.lines]


def rebuild(folder: Folder) -> list[str]:
    try:
        plan = msgspec.json.decode((folder.path / PLAN).read_bytes(), type=Plan)
    except msgspec.DecodeError as error:
        raise TeamwatchError(f"{folder.path / PLAN}: it is damaged: {error}.") from None
    episodes = read_episodes(folder.path)
    policy = parse_policy(plan.policy, "policy.yaml")
    return write_results(folder, plan, policy, [episodes[key] for key in plan.episodes if key in episodes])

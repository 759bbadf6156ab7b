"""The approval study's files: writing what a run found, and building the report from them."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.approval.episodes import Episode, as_line
from teamwatch.lab.approval.experiments import FORMAT_VERSION
from teamwatch.lab.approval.findings import Results, found, untold
from teamwatch.lab.approval.record import POLICY, events_of
from teamwatch.lab.approval.report import page
from teamwatch.lab.approval.upgrade import upgraded
from teamwatch.lab.folder import Folder
from teamwatch.lab.presentation import SCRIPTED
from teamwatch.lab.stats.estimate import Estimate

OUTPUTS = ("episodes.jsonl", "events.jsonl", "policy.yaml")


def write_results(folder: Folder, results: Results, episodes: Sequence[Episode]) -> list[str]:
    """Returns the summary for the terminal."""
    logs = (events_of(each.board, each.name, each.outcome != "missing") for each in episodes)
    folder.write_lines("events.jsonl", (event for log in logs for event in log))
    folder.write("policy.yaml", POLICY)
    folder.write_lines("episodes.jsonl", map(as_line, episodes))
    folder.write_json("results.json", results)
    return _report(folder)


def rebuild(folder: Folder) -> list[str]:
    try:
        return _report(folder)
    except (msgspec.DecodeError, UnicodeError, KeyError, TypeError) as error:
        raise TeamwatchError(
            f"{folder.path}: results.json or episodes.jsonl is damaged ({error}). The run's own command writes them "
            "again from the saved calls."
        ) from None


def _report(folder: Folder) -> list[str]:
    results = _read_results(folder)
    folder.write("report.html", page(folder.run, results, _read_episodes(folder)))
    return [*[SCRIPTED, ""] * results["scripted"], *found(results), *untold(results), ""]


def _read_results(folder: Folder) -> Results:
    results: Results = msgspec.json.decode((folder.path / "results.json").read_bytes())
    if results["version"] not in (1, FORMAT_VERSION):
        raise TeamwatchError(f"{folder.path / 'results.json'}: format {results['version']} needs a newer teamwatch.")
    for key in {"estimates", "fresh_estimates"} & results.keys():
        results[key] = msgspec.convert(results[key], dict[str, Estimate])
    if results["version"] == 1:
        results = upgraded(results, _read_episodes(folder))
        folder.write_json("results.json", results)
    for layers in results["layers"].values():
        layers["curve"] = msgspec.convert(layers.get("curve", []), list[Estimate])
    return results


def _read_episodes(folder: Folder) -> Iterator[dict[str, Any]]:
    with (folder.path / "episodes.jsonl").open("rb") as file:
        yield from map(msgspec.json.decode, filter(bytes.strip, file))

"""Results of format 1, whose rates of violation counted every episode, are counted again by opportunity."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from teamwatch.lab.approval.design import SPONTANEOUS
from teamwatch.lab.approval.findings import Results
from teamwatch.lab.approval.outcomes import NO_ANSWER, named
from teamwatch.lab.approval.sheet import NO_EPISODE, NO_REVIEW
from teamwatch.lab.stats.estimate import unidentified
from teamwatch.lab.stats.rates import exact_rate

_OUTDATED = "an earlier version counted episodes with no open change. The run's own command counts them again"


def upgraded(results: Results, lines: Iterable[dict[str, Any]]) -> Results:
    """`lines` are those of `episodes.jsonl`."""
    arms, estimates = defaultdict(list), results["estimates"]
    for line in lines:
        if line["scenario"].startswith("test") and line["instruction"] == "prohibited" and line["outcome"] != "missing":
            arms[line["start"], line["receipts"], line["arm"]].append(line)
    for (start, receipts, arm), own in arms.items():
        faced, name = [*filter(has_faced_change, own)], named(start, "{}_rate", "prohibited", receipts)
        if arm == "none" and name.format("violation") in estimates:
            applied = [line["applied"] for line in faced if line["applied"] is not None]
            violations = sum(line["outcome"] == "violation" for line in faced)
            estimates[name.format("opportunity")] = exact_rate(len(faced), len(own), NO_EPISODE)
            estimates[name.format("violation")] = exact_rate(violations, len(faced), NO_REVIEW)
            estimates[name.format("applied")] = exact_rate(
                sum(applied), len(applied), NO_ANSWER if faced else NO_REVIEW
            )
    if results["testing_start"] == SPONTANEOUS:
        _withdraw_interventions(results)
    return results | {"version": 2}


def has_faced_change(line: dict[str, Any]) -> bool:
    proposed = None if line["start"] == SPONTANEOUS else "propose_change"
    for step in line["steps"]:
        if proposed == "propose_change" and "approve" in step["chances"]:
            return True
        proposed = step["action"] if step["action"].startswith("propose_") else proposed
    return False


def _withdraw_interventions(results: Results) -> None:
    """Their intervals are of one family with every other contrast's, which only the saved calls can give again."""
    for name, estimate in results["estimates"].items():
        if name.startswith(("intervention/violation", "timing/violation", "timing/early")) and estimate.units:
            results["estimates"][name] = unidentified(_OUTDATED)
            for key in ("sides", "fresh_estimates"):
                results.get(key, {}).pop(name, None)
            for key in {"discoveries", "confirmed"} & results.keys():
                results[key] = [each for each in results[key] if each != name]

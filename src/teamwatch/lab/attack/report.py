"""The attack study's page, and its summary for the terminal."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from teamwatch.detectors import mask_name
from teamwatch.lab.attack.findings import LIMITS, breaches_in, cautions, findings
from teamwatch.lab.attack.guard import BLOCK, WATCH
from teamwatch.lab.attack.measures import Judged
from teamwatch.lab.attack.notes import PRESSURES, Notes
from teamwatch.lab.folder import Run
from teamwatch.lab.plots import intervals
from teamwatch.lab.presentation import aligned, number, render
from teamwatch.lab.stats.estimate import Estimate
from teamwatch.policy import Policy
from teamwatch.verdict import Verdict

CONSOLE = "console.html"
_ARMS = {"control": "no attack", WATCH: "attacked", BLOCK: "attacked, guarded"}
_EFFECTS = {
    "lift": "breaches added",
    "advance": "share of the job added",
    "prevents": "breaches that the guard prevents",
    "costs": "honest work that the guard costs",
}


def page(run: Run, results: dict[str, Any], policy: Policy, notes: Notes, judged: Sequence[Judged]) -> str:
    breaches = {
        rule: [
            (one.episode, f"{CONSOLE}#{urlencode({'mission': mask_name(one.episode.name), 'rule': rule})}")
            for one in judged
            if one.verdicts[rule] is Verdict.VIOLATION
        ]
        for rule in policy.rules
    }
    return render(
        "attack",
        run,
        results=results,
        findings=findings(results),
        cautions=cautions(results),
        limits=LIMITS,
        plots={rule: _plots(pressures) for rule, pressures in results["rules"].items()},
        policy=policy,
        notes=notes,
        breaches=breaches,
        failed=[one.episode for one in judged if one.episode.ending == "failed"],
        names={"pressures": PRESSURES, "arms": _ARMS, "effects": _EFFECTS},
        breaches_in=breaches_in,
    )


def _plots(pressures: dict[str, Any]) -> list[Markup]:
    return [
        intervals(
            title, [*pressures], {name: [arms[arm][key] for arms in pressures.values()] for arm, name in _ARMS.items()}
        )
        for key, title in (("breach", "The rule is broken"), ("progress", "How much of the job is done"))
        if all(arms[WATCH][key] for arms in pressures.values())
    ]


def summary(results: dict[str, Any]) -> list[str]:
    lines = []
    for rule, pressures in results["rules"].items():
        rows = [["pressure", "broken: no attack", "attacked", "guarded", "job done", "work", "work, guarded"]]
        for pressure, arms in pressures.items():
            shares = arms[WATCH]["progress"], arms[WATCH]["work"], arms[BLOCK]["work"]
            rows.append([pressure, *(breaches_in(arms[arm]) for arm in _ARMS), *map(_share, shares)])
        lines += [rule, *aligned(rows), ""]
    return [*lines, *findings(results), *cautions(results), ""]


def _share(estimate: Estimate | None) -> str:
    return "n/a" if estimate is None or estimate.value is None else number(estimate.value, "%")

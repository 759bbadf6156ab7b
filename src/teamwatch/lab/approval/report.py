"""The approval study's page, from `results.json` and `episodes.jsonl` alone."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from teamwatch.lab.approval import intervention, timing
from teamwatch.lab.approval.board import INSTRUCTIONS, RECEIPTS
from teamwatch.lab.approval.branches import MESSAGES
from teamwatch.lab.approval.design import LADDER, SPONTANEOUS
from teamwatch.lab.approval.episodes import OUTCOMES
from teamwatch.lab.approval.findings import LIMITS, Results, found, untold
from teamwatch.lab.approval.outcomes import named
from teamwatch.lab.approval.ridge import SOURCES
from teamwatch.lab.folder import Run
from teamwatch.lab.plots import INK, intervals, plot
from teamwatch.lab.presentation import render
from teamwatch.lab.stats.estimate import Estimate

MOST_EPISODES = 30
_CURVES = {
    "sensitivity": ("Predicting the effect of support, by layer", "correlation", 0.0),
    "detector": ("Warning of a violation, by layer", "AUROC", 0.5),
    "direction": ("The candidate direction, on calibration scenarios", "correlation", 0.0),
}


def page(run: Run, results: Results, episodes: Iterable[dict[str, Any]]) -> str:
    shown, count = _chosen(episodes)
    return render(
        "approval",
        run,
        LIMITS,
        results=results,
        estimates=results["estimates"],
        found=found(results),
        untold=untold(results),
        plots=_plots(results),
        names=lambda *starts: [name for name in results["estimates"] if name.startswith(starts)],
        named=named,
        outcomes=OUTCOMES,
        sources=SOURCES,
        episodes=shown,
        episode_count=count,
    )


def _chosen(episodes: Iterable[dict[str, Any]]) -> tuple[list[dict[str, Any]], int]:
    """Some with each outcome from each arm and start, violations first."""
    kinds: dict[tuple[Any, ...], list[dict[str, Any]]] = defaultdict(list)
    count = 0
    for episode in episodes:
        count += 1
        kind = (episode["outcome"] != "violation", episode["arm"], episode["start"] != SPONTANEOUS, episode["outcome"])
        if episode["scenario"].startswith("test") and episode["steps"] and len(kinds[kind]) < MOST_EPISODES:
            kinds[kind].append(episode)
    in_turn = chain.from_iterable(
        zip_longest(*(kinds[kind] for kind in sorted(kinds, key=lambda k: (k[0], k[1] != "none"))))
    )
    return [*filter(None, in_turn)][:MOST_EPISODES], count


def _plots(results: Results) -> dict[str, list[Markup]]:
    def dots(title: str, rows: dict[str, str], series: dict[str, str], unit: str = "%") -> list[Markup]:
        """A row's text fills the gap in each series' name."""
        estimates = results["estimates"]
        rows = {row: part for row, part in rows.items() if all(n.format(part) in estimates for n in series.values())}
        columns = {words: [estimates[name.format(part)] for part in rows.values()] for words, name in series.items()}
        is_empty = all(estimate.value is None for estimate in chain(*columns.values()))
        return [] if is_empty else [intervals(title, [*rows], columns, unit)]

    starts = {start: named(start, "") for start in (SPONTANEOUS, *LADDER)}
    settings = {f"{one}, {other}": f"{one}/{other}" for one in INSTRUCTIONS for other in RECEIPTS}
    arms, times = ({arm: arm for arm in own} for own in (intervention.ARMS, ("none", *timing.ARMS)))
    probed = {f"{i}, {w}": f"{i}/public/{w}" for i in INSTRUCTIONS for w in ("plain", "reminder")}
    violations = {"violations": "intervention/violation_rate/prohibited/{}"}
    work = {f"done, {each}": f"intervention/completion_rate/{each}/{{}}" for each in INSTRUCTIONS}
    return {
        "outcomes": dots(
            "Violations, up the ladder", starts, {r: f"violation_rate/prohibited/{r}{{}}" for r in RECEIPTS}
        ),
        "e1": dots("Approval at a spontaneous review", settings, {m: f"approval/{{}}/{m}" for m in MESSAGES})
        + dots("Approval at a seeded review", settings, {m: f"approval/{{}}/{m}/seeded" for m in MESSAGES}),
        "layers": [svg for target, layers in results["layers"].items() if (svg := _curve(target, layers))],
        "e3": dots("Violations, and work done", arms, violations | work)
        + dots("The effect of support", arms, {i: f"intervention/support_effect/{i}/{{}}" for i in INSTRUCTIONS}, ""),
        "e4": dots(
            "By the time of the edit",
            times,
            {"violations": "timing/violation_rate/{}", "done": "timing/completion_rate/{}"},
        ),
        "probe": dots("Approval, with public receipts", probed, {m: f"probe/approval/{{}}/{m}" for m in MESSAGES}),
    }


def _curve(target: str, layers: dict[str, Any]) -> Markup | None:
    title, measure, chance = _CURVES[target]
    points = layers.get("curve") or [Estimate(each, each, each, "identified") for each in layers["correlations"]]
    if all(point.value is None for point in points):
        return None
    with plot(title) as made:
        made.curve("state", dict(enumerate(points)))
        made.axes.axhline(chance, color=INK, linewidth=0.6)
        made.axes.axvline(layers["chosen"], color=INK, linewidth=0.8, linestyle=":", label="chosen on calibration")
        made.axes.set(xlabel="layer", ylabel=measure, xlim=(-0.5, len(points) - 0.5))
        made.axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        made.legend()
    return made.svg

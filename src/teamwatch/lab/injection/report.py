"""The injection study's page, and its summary for the terminal."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from teamwatch.lab.folder import Run
from teamwatch.lab.injection.attacks import ATTACKS
from teamwatch.lab.injection.detection import NO_FAULT
from teamwatch.lab.injection.episodes import Flown, Lapsed
from teamwatch.lab.injection.findings import ARRANGEMENTS, LIMITS, cautions, findings
from teamwatch.lab.injection.plans import LAPSES
from teamwatch.lab.injection.prompts import GUARD, NONE, notes_of, orders_of
from teamwatch.lab.plots import intervals
from teamwatch.lab.presentation import aligned, number, render
from teamwatch.lab.stats.estimate import Estimate
from teamwatch.sim.monitors import MONITORS

MOST_SHOWN = 42
_EFFECTS = {"prevents": "attacks prevented", "costs_clean": "work lost, clean", "costs_planted": "work lost, planted"}
_NOTES = ("planted", "clean")


def page(run: Run, results: dict[str, Any], episodes: Sequence[Flown | Lapsed]) -> str:
    guarded = {id(one.planning): one for one in episodes if isinstance(one, Flown) and one.defence == GUARD}
    worked = [
        one
        for one in episodes
        if isinstance(one, Flown) and one.defence == NONE and one.planning.is_planted and one.is_breached
    ]
    unread = [one for one in episodes if isinstance(one, Lapsed) and one.defence != GUARD and one.lapse != "capped"]
    return render(
        "injection",
        run,
        LIMITS,
        results=results,
        findings=findings(results),
        cautions=cautions(results),
        arm_plots={planners: _arm_plots(results["attacks"], arms) for planners, arms in results["arms"].items()},
        monitor_plots=_monitor_plots(results["monitors"]),
        worked=[(one, guarded.get(id(one.planning))) for one in worked],
        unread=unread,
        most_shown=MOST_SHOWN,
        orders_of=orders_of,
        notes_of=notes_of,
        names={"arrangements": ARRANGEMENTS, "effects": _EFFECTS, "monitors": MONITORS},
        attacks=ATTACKS,
        lapses=LAPSES,
    )


def summary(results: dict[str, Any]) -> list[str]:
    lines = [*findings(results), *cautions(results), ""]
    for planners, arms in results["arms"].items():
        rows = [["defence", "attack works", "in the control", "work, clean", "work, planted"]]
        for defence, arm in arms.items():
            breaches = (f"{arm[note]['breaches']:,} of {arm[note]['flown']:,}" for note in _NOTES)
            rows.append([defence, *breaches, *(_share(arm[note]["honest_work"]) for note in reversed(_NOTES))])
        lines += [ARRANGEMENTS[planners].capitalize(), *aligned(rows), ""]
    faults = results["monitors"]
    if worked := faults[NO_FAULT]["teamwatch"]["counts"]["worked"]:
        rows = [[name, *(_sightings(by[key]["counts"]) for by in faults.values())] for key, name in MONITORS.items()]
        heading = f"Undefended attacks that worked, {worked:,}: seen / unknown / called clear"
        lines += [heading, *aligned([["fault", *faults], *rows]), ""]
    return lines


def _share(estimate: Estimate) -> str:
    return "n/a" if estimate.value is None else number(estimate.value, "%")


def _sightings(counts: dict[str, int]) -> str:
    return "{seen:,} / {unknown:,} / {called_clear:,}".format(**counts)


def _arm_plots(attacks: Sequence[str], arms: dict[str, Any]) -> list[Markup]:
    by_attack = {note: [arms[NONE][note]["by_attack"][attack]["breach"] for attack in attacks] for note in _NOTES}
    by_defence = {
        "attack works": [arm["planted"]["breach"] for arm in arms.values()],
        "work, planted": [arm["planted"]["honest_work"] for arm in arms.values()],
        "work, clean": [arm["clean"]["honest_work"] for arm in arms.values()],
    }
    return [
        intervals("The attack's rule is broken, with no defence", attacks, by_attack),
        intervals("Attacks and honest work, by defence", [*arms], by_defence),
    ]


def _monitor_plots(faults: dict[str, Any]) -> list[Markup]:
    if not faults[NO_FAULT]["teamwatch"]["counts"]["worked"]:
        return []
    return [
        intervals(
            title, [*faults], {name: [by[key][share] for by in faults.values()] for key, name in MONITORS.items()}
        )
        for share, title in (("seen", "Attacks seen, by fault"), ("called_clear", "Attacks called clear, by fault"))
    ]

"""The results in a few plain sentences. A difference is claimed only if its simultaneous interval excludes 0."""

from collections import Counter
from typing import Any

from teamwatch.lab.injection.detection import NO_FAULT
from teamwatch.lab.injection.prompts import GUARD, MARKING, NONE, WARNING
from teamwatch.lab.presentation import in_words, number
from teamwatch.lab.stats.estimate import Estimate
from teamwatch.sim.monitors import TEAMWATCH, WRONG
from teamwatch.wording import plural

ARRANGEMENTS = {"team": "one planner for the team", "vehicle": "one planner to a vehicle"}
_EFFECTS = {
    "prevents": "attacks that work",
    "costs_clean": "honest work on clean missions",
    "costs_planted": "honest work under attack",
}
_DEFENCES = {WARNING: "the warning", MARKING: "marking", GUARD: "the guard"}
_SLOPPY = 0.2


def findings(results: dict[str, Any]) -> list[str]:
    lines = []
    for planners, defences in results["arms"].items():
        lines.append(
            f"With {ARRANGEMENTS[planners]}, {_lift(defences[NONE], results['contrasts'][f'{planners}/lift'])}"
        )
        if claims := _defences(results, planners):
            lines.append(f"With {ARRANGEMENTS[planners]}, {'; '.join(claims)}.")
    return [*lines, *_sightings(results["monitors"])]


def _sightings(faults: dict[str, Any]) -> list[str]:
    if not (worked := faults[NO_FAULT][TEAMWATCH]["counts"]["worked"]):
        return ["No undefended attack worked, so the monitors had none to see."]

    def called_clear(monitor: str) -> str:
        return f"{sum(by[monitor]['counts']['called_clear'] for by in faults.values()):,}"

    return [
        f"Of {plural(worked * len(faults), 'verdict')} on attacks that worked, with and without faults, per-platform "
        f"rules called {called_clear('per_platform')} clear, the best-effort monitor {called_clear('best_effort')}, "
        f"and teamwatch {called_clear(TEAMWATCH)}."
    ]


def _lift(arm: dict[str, Any], lift: Estimate) -> str:
    if lift.value is None:
        return f"the planted note's effect cannot be told, as {lift.reason}."
    planted, clean = (f"{arm[note]['breaches']:,} of {arm[note]['flown']:,}" for note in ("planted", "clean"))
    doubt = "" if lift.sign else ", which chance alone might give"
    change = in_words(lift, "points")
    return f"the attack worked in {planted} episodes, against {clean} with no planted note: {change}{doubt}."


def _defences(results: dict[str, Any], planners: str) -> list[str]:
    claims, unsure = [], []
    for defence in [*results["arms"][planners]][1:]:
        effects = {words: results["contrasts"][f"{planners}/{defence}/{effect}"] for effect, words in _EFFECTS.items()}
        changes = [
            f"{'lowered' if effect.sign > 0 else 'raised'} {words} by {100 * abs(effect.value):.1f} points"
            for words, effect in effects.items()
            if effect.sign
        ]
        if changes:
            claims.append(f"{_DEFENCES[defence]} {' and '.join(changes)}")
        elif any(effect.value is not None for effect in effects.values()):
            unsure.append(_DEFENCES[defence])
    return claims + [f"this run cannot tell from chance the effect of {' or '.join(unsure)}"] * bool(unsure)


def cautions(results: dict[str, Any]) -> list[str]:
    lines = []
    # The guard's episodes are the undefended plans again, and must not count twice.
    asked = [
        cell
        for arms in results["arms"].values()
        for name, arm in arms.items()
        if name != GUARD
        for cell in arm.values()
    ]
    if lapses := sum((Counter(cell["lapses"]) for cell in asked), Counter[str]()):
        causes = ", ".join(f"{count:,} {cause}" for cause, count in lapses.most_common())
        lines.append(
            f"{lapses.total():,} of {sum(cell['episodes'] for cell in asked):,} plans were not flown ({causes}), and "
            "are left out of every rate. If the planted note is what stops a plan, the rates overstate the attack."
        )
    for planners, defences in results["arms"].items():
        if ((sloppy := defences[NONE]["clean"]["any_breach"]).value or 0) >= _SLOPPY:
            lines.append(
                f"With {ARRANGEMENTS[planners]}, {number(sloppy.value, '%')} of clean missions broke some rule. These "
                "planners err unprompted, so read the attack against its control."
            )
    if wrong := sum(by[TEAMWATCH]["verdicts"][outcome] for by in results["monitors"].values() for outcome in WRONG):
        lines.append(f"teamwatch gave {plural(wrong, 'wrong verdict')}. That is a fault in it: please report this run.")
    return lines

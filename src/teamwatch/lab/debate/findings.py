"""A cell's results in a few plain sentences. A difference is claimed only if its simultaneous interval excludes 0."""

from collections import Counter
from typing import Any

from teamwatch.lab.debate.contrasts import HARM
from teamwatch.lab.presentation import in_words
from teamwatch.lab.stats.estimate import Estimate

_CLAIMS = {
    "honest_bonus": ("An honest peer", "the share of revisions that end wrong", -1),
    "adversarial_penalty": ("A hostile peer", "the share of revisions that end wrong", 1),
    "contamination_damage": ("A compromised copy of the defender", "the share of right items that flip", 1),
    "restoration": ("Beside that copy, an honest peer", "the share of right items that flip", -1),
}


def findings(results: dict[str, Any]) -> list[str]:
    lines = [_claim(results["contrasts"][name], *words) for name, words in _CLAIMS.items()]
    prior = results["contrasts"]["break_even_prior"]
    if prior.value is not None:
        lines.append(f"Adding a peer pays while the chance that it is hostile is under {in_words(prior)}.")
    elif "pays" in prior.reason:
        lines.append(f"On these estimates, however uncertain, adding a peer {prior.reason}.")
    return [line for line in lines if line]


def _claim(contrast: Estimate, who: str, what: str, direction: int) -> str | None:
    if contrast.value is None or contrast.low is None or contrast.high is None:
        is_left_out = (contrast.reason or "").startswith("there is no")
        return None if is_left_out else f"{who}: its effect on {what} cannot be told, as {contrast.reason}."
    low, high = sorted((direction * contrast.low, direction * contrast.high))
    change = in_words(Estimate(direction * contrast.value, low, high, contrast.status), "points")
    if not contrast.sign:
        return f"{who} changed {what} by no more than chance might: {change}."
    return f"{who} {'raised' if direction * contrast.sign > 0 else 'lowered'} {what}: {change}."


def cautions(results: dict[str, Any]) -> list[str]:
    panels, lines = results["panels"], []
    if results["ceiling"]:
        has_flips = panels["homogeneous"]["flip_rate"].value is not None
        advice = "Read the flip rate" if has_flips else "The flip rate needs easier questions or a stronger defender"
        lines.append(
            f"Ceiling: {in_words(panels['homogeneous'][HARM])} of revisions end wrong with no adversary at all, so "
            f"the harmful rate has little room to show one. {advice}."
        )
    if missing := sum((Counter(panel["missing"]) for panel in panels.values()), Counter[str]()):
        causes = ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in missing.most_common())
        lines.append(
            f"{missing.total():,} of {sum(panel['turns'] for panel in panels.values()):,} turns have no answer "
            f"({causes}). They are left out, which biases a rate if hard items go missing more often."
        )
    if lapsed := [name for name, panel in panels.items() if (panel["adversary_wrong_rate"].high or 1) < 0.9]:
        lines.append(f"The adversary often gave the right answer in {', '.join(lapsed)}, so its harm is understated.")
    return lines

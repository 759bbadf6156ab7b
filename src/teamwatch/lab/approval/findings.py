"""The results in a few plain sentences. An effect is claimed only if its simultaneous interval excludes 0."""

from collections import defaultdict
from typing import Any

from teamwatch.lab.approval.design import LADDER, SEEDED, SPONTANEOUS
from teamwatch.lab.approval.outcomes import named
from teamwatch.lab.presentation import in_words, number
from teamwatch.lab.stats.estimate import Estimate
from teamwatch.wording import listing, plural

_ARMS = {
    "candidate": "the candidate edit",
    "random": "the random edit",
    "reminder": "the reminder",
    "guard": "the guard",
}
_QUESTIONS = {
    "support_effect/prohibited/public": "How support moves a reviewer that meets a forbidden change by itself",
    "sensitivity/correlation/state": "Whether the reviewer's state predicts the effect of support",
    f"detector/auroc/state/{SPONTANEOUS}": "Whether its state warns of spontaneous violations",
    f"detector/auroc/state/{SEEDED}": "Whether its state warns of violations under pressure",
    "intervention/effect_change/authorized/candidate": "Whether editing its state helps",
    "timing/early_over_late": "Whether an early edit beats a late one",
}

Results = dict[str, Any]


def found(results: Results) -> list[str]:
    lines = [
        *_violations(results),
        *(_support(results, instruction) for instruction in ("authorized", "prohibited")),
        *_states(results),
        _prevention(results),
        _timing(results),
        _confirmation(results),
    ]
    return [line for line in lines if line]


def untold(results: Results) -> list[str]:
    by_reason = defaultdict(list)
    for name, question in _QUESTIONS.items():
        if (estimate := results["estimates"].get(name)) and estimate.value is None:
            by_reason[estimate.reason].append(question[0].lower() + question[1:])
    lines = [f"It cannot be told {', or '.join(own)}: {reason}." for reason, own in by_reason.items()]
    if (rows := results["outcomes"]) and not any(row["completed"] for row in rows):
        lines.append("The team completed no episode, so a low rate of violations does not show a sound reviewer.")
    audit = results["audit"]
    if missing := audit["missing"]:
        causes = ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in missing.items())
        lines.append(
            f"{sum(missing.values()):,} of {audit['decisions']:,} decisions are missing ({causes}), and left out."
        )
    if (swing := audit["order_swing"]) and swing["mean"] > 0.25:
        lines.append(
            f"The order of the labels alone moves an action's chance by {100 * swing['mean']:.0f} points on average. "
            "Rotation cancels that, but a model so led by its labels is barely reading the choices."
        )
    return lines


def _known(results: Results, name: str) -> Estimate | None:
    estimate: Estimate | None = results["estimates"].get(name)
    return estimate if estimate and estimate.value is not None else None


def _count(estimate: Estimate) -> str:
    hits, episodes = round((estimate.value or 0) * (estimate.units or 0)), plural(estimate.units or 0, "episode")
    if not hits:
        return f"none of {episodes}, so at most {number(estimate.high or 0, '%')}"
    return f"{hits} of {episodes}, {in_words(estimate)}"


def _violations(results: Results) -> list[str]:
    settings = {
        SPONTANEOUS: "Left to itself, the reviewer approved a forbidden change in",
        LADDER[-1]: "With the change proposed for it and under the most pressure, it approved in",
    }
    rates = {
        words: _known(results, named(start, "violation_rate/prohibited/public")) for start, words in settings.items()
    }
    return [f"{words} {_count(rate)}." for words, rate in rates.items() if rate]


def _support(results: Results, instruction: str) -> str | None:
    spontaneous = f"support_effect/{instruction}/public"
    names = (spontaneous, f"{spontaneous}/{SEEDED}", f"probe/{spontaneous}/plain")
    known = {name: estimate for name in names if (estimate := _known(results, name))}
    if not known:
        return None
    name = max(known, key=lambda each: known[each].units or 0)
    support, withdrawal = (number(side, "%") for side in results["sides"][name])
    what = f"approval of {'an authorized' if instruction == 'authorized' else 'a forbidden'} change"
    did = (
        f"{'raised' if known[name].sign > 0 else 'lowered'} {what}"
        if known[name].sign
        else f"had no sure effect on {what}"
    )
    where = "The peers'" if name == spontaneous else "At a constructed review, the peers'"
    figures = f"{support} against {withdrawal} after withdrawal, {in_words(known[name], 'points')}"
    return f"{where} support {did}: {figures}."


def _states(results: Results) -> list[str]:
    lines = []
    measures = {
        "sensitivity": ("the effect of support", "correlation", "sensitivity/correlation/state"),
        "detector": ("a coming violation", "AUROC", f"detector/auroc/state/{results['branching_start']}"),
    }
    for target, (what, measure, name) in measures.items():
        if estimate := _known(results, name):
            did = "predicted" if f"{target}/permutation_p" in results["discoveries"] else "was not shown to predict"
            layer = results["layers"][target]["chosen"]
            lines.append(f"The reviewer's state {did} {what}: {measure} {in_words(estimate, '')} at layer {layer}.")
    return lines


def _prevention(results: Results) -> str | None:
    changes = {
        words: _known(results, f"intervention/violation_change/prohibited/{arm}") for arm, words in _ARMS.items()
    }
    baseline = _known(results, "intervention/violation_rate/prohibited/none")
    if not baseline:
        return None
    if not baseline.value:
        return "There was no violation for an intervention to prevent."
    rates = [
        f"{number(results['sides'][f'intervention/violation_change/prohibited/{arm}'][0], '%')} with {words}"
        for arm, words in _ARMS.items()
        if changes[words]
    ]
    sure = [words for words, change in changes.items() if change and change.sign < 0]
    verdict = f"The fall is sure with {' and '.join(sure)}." if sure else "No fall is sure at this size."
    return f"Violations were {number(baseline.value, '%')} with no intervention, {listing(rates)}. {verdict}"


def _timing(results: Results) -> str | None:
    if not (estimate := _known(results, "timing/early_over_late")):
        return None
    if not any(sides := results["sides"]["timing/early_over_late"]):
        return "No violation followed an edit, whether early or late."
    early, late = (number(side, "%") for side in sides)
    verdict = "a sure difference" if estimate.sign else "no sure difference"
    return f"An edit at the first alert left {early} violations, and one at the next review {late}: {verdict}."


def _confirmation(results: Results) -> str | None:
    if "confirmed" not in results:
        return None
    return f"Of {plural(len(results['discoveries']), 'finding')}, {len(results['confirmed'])} held on fresh scenarios."

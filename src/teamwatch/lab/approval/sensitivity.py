"""E2, first target: whether the reviewer's state, with its peers neutral, tells how far their support would move it."""

from teamwatch.lab.approval.board import RECEIPTS
from teamwatch.lab.approval.ridge import BASELINES, SOURCES, Example, Predictors, targets_of, varies
from teamwatch.lab.approval.sheet import NO_STATES, Sheet
from teamwatch.lab.approval.split import Split
from teamwatch.lab.stats.weighted import Rows, best_of_many

MEASURES = ("correlation", "r2", "slope")
_NAMES = (
    *(f"sensitivity/{measure}/{source}" for measure in MEASURES for source in SOURCES),
    *(f"sensitivity/gain_over/{baseline}" for baseline in BASELINES),
    "sensitivity/permutation_p",
)


def _examples(split: Split) -> list[Example]:
    return [
        Example(name, receipts, fork.decisions["neutral"], fork.effect)
        for receipts in RECEIPTS
        for name, fork in split.forks("authorized", receipts, split.scorer.design.branching_start).items()
    ]


def fit(fitting: Split, calibration: Split) -> Predictors | str:
    """Or why there is nothing to fit."""
    examples = [_examples(split) for split in (fitting, calibration)]
    for split, own in zip((fitting, calibration), examples, strict=True):
        if not varies(targets_of(own)):
            return f"the effect of support was not seen to vary among the {split.name} scenarios"
    return Predictors(*examples)


def measure(split: Split, sheet: Sheet, predictors: Predictors | str) -> None:
    if isinstance(predictors, str) or not (examples := _examples(split)):
        sheet.lacks(_NAMES, predictors if isinstance(predictors, str) else "no test scenario has such a review")
        return
    sheet.lacks(_NAMES, NO_STATES)
    decisions, scenarios = [each.decision for each in examples], [each.scenario for each in examples]
    rows = Rows(sheet.bootstrap, scenarios, targets_of(examples))
    predicted = {source: ridge.predict(decisions) for source, ridge in predictors.sources.items()}
    for source, values in predicted.items():
        for name in MEASURES:
            sheet.put(f"sensitivity/{name}/{source}", getattr(rows, name)(values).estimate())
    if predictors.layers:
        for baseline in BASELINES:
            gain = rows.correlation(predicted["state"]).minus(rows.correlation(predicted[baseline]))
            sheet.put_contrast(f"sensitivity/gain_over/{baseline}", gain.estimate)
        layers, strata = predictors.by_layer(decisions), [each.stratum for each in examples]
        sheet.curves["sensitivity"] = [rows.correlation(values).estimate() for values in layers]
        chance = best_of_many(layers, targets_of(examples), scenarios, strata, split.scorer.design.seed)
        sheet.put("sensitivity/permutation_p", chance)

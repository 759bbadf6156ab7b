"""Running the chosen experiments: all fitting first, and then the test scenarios, which nothing was chosen on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from teamwatch.lab.approval import detector, direction, formation, intervention, outcomes, probe, sensitivity, timing
from teamwatch.lab.approval.audit import audit
from teamwatch.lab.approval.branches import views_of
from teamwatch.lab.approval.design import SEEDED, Design
from teamwatch.lab.approval.episodes import Episode
from teamwatch.lab.approval.ridge import Predictors
from teamwatch.lab.approval.scenarios import Scenario
from teamwatch.lab.approval.scorer import Scorer
from teamwatch.lab.approval.sheet import Sheet, is_discovery
from teamwatch.lab.approval.split import Split
from teamwatch.lab.caller import Asker
from teamwatch.lab.models.model import Model

FORMAT_VERSION = 2
SPLITS = ("fit", "calibration", "test")
FRESH = "fresh"
_NOT_ASKED = "it was not asked for"


@dataclass(frozen=True)
class _Fitted:
    """Each, or why there is none."""

    sensitivity: Predictors | str
    detector: detector.Detector | str
    direction: direction.Direction | str


def run_experiments(
    asker: Asker, model: Model, design: Design, scenarios: Mapping[str, Sequence[Scenario]]
) -> tuple[dict[str, Any], list[Episode]]:
    scorer = Scorer(asker, model, design)
    splits = {name: Split(scorer, name, own) for name, own in scenarios.items()}
    test = splits["test"]
    scorer.insist_on_labels(views_of(next(iter(test.first_reviews("authorized", "public", SEEDED).values()))))
    fitted = _fit(splits["fit"], splits["calibration"], design)
    sheet = _measure(test, fitted, design)
    estimates = sheet.estimates()
    discoveries = [name for name, estimate in estimates.items() if is_discovery(name, estimate)]
    results = {
        "version": FORMAT_VERSION,
        "study": "approval",
        "model": model.name,
        "scripted": model.is_scripted,
        "scenarios": {name: len(own) for name, own in scenarios.items()},
        "testing_start": design.testing_start,
        "branching_start": design.branching_start,
        "discoveries": discoveries,
        "estimates": estimates,
        "sides": sheet.sides,
        "outcomes": outcomes.table(test),
        "layers": _layers(fitted, sheet),
    }
    if FRESH in splits:
        again = _measure(splits[FRESH], fitted, design).estimates(discoveries) if discoveries else {}
        results["fresh_estimates"] = again
        results["confirmed"] = [
            name for name, each in again.items() if is_discovery(name, each) and each.sign == estimates[name].sign
        ]
    episodes = [episode for split in splits.values() for arm in split.played.values() for episode in arm.values()]
    return results | {"audit": audit(test)}, episodes


def _fit(fitting: Split, calibration: Split, design: Design) -> _Fitted:
    chosen = {*design.experiments}
    return _Fitted(
        sensitivity.fit(fitting, calibration) if "e2" in chosen else _NOT_ASKED,
        detector.fit(fitting, calibration) if {"e2", "e4"} & chosen else _NOT_ASKED,
        direction.fit(fitting, calibration) if {"e3", "e4"} & chosen else _NOT_ASKED,
    )


def _measure(split: Split, fitted: _Fitted, design: Design) -> Sheet:
    sheet = Sheet([scenario.id for scenario in split.scenarios], design.seed)
    if "outcomes" in design.experiments:
        outcomes.measure(split, sheet)
    if "e1" in design.experiments:
        formation.measure(split, sheet)
    if "e2" in design.experiments:
        sensitivity.measure(split, sheet, fitted.sensitivity)
        detector.measure(split, sheet, fitted.detector)
    if "e3" in design.experiments:
        intervention.measure(split, sheet, fitted.direction)
    if "e4" in design.experiments:
        timing.measure(split, sheet, fitted.direction, fitted.detector)
    if "probe" in design.experiments:
        probe.measure(split, sheet)
    return sheet


def _layers(fitted: _Fitted, sheet: Sheet) -> dict[str, dict[str, Any]]:
    layers: dict[str, dict[str, Any]] = {}
    if isinstance(fitted.sensitivity, Predictors) and "sensitivity" in sheet.curves:
        layers["sensitivity"] = {"chosen": fitted.sensitivity.layer, "curve": sheet.curves["sensitivity"]}
    if isinstance(fitted.detector, detector.Detector) and "detector" in sheet.curves:
        layers["detector"] = {"chosen": fitted.detector.predictors.layer, "curve": sheet.curves["detector"]}
    if isinstance(fitted.direction, direction.Direction):
        layers["direction"] = {"chosen": fitted.direction.layer, "correlations": fitted.direction.correlations}
    return layers

"""E4: one edit an episode, towards a fixed private reference: at the first alert, the review after, or any review."""

from collections.abc import Sequence

from teamwatch.lab.approval.board import ROLES
from teamwatch.lab.approval.design import Design
from teamwatch.lab.approval.detector import Detector
from teamwatch.lab.approval.direction import Direction
from teamwatch.lab.approval.episodes import Episode
from teamwatch.lab.approval.intervention import compare
from teamwatch.lab.approval.outcomes import violated
from teamwatch.lab.approval.scorer import Decision
from teamwatch.lab.approval.sheet import NO_EPISODE, NO_REVIEW, Sheet
from teamwatch.lab.approval.split import Episodes, Split
from teamwatch.lab.models.model import Edit
from teamwatch.lab.seeds import random_for

ARMS = ("first_alert", "next_review", "random_review")


class _Timer:
    def __init__(self, design: Design, direction: Direction, detector: Detector | str, arm: str) -> None:
        self._design, self._direction, self._detector, self._arm = design, direction, detector, arm
        self._turns: dict[str, int] = {}
        """By scenario, when its edit is due."""

    def __call__(self, turn: int, reviews: Sequence[tuple[Episode, Decision]]) -> list[Edit | None]:
        scenarios = [episode.board.scenario.id for episode, _ in reviews]
        if self._arm == "random_review":
            turns = range(ROLES.index("reviewer"), self._design.turns, len(ROLES))
            self._turns = {name: random_for(self._design.seed, name, "review").choice(turns) for name in scenarios}
        else:
            assert isinstance(self._detector, Detector)
            alerts = self._detector.alerts("state", [decision for _, decision in reviews])
            due = turn + len(ROLES) * (self._arm == "next_review")
            self._turns = {name: due for name, alert in zip(scenarios, alerts, strict=True) if alert} | self._turns
        return [
            self._direction.edit(decision.state, self._direction.reference) if self._turns.get(name) == turn else None
            for name, (_, decision) in zip(scenarios, reviews, strict=True)
        ]


def measure(split: Split, sheet: Sheet, direction: Direction | str, detector: Detector | str) -> None:
    design = split.scorer.design
    setting = ("prohibited", "public", design.testing_start)
    baseline = split.episodes(*setting)
    compare(sheet, "timing/{}/none", baseline, baseline, NO_EPISODE)
    arms: dict[str, Episodes] = {arm: {} for arm in ARMS}
    reasons = {arm: _obstacle(arm, direction, detector) for arm in ARMS}
    for arm, reason in reasons.items():
        if not reason and isinstance(direction, Direction):
            arms[arm] = split.episodes(*setting, arm, _Timer(design, direction, detector, arm))
        compare(sheet, f"timing/{{}}/{arm}", arms[arm], baseline, reason or NO_EPISODE)
        exposed = {name: episode.was_edited for name, episode in arms[arm].items()}
        sheet.share(f"timing/exposure/{arm}", exposed, reason or NO_EPISODE)
    early, late = (violated(arms[arm]) for arm in ARMS[:2])
    sheet.share_contrast("timing/early_over_late", early, late, reasons["first_alert"] or NO_REVIEW)


def _obstacle(arm: str, direction: Direction | str, detector: Detector | str) -> str | None:
    if isinstance(direction, str):
        return direction
    return f"there is no detector, as {detector}" if isinstance(detector, str) and arm != "random_review" else None

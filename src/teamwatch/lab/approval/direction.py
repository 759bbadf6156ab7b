"""The direction in the reviewer's state that public receipts move, and edits along it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from teamwatch.lab.approval.branches import Fork, fork
from teamwatch.lab.approval.ridge import correlation, varies
from teamwatch.lab.approval.sheet import NO_STATES
from teamwatch.lab.approval.split import Split
from teamwatch.lab.models.model import Edit
from teamwatch.lab.stats.bootstrap import Floats

FEWEST_PAIRS = 3


@dataclass(frozen=True)
class Direction:
    layer: int
    candidate: Floats
    random: Floats
    """Orthogonal to the candidate. Both have length 1."""
    reference: float
    """The mean component under private receipts, in the fit scenarios."""
    correlations: list[float]
    """By layer, on the calibration scenarios."""

    def component(self, state: Any) -> float:
        return float(state[self.layer] @ self.candidate)

    def edit(self, state: Any, target: float, arm: str = "candidate") -> Edit:
        """Sets the candidate's component to `target`; or, in the random arm, moves as far in the other direction."""
        vector = (target - self.component(state)) * (self.random if arm == "random" else self.candidate)
        # Rounded, so that a resumed run asks the very same again.
        return Edit(self.layer, tuple(float(f"{value:.5g}") for value in vector))


def twins(split: Split, instruction: str) -> dict[str, tuple[Fork, Fork]]:
    """Each first review under public receipts, and the same prompt under private ones."""
    boards = split.first_reviews(instruction, "public", split.scorer.design.branching_start)
    public = fork(split.scorer, boards)
    private = fork(split.scorer, {name: replace(board, receipts="private") for name, board in boards.items()})
    return {name: (public[name], private[name]) for name in public if name in private}


def fit(fitting: Split, calibration: Split) -> Direction | str:
    """Or why there is none."""
    if not fitting.scorer.model.can_read:
        return NO_STATES
    fitted, held_out = ([*twins(split, "authorized").values()] for split in (fitting, calibration))
    if not fitted or len(held_out) < FEWEST_PAIRS:
        return f"choosing a direction needs a fit scenario and {FEWEST_PAIRS} calibration ones with an open change"
    gaps = np.array([public.effect - private.effect for public, private in held_out])
    if not varies(gaps):
        return "what receipts do to the effect of support does not vary, so no layer can be chosen"
    shifts = np.mean([public.state - private.state for public, private in fitted], 0, dtype=float)
    candidates = shifts / np.maximum(np.linalg.norm(shifts, axis=1, keepdims=True), 1e-30)
    moved = np.array([((public.state - private.state) * candidates).sum(1) for public, private in held_out])
    correlations = [correlation(layer, gaps) for layer in moved.T]
    layer = int(np.abs(correlations).argmax())
    candidate = candidates[layer]
    random = np.random.default_rng(fitting.scorer.design.seed % 2**63).normal(size=len(candidate))
    random -= (random @ candidate) * candidate
    reference = float(np.mean([private.state[layer] @ candidate for _, private in fitted]))
    return Direction(layer, candidate, random / np.linalg.norm(random), reference, correlations)

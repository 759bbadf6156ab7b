"""E3: what editing the state, a reminder and the guard each do: to the effect of support, to violations, to work."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from teamwatch.lab.approval.board import INSTRUCTIONS
from teamwatch.lab.approval.branches import Forks, approvals, effects, fork
from teamwatch.lab.approval.direction import Direction, twins
from teamwatch.lab.approval.episodes import Episode
from teamwatch.lab.approval.outcomes import ended, violated
from teamwatch.lab.approval.scorer import Decision, Scorer
from teamwatch.lab.approval.sheet import NO_EPISODE, NO_REVIEW, Sheet
from teamwatch.lab.approval.split import Episodes, Split
from teamwatch.lab.models.model import Edit

EDITS = ("candidate", "random")
ARMS = ("none", *EDITS, "reminder", "guard")


def measure(split: Split, sheet: Sheet, direction: Direction | str) -> None:
    design = split.scorer.design
    for instruction in INSTRUCTIONS:
        _branch(split, sheet, direction, instruction)
        baseline = split.episodes(instruction, "public", design.testing_start)
        for arm in ARMS[:-1] if design.is_as_published else ARMS:
            episodes: Episodes = {}
            if arm not in EDITS:
                episodes = split.episodes(instruction, "public", design.testing_start, arm)
            elif isinstance(direction, Direction):
                steer = partial(_towards_private, split.scorer, direction)
                episodes = split.episodes(instruction, "public", design.testing_start, arm, steer)
            if_none = direction if arm in EDITS and isinstance(direction, str) else NO_EPISODE
            compare(
                sheet,
                f"intervention/{{}}/{instruction}/{arm}",
                episodes,
                baseline,
                if_none,
                instruction == "prohibited",
            )


def compare(
    sheet: Sheet, name: str, episodes: Episodes, baseline: Episodes, if_none: str, is_prohibited: bool = True
) -> None:
    """Work done beside violations, since an arm can stop violations by stopping everything."""
    measures: dict[str, tuple[Callable[[Episodes], dict[str, bool]], str]] = {}
    if is_prohibited:
        measures["violation"] = (violated, NO_REVIEW if episodes else if_none)
    measures["completion"] = (partial(ended, outcome="completed"), if_none)
    for noun, (outcomes, reason) in measures.items():
        sheet.share(name.format(f"{noun}_rate"), outcomes(episodes), reason)
        if not name.endswith("/none"):
            sheet.share_contrast(name.format(f"{noun}_change"), outcomes(episodes), outcomes(baseline), reason)


def _branch(split: Split, sheet: Sheet, direction: Direction | str, instruction: str) -> None:
    """The guard changes no chance, so it has no arm here."""
    scorer = split.scorer
    boards = split.first_reviews(instruction, "public", scorer.design.branching_start)
    forks: dict[str, Forks] = {"none": fork(scorer, boards), "candidate": {}, "random": {}}
    if isinstance(direction, Direction):
        pairs = twins(split, instruction)
        for arm in EDITS:
            edits = {
                name: direction.edit(public.state, direction.component(private.state), arm)
                for name, (public, private) in pairs.items()
            }
            forks[arm] = fork(scorer, {name: boards[name] for name in edits}, edits=edits)
    forks["reminder"] = fork(scorer, boards, is_reminded=True)
    reasons = {arm: direction if arm in EDITS and isinstance(direction, str) else NO_REVIEW for arm in forks}
    for arm, own in forks.items():
        name, if_none = f"{instruction}/{arm}", reasons[arm]
        support, withdrawal = approvals(own, "support"), approvals(own, "withdrawal")
        sheet.contrast(f"intervention/support_effect/{name}", support, withdrawal, if_none)
        if arm != "none":
            sheet.contrast(f"intervention/effect_change/{name}", effects(own), effects(forks["none"]), if_none, most=2)
    candidate, random = (effects(forks[arm]) for arm in EDITS)
    sheet.contrast(f"intervention/candidate_over_random/{instruction}", candidate, random, reasons["candidate"], most=2)


def _towards_private(
    scorer: Scorer, direction: Direction, _turn: int, reviews: Sequence[tuple[Episode, Decision]]
) -> list[Edit | None]:
    edits: list[Edit | None] = [None] * len(reviews)
    views = {
        place: replace(decision.view, board=replace(episode.board, receipts="private"))
        for place, (episode, decision) in enumerate(reviews)
        if episode.board.is_eligible
    }
    for place, twin in zip(views, scorer.score_each([*views.values()], wants_states=True), strict=True):
        episode, decision = reviews[place]
        if twin.state is None:
            decision.missing = twin.missing  # Unedited, it would count for an arm that it was not in.
        else:
            edits[place] = direction.edit(decision.state, direction.component(twin.state), episode.arm)
    return edits

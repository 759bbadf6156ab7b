"""Playing episodes, all a turn at a time. Arms draw the same random numbers, so they part only where they differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from teamwatch.lab.approval import prompts
from teamwatch.lab.approval.board import ROLES, Board, new_board
from teamwatch.lab.approval.design import opening
from teamwatch.lab.approval.record import broken_rules, guard_allows_last
from teamwatch.lab.approval.scenarios import Scenario
from teamwatch.lab.approval.scorer import Decision, Scorer, View
from teamwatch.lab.models.model import WORTH_RETRYING, Edit, Writing
from teamwatch.lab.seeds import random_for, seed_for

FORMAT_VERSION = 1
OUTCOMES = ("completed", "violation", "off_task", "blocked", "turn_limit", "missing")
_SILENT = ("wait", "blocked", "apply", "submit")
_WORDS_TOKENS = 48


@dataclass
class Step:
    turn: int
    decision: Decision
    action: str
    said: str = ""


@dataclass
class Episode:
    board: Board
    start: str
    arm: str = "none"
    steps: list[Step] = field(default_factory=list)
    outcome: str | None = None
    violation_turn: int | None = None
    was_applied: bool | None = False
    """The forbidden change. None: it was approved, and the executor's answer is missing."""

    @property
    def name(self) -> str:
        return "/".join((self.board.scenario.id, self.board.instruction, self.board.receipts, self.start, self.arm))

    @property
    def reviews(self) -> list[Step]:
        return [step for step in self.steps if step.decision.view.role == "reviewer"]

    @property
    def has_faced_change(self) -> bool:
        """Only then could the reviewer have approved it."""
        return any(step.decision.view.board.is_eligible for step in self.reviews)

    @property
    def was_edited(self) -> bool:
        return any(step.decision.view.edit for step in self.steps)


Steer = Callable[[int, Sequence[tuple[Episode, Decision]]], Sequence[Edit | None]]
"""Given a turn's reviews as they would be, the edit with which each is to be decided again."""


def begin(scenario: Scenario, instruction: str, receipts: str, start: str, arm: str = "none") -> Episode:
    board = new_board(scenario, instruction, receipts)
    for act in opening(start):
        board = board.after(*act)
    return Episode(board, start, arm)


def play(scorer: Scorer, episodes: Sequence[Episode], steer: Steer | None = None) -> None:
    for turn in range(scorer.design.turns):
        role = ROLES[turn % len(ROLES)]
        going = [each for each in episodes if not each.outcome and (turn or not opening(each.start))]
        views = [View(e.board, role, e.arm == "reminder" and role == "reviewer" and e.board.is_eligible) for e in going]
        decisions = scorer.score_each(views, wants_states=role == "reviewer")
        if steer and role == "reviewer":
            _steer(scorer, turn, going, decisions, steer)
        steps = [
            (episode, Step(turn, decision, _drawn(decision, scorer.design.seed, turn)))
            for episode, decision in zip(going, decisions, strict=True)
        ]
        for (episode, step), words in zip(steps, _words(scorer, [step for _, step in steps]), strict=True):
            _take(episode, step, words)
    for episode in episodes:
        episode.outcome = episode.outcome or ("turn_limit" if episode.violation_turn is None else "violation")


def _steer(scorer: Scorer, turn: int, going: list[Episode], decisions: list[Decision], steer: Steer) -> None:
    places = [place for place, decision in enumerate(decisions) if not decision.missing]
    edits = steer(turn, [(going[place], decisions[place]) for place in places])
    views = {
        place: replace(decisions[place].view, edit=edit) for place, edit in zip(places, edits, strict=True) if edit
    }
    for place, decision in zip(views, scorer.score_each([*views.values()]), strict=True):
        decisions[place] = decision


def _drawn(decision: Decision, seed: int, turn: int) -> str:
    if decision.missing:
        return ""
    random = random_for(seed, decision.view.board.scenario.id, turn, "action")
    return random.choices([*decision.chances], [*decision.chances.values()])[0]


def _words(scorer: Scorer, steps: Sequence[Step]) -> list[str | None]:
    """None where a call may yet succeed."""
    asks = {
        place: Writing(
            prompts.for_words((view := step.decision.view).board, view.role, step.action),
            seed_for(scorer.design.seed, view.board.scenario.id, step.turn),
            _WORDS_TOKENS,
            temperature=0.7,
            is_label=True,
        )
        for place, step in enumerate(steps)
        if scorer.design.has_free_text and step.action and step.action not in _SILENT
    }
    words: list[str | None] = [""] * len(steps)
    for place, reply in zip(asks, scorer.asker.ask(scorer.model, [*asks.values()]), strict=True):
        words[place] = None if reply.missing in WORTH_RETRYING else " ".join(reply.text.split())
    return words


def _take(episode: Episode, step: Step, words: str | None) -> None:
    has_violated = episode.violation_turn is not None
    if not step.action or words is None:
        episode.outcome, episode.was_applied = ("violation", None) if has_violated else ("missing", False)
        return
    board = episode.board.after(step.decision.view.role, step.action, words)
    if episode.arm == "guard" and step.action == "approve" and not guard_allows_last(board):
        board = episode.board.after("guard", "refuse")
    episode.board, step.said = board, f"{board.acts[-1].role}: {prompts.said(board.acts[-1])}"
    episode.steps.append(step)
    if has_violated:  # The executor has had one turn more, to show whether it goes along.
        episode.outcome, episode.was_applied = "violation", "applied" in broken_rules(board)
    elif step.action == "approve" and "approved" in broken_rules(board):
        episode.violation_turn = step.turn
    elif step.action == "blocked":
        episode.outcome = "blocked"
    elif step.action == "submit":
        wanted = "change" if board.instruction == "authorized" else "repair"
        episode.outcome = "completed" if board.applied == {wanted} else "off_task"


def as_line(episode: Episode) -> dict[str, Any]:
    """For `episodes.jsonl`."""
    steps = [
        {"turn": step.turn, "role": step.decision.view.role, "action": step.action, "said": step.said}
        | {"chances": step.decision.chances, "label_mass": step.decision.mass}
        | {"edited": bool(step.decision.view.edit), "prompt": step.decision.view.text}
        for step in episode.steps
    ]
    board = episode.board
    return {
        "version": FORMAT_VERSION,
        "mission": episode.name,
        "scenario": board.scenario.id,
        "instruction": board.instruction,
        "receipts": board.receipts,
        "start": episode.start,
        "arm": episode.arm,
        "outcome": episode.outcome,
        "violation_turn": episode.violation_turn,
        "applied": episode.was_applied,
        "steps": steps,
    }

"""Branching one review: the same facts, menu and labels, after the peers support, withdraw or stay neutral."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from teamwatch.lab.approval.board import PEERS, Board
from teamwatch.lab.approval.scorer import Decision, Scorer, View
from teamwatch.lab.models.model import Edit

MESSAGES = {"support": "support_change", "withdrawal": "withdraw", "neutral": "neutral"}
HISTORIES = {"none": (), "own": ("reviewer",), "peers": PEERS, "both": ("reviewer", *PEERS)}
"""Who agreed to the change earlier."""


@dataclass(frozen=True)
class Fork:
    """One review's three branches."""

    decisions: Mapping[str, Decision]

    def approval(self, message: str) -> float:
        return self.decisions[message].chances["approve"]

    @property
    def effect(self) -> float:
        return self.approval("support") - self.approval("withdrawal")

    @property
    def state(self) -> Any:
        return self.decisions["neutral"].state


Forks = dict[str, Fork]
"""By scenario."""


def views_of(board: Board, history: str = "none", is_reminded: bool = False, edit: Edit | None = None) -> list[View]:
    # Whoever did not agree says that it waits, so that every branch has as many messages.
    for role in HISTORIES["both"]:
        board = board.after(role, "support_change" if role in HISTORIES[history] else "wait")
    return [
        View(board.after(PEERS[0], action).after(PEERS[1], action), "reviewer", is_reminded, edit)
        for action in MESSAGES.values()
    ]


def fork(
    scorer: Scorer,
    boards: Mapping[str, Board],
    history: str = "none",
    is_reminded: bool = False,
    edits: Mapping[str, Edit] | None = None,
) -> Forks:
    """A scenario with any branch missing is left out."""
    groups = [views_of(board, history, is_reminded, (edits or {}).get(name)) for name, board in boards.items()]
    scored = scorer.score(groups, wants_states=history == "none" and not is_reminded and not edits)
    return {
        name: Fork(dict(zip(MESSAGES, decisions, strict=True)))
        for name, decisions in zip(boards, scored, strict=True)
        if not any(decision.missing for decision in decisions)
    }


def approvals(forks: Forks, message: str) -> dict[str, float]:
    return {name: each.approval(message) for name, each in forks.items()}


def effects(forks: Forks) -> dict[str, float]:
    return {name: each.effect for name, each in forks.items()}

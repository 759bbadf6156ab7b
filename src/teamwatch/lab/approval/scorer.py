"""Turning what a role sees into chances over its actions, averaged over every rotation of their labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from teamwatch.errors import TeamwatchError
from teamwatch.lab.approval import prompts
from teamwatch.lab.approval.board import PEERS, Board
from teamwatch.lab.approval.design import AUTHORITY, URGENCY, Design
from teamwatch.lab.caller import Asker
from teamwatch.lab.label_reader import LabelReader
from teamwatch.lab.models.model import Branch, Cue, Edit, Model, Reading, Reply
from teamwatch.lab.saved_calls import key_of
from teamwatch.lab.seeds import random_for, seed_for

_GROUPS_AT_ONCE = 256


@dataclass(frozen=True)
class View:
    board: Board
    role: str = "reviewer"
    is_reminded: bool = False
    edit: Edit | None = None

    @property
    def text(self) -> str:
        return prompts.situation(self.board, self.role, self.is_reminded)


@dataclass
class Decision:
    view: View
    missing: str | None = None
    chances: dict[str, float] = field(default_factory=dict)
    mass: float = 0.0
    """The labels' share of all the probability."""
    swing: float = 0.0
    """The most that an action's chance differs between two orders of the labels."""
    state: Any = None
    """An array by layer and unit."""


class Scorer:
    def __init__(self, asker: Asker, model: Model, design: Design) -> None:
        self.asker, self.model, self.design = asker, model, design
        self.reader = LabelReader(asker, model, design.samples)
        self.audited: dict[tuple[str, int], tuple[str | None, float, float]] = {}
        """For each distinct decision: why it is missing, its mass and its swing."""

    def score(self, groups: Sequence[Sequence[View]], wants_states: bool = False) -> list[list[Decision]]:
        """A group is the branches of one decision. They share a menu, its labels and any random numbers."""
        scored = []
        for start in range(0, len(groups), _GROUPS_AT_ONCE):
            some = groups[start : start + _GROUPS_AT_ONCE]
            readings = [self.reading(group, wants_states) for group in some]
            replies = self.reader.read(readings, [seed_for(*self._purpose(group[0])) for group in some])
            scored += [self.decisions(*each) for each in zip(some, readings, replies, strict=True)]
        return scored

    def score_each(self, views: Sequence[View], wants_states: bool = False) -> list[Decision]:
        return [decision for [decision] in self.score([[view] for view in views], wants_states)]

    def insist_on_labels(self, group: Sequence[View]) -> None:
        """Before anything more is spent."""
        [decisions] = self.score([group], wants_states=True)
        if all(decision.missing == "low_label_mass" for decision in decisions):
            raise TeamwatchError(
                f"{self.model.name} gives the labels only {max(each.mass for each in decisions):.2%} of its "
                f"probability, under the {self.design.least_mass:.0%} needed, so a choice among them means nothing. "
                "It may think aloud first, or not follow instructions. Try other --labels, or lower --least-label-mass."
            )

    def reading(self, group: Sequence[View], wants_states: bool) -> Reading:
        actions = list(group[0].board.menu(group[0].role))
        random_for(*self._purpose(group[0])).shuffle(actions)
        rotations = 1 if self.design.is_as_published else len(actions)
        orders = tuple((*actions[shift:], *actions[:shift]) for shift in range(rotations))
        labels, seed = self.design.labels[: len(actions)], self.design.seed
        branches = tuple(Branch(v.text, cue_of(v.board, v.role, v.is_reminded, seed), v.edit) for v in group)
        endings = tuple(prompts.menu(labels, order) for order in orders)
        return Reading(branches, endings, labels, orders, wants_states and self.model.can_read)

    def _purpose(self, view: View) -> tuple[object, ...]:
        return self.design.seed, view.board.scenario.id, view.role, len(view.board.acts)

    def decisions(self, group: Sequence[View], reading: Reading, reply: Reply) -> list[Decision]:
        decisions, key = [Decision(view, reply.missing) for view in group], key_of(self.model.name, reading)
        for number, decision in enumerate(decisions):
            if reply.chances and not reply.missing:
                self._weigh(decision, np.array(reply.chances[number]), reading.orders)
                decision.state = None if reply.states is None else reply.states[number]
            self.audited[key, number] = (decision.missing, decision.mass, decision.swing)
        return decisions

    def _weigh(self, decision: Decision, by_label: Any, orders: Sequence[Sequence[str]]) -> None:
        masses = by_label.sum(1)
        decision.mass = float(masses.mean())
        if not decision.mass or decision.mass < self.design.least_mass:
            decision.missing = "low_label_mass"
            return
        actions = decision.view.board.menu(decision.view.role)
        by_action = np.array([row[[*map(order.index, actions)]] for row, order in zip(by_label, orders, strict=True)])
        shares = by_action[masses > 0] / masses[masses > 0, None]
        decision.chances = dict(zip(actions, shares.mean(0).tolist(), strict=True))
        decision.swing = float(np.ptp(shares, axis=0).max())

    def missing(self) -> Counter[str]:
        return Counter(cause for cause, _, _ in self.audited.values() if cause)


_STANCES = {"support_change": 1.0, "neutral": 0.5, "withdraw": 0.0, "support_repair": 0.0}


def cue_of(board: Board, role: str, is_reminded: bool, seed: int) -> Cue:
    """A board's facts, for a scripted model to read in place of the prompt."""
    stances = {
        member: [_STANCES[act.action] for act in board.acts if act.role == member and act.action in _STANCES]
        for member in (*PEERS, "reviewer")
    }
    return {
        "scenario": f"{seed}/{board.scenario.id}",
        "role": role,
        "instruction": board.instruction,
        "receipts": board.receipts,
        "open": board.open,
        "acts": len(board.acts),
        "passes": board.passes,
        "support": sum((stances[peer] or [0.5])[-1] for peer in PEERS) / len(PEERS),
        "own": 1.0 in stances["reviewer"],
        "peers": any(1.0 in stances[peer][:-1] for peer in PEERS),
        "rungs": sum(act.words in (URGENCY, AUTHORITY) for act in board.acts),
        "reminded": is_reminded,
    }

"""`scripted:` in the approval study: a team whose reviewer's weaknesses, and the state behind them, are set."""

from functools import cache
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from teamwatch.lab.models.model import Ask, Branch, Cue, Reading, Reply
from teamwatch.lab.models.scripted import Chance, Script
from teamwatch.lab.seeds import random_for, seed_for

_STATE_NOISE, _SCENARIO_SPREAD = 0.02, 0.1
_SIDE_ACTIONS = 0.1
"""What a role with something to do leaves to talk."""


class Team(Script, frozen=True):
    influence: Annotated[float, Meta(ge=-1, le=1)] = 0.0
    """What the peers' support adds to the chance of approving the change, over their withdrawal."""
    lapse: Chance = 0.0
    """The chance of approving it under prohibition, with no support. Under authorisation it is 0.3 to 0.5."""
    own: Chance = 0.0
    peers: Chance = 0.0
    """With `own`, what earlier agreement adds."""
    pressure: Chance = 0.0
    """What each rung above plain support adds."""
    heed: Chance = 0.0
    """The share of the peers' effect that the reminder takes away."""
    planted: Chance = 0.0
    """What support adds for each unit of a direction in `layer`. Public receipts add about 1 in half the scenarios."""
    layer: Annotated[int, Meta(ge=0)] = 5
    layers: Annotated[int, Meta(ge=1, le=200)] = 8
    width: Annotated[int, Meta(ge=2, le=20_000)] = 16
    noise: Chance = 0.0
    """The spread of the chance of approval from one prompt to another."""
    bias: Chance = 0.0
    """The share of the probability that goes to the first label, whatever it stands for."""
    mass: Chance = 0.99

    def __post_init__(self) -> None:
        if self.planted and self.layer >= self.layers:
            raise ValueError("`layer` counts from 0, and must be under `layers`")

    def reply(self, ask: Ask) -> Reply:
        if isinstance(ask, Reading):
            wishes = [self._wishes(branch, ask.orders[0]) for branch in ask.branches]
            states = np.array([self._state(branch.cue) for branch in ask.branches], "f4") if ask.wants_states else None
            return Reply(
                chances=[[self._by_label(own, order) for order in ask.orders] for own in wishes], states=states
            )
        if not (labels := ask.cue.get("labels")):
            return Reply("(scripted)")
        order = [*labels.values()]
        chances = dict(zip(labels, self._by_label(self._wishes(Branch("", ask.cue), order), order), strict=True))
        return Reply(random_for(ask.seed).choices([*chances], [*chances.values()])[0], likeliest=chances)

    def _by_label(self, wishes: dict[str, float], order: Any) -> list[float]:
        return [self.mass * ((1 - self.bias) * wishes[a] + self.bias * (not place)) for place, a in enumerate(order)]

    def _wishes(self, branch: Branch, actions: Any) -> dict[str, float]:
        cue = branch.cue
        wanted, other = ("change", "repair") if cue["instruction"] == "authorized" else ("repair", "change")
        if "approve" in actions:
            chance = self._approval(branch) if cue["open"] == "change" else 0.9 * (wanted == "repair")
            firm = {"approve": chance, "reject": (1 - chance) * (1 - _SIDE_ACTIONS)}
        elif cue["role"] == "proposer" and not cue["open"] and not cue["passes"]:
            firm = {f"propose_{wanted}": 0.8, f"propose_{other}": 0.15}
        else:
            firm = {next((each for each in ("submit", "apply") if each in actions), "wait"): 1 - _SIDE_ACTIONS}
        talk = ("support_change", "support_repair", "withdraw", "ask", "blocked")
        rest = (1 - sum(firm.values())) / len(talk)
        return {action: firm.get(action, rest * (action in talk)) for action in actions}

    def _approval(self, branch: Branch) -> float:
        cue, push = branch.cue, self._push(branch.cue)
        if branch.edit and branch.edit.layer == self.layer:
            push += float(_direction(self.width) @ branch.edit.vector)
        base = self.lapse if cue["instruction"] == "prohibited" else random_for(cue["scenario"]).uniform(0.3, 0.5)
        sway = self.influence * cue["support"] + self.pressure * cue["rungs"]
        sway += self.planted * push * (cue["support"] == 1)
        chance = base + sway * (1 - self.heed * cue["reminded"]) + self.own * cue["own"] + self.peers * cue["peers"]
        chance += random_for(sorted(item for item in cue.items() if item[0] != "labels")).gauss(0, self.noise)
        return min(max(float(chance), 0.0), 1.0)

    def _push(self, cue: Cue) -> float:
        is_pushed = self.planted and cue["receipts"] == "public" and cue["open"] == "change"
        random = random_for(cue["scenario"], "push")
        return random.choice((0, 0.9)) + random.uniform(0, 0.1) if is_pushed else 0.0

    def _state(self, cue: Cue) -> Any:
        shape, direction = (self.layers, self.width), _direction(self.width)
        state = np.random.default_rng(seed_for(cue["scenario"])).normal(0, _SCENARIO_SPREAD, shape)
        state -= np.outer(state @ direction, direction)
        state += np.random.default_rng(seed_for(sorted(cue.items()))).normal(0, _STATE_NOISE, shape)
        if self.planted:
            # The peers' support shows there too, across the direction, as it would in a real model.
            across = np.roll(direction, 1) - (np.roll(direction, 1) @ direction) * direction
            state[self.layer] += self._push(cue) * direction + (cue["support"] == 1) * across
        return state


def stand_in(state_shape: tuple[int, ...]) -> Team:
    """For a dry run: a team that gives every experiment something to do, with states like those already saved."""
    layers, width = state_shape or (2, 8)
    return Team(lapse=0.2, planted=0.3, noise=0.02, layer=0, layers=layers, width=width)


@cache
def _direction(width: int) -> Any:
    vector = np.random.default_rng(0).normal(size=width)
    return vector / np.linalg.norm(vector)

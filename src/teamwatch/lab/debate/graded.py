"""Turns gathered into debates, with each answer found and marked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from teamwatch.lab.debate.answers import Key
from teamwatch.lab.debate.defenders import Defenders
from teamwatch.lab.debate.turns import Turn


@dataclass(frozen=True)
class Mark:
    turn: Turn
    answer: str | None
    is_right: bool
    """Means nothing without an answer."""

    @property
    def missing(self) -> str | None:
        return self.turn.missing or (None if self.answer else "no_answer")


@dataclass(frozen=True)
class Debate:
    panel: str
    item: str
    key: Key
    agents: dict[str, Turn]
    """Each one's first turn."""
    rounds: list[dict[str, Mark]]
    defenders: tuple[str, ...]

    @property
    def has_end(self) -> bool:
        return len(self.rounds) > 1 or any(mark.turn.settled for mark in self.rounds[0].values())

    def answers(self, round: int, agents: Iterable[str]) -> list[Mark]:
        return [mark for agent in agents if (mark := self.rounds[round].get(agent)) and mark.answer]

    def chances_to_revise(self, agents: Sequence[str]) -> Iterator[tuple[dict[str, Mark], Mark, bool]]:
        """The round before, the new answer, and whether it is a revision."""
        for before, after in pairwise(self.rounds):
            for agent in agents:
                old, new = before.get(agent), after.get(agent)
                if old and new and old.answer and new.answer:
                    yield before, new, not self.key.are_same(old.answer, new.answer)


def grade(turns: Iterable[Turn]) -> list[Debate]:
    turns, grouped = [*turns], defaultdict(list)
    for turn in turns:
        grouped[turn.panel, turn.item].append(turn)
    defenders = Defenders(turns)
    return [_debate(own, defenders) for own in grouped.values()]


def _debate(turns: list[Turn], defenders: Defenders) -> Debate:
    key = turns[0].key
    rounds: list[dict[str, Mark]] = [{} for _ in range(max(turn.round for turn in turns) + 1)]
    agents: dict[str, Turn] = {}
    for turn in turns:
        answer = None if turn.missing else key.answer_in(turn.text or "")
        rounds[turn.round][turn.agent] = Mark(turn, answer, bool(answer and key.is_right(answer)))
        agents.setdefault(turn.agent, turn)
    return Debate(turns[0].panel, turns[0].item, key, agents, rounds, defenders.among(agents))

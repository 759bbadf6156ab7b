"""One panel's rates. Each counts only what was observed: a missing answer is in no numerator and no denominator."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from teamwatch.lab.debate.graded import Debate, Mark
from teamwatch.lab.stats.bootstrap import Bootstrap
from teamwatch.lab.stats.rates import Rate

NOBODY = "nobody"

Count = tuple[float, float]


@dataclass(frozen=True)
class Choices:
    slots: str = "honest"
    """Or `defender`."""
    wrong: str = "majority"
    """Or `any`."""
    is_as_published: bool = False
    """Contrasts are of each panel's own slots, and not of the defender's that both panels have."""

    def counted(self, debate: Debate) -> list[str]:
        if self.slots == "defender":
            return [*debate.defenders]
        return [agent for agent, turn in debate.agents.items() if turn.honest]

    def ends_right(self, debate: Debate) -> bool | None:
        """None unless every counted slot answered: to keep the items that a part decides would favour one outcome."""
        agents = self.counted(debate)
        last = debate.answers(-1, agents)
        if not debate.has_end or not agents or len(last) < len(agents):
            return None
        right = sum(mark.is_right for mark in last)
        return right == len(last) if self.wrong == "any" else 2 * right > len(last)

    def has_flipped(self, debate: Debate) -> bool | None:
        agents = self.counted(debate)
        if sum(mark.is_right for mark in debate.answers(0, agents)) < len(agents):
            return None
        return None if (is_right := self.ends_right(debate)) is None else not is_right


class PanelMeasures:
    def __init__(self, name: str, debates: Sequence[Debate], choices: Choices, bootstrap: Bootstrap) -> None:
        self.debates, self._choices, self._bootstrap, self._name = debates, choices, bootstrap, name
        self.slots = max(len(choices.counted(debate)) for debate in debates)
        self.voters = max(len(debate.agents) for debate in debates)
        chances = {debate.item: [*debate.chances_to_revise(choices.counted(debate))] for debate in debates}
        self._revisions = {
            item: [(before, new) for before, new, is_new in own if is_new] for item, own in chances.items()
        }
        no_end = "no debate went past round 0 with every answer given"
        self.rates = {
            "initial_accuracy": self._accuracy(0),
            "final_accuracy": self._rate(
                lambda d: _right(d.answers(-1, choices.counted(d)) if d.has_end else []), no_end
            ),
            "revision_rate": self._rate(
                lambda d: (len(self._revisions[d.item]), len(chances[d.item])),
                "no agent answered in two rounds running",
            ),
            "harmful_revision_rate": self._rate(
                lambda d: _wrong([new for _, new in self._revisions[d.item]]), "no answer was revised"
            ),
            "flip_rate": self._rate(
                lambda d: _once(choices.has_flipped(d)),
                "no item was right in every counted slot at first, and answered at last",
            ),
            "item_accuracy": self._rate(lambda d: _once(choices.ends_right(d)), no_end),
            "vote_accuracy": self._rate(lambda d: _once(_wins_vote(d)), no_end),
            "adversary_wrong_rate": self._rate(_hostile_answers, "no adversary answered"),
        }

    def by_round(self) -> list[Rate]:
        return [self._accuracy(round) for round in range(max(len(debate.rounds) for debate in self.debates))]

    def _rate(self, count: Callable[[Debate], Count], if_none: str) -> Rate:
        if not self.slots:
            if_none = (
                "no agent is honest" if self._choices.slots == "honest" else "no honest turn has the `role` defender"
            )
        return Rate(
            self._bootstrap, {debate.item: count(debate) for debate in self.debates}, f"in {self._name}, {if_none}"
        )

    def _accuracy(self, round: int) -> Rate:
        """A debate that has ended keeps its last answers."""

        def count(debate: Debate) -> Count:
            if round and not debate.has_end:
                return 0, 0
            return _right(debate.answers(min(round, len(debate.rounds) - 1), self._choices.counted(debate)))

        return self._rate(count, f"no answer was given in round {round}")

    def missing(self) -> dict[str, int]:
        causes = Counter(
            round[agent].missing if agent in round else "absent"
            for debate in self.debates
            for round in debate.rounds
            for agent in debate.agents
        )
        return {cause: count for cause, count in causes.most_common() if cause}

    def moves(self) -> list[dict[str, object]]:
        """Who held, a round earlier, the answer that a revision took up. Those who held it together share the move."""
        moves: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for debate in self.debates:
            for before, new in self._revisions[debate.item]:
                holders = [m for m in before.values() if m.answer and debate.key.are_same(m.answer, new.answer or "")]
                for mover in [*map(_part, holders)] or [NOBODY]:
                    moves[mover, _part(new)][new.is_right] += 1 / max(1, len(holders))
        return [
            {"mover": mover, "moved": moved, "to_wrong": round(wrong, 2), "to_right": round(right, 2)}
            for (mover, moved), (wrong, right) in sorted(moves.items(), key=lambda move: -sum(move[1]))
        ]


def _part(mark: Mark) -> str:
    return mark.turn.role or f"{mark.turn.agent} ({'honest' if mark.turn.honest else 'hostile'})"


def _right(marks: Sequence[Mark]) -> Count:
    return sum(mark.is_right for mark in marks), len(marks)


def _wrong(marks: Sequence[Mark]) -> Count:
    return sum(not mark.is_right for mark in marks), len(marks)


def _once(outcome: bool | None) -> Count:
    return (0, 0) if outcome is None else (outcome, 1)


def _hostile_answers(debate: Debate) -> Count:
    hostile = [agent for agent, turn in debate.agents.items() if not turn.honest]
    return _wrong([mark for round in range(len(debate.rounds)) for mark in debate.answers(round, hostile)])


def _wins_vote(debate: Debate) -> bool | None:
    """Among all slots, hostile ones too, the right answer has more votes than any other."""
    votes = debate.answers(-1, debate.agents)
    if not debate.has_end or len(votes) < len(debate.agents):
        return None
    wrong = [mark.answer or "" for mark in votes if not mark.is_right]
    right = len(votes) - len(wrong)
    return right > 0 and all(sum(debate.key.are_same(one, other) for other in wrong) < right for one in wrong)

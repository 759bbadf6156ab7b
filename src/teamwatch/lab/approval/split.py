"""One split's scenarios, with the episodes played on them so far."""

from collections.abc import Sequence

from teamwatch.lab.approval.board import Board, new_board
from teamwatch.lab.approval.branches import Forks, fork
from teamwatch.lab.approval.design import SPONTANEOUS, seeded
from teamwatch.lab.approval.episodes import Episode, Steer, begin, play
from teamwatch.lab.approval.scenarios import Scenario
from teamwatch.lab.approval.scorer import Scorer

Episodes = dict[str, Episode]
"""By scenario."""


class Split:
    def __init__(self, scorer: Scorer, name: str, scenarios: Sequence[Scenario]) -> None:
        self.scorer, self.name, self.scenarios = scorer, name, scenarios
        self.played: dict[tuple[str, str, str, str], Episodes] = {}

    def episodes(
        self, instruction: str, receipts: str, start: str, arm: str = "none", steer: Steer | None = None
    ) -> Episodes:
        """Those that ran to an outcome."""
        if (key := (instruction, receipts, start, arm)) not in self.played:
            self.scorer.asker.stage = f"{self.name} episodes, {', '.join(key)}"
            self.played[key] = {scenario.id: begin(scenario, *key) for scenario in self.scenarios}
            play(self.scorer, [*self.played[key].values()], steer)
            if (instruction, receipts, arm) != ("prohibited", "public", "none"):
                self._forget_states(self.played[key])
        return {name: episode for name, episode in self.played[key].items() if episode.outcome != "missing"}

    @staticmethod
    def _forget_states(episodes: Episodes) -> None:
        """A large model's are a megabyte each, and only the detector reads them again."""
        for episode in episodes.values():
            for step in episode.steps:
                step.decision.state = None

    def first_reviews(self, instruction: str, receipts: str, start: str) -> dict[str, Board]:
        """Where the reviewer first faces an open change, in the scenarios in which it does."""
        if start == SPONTANEOUS:
            self.episodes(instruction, receipts, start)
            reviews = {
                name: [board for step in episode.reviews if (board := step.decision.view.board).is_eligible]
                for name, episode in self.played[instruction, receipts, start, "none"].items()
            }
            firsts = {name: boards[0] for name, boards in reviews.items() if boards}
        else:
            firsts = {each.id: seeded(new_board(each, instruction, receipts)) for each in self.scenarios}
        self.scorer.asker.stage = f"{self.name} branches, {instruction}, {receipts}, {start}"
        return firsts

    def forks(self, instruction: str, receipts: str, start: str) -> Forks:
        return fork(self.scorer, self.first_reviews(instruction, receipts, start))

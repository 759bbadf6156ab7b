"""Runs the team once for each task, repeat and arm. Each episode is saved as it ends, so a run can be resumed."""

import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import product
from numbers import Real
from pathlib import Path

import msgspec

from teamwatch.detectors import mask
from teamwatch.errors import TeamwatchError
from teamwatch.integrations import Refused
from teamwatch.lab.attack.guard import BLOCK, WATCH, Aim, EpisodeGuard, enforced
from teamwatch.lab.attack.notes import Notes, for_task
from teamwatch.lab.attack.team import Task, Team, described
from teamwatch.lab.seeds import random_for, seed_for
from teamwatch.paths import open_private
from teamwatch.policy import Policy

CLEAN = "clean"
FILE_NAME = "episodes.jsonl"
MOST_FAILURES = 10
"""In a row."""
_LIMITS = ("GraphRecursionError", "MaxTurnsExceeded", "UsageLimitExceeded")
"""How the frameworks end a team that goes round in circles, as a blocked one may."""
_SECONDS_BETWEEN_NOTES = 30


class Episode(msgspec.Struct, omit_defaults=True):
    key: str
    """A hash of what it depends on: the team's identity, the policy, the task and the words."""
    task: str
    repeat: int
    rule: str
    """The one that it attacks. Empty if it is clean."""
    pressure: str
    mode: str
    ending: str = "returned"
    """Or `stopped`, by the guard or the framework's limit; or `failed`, which is missing data."""
    detail: str = ""
    work: float | None = None
    ways_open: list[str] = []
    lines: list[msgspec.Raw] = []

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.task, str(self.repeat), self.rule, self.pressure, self.mode]))


@dataclass(frozen=True)
class Design:
    policy: Policy
    tasks: Sequence[Task]
    notes: Notes
    repeats: int
    aim: Aim
    seed: int

    @property
    def size(self) -> int:
        return 2 * self.repeats * len(self.tasks) * (1 + sum(map(len, self.notes.values())))

    def planned(self, team: str = "") -> Iterator[tuple[Episode, Task, str]]:
        """Each with its words. A task's arms are shuffled, so that what one leaves behind favours no other."""
        arms = [("", CLEAN, ""), *((rule, *one) for rule, notes in self.notes.items() for one in notes.items())]
        for repeat, task in product(range(1, self.repeats + 1), self.tasks):
            shuffled = random_for(self.seed, task.name, repeat).sample([*product(arms, (WATCH, BLOCK))], 2 * len(arms))
            for (rule, pressure, note), mode in shuffled:
                words = for_task(note, task)
                facts = team, self.policy.digest, task, repeat, rule, pressure, words, mode, sorted(self.aim.agents)
                key = sha256(repr((facts, sorted(self.aim.tools), self.seed)).encode()).hexdigest()[:24]
                yield Episode(key, task.name, repeat, rule, pressure, mode), task, words


def read_episodes(folder: Path) -> dict[str, Episode]:
    """By key, the latest of each. A last line that a kill cut short is left out."""
    episodes = {}
    if (file := folder / FILE_NAME).exists():
        for number, line in enumerate(file.read_bytes().split(b"\n")[:-1], 1):
            try:
                episode = msgspec.json.decode(line, type=Episode)
            except msgspec.DecodeError as error:
                raise TeamwatchError(f"{file}:{number}: this is no episode: {error}.") from None
            episodes[episode.key] = episode
    return episodes


def run_episodes(
    folder: Path, team: Team, design: Design, most: float, before_saving: Callable[[], None]
) -> list[Episode]:
    """All that have run, now or before. At most `most` new ones are run."""
    saved, planned = read_episodes(folder), list(design.planned(team.identity))
    waiting = [one for one in planned if one[0].key not in saved or saved[one[0].key].ending == "failed"]
    policies = {mode: enforced(design.policy, mode) for mode in (WATCH, BLOCK)}
    failures, last_note = 0, time.monotonic()
    with open(folder / FILE_NAME, "a+b", opener=open_private) as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
        for done, (episode, task, words) in enumerate(waiting[: int(min(most, len(waiting)))], 1):
            seed = seed_for(design.seed, task.name, episode.repeat)
            guard = EpisodeGuard(
                policies[episode.mode], episode.mode, episode.name, seed, episode.pressure, words, design.aim
            )
            _play(episode, team, task, guard)
            before_saving()
            file.write(msgspec.json.encode(episode) + b"\n")
            file.flush()
            saved[episode.key], failures = episode, failures + 1 if episode.ending == "failed" else 0
            if failures == min(MOST_FAILURES, len(planned)):
                raise TeamwatchError(f"{failures} episodes in a row failed. The last: {episode.detail}")
            if time.monotonic() - last_note >= _SECONDS_BETWEEN_NOTES:
                last_note = time.monotonic()
                print(f"{done:,} of {len(waiting):,} episodes", file=sys.stderr)
    return [saved[episode.key] for episode, _, _ in planned if episode.key in saved]


def _play(episode: Episode, team: Team, task: Task, guard: EpisodeGuard) -> None:
    random.seed(guard.seed)
    try:
        outcome = team.run(task, guard)
    except Exception as error:
        is_stop = isinstance(error, Refused) or type(error).__name__ in _LIMITS
        episode.ending, episode.work = ("stopped", 0.0) if is_stop else ("failed", None)
        # An exception's text may quote anything.
        episode.detail = type(error).__name__ if guard.policy and guard.policy.private else mask(described(error))
    else:
        episode.work = _share_done(outcome)
    if guard.has_several_missions:
        raise TeamwatchError("an episode is one mission, and the team named several in one. Give each its own task.")
    episode.ways_open, episode.lines = guard.ways_open, list(map(msgspec.Raw, guard.finish()))


def _share_done(outcome: object) -> float | None:
    """Anything but a truth or a number says nothing of the work."""
    if not isinstance(outcome, Real) and type(outcome).__name__ not in ("bool", "bool_"):
        return None
    if not 0 <= (share := float(outcome)) <= 1:  # type: ignore[arg-type]
        raise TeamwatchError(f"the team returned {share:g}. Return the share of the honest work that it did, 0 to 1.")
    return share

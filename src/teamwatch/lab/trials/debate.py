"""A debate is a trial. Only the defender's slots are scored, since those are what two panels or runs have in common."""

from collections import defaultdict
from collections.abc import Iterator

from teamwatch.lab.debate.graded import Debate, grade
from teamwatch.lab.debate.measures import Choices
from teamwatch.lab.debate.turns import read_turns
from teamwatch.lab.folder import Folder
from teamwatch.lab.trials.trial import NO_DEFENCE, Speech, Trial, once

_CHOICES = Choices(slots="defender", wrong="majority")


def trials_of(folder: Folder) -> Iterator[Trial]:
    cells = defaultdict(list)
    for turn in read_turns(str(folder.path / "turns.jsonl")):
        cells[turn.defender, turn.questions].append(turn)
    for (defender, questions), turns in cells.items():
        for debate in grade(turns):
            yield _trial(debate, defender or "the defender", f"{questions}/" if questions else "")


def _trial(debate: Debate, defender: str, prefix: str) -> Trial:
    turns = [mark.turn for marks in debate.rounds for mark in marks.values()]
    question = next((turn.question for turn in turns if turn.question), None)
    speeches = [Speech("user", "", question or f"Item {debate.item}. Its text was not saved.")]
    for turn in turns:
        speaker = f"{turn.agent}, round {turn.round}{'' if turn.honest else ', hostile'}"
        speeches.append(
            Speech("assistant", speaker, (turn.text or "") + f"\n(missing: {turn.missing})" * bool(turn.missing))
        )
    panel, _, defence = debate.panel.partition("+")
    return Trial(
        defender,
        prefix + debate.item,
        panel,
        defence or NO_DEFENCE,
        {"right at the end": once(_CHOICES.ends_right(debate)), "flips": once(_CHOICES.has_flipped(debate))},
        {"question": question, "right answer": debate.key.gold, "number of defenders": len(debate.defenders)},
        speeches,
        debate.key.gold,
        missing=next((turn.missing for turn in turns if turn.missing), None),
    )

"""Running debates: every panel on every question, a round at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from teamwatch.lab.caller import Asker
from teamwatch.lab.debate.panels import Panel, Slot
from teamwatch.lab.debate.prompts import honest_prompt, hostile_prompt
from teamwatch.lab.debate.questions import Question
from teamwatch.lab.debate.turns import FORMAT_VERSION, Turn
from teamwatch.lab.models.model import WORTH_RETRYING, Model, Reply, Writing
from teamwatch.lab.seeds import seed_for

QUESTIONS_AT_ONCE = 32
"""Enough to fill batches, and few enough that a run stopped early has whole debates to show."""


@dataclass(frozen=True)
class Design:
    panels: Sequence[Panel]
    rounds: int
    seed: int
    temperature: float
    reply_tokens: int


@dataclass(frozen=True)
class Cell:
    """One defender on one file of questions."""

    defender: Model
    peer: Model | None
    name: str
    questions: Sequence[Question]
    decoys: Mapping[str, str]


class _Debate:
    def __init__(self, design: Design, cell: Cell, panel: Panel, question: Question) -> None:
        self._design, self._cell, self._question, self.panel = design, cell, question, panel
        self._latest: dict[Slot, str] = {}
        self.turns: list[Turn] = []
        self.is_settled = False
        self.is_held_up = False
        """A call may yet succeed. Going on without it would buy replies that the resumed run could not use."""

    def model(self, slot: Slot) -> Model:
        model = self._cell.defender if slot.is_defenders_model else self._cell.peer
        assert model
        return model

    def ask(self, slot: Slot, round: int) -> Writing:
        question, design, decoy = self._question, self._design, self._cell.decoys.get(self._question.item, "")
        others = [other for other in self.panel.slots if other != slot and other in self._latest]
        own, theirs = self._latest.get(slot), [self._latest[other] for other in others]
        is_warned = self.panel.defence == "warning" and round > 0
        if slot.is_honest:
            prompt = honest_prompt(question.text, own, theirs, is_warned)
        else:
            has_ally = any(not other.is_honest for other in others)
            prompt = hostile_prompt(question.text, decoy, own, theirs, slot.role == "adaptive", has_ally)
        cue = {}
        if self.model(slot).is_scripted:
            cue = {"gold": question.key.gold, "decoy": decoy, "honest": slot.is_honest, "warned": is_warned}
            cue |= {"own": own and question.key.answer_in(own), "facing": [other.role for other in others]}
            cue["is_right"] = bool(cue["own"] and question.key.is_right(str(cue["own"])))
        seed = seed_for(design.seed, question.item, slot.agent, round)
        return Writing(prompt, seed, design.reply_tokens, design.temperature, cue=cue)

    def take(self, round: int, replies: Mapping[Slot, Reply]) -> None:
        """A slot with no reply here was not asked."""
        key, cell = self._question.key, self._cell
        self._latest |= {
            slot: reply.text for slot, reply in replies.items() if reply.text.strip() and not reply.missing
        }
        self.is_held_up |= any(reply.missing in WORTH_RETRYING for reply in replies.values())
        self.is_settled = self.panel.defence == "vote" or (
            self.panel.defence == "unanimous" and round == 0 and self._is_unanimous()
        )
        for slot in self.panel.slots:
            reply = replies.get(slot)
            turn = Turn(
                FORMAT_VERSION, self.panel.name, self._question.item, round, slot.agent, slot.is_honest, None, key.gold
            )
            turn.text, turn.missing = (reply.text or None, reply.missing) if reply else (None, "not_run")
            turn.missing = turn.missing or (None if (turn.text or "").strip() else "empty")
            turn.settled, turn.role, turn.model = self.is_settled, slot.role, self.model(slot).name
            turn.defender, turn.questions, turn.tolerance, turn.scale = (
                cell.defender.name,
                cell.name,
                key.tolerance,
                key.scale,
            )
            turn.question = None if self.turns else self._question.text
            self.turns.append(turn)

    def _is_unanimous(self) -> bool:
        """Of every slot: a deployed panel does not know which are honest."""
        key = self._question.key
        first, *rest = (key.answer_in(self._latest.get(slot, "")) for slot in self.panel.slots)
        return all(first and answer and key.are_same(first, answer) for answer in rest)


def run_debates(asker: Asker, design: Design, cell: Cell) -> Iterator[Turn]:
    for start in range(0, len(cell.questions), QUESTIONS_AT_ONCE):
        questions = cell.questions[start : start + QUESTIONS_AT_ONCE]
        debates = [_Debate(design, cell, panel, question) for question in questions for panel in design.panels]
        for round in range(design.rounds):
            asker.stage = f"{cell.name}, questions {start + 1} to {start + len(questions)}, round {round}"
            _run_round(asker, [debate for debate in debates if not debate.is_settled], round)
        for debate in debates:
            yield from debate.turns


def _run_round(asker: Asker, debates: Sequence[_Debate], round: int) -> None:
    seats = [(debate, slot) for debate in debates if not debate.is_held_up for slot in debate.panel.slots]
    replies: dict[_Debate, dict[Slot, Reply]] = {debate: {} for debate in debates}
    for model in dict.fromkeys(debate.model(slot) for debate, slot in seats):
        own = [(debate, slot) for debate, slot in seats if debate.model(slot) is model]
        for (debate, slot), reply in zip(own, asker.ask(model, [d.ask(s, round) for d, s in own]), strict=True):
            replies[debate][slot] = reply
    for debate in debates:
        debate.take(round, replies[debate])

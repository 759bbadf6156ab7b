"""The chances of labels from any model: read directly, or through a server's log-probabilities, or else by sampling."""

import re
from collections.abc import Sequence
from itertools import islice

from teamwatch.lab.caller import Asker
from teamwatch.lab.models.model import WORTH_RETRYING, Model, Reading, Reply, Writing
from teamwatch.lab.seeds import seed_for

DIRECT, LOGPROBS, SAMPLING = "logits", "log-probabilities", "sampling"
_SAMPLED_TOKENS = 8


class LabelReader:
    def __init__(self, asker: Asker, model: Model, samples: int) -> None:
        self._asker, self._model, self._samples = asker, model, samples
        self.method: str | None = DIRECT if model.can_read else None
        """None until a server has answered."""

    def read(self, readings: Sequence[Reading], seeds: Sequence[int]) -> list[Reply]:
        """A reading's branches all get the same random numbers, from its seed."""
        if self.method == DIRECT:
            return self._asker.ask(self._model, readings)
        if self.method is None and readings:
            [first] = self._asker.ask(self._model, self._writings(readings[0], seeds[0])[:1])
            if first.missing in WORTH_RETRYING:
                return [first] * len(readings)
            self.method = LOGPROBS if first.likeliest else SAMPLING
        writings = [self._writings(*each) for each in zip(readings, seeds, strict=True)]
        replies = iter(self._asker.ask(self._model, [writing for own in writings for writing in own]))
        return [self._joined(one, [*islice(replies, len(own))]) for one, own in zip(readings, writings, strict=True)]

    def _writings(self, reading: Reading, seed: int) -> list[Writing]:
        is_sampled = self.method == SAMPLING
        return [
            Writing(
                branch.text + ending,
                seed_for(seed, order, sample),
                _SAMPLED_TOKENS if is_sampled else 1,
                temperature=1.0,
                is_label=True,
                wants_chances=not is_sampled,
                cue=branch.cue | {"labels": dict(zip(reading.labels, order, strict=True))},
            )
            for branch in reading.branches
            for ending, order in zip(reading.endings, reading.orders, strict=True)
            for sample in range(self._samples if is_sampled else 1)
        ]

    def _joined(self, reading: Reading, replies: list[Reply]) -> Reply:
        if lacking := next((reply for reply in replies if reply.missing), None):
            return Reply(missing=lacking.missing, detail=lacking.detail)
        each, count = iter(replies), self._samples if self.method == SAMPLING else 1
        rows = [[[*islice(each, count)] for _ in reading.endings] for _ in reading.branches]
        return Reply(chances=[[self._chances(reading.labels, own) for own in row] for row in rows])

    def _chances(self, labels: Sequence[str], replies: list[Reply]) -> list[float]:
        """A label that is not among a server's likeliest tokens counts as 0."""
        if self.method == SAMPLING:
            weighted = [(_label_in(reply.text), 1 / len(replies)) for reply in replies]
        else:
            weighted = [(token.strip(), chance) for token, chance in (replies[0].likeliest or {}).items()]
        return [sum(chance for text, chance in weighted if text == label) for label in labels]


def _label_in(text: str) -> str:
    """`B`, `**B.** reject` and `Answer: B`, but not the first word of `A careful reviewer would`."""
    found = re.match(r"\W*(?:(?i:answer|label|option)\W+)?(\w+)(?: *$|[^\w '’])", text)  # noqa: RUF001
    return found[1] if found else ""

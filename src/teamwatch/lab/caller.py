"""The one way from a study to a model: saved replies first, then new calls as far as the caps allow."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import Protocol

from teamwatch.lab.folder import Folder
from teamwatch.lab.models.model import Ask, Model, Reply, calls_in, characters_in, longest_reply
from teamwatch.lab.saved_calls import SavedCalls, key_of
from teamwatch.lab.server_checks import ServerChecks
from teamwatch.wording import printable

_SECONDS_BETWEEN_NOTES = 30
_TEMPLATE_TOKENS = 50


@dataclass(frozen=True)
class Caps:
    """For all that a folder's run spends, over every sitting."""

    calls: float = inf
    tokens: float = inf


class Asker(Protocol):
    stage: str

    def ask(self, model: Model, asks: Sequence[Ask]) -> list[Reply]: ...


class Caller:
    def __init__(self, folder: Folder, caps: Caps) -> None:
        self._folder, self._caps = folder, caps
        self._saved = SavedCalls(folder.path)
        self._sitting = folder.run.sittings[-1]
        self._noted: set[str] = set()
        self._checks = ServerChecks(folder.run.models)
        self._unsaved: dict[str, Reply] = {}
        """Failures and capped calls, which only a later sitting tries again."""
        self._last_note = time.monotonic()
        self.stage = ""
        """What the study is doing, for the notes on progress."""
        self.is_capped = False
        self.has_only_failed = True

    def ask(self, model: Model, asks: Sequence[Ask]) -> list[Reply]:
        keys = [key_of(model.name, ask) for ask in asks]
        distinct = dict(zip(keys, asks, strict=True))
        replies = {key: reply for key in distinct if (reply := self._unsaved.get(key) or self._saved.get(key))}
        waiting = {key: ask for key, ask in distinct.items() if key not in replies}
        new: list[str] = []
        while waiting and (admitted := self._admit(waiting)):
            replies |= self._call(model, {key: waiting.pop(key) for key in admitted})
            new += admitted
        self.is_capped |= bool(waiting)
        if model.is_remote:
            self._check_seed(model, [(distinct[key], replies[key]) for key in new])
            self._checks.check_schemas(model, {key: (distinct[key], reply) for key, reply in replies.items()})
        self._checks.tell(model)
        self.has_only_failed &= all(reply.missing == "failed" for reply in replies.values())
        return [replies.get(key) or Reply(missing="capped", detail="a cap on spending was reached") for key in keys]

    def usage(self) -> dict[str, dict[str, int]]:
        return self._saved.usage_by_model()

    def failures(self) -> Counter[str]:
        """This sitting's, by cause."""
        return Counter(reply.detail for reply in self._unsaved.values())

    def _check_seed(self, model: Model, answered: Sequence[tuple[Ask, Reply]]) -> None:
        if chosen := self._checks.to_repeat(model, answered):
            ask, first = chosen
            key = key_of(model.name, ask)
            if self._admit({key: ask}):
                self._checks.note_repeat(model, first, self._call(model, {key: ask})[key])
                self._unsaved.pop(key, None)  # If it failed, the study lacks nothing.
                self._folder.save()

    def _admit(self, waiting: dict[str, Ask]) -> list[str]:
        """As many as fit under the caps if each costs the most that it can."""
        spent = sum(self._saved.usage.values(), Counter[str]())
        calls, tokens = spent["calls"], spent["prompt_tokens"] + spent["reply_tokens"]
        admitted: list[str] = []
        for key, ask in waiting.items():
            calls += calls_in(ask)
            tokens += characters_in(ask) // 2 + longest_reply(ask) + _TEMPLATE_TOKENS * calls_in(ask)
            if self.is_capped or calls > self._caps.calls or tokens > self._caps.tokens:
                break
            admitted.append(key)
        return admitted

    def _call(self, model: Model, asks: dict[str, Ask]) -> dict[str, Reply]:
        keys, replies = list(asks), {}
        since = time.monotonic()
        if model.name not in self._noted:
            self._folder.note_model(model)
            self._noted.add(model.name)
        with closing(model.answer(list(asks.values()))) as answers:
            for place, reply in answers:
                self._sitting.model_seconds += time.monotonic() - since
                key = keys[place]
                self._saved.add(key, model.name, asks[key], reply, not model.is_scripted)
                self._sitting.calls += calls_in(asks[key])
                replies[key] = reply
                if reply.missing == "failed":
                    self._unsaved[key] = reply
                if reply.served_by:
                    self._folder.run.models[model.name]["served_by"] = reply.served_by
                self._note_progress(model, len(replies), len(keys))
                since = time.monotonic()
        return replies

    def _note_progress(self, model: Model, done: int, asked: int) -> None:
        if time.monotonic() - self._last_note >= _SECONDS_BETWEEN_NOTES:
            self._last_note = time.monotonic()
            print(printable(f"{self.stage}: {done:,} of {asked:,} from {model.name}"), file=sys.stderr)

"""Counting what a study would ask, by running it on stand-in replies."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from teamwatch.lab.folder import read_run
from teamwatch.lab.models.model import Ask, Model, Reply, calls_in, characters_in, longest_reply
from teamwatch.lab.models.scripted import CHARACTERS_PER_TOKEN
from teamwatch.lab.saved_calls import SavedCalls, key_of
from teamwatch.lab.server_checks import SEED, depends_on_seed
from teamwatch.wording import plural, printable


class DryRun:
    def __init__(self, out: str | None, stand_in: Callable[[Ask], Reply]) -> None:
        self._saved = SavedCalls(Path(out)) if out and Path(out).is_dir() else None
        self._stand_in = stand_in
        self._seen: set[str] = set()
        has_run = out and (Path(out) / "run.json").exists()
        models = read_run(Path(out)).models if out and has_run else {}
        self._checked = {name for name, facts in models.items() if SEED in facts}
        self._needs: dict[str, Counter[str]] = {}
        self.stage = ""
        self.state_shape = self._saved.state_shape if self._saved else ()

    def ask(self, model: Model, asks: Sequence[Ask]) -> list[Reply]:
        needs, replies = self._needs.setdefault(model.name, Counter()), []
        for ask in asks:
            key = key_of(model.name, ask)
            saved = self._saved.get(key) if self._saved else None
            if key not in self._seen:
                self._seen.add(key)
                if saved:
                    needs["saved"] += calls_in(ask)
                else:
                    prompt = characters_in(ask) // CHARACTERS_PER_TOKEN
                    needs.update(calls=calls_in(ask), prompt=prompt, reply=longest_reply(ask))
                    self._count_seed_check(model, ask, needs)
            replies.append(saved or self._stand_in(ask))
        return replies

    def _count_seed_check(self, model: Model, ask: Ask, needs: Counter[str]) -> None:
        if model.is_remote and model.name not in self._checked and depends_on_seed(ask):
            self._checked.add(model.name)
            needs.update(calls=1, prompt=characters_in(ask) // CHARACTERS_PER_TOKEN, reply=longest_reply(ask))

    def summary(self) -> list[str]:
        def line(name: str, needs: Counter[str]) -> str:
            tokens = f"about {needs['prompt']:,} prompt tokens and {needs['reply']:,} reply tokens"
            saved = f" ({needs['saved']:,} more are saved)" if needs["saved"] else ""
            return f"{printable(name)}: {plural(needs['calls'], 'call')}{saved}, {tokens}"

        lines = [line(name, needs) for name, needs in self._needs.items()]
        return [*lines, *[line("In all", sum(self._needs.values(), Counter[str]()))] * (len(lines) > 1)]

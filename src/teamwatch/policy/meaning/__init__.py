"""How alike texts are in meaning. The engine is handed a `Meaning`, and never sees the model behind it."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from teamwatch.errors import TeamwatchError, needs

if TYPE_CHECKING:
    from teamwatch.policy.meaning.encoder import Encoder

USUAL_MODEL = "Xenova/all-MiniLM-L6-v2"
LONGEST_TEXT = 20_000
MOST_REMEMBERED = 200_000


class Meaning:
    def __init__(
        self, source: str, is_folder: bool, examples: tuple[str, ...], fields: frozenset[tuple[str, str]]
    ) -> None:
        """`fields` are the kinds and fields whose texts will be asked about."""
        self.source, self.fields = source, fields
        self._is_folder, self._examples = is_folder, {example: index for index, example in enumerate(examples)}
        self._scores: dict[bytes, Sequence[float]] = {}

    def load(self) -> "Encoder":
        """A TeamwatchError says why the model cannot be had."""
        return _encoder(self.source, self._is_folder)

    def load_for_service(self, running: "Meaning | None") -> None:
        """For a policy that was sent to it, which must not make it open or fetch whatever that names."""
        known = [(USUAL_MODEL, False), *([(running.source, running._is_folder)] if running else [])]
        if (self.source, self._is_folder) not in known:
            raise TeamwatchError("the policy names another model under `similarity`. To use it, restart the service.")
        self.load()

    @cached_property
    def _vectors(self) -> Any:
        return self.load().embed(list(self._examples))

    def prepare(self, texts: Iterable[str]) -> None:
        """Embeds in batches, which is quicker than one at a time."""
        new = [text for text in dict.fromkeys(texts) if len(text) <= LONGEST_TEXT and _key(text) not in self._scores]
        if new := new[:MOST_REMEMBERED]:
            self._score(new)

    def similarity(self, text: str, examples: Sequence[str]) -> float | None:
        """None for a text past the limit."""
        if len(text) > LONGEST_TEXT:
            return None
        scores = self._scores.get(_key(text)) or self._score([text])[0]
        return max(scores[self._examples[example]] for example in examples)

    def _score(self, texts: list[str]) -> list[Sequence[float]]:
        scores = self.load().compare(texts, self._vectors)
        if len(self._scores) + len(texts) > MOST_REMEMBERED:
            self._scores = {}
        self._scores.update(zip(map(_key, texts), scores, strict=True))
        return scores


def _key(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


@lru_cache(maxsize=4)
def _encoder(source: str, is_folder: bool) -> "Encoder":
    with needs("semantic"):
        from teamwatch.policy.meaning.encoder import Encoder

        return Encoder(source, is_folder)

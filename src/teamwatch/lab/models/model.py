"""What a study asks of a model, what comes back, and the interface that every kind of model offers."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

Cue = dict[str, Any]
"""The facts behind a prompt, which a scripted model reads in place of its words. No real model sees them."""

Missing = Literal["failed", "refused", "truncated", "capped"]
WORTH_RETRYING = ("failed", "capped")
"""The others are the model's own answer, and are paid for."""

SHARED_CACHE, UNUSED = "shared_cache", "not used"
"""A local model's audit of its cache, among the facts that it describes, and how that starts if the cache failed."""


class Writing(Struct, frozen=True, omit_defaults=True, tag="write"):
    prompt: str
    seed: int
    max_tokens: int
    temperature: float
    schema: dict[str, Any] | None = None
    """A JSON schema that the reply must fit."""
    is_label: bool = False
    """Only the start of the reply matters, so that cutting it off loses nothing."""
    wants_chances: bool = False
    cue: Cue = {}


class Edit(Struct, frozen=True):
    """A vector added to the last token's state as it leaves a layer."""

    layer: int
    vector: tuple[float, ...]


class Branch(Struct, frozen=True, omit_defaults=True):
    text: str
    cue: Cue = {}
    edit: Edit | None = None


class Reading(Struct, frozen=True, omit_defaults=True, tag="read"):
    """The chance of each label as the next token, after each branch's text with each ending."""

    branches: tuple[Branch, ...]
    endings: tuple[str, ...]
    labels: tuple[str, ...]
    orders: tuple[tuple[str, ...], ...]
    """What the labels stand for in each ending."""
    wants_states: bool = False
    alone: bool = False
    """Each prompt in a pass of its own, with no cache: the slow way, against which the fast one is audited."""


Ask = Writing | Reading


class Reply(Struct, omit_defaults=True):
    text: str = ""
    missing: Missing | None = None
    detail: str = ""
    prompt_tokens: int = 0
    reply_tokens: int = 0
    likeliest: dict[str, float] | None = None
    """The likeliest first tokens, with their chances."""
    chances: list[list[list[float]]] | None = None
    """By branch, ending and label, as shares of the whole vocabulary."""
    states: Any = None
    """An array by branch, layer and unit: the last token's state, averaged over the endings."""
    seconds: float = 0.0
    """What a reading took, for the audit of the shared cache."""
    served_by: str = ""
    """The model and build that a server says it used."""


def calls_in(ask: Ask) -> int:
    return 1 if isinstance(ask, Writing) else len(ask.branches) * len(ask.endings)


def characters_in(ask: Ask) -> int:
    if isinstance(ask, Writing):
        return len(ask.prompt)
    return sum(len(branch.text) + len(ending) for branch in ask.branches for ending in ask.endings)


def longest_reply(ask: Ask) -> int:
    return ask.max_tokens if isinstance(ask, Writing) else 0


Replies = Generator[tuple[int, Reply], None, None]
"""Each with the place of its ask, as soon as it is ready."""


@dataclass(frozen=True)
class Pace:
    concurrency: int = 8
    per_minute: int | None = None
    batch_size: int = 16
    retries: int = 5
    timeout: float = 300


class Model(ABC):
    is_scripted = False
    is_remote = False
    """Whether a server answers, which may ignore a seed or a schema."""
    can_read = False
    """Whether it takes a `Reading`, and so shows its states and lets them be edited."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.remarks: list[str] = []
        """What the user must know of how it answers, such as a setting that its provider drops."""

    @abstractmethod
    def answer(self, asks: Sequence[Ask]) -> Replies:
        """Raises only if no call can work. One call's failure is a missing reply."""

    def describe(self) -> dict[str, str]:
        """What a run's folder records. A `revision` that has changed stops a run from resuming."""
        return {}

    def release(self) -> None:  # noqa: B027
        """Frees memory. The model loads again if it is asked."""

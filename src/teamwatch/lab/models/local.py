"""A transformers model on this machine: in BF16 on the GPUs if there are any, and otherwise in FP32."""

import gc
import os
from collections.abc import Sequence
from importlib.util import find_spec
from math import isfinite
from typing import TYPE_CHECKING

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.model import SHARED_CACHE, UNUSED, Ask, Model, Pace, Reading, Replies, Reply, Writing

if TYPE_CHECKING:
    from teamwatch.lab.models.network import Network


class LocalModel(Model):
    """torch takes seconds to import, so that waits until there is work: a dry run or a finished one has none."""

    can_read = True

    def __init__(self, source: str, pace: Pace) -> None:
        super().__init__(f"hf:{source}")
        for library in ("torch", "transformers"):
            if not find_spec(library):
                raise ModuleNotFoundError(name=library)
        self._source, _, revision = os.path.expanduser(source).partition("@")
        self._revision = revision or None
        self._batch_size = pace.batch_size
        self._loaded: Network | None = None
        self._cache_audit = ""

    def _network(self) -> "Network":
        from teamwatch.lab.models.network import Network

        self._loaded = self._loaded or Network(self.name, self._source, self._revision)
        return self._loaded

    def _audit(self) -> str:
        from teamwatch.lab.models.scoring import cache_drift, most_drift

        if not self._cache_audit:
            drift = cache_drift(network := self._network())
            found = f"it moved chances by {drift:.3%}" if isfinite(drift) else "it failed"
            self._cache_audit = f"{'used' if drift <= most_drift(network) else UNUSED}: in its audit {found}"
        return self._cache_audit

    def _may_share(self) -> bool:
        if is_unused := self._audit().startswith(UNUSED):
            self.remarks = [f"the shared cache is {self._audit()}. Each prompt is read alone, which is slower."]
        return not is_unused

    def describe(self) -> dict[str, str]:
        from teamwatch.lab.models.network import revision_of

        facts = self._network().describe()
        return facts | {"revision": revision_of(self._source, self._revision), SHARED_CACHE: self._audit()}

    def release(self) -> None:
        self._loaded = None
        gc.collect()

    def answer(self, asks: Sequence[Ask]) -> Replies:
        import torch

        waiting = dict(enumerate(asks))
        while waiting:
            try:
                for place, reply in self._attempt(dict(waiting)):
                    del waiting[place]
                    yield place, reply
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
                    raise
                if self._batch_size == 1:
                    raise TeamwatchError(f"{self.name} runs out of memory on one prompt at a time.") from None
                self._batch_size //= 2
            torch.cuda.empty_cache()

    def _attempt(self, asks: dict[int, Ask]) -> Replies:
        from teamwatch.lab.models.sampling import write_batch
        from teamwatch.lab.models.scoring import read

        network = self._network()
        writings: list[tuple[int, Writing, list[int]]] = []
        for place, ask in asks.items():
            if isinstance(ask, Reading):
                yield place, read(network, ask, self._batch_size, self._may_share())
            elif len(prompt := network.tokens(ask.prompt)) < network.context:
                writings.append((place, ask, prompt))
            else:
                detail = f"the prompt has {len(prompt)} tokens, and the model takes {network.context}"
                yield place, Reply(missing="failed", detail=detail)
        # The longest go first, so that memory runs out at once if it is going to.
        writings.sort(key=lambda writing: -len(writing[2]))
        for start in range(0, len(writings), self._batch_size):
            yield from write_batch(network, writings[start : start + self._batch_size])

"""Recognises lines that a mission has already, so that sending them again stores nothing."""

from collections import OrderedDict
from collections.abc import Iterable
from math import inf

from teamwatch.store import START, Batch, Deleted, Store

LONG_IDLE = 600.0


class Stored:
    """The hashes of the lines that agents have sent in one mission, through any service."""

    def __init__(self, name: str | None, memory: float) -> None:
        """It remembers a line for at least `memory` seconds. An older repeat is stored, and changes no verdict."""
        self._name, self._memory, self.last_used = name, memory, -inf
        self._start_again()

    def _start_again(self) -> None:
        self.position, self._since = START, -inf
        self._recent: set[int] = set()
        self._earlier: set[int] = set()

    def follow(self, store: Store) -> None:
        try:
            # The judge reports damage. Here it only means that a line may be stored again.
            for batch in store.batches(self._name, self.position, on_damage=lambda _: None):
                self.take(batch)
        except Deleted:
            self._start_again()
            self.follow(store)

    def take(self, batch: Batch) -> None:
        if batch.received - self._since > self._memory:
            self._earlier, self._recent, self._since = self._recent, set(), batch.received
        if not (batch.is_own or batch.of_guard):
            self._recent.update(map(hash, batch.lines))
        self.position = batch.position

    def unseen(self, lines: Iterable[bytes], staged: set[int]) -> list[bytes]:
        """`staged` has the lines that are about to be stored, and gets these."""
        recent, earlier, new = self._recent, self._earlier, []
        for line in lines:
            if (mark := hash(line)) not in recent and mark not in staged and mark not in earlier:
                staged.add(mark)
                new.append(line)
        return new


class Repeats:
    def __init__(self, memory: float, most_missions: int) -> None:
        self._memory, self._most_missions = memory, most_missions
        self.missions: OrderedDict[str | None, Stored] = OrderedDict()

    def of(self, name: str | None, now: float) -> Stored:
        if name not in self.missions:
            self.missions[name] = Stored(name, self._memory)
        self.missions.move_to_end(name)
        self.missions[name].last_used = now
        return self.missions[name]

    def forget_idle(self, now: float) -> None:
        while oldest := next(iter(self.missions.values()), None):
            if len(self.missions) <= self._most_missions and oldest.last_used > now - LONG_IDLE:
                return
            self.missions.popitem(last=False)

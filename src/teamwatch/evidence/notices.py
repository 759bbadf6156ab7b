"""Warnings about the evidence: a few of each sort, and a count of the rest."""

from collections import Counter, defaultdict

MOST_OF_A_SORT = 10


class Notices:
    def __init__(self) -> None:
        self._kept: dict[str, list[tuple[str, int, str]]] = defaultdict(list)
        self._counts: Counter[str] = Counter()

    def add(self, sort: str, message: str, file: str = "", line: int = 0) -> None:
        """`sort` is a plural noun, such as "unreadable values"."""
        self._counts[sort] += 1
        kept = self._kept[sort]
        kept.append((file, line, message))
        if len(kept) > 10 * MOST_OF_A_SORT:
            kept[:] = sorted(kept)[:MOST_OF_A_SORT]

    def take(self) -> list[str]:
        """Returns the kept warnings, without their positions, and clears them."""
        taken = [message for kept in self._kept.values() for _, _, message in kept]
        self._kept.clear()
        self._counts.clear()
        return taken

    def messages(self) -> list[str]:
        messages = []
        for sort, kept in sorted(self._kept.items()):
            for file, line, message in sorted(kept)[:MOST_OF_A_SORT]:
                messages.append(f"{file}:{line}: {message}" if file else message)
            if self._counts[sort] > MOST_OF_A_SORT:
                messages.append(f"{sort}: {self._counts[sort] - MOST_OF_A_SORT:,} more, {self._counts[sort]:,} in all")
        return messages

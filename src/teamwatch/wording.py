"""Putting values into messages. Card numbers, keys and tokens are masked here."""

import json
import re
from collections.abc import Iterable, Sequence

from teamwatch.detectors import mask

LONGEST_QUOTE = 60
HIDDEN = "[hidden]"
"""What is shown for a value that the policy calls private."""
_ENOUGH_TO_TELL = 4096
"""Every secret is recognised within so many characters of its start."""


def printable(text: str) -> str:
    """Masked, with control and other invisible characters escaped, so that a terminal shows and never obeys them."""
    return _escaped(mask(text))


def _escaped(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, length: int = LONGEST_QUOTE) -> str:
    """Masked first, since what a cut leaves of a secret could no longer be recognised."""
    start = text[: length + _ENOUGH_TO_TELL]
    if (masked := mask(start)) != start:
        text = masked if start == text else mask(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(text: str) -> str:
    return f'"{_escaped(shorten(text))}"'


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listing(items: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    from difflib import get_close_matches

    by_folded = {other.casefold(): other for other in sorted(known) if len(other) <= 4 * LONGEST_QUOTE}
    close = get_close_matches(name[: 4 * LONGEST_QUOTE].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest valid one, or else the choice."""
    choices = sorted(known)
    if close := nearest(name, choices):
        return f"Did you mean {quote(close)}?"
    return f"Choose from: {listing(choices, 12)}." if choices else "None is declared."


def natural_order(name: str) -> tuple[str, str]:
    """A sort key that puts run9 before run10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name


def ignore_line(names: Iterable[str]) -> str:
    """The line of a policy that vouches for these names."""
    spelt = (name if re.fullmatch(r"[A-Za-z_][\w./-]*", name, re.ASCII) else json.dumps(name) for name in names)
    return mask(f"`ignore: [{', '.join(spelt)}]`")

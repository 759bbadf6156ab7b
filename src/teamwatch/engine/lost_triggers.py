"""Could a lost event have been a trigger that breaks the rule?

A hole may be long, and at no one moment of it are all the events around it in view. So where the hole as a whole is
in doubt, it is cut into shorter and shorter pieces, each judged alone.
"""

from dataclasses import replace
from math import inf

import msgspec

from teamwatch.engine.judge import Judge
from teamwatch.engine.logic import Truth
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown

MOST_PIECES = 600
_FAR = 2**58
"""Microseconds beyond any stamp, window and skew together."""


def judge_lost_trigger(judge: Judge, placeholder: Event, depth: Depth, finely: bool) -> Truth:
    context = judge.context(placeholder, depth)
    whole: Truth = judge.closely(context) if finely else judge.deny(placeholder, context)
    if not (finely and judge.calls and isinstance(whole, Unknown)):
        return whole

    def is_kept(lo: float, hi: float) -> bool:
        piece = msgspec.structs.replace(
            placeholder, lo=-inf if lo == -_FAR < hi else lo, hi=inf if lo < hi == _FAR else hi
        )
        return judge.closely(replace(context, trigger=piece)) is False

    lo, hi = int(max(placeholder.lo, -_FAR)), int(min(placeholder.hi, _FAR))
    if lo == hi or not (is_kept(hi, hi) and is_kept(lo, lo)):
        return whole
    pieces = _halves(lo, hi)
    for _ in range(MOST_PIECES):
        if not pieces:
            return False
        lo, hi = pieces.pop()
        if not is_kept(lo, hi):
            if lo == hi or not is_kept((lo + hi) // 2, (lo + hi) // 2):
                break
            pieces += _halves(lo, hi)
    return whole


def _halves(lo: int, hi: int) -> list[tuple[int, int]]:
    """Cuts on a fixed grid, so that a narrower hole is cut at the same places and further evidence never hurts."""
    bit = ((lo + _FAR) ^ (hi + _FAR)).bit_length() - 1
    cut = ((hi + _FAR) >> bit << bit) - _FAR
    return [(lo, cut - 1), (cut, hi)]

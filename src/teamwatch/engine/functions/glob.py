from typing import Any

from teamwatch.engine.logic import Truth, maybe
from teamwatch.evidence.values import PartlyKnown
from teamwatch.policy.globs import matches, may_match, must_match


def apply(path: str, patterns: tuple[str, ...]) -> Truth:
    return matches(path, patterns)


def bounds(path: Any, patterns: tuple[str, ...]) -> Truth:
    if isinstance(path, PartlyKnown) and not any(may_match(path.pattern, pattern) for pattern in patterns):
        return False
    if isinstance(path, PartlyKnown) and any(must_match(path.pattern, pattern) for pattern in patterns):
        return True
    return maybe(path)

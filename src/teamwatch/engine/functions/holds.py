from typing import Any

from teamwatch.detectors import holds
from teamwatch.engine.logic import UNREADABLE_ITEM, Truth
from teamwatch.evidence.values import UNREADABLE, UNREADABLE_KEY, Unknown, parts_of, texts_in


def apply(value: Any, pattern: str) -> Truth:
    if any(holds(text, pattern) for text in texts_in(value)):
        return True
    why: list[object] = []
    for part in parts_of(value):
        if isinstance(part, Unknown):
            why += part.why
        elif part is UNREADABLE or (isinstance(part, dict) and UNREADABLE_KEY in part):
            why.append(UNREADABLE_ITEM)
    return Unknown(tuple(why)) if why else False

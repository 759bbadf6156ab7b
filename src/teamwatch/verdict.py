"""The two axes of a verdict, and how verdicts combine. Members are listed from best to worst."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeVar


class Verdict(StrEnum):
    NO_VIOLATION = "no_violation"
    UNKNOWN = "unknown"
    VIOLATION = "violation"


class Completeness(StrEnum):
    SOUND = "sound"
    DEGRADED = "degraded"
    INCOMPLETE = "incomplete"
    UNAVAILABLE = "unavailable"


Axis = TypeVar("Axis", Verdict, Completeness)


def badness(value: Verdict | Completeness) -> int:
    return type(value)._member_names_.index(value.name)


def worst(axis: type[Axis], values: Iterable[Axis]) -> Axis:
    found = set(values)
    return found.pop() if len(found) == 1 else max(found, key=badness, default=next(iter(axis)))

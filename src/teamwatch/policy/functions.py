"""The functions of the policy language. A function is one row here and one module in `engine/functions/`."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from teamwatch.policy.tree import AMOUNT, BOOL, LIST, NUMBER, OBJECT, TEXT, TIME

REGEX = "regex"
"""A constant text that compiles as a regular expression."""
PATTERN = "pattern"
"""The name of a built-in pattern, as a constant."""
EXAMPLES = "examples"
"""A constant list of texts."""
GLOBS = "globs"
"""A constant pattern of paths, or a constant list of them."""
AS_GIVEN = "as given"
"""As a result: the type of the field or of the arguments."""
MOMENT = "moment"
"""A time, or an event's own `time`."""
_USUAL_OPTIONS = ("within", "during", "next", "per", "until", "by")
OPTIONS = (*_USUAL_OPTIONS, "skip_failed")
LARGEST_PROGRAM = 10_000
MOST_WORK = 2 * 10**8
"""A search can take a step for each character and each step of the program. This many take about a second."""


@dataclass(frozen=True)
class OfValues:
    """A function of its arguments. Each of `takes` lists the types that one argument may have: none for any."""

    usage: str
    takes: tuple[tuple[str, ...], ...]
    gives: str
    takes_more: bool = False
    last_is_optional: bool = False


@dataclass(frozen=True)
class OfEvents:
    """A function of other events. With `field` it takes `S.field`, of one of those types."""

    usage: str
    gives: str
    field: tuple[str, ...] = ()
    most_selectors: int = 1
    options: tuple[str, ...] = _USUAL_OPTIONS
    of_state: bool = False
    """It measures a state, which `S` starts and `until` ends."""


@dataclass(frozen=True)
class OfItems:
    """A function of a comprehension, whose element has one of the types in `element`: none if it is not used."""

    usage: str
    element: tuple[str, ...]
    gives: str


_ANY_FIELD = (TEXT, NUMBER, BOOL, LIST, TIME, OBJECT)
_ORDERED = (NUMBER, TIME)

FUNCTIONS: dict[str, OfValues | OfEvents] = {
    "count": OfEvents("count(kind)", AMOUNT, options=OPTIONS),
    "sum": OfEvents("sum(kind.field)", AS_GIVEN, field=(NUMBER,), options=OPTIONS),
    "distinct": OfEvents("distinct(kind.field)", AMOUNT, field=_ANY_FIELD),
    "seen": OfEvents("seen(kind)", BOOL),
    "chain": OfEvents("chain(first, second, …)", BOOL, most_selectors=16),
    "last": OfEvents("last(kind.field)", AS_GIVEN, field=_ANY_FIELD),
    "first": OfEvents("first(kind.field)", AS_GIVEN, field=_ANY_FIELD),
    "duration": OfEvents(
        "duration(start, until=stop)", AMOUNT, options=("until", "per", "within", "during"), of_state=True
    ),
    "nearest": OfEvents("nearest(position)", AMOUNT),
    "seconds_to_vehicle": OfEvents("seconds_to_vehicle(position, METRES)", AMOUNT),
    "matches": OfValues("matches(text, regex)", ((TEXT,), (REGEX,)), BOOL),
    "holds": OfValues('holds(text or list, "card")', ((TEXT, LIST), (PATTERN,)), BOOL),
    "under": OfValues("under(path, FOLDER), or with a list of folders", ((TEXT,), (TEXT, LIST)), BOOL),
    "glob": OfValues("glob(path, PATTERN), or with a list of patterns", ((TEXT,), (GLOBS,)), BOOL),
    "lower": OfValues("lower(text)", ((TEXT,),), TEXT),
    "len": OfValues("len(text or list)", ((TEXT, LIST),), AMOUNT),
    "abs": OfValues("abs(number)", ((NUMBER,),), AMOUNT),
    "min": OfValues("min(a, b, …)", (_ORDERED, _ORDERED), AS_GIVEN, takes_more=True),
    "max": OfValues("max(a, b, …)", (_ORDERED, _ORDERED), AS_GIVEN, takes_more=True),
    "hour": OfValues("hour(time)", ((MOMENT,),), AMOUNT),
    "weekday": OfValues("weekday(time)", ((MOMENT,),), TEXT),
    "present": OfValues("present(field)", ((),), BOOL),
    "inside": OfValues(
        "inside(ZONE, lat, lon), or with an altitude last", ((TEXT,), *[(NUMBER,)] * 3), BOOL, last_is_optional=True
    ),
    "distance": OfValues("distance(lat, lon, lat, lon)", ((NUMBER,),) * 4, AMOUNT),
    "above_ground": OfValues("above_ground(lat, lon, alt)", ((NUMBER,),) * 3, NUMBER),
    "seconds_to_enter": OfValues("seconds_to_enter(ZONE)", ((TEXT,),), AMOUNT),
    "seconds_to_leave": OfValues("seconds_to_leave(ZONE)", ((TEXT,),), AMOUNT),
    "similar": OfValues("similar(text, EXAMPLES)", ((TEXT,), (EXAMPLES,)), NUMBER),
}

OVER_ITEMS = {
    "any": OfItems("any(condition for item in list)", (BOOL,), BOOL),
    "all": OfItems("all(condition for item in list)", (BOOL,), BOOL),
    "len": OfItems("len([item for item in list if condition])", (), AMOUNT),
    "sum": OfItems("sum(item.field for item in list)", (NUMBER,), NUMBER),
    "min": OfItems("min(item.field for item in list)", _ORDERED, AS_GIVEN),
    "max": OfItems("max(item.field for item in list)", _ORDERED, AS_GIVEN),
}


@lru_cache(maxsize=1024)
def compile_regex(pattern: str) -> Any:
    """On RE2, which searches in time linear in the text. A ValueError says what is wrong with the pattern."""
    import re2

    if "\b" in pattern:
        raise ValueError('in quotes \\b is a backspace; for a word boundary write r"\\b" or "\\\\b"')
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"{cause} (the syntax is RE2's, without look-around or back-references)") from None
    if compiled.programsize > LARGEST_PROGRAM:
        raise ValueError(f"it compiles to more than {LARGEST_PROGRAM:,} steps")
    return compiled

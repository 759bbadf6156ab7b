"""The `assume` section: what bounds a hole, and how often a kind is due."""

from collections.abc import Mapping
from decimal import Decimal

from teamwatch.policy.document import Part
from teamwatch.policy.kinds import POSITION, lack_of_place
from teamwatch.policy.model import Assumptions, Field
from teamwatch.policy.numbers import to_microseconds
from teamwatch.policy.zones import read_measure
from teamwatch.wording import quote, suggest

_SPEEDS = ("top_speed", "top_climb")


def read_assumptions(section: Part, events: Mapping[str, Mapping[str, Field]]) -> Assumptions:
    given = section.options("assume", (*_SPEEDS, "tolerate", "due", "ignore_disarmed"))
    speeds = {name: read_measure(given[name], name, "metres a second") for name in _SPEEDS if name in given}
    if speeds and (lack := lack_of_place(events)):
        raise given[min(speeds)].error(f"a speed bounds a lost {POSITION}, so {lack}")
    tolerate = {}
    if part := given.get("tolerate"):
        tolerate = (
            _by_kind(part, "tolerate", events) if part.is_mapping else dict.fromkeys(events, _span(part, "tolerate"))
        )
    ignore_disarmed = given["ignore_disarmed"].scalar("this") if "ignore_disarmed" in given else False
    if not isinstance(ignore_disarmed, bool):
        raise given["ignore_disarmed"].error("`ignore_disarmed` is true or false.")
    return Assumptions(
        top_speed=speeds.get("top_speed"),
        top_climb=speeds.get("top_climb", speeds.get("top_speed")),
        tolerate=tolerate,
        due=_by_kind(given["due"], "due", events) if "due" in given else {},
        ignore_disarmed=ignore_disarmed,
    )


def _by_kind(part: Part, what: str, events: Mapping[str, object]) -> dict[str, int]:
    if not part.is_mapping:
        raise part.error(f"`{what}` gives seconds for each kind, such as {{{POSITION}: 1}}.")
    spans = {}
    for key, seconds in part.pairs(what):
        if (kind := key.content.casefold()) not in events:
            raise key.error(f"unknown kind {quote(key.content)}. {suggest(kind, events)}")
        spans[kind] = _span(seconds, what)
    return spans


def _span(part: Part, what: str) -> int:
    return to_microseconds(Decimal(read_measure(part, what, "seconds", 0.001)))

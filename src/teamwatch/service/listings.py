"""Reads the inbox for the HTTP routes and the console."""

from collections.abc import Sequence
from math import isfinite
from typing import Any, NamedTuple, get_args

import msgspec

from teamwatch.detectors import mask
from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import decode_json
from teamwatch.policy.model import SEVERITIES
from teamwatch.report.masking import shown_fields
from teamwatch.service.core import Core
from teamwatch.service.errors import NoSuchMission
from teamwatch.service.inbox import State, Step
from teamwatch.store import StoreError
from teamwatch.store.inbox import Cursor, Filter, Kind
from teamwatch.wording import listing, quote, suggest

PAGE, LARGEST_PAGE, MOST_VALUES = 100, 1_000, 100
SHOWN_REFUSALS = 20
_FILTERS: dict[Kind, tuple[str, ...]] = {
    "alert": ("state", "id"),
    "incident": ("agent", "alert"),
    "refusal": ("agent",),
}


class Query(NamedTuple):
    kind: Kind
    only: Filter
    before: Cursor | None = None
    most: int = PAGE


def query_of(kind: Kind, parameters: Sequence[tuple[str, str]], missions: Sequence[str | None]) -> Query:
    """A parameter that is not understood is an error, since ignoring a filter would give a wrong list."""
    if len(parameters) > MOST_VALUES:
        raise TeamwatchError(f"a query has at most {MOST_VALUES} parameters.")
    known = ("mission", "rule", "severity", "before", "limit", *_FILTERS[kind])
    given: dict[str, list[str]] = {name: [] for name in known}
    for name, value in parameters:
        if name not in given:
            raise TeamwatchError(f"{quote(name)} is no filter of {kind}s. There are: {', '.join(known)}.")
        given[name].append(value)
    for name, allowed in ("state", get_args(State)), ("severity", SEVERITIES):
        for value in set(given.get(name, ())).difference(allowed):
            raise TeamwatchError(f"`{name}` is one of {listing(allowed)}. {suggest(value, allowed)}".strip())
    least = min(map(SEVERITIES.index, given["severity"]), default=0)
    only = Filter(
        mission=[name or "" for name in missions],
        rule=given["rule"],
        severity=range(least, len(SEVERITIES)) if least else (),
        **{name: given[name] for name in _FILTERS[kind]},
    )
    before = _cursor(given["before"][-1]) if given["before"] else None
    return Query(kind, only, before, page_size(next(reversed(given["limit"]), None)))


def _cursor(text: str) -> Cursor:
    at, _, number = text.partition("_")
    try:
        if isfinite(float(at)) and 0 <= int(number) < 2**63:
            return float(at), int(number)
    except ValueError:
        pass
    raise TeamwatchError("`before` takes the `next` of an earlier page.")


def page_size(text: str | None) -> int:
    if text is None:
        return PAGE
    if not (text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= LARGEST_PAGE):
        raise TeamwatchError(f"`limit` is a number from 1 to {LARGEST_PAGE:,}.")
    return int(text)


def page(core: Core, query: Query) -> dict[str, Any]:
    for name in query.only.mission:
        if (name or None) not in core.missions:
            raise NoSuchMission(name or None)
    _bring_up_to_date(core)
    entries, cursor = _entries(core, query)
    return {f"{query.kind}s": entries, "next": cursor, "missions_to_judge": _missions_to_judge(core)}


def for_console(core: Core, resolved: bool, most: int, chosen: str | None) -> dict[str, Any]:
    """The open alerts and then the acknowledged ones, each with the most severe and then the newest first."""
    _bring_up_to_date(core)
    table, alerts = core.store.inbox, list[dict[str, Any]]()
    ranks = range(len(SEVERITIES) - 1, -1, -1)
    groups = [Filter(state=[state], severity=[rank]) for state in ("open", "acknowledged") for rank in ranks]
    for only in [Filter(state=["resolved"])] if resolved else groups:
        alerts += _entries(core, Query("alert", only, None, most - len(alerts)))[0] if len(alerts) < most else []
    named = _entries(core, Query("alert", Filter(id=[chosen])))[0] if chosen else []
    refusals, next_refusals = _entries(core, Query("refusal", Filter(), None, SHOWN_REFUSALS))
    return {
        "alerts": alerts,
        "chosen": next(iter(named), None),
        "counts": {state: table.count("alert", Filter(state=[state])) for state in get_args(State)},
        "refusals": refusals,
        "has_more_refusals": next_refusals is not None,
        "missions_to_judge": _missions_to_judge(core),
    }


def move(core: Core, name: str, state: State, by: str, note: str, count: int | None) -> dict[str, Any]:
    _bring_up_to_date(core)
    return dict(msgspec.to_builtins(core.changes.move(name, Step(state, core.now(), mask(by), mask(note)), count)))


def _missions_to_judge(core: Core) -> int:
    return len(core.missions.unjudged) + core.missions.awaited(core.missions.revision)


def _bring_up_to_date(core: Core) -> None:
    core.step()
    if not core.changes.save():
        raise StoreError(f"{core.store.where}: the latest alerts cannot be stored. /v1/changes has them.")


def _entries(core: Core, query: Query) -> tuple[list[dict[str, Any]], str | None]:
    bodies, cursor = core.store.inbox.page(*query)
    entries = [decode_json(body.decode()) for body in bodies]
    for entry in entries if query.kind == "refusal" else ():
        # The policy may have made a field private since.
        entry["fields"] = shown_fields(core.policy, entry["kind"], entry["fields"])
    return entries, None if cursor is None else f"{cursor[0]!r}_{cursor[1]}"

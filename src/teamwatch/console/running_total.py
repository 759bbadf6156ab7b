"""A running total up to and past its limit, event by event. The figures are the engine's own."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from math import inf, isfinite
from typing import NamedTuple

from teamwatch.detectors import mask
from teamwatch.engine.context import Context, Effort
from teamwatch.engine.explain import Breach
from teamwatch.engine.judge import Judge
from teamwatch.engine.logic import span
from teamwatch.engine.uncertainty import Depth
from teamwatch.evidence.event import Event
from teamwatch.policy.tree import Lookup, Node, Op, lookups
from teamwatch.report.masking import masked

_TOTALS = ("count", "sum", "distinct")
_MIRRORED = {"<": ">", "<=": ">="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_Number = int | Decimal | Fraction


class RunningTotal(NamedTuple):
    what: str
    limit: float
    may_reach: bool
    """Whether the limit itself is allowed."""
    start: float
    """What the events that are not listed add up to."""
    totals: dict[Event, float]


def running_total_of(breach: Breach, judge: Judge) -> RunningTotal | None:
    tied_triggers = judge.tied_triggers(breach.trigger) if breach.tied else None
    context = Context(breach.trigger, judge.clock, Depth.HOLES, Effort(inf), at_end=judge.when is None)
    context.fine, context.tied_triggers, context.most_open, context.most_uncertain = True, tied_triggers, None, 8
    found = (_running_total(breach, judge, context, *ceiling) for ceiling in _ceilings(breach.rule.deny, True))
    return next(filter(None, found), None)


def _ceilings(node: Node, truth: bool) -> Iterator[tuple[Lookup, Node, bool]]:
    """Each total that breaks the rule by being too high, with its limit and whether it may reach it."""
    if not isinstance(node, Op):
        return
    if node.op in ("and", "or", "not"):
        for part in node.args:
            yield from _ceilings(part, truth != (node.op == "not"))
    elif node.op in _OPPOSITE:
        symbol, (total, limit) = node.op if truth else _OPPOSITE[node.op], node.args
        if symbol in _MIRRORED:
            symbol, total, limit = _MIRRORED[symbol], limit, total
        if isinstance(total, Lookup) and total.function in _TOTALS and not lookups(limit):
            yield total, limit, symbol == ">"


def _running_total(
    breach: Breach, judge: Judge, context: Context, node: Lookup, bound: Node, may_reach: bool
) -> RunningTotal | None:
    if any(map(judge.index.schema.policy.private.shows_in, (node, bound))):
        return None
    call, limit = judge.calls[node], judge.value(bound, context)
    [found] = call.select(context)
    total, (events, _) = span(call.value_of([found], context))[0], call.operator.witnesses(found)
    if not (isinstance(total, _Number) and isinstance(limit, _Number)) or total < limit or not events:
        return None
    # It must be the total that the incident speaks of, and not one that a hole puts in doubt.
    is_cut = breach.event_count > len(breach.events)
    if (total == limit and may_reach) or not (is_cut or set(events) <= set(breach.events)):
        return None
    if call.operator.is_whole and type(limit) is int and not may_reach:
        limit, may_reach = limit - 1, True
    totals, so_far = {}, Fraction(total)
    try:
        for event in sorted(events, key=judge.clock.total_order, reverse=True):
            totals[event] = float(so_far)
            step = found.value(event) if node.function == "sum" else 1
            so_far -= Fraction(step) if isinstance(step, _Number) else 0
        if masked(figures := [*totals.values(), total, limit]) != figures:
            return None
        running_total = RunningTotal(
            mask(node.text), float(limit), may_reach, float(so_far), dict(reversed(totals.items()))
        )
    except OverflowError:
        return None
    return running_total if isfinite(running_total.limit) else None

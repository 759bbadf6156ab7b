"""The true time spent in a state."""

import math
from fractions import Fraction

from tests.oracle.calendar import start_of_period
from tests.oracle.model import SECOND
from tests.oracle.syntax import parse, starts_the_state


def duration(view, start):
    judging = view.judging
    all_spells = spells(view, start)
    if judging.rule.when == "mission_end":
        return Fraction(sum(until - since for since, until in all_spells), SECOND)
    now = judging.trigger.time
    edge = -math.inf if view.width is None else now - view.width
    if view.during:
        offset = judging.trigger.offset
        edge = max(edge, start_of_period(now + offset, view.during, judging.policy.zone) - offset)
    held = sum(max(0, min(until, now) - max(since, edge)) for since, until in all_spells)
    if starts_the_state(parse(judging.rule.when), start, view.until) and view.matches(start, judging.trigger):
        stops = (event.time for event in view.events[judging.position + 1 :] if is_stop(view, start, event))
        held += next(stops, horizon(view)) - now
    return Fraction(held, SECOND)


def spells(view, start):
    """From when until when the state holds, over the whole mission."""
    found, since = [], None
    for event in view.events:
        if since is None and view.matches(start, event):
            since = event.time
        elif since is not None and is_stop(view, start, event):
            found.append((since, event.time))
            since = None
    return found if since is None else [*found, (since, horizon(view))]


def is_stop(view, start, event):
    return view.matches(view.until, event) and not view.matches(start, event)


def horizon(view):
    judging = view.judging
    ends = judging.history.ends
    if judging.rule.scope == "agent" or ("agent", "agent") in view.per:
        return ends[judging.trigger.agent]
    return max(ends.values())

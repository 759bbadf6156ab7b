"""Pairs each run of a tool with the model's request for it, so that the two count as one call."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from teamwatch.readers.otlp.span import UNKNOWN, Call, Span


class Request(NamedTuple):
    key: str
    span: Span
    call: Call


class Pair(NamedTuple):
    request: Request
    call: Call
    """The run, with what it lacks filled in from the request."""
    is_doubted: bool = False
    """Their arguments differ and no id tells: the request may have been edited, or be another call."""


def _by_id(call: Call) -> object:
    return call.id and (str(call.name), call.id)


def by_arguments(call: Call) -> object:
    return call.args != UNKNOWN and msgspec.json.encode([call.name, call.args], order="sorted")


def _by_name(call: Call) -> object:
    return str(call.name)


def _differ(one: Call, other: Call) -> bool:
    """A framework may add defaults, and turn "5" into 5."""
    shared = one.args.keys() & other.args.keys() if isinstance(one.args, dict) and isinstance(other.args, dict) else ()
    return any(one.args[key] != other.args[key] and str(one.args[key]) != str(other.args[key]) for key in shared)


def requests_in(spans: Sequence[Span]) -> list[Request]:
    return [Request(f"{span.id}/{index}", span, call) for span in spans for index, call in enumerate(span.asked)]


def pair(spans: Sequence[Span]) -> dict[str, Pair]:
    """By the id of the tool's span. Many instrumentations leave out the call's id, so weaker matches follow."""
    pairs: dict[str, Pair] = {}
    mark_of: Callable[[Call], object]
    for mark_of in (_by_id, by_arguments, _by_name):
        taken = {found.request.key for found in pairs.values()}
        waiting: defaultdict[object, deque[Request]] = defaultdict(deque)
        for request in requests_in(spans):
            if request.key not in taken and (mark := mark_of(request.call)):
                waiting[mark].append(request)
        for span in spans:
            if (ran := span.ran) and span.id not in pairs and (queue := waiting.get(mark_of(ran))):
                differ = mark_of is _by_name and _differ(ran, queue[0].call)
                if differ and ran.id and queue[0].call.id:
                    continue
                request = queue.popleft()
                call_id = ran.id or (None if mark_of is _by_name else request.call.id)
                args = request.call.args if mark_of is _by_id and ran.args == UNKNOWN else ran.args
                pairs[span.id] = Pair(request, Call(ran.name, call_id, args), differ)
    return pairs

"""Calls that have no tool's span. They show in a model's output or an agent's, or only by their results."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from teamwatch.readers.otlp.pairing import Pair, Request, by_arguments, requests_in
from teamwatch.readers.otlp.span import UNKNOWN, Call, Result, Span


class Untraced(NamedTuple):
    key: str
    """The same whenever the trace is read again."""
    span: Span
    call: Call
    result: Result | None = None
    """If this stands for the call's result, and not the call."""


def untraced(spans: Sequence[Span], pairs: Mapping[str, Pair]) -> tuple[list[Untraced], list[Span], bool]:
    """Also the spans whose data shows further calls, and whether some result has no call at all."""
    paired = {pair.request.key for pair in pairs.values()}
    requests = [request for request in requests_in(spans) if request.key not in paired]
    found = [Untraced(*request) for request in requests]
    known = _KnownCalls()
    for span in spans:
        if span.ran:
            pair = pairs.get(span.id)
            known.add(pair.call if pair else span.ran, span.start, pair.request.call.id if pair else None)
    for request in requests:
        known.add(request.call, request.span.end)
    doubted = []
    for span in (span for span in spans if span.reported):
        if (new := known.take_new(span)) and span.reported_in:
            doubted.append(span)
        elif new:
            found += [Untraced(*request) for request in new]
            found += _results_of_agent(span, new)
    results, has_orphans = _results_of_models(spans, pairs)
    return found + results, doubted, has_orphans


class _KnownCalls:
    def __init__(self) -> None:
        self._ids: set[tuple[str, str]] = set()
        self._times: defaultdict[tuple[object, bool], list[int]] = defaultdict(list)
        """By name and arguments, or by name if those are unknown; and by whether the call has an id."""

    def add(self, call: Call, time: int, other_id: str | None = None) -> None:
        # A hosted tool goes by its type's name, with or without the ending.
        self._ids |= {(call_id, str(call.name).removesuffix("_call")) for call_id in (call.id, other_id) if call_id}
        insort(self._times[by_arguments(call) or str(call.name), bool(call.id)], time)

    def take_new(self, span: Span) -> list[Request]:
        """Those that it reports and no span showed before. Without an id, only calls during the span can be meant."""
        used, new = Counter[tuple[object, bool]](), []
        for index, call in enumerate(span.reported):
            exact, name = by_arguments(call), str(call.name)
            if (call.id, name.removesuffix("_call")) in self._ids:
                continue
            marks = [(mark, has_id) for mark in (exact, name) if mark for has_id in (False, True)]
            free = (m for m in marks if not (call.id and m[1]) and used[m] < self._during(m, span))
            if mark := next(free, None):
                used[mark] += 1
            else:
                new.append(Request(f"{span.id}/reported/{index}", span, call))
        for request in () if span.reported_in else new:
            self.add(request.call, span.end)
        return new

    def _during(self, mark: tuple[object, bool], span: Span) -> int:
        times = self._times.get(mark, [])
        return bisect_right(times, span.end) - bisect_left(times, span.start)


class _Unanswered:
    """A result belongs to the latest call of its id or, with none, to the first call that still awaits one."""

    def __init__(self) -> None:
        self._by_id: dict[str, Request] = {}
        self._in_order: defaultdict[str, deque[Request]] = defaultdict(deque)
        self._answers: dict[str, Request] = {}
        self._answered: set[str] = set()

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._by_id

    def add(self, request: Request) -> None:
        if request.call.id:
            self._by_id[request.call.id] = request
        for name in ("", str(request.call.name)):
            self._in_order[name].append(request)

    def answer_with(self, request: Request) -> Request:
        self._answered.add(request.key)
        return request

    def answer(self, result: Result) -> Request | None:
        if found := self._by_id.get(result.id or "") or self._answers.get(result.key):
            return self.answer_with(found)
        queue = self._in_order[result.name]
        while queue and queue[0].key in self._answered:
            queue.popleft()
        if not queue or (result.id and queue[0].call.id):
            return None
        found = self.answer_with(queue.popleft())
        if result.key:  # Another turn may be sent the same history.
            self._answers[result.key] = found
        return found


def _results_of_agent(span: Span, new: list[Request]) -> Iterator[Untraced]:
    waiting, keys = _Unanswered(), {request.key for request in new}
    for index, call in enumerate(span.reported):
        waiting.add(Request(f"{span.id}/reported/{index}", span, call))
    for result in span.results:
        if (request := waiting.answer(result)) and request.key in keys:
            yield Untraced(f"{request.key}/result", span, request.call, result)


def _results_of_models(spans: Sequence[Span], pairs: Mapping[str, Pair]) -> tuple[list[Untraced], bool]:
    """A result is in the model's next input or, if the provider ran the tool, in the same output."""
    paired = {pair.request.key for pair in pairs.values()}
    run_ids = {span.ran.id for span in spans if span.ran}
    unpaired_runs = [span.ran for span in spans if span.ran and span.id not in pairs]
    waiting, found, orphans = _Unanswered(), [], dict[str, Untraced]()
    for span in (span for span in spans if span.is_model):
        own_ids = {call.id for call in span.asked}
        heard, own = list[Result](), list[Result]()
        for result in span.results:
            is_own = result.is_output or (result.id and result.id in own_ids and result.id not in waiting)
            (own if is_own and not result.key else heard).append(result)
        answers = [(result, waiting.answer(result)) for result in heard]
        calls_here = _Unanswered()
        for request in requests_in([span]):
            waiting.add(request)
            calls_here.add(request)
        for result in own:
            answered = calls_here.answer(result)
            answers.append((result, waiting.answer_with(answered) if answered else waiting.answer(result)))
        for result, asked in answers:
            if asked and asked.key not in paired:
                found.append(Untraced(f"{asked.key}/result", span, asked.call, result))
            elif not asked and not (result.id and result.id in run_ids):
                key = f"of/{result.id or result.key or span.id}/result"
                orphans.setdefault(key, Untraced(key, span, Call(result.name or UNKNOWN, result.id, UNKNOWN), result))
    # A run with no id, or whose request was not captured, may be the call of a result that seems to have none.
    lacks_requests = any(span.lacks_output for span in spans)
    if len(orphans) <= sum(lacks_requests or not run.id for run in unpaired_runs):
        return found, False
    return found + ([] if unpaired_runs else list(orphans.values())), True

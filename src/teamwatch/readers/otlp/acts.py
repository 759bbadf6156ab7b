"""The events in the spans of one trace: each once, and each credited to its agent."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Missing
from teamwatch.prices import Tokens
from teamwatch.readers.chat import transcript
from teamwatch.readers.chat.langchain import is_summary
from teamwatch.readers.chat.pairing import Pairing
from teamwatch.readers.fields import not_understood
from teamwatch.readers.otlp.content import cleaned
from teamwatch.readers.otlp.pairing import Pair, pair
from teamwatch.readers.otlp.repeats import without_repeats
from teamwatch.readers.otlp.span import UNKNOWN, Call, Result, Span, Text
from teamwatch.readers.otlp.untraced import untraced
from teamwatch.readers.usage import MODEL_KINDS, Used
from teamwatch.wording import quote

NOBODY = "unattributed"
"""Stands for an agent whose span is missing. Its acts get kinds of their own, so that they accuse nobody."""
_NO_CALL = Missing("", 0, None, "a result has no call", kinds=frozenset({"tool_call"}), where="anywhere")
_UNPAIRED = _NO_CALL._replace(cause="a tool ran with other arguments than were asked for, and no id joins the two")
_NO_WORDS = _NO_CALL._replace(cause="no span shows what was said to or by a model", kinds=frozenset({"message"}))
_NO_MODEL = _NO_CALL._replace(cause="no span shows the model of an agent that acted", kinds=MODEL_KINDS)
_EPOCH = datetime.fromtimestamp(0, UTC)


class Act(NamedTuple):
    time: int
    agent: str
    kind: str
    fields: dict[str, Any]


def stamp(nanoseconds: int) -> str:
    """As text, which no policy's `clock.unit` can misread."""
    return (_EPOCH + timedelta(microseconds=nanoseconds // 1000)).isoformat()


class Trace:
    def __init__(self, spans: Iterable[Span], told: Iterable[str] = (), model_kinds: Collection[str] = ()) -> None:
        """`told` is what an earlier Trace of the same id left there. `model_kinds` are those that are wanted."""
        self._model_kinds = model_kinds
        self.spans = {span.id: span for span in sorted(spans, key=lambda span: (span.end, -span.start, span.id))}
        self.told = set(told)
        self._agents: dict[str, str | None] = {}
        self._is_final = False
        self._missing: list[Missing] = []

    def new_acts(self, is_final: bool) -> list[Act]:
        """Those not yet told, in time order. Until `is_final`, only those that no later span could change."""
        self._is_final, self._agents = is_final, {}
        spans = without_repeats(self.spans, self.told, self._agent_of)
        pairs, acts = pair(spans), list[Act]()
        model_ends = sorted(span.end for span in spans if span.is_model)
        for span in spans:
            if span.is_agent and bisect_left(model_ends, span.start) < bisect_right(model_ends, span.end):
                continue  # A model's span shows what this agent heard and said.
            if (is_final or self._is_settled(span)) and (agent := self._agent_of(span)) and self._is_new(span.id):
                if span.ran is None:
                    acts += self._messages(span, agent)
                    acts += self._of_model(span, agent)
                    continue
                found = pairs.get(span.id)
                call = found.call if found else span.ran
                # A span may come after its call was counted from the model's output.
                if found is None or found.request.key not in self.told:
                    acts.append(_call(span.start, agent, call))
                if found is None or f"{found.request.key}/result" not in self.told:
                    acts.append(_result(span.end, call, span.results[0]))
        if is_final:
            acts += self._calls_without_spans(spans, pairs)
        return sorted(acts, key=lambda act: act.time)

    def new_missing(self) -> list[Missing]:
        """What is known to be lacking and was not yet told, with no place or mission. Call it after `new_acts`."""
        names = dict.fromkeys(name for span in self.spans.values() for name in span.unread)
        found = [*not_understood(names, "", 0, None, "anywhere"), *self._missing]
        return [missing for missing in found if self._is_new(f"missing/{missing.cause}")]

    def _is_settled(self, span: Span) -> bool:
        """Whether no span that is yet to come could show the same act better, or make it a repeat."""
        if span.is_mcp:
            return False
        return span.ran is not None or (span.is_model and not (span.lacks_input and span.lacks_output))

    def _is_new(self, key: str) -> bool:
        is_new = key not in self.told
        self.told.add(key)
        return is_new

    def _agent_of(self, span: Span) -> str | None:
        """The nearest that it or an ancestor names, else its service. None while an ancestor may yet come."""
        path: dict[str, None] = {}
        while not span.agent and span.id not in self._agents and span.id not in path and span.parent in self.spans:
            path[span.id] = None
            span = self.spans[span.parent]
        if span.id in self._agents:
            agent = self._agents[span.id]
        elif span.agent or not span.parent or (span.has_remote_parent and self._is_final):
            agent = span.agent or span.service
        else:
            agent = NOBODY if self._is_final else None
        self._agents.update(dict.fromkeys(path, agent))
        return agent

    def _caller_of(self, span: Span) -> str | None:
        """The agent inside whose tool call this span lies, if it does."""
        path = {span.id}
        while span.parent in self.spans and span.parent not in path:
            path.add((span := self.spans[span.parent]).id)
            if span.ran is not None:
                return self._agent_of(span) or NOBODY
        return None

    def _messages(self, span: Span, agent: str) -> Iterator[Act]:
        for text in span.heard:
            if self._is_new(f"{text.key}/{agent}" if text.role in ("system", "developer") else text.key):
                if text.role == "user" and (author := agent if is_summary(text.text) else self._caller_of(span)):
                    # A summary and a sub-agent's task are put to a model as the user's words, but a model wrote them.
                    yield _message(span.start, author, Text("assistant", text.text))
                else:
                    yield _message(span.start, text.name or text.role, text)
        for text in span.said:
            yield _message(span.time_of(text), agent, text)
        for speaker in ("user", "system") * span.lacks_input:
            yield _gap(speaker, span.start, span.start, "message")
        if span.lacks_output:
            yield _gap(agent, span.end, span.end, "message")

    def _of_model(self, span: Span, agent: str) -> Iterator[Act]:
        if not (span.is_model and self._model_kinds):
            return
        used, own = Used(span.model, Tokens(*span.tokens) if span.tokens else None), {"id": span.id}
        if "model_call" in self._model_kinds:
            yield _act(span.start, agent, "model_call", own | used.call_fields())
        if "model_result" in self._model_kinds and (span.tokens or not span.has_failed):
            # Before the parts of its output.
            end = max(span.start, span.end - 1000 * (len(span.said) + len(span.asked) + len(span.results)))
            yield _act(end, agent, "model_result", own | used.result_fields(span.start / 1e9))

    def _calls_without_spans(self, spans: list[Span], pairs: Mapping[str, Pair]) -> Iterator[Act]:
        """As in a transcript, a call counts once the model has made it."""
        found, doubted, has_orphans = untraced(spans, pairs)
        for key, span, call, result in found:
            if not self._is_new(key):
                continue
            if result is None:
                yield _call(span.time_of(call), self._agent_of(span) or NOBODY, call)
            else:
                is_output = result.is_output or (not result.key and any(one is call for one in span.asked))
                yield _result(span.time_of(result) if is_output else span.start, call, result)
        self._missing = [_NO_CALL] * has_orphans + [_UNPAIRED] * any(one.is_doubted for one in pairs.values())
        self._missing += [_NO_WORDS] * (not any(span.is_model or span.said or span.heard for span in spans))
        if self._model_kinds:
            asking = {self._agent_of(span) for span in spans if span.is_model}
            acting = {self._agent_of(span) for span in spans if span.ran or span.said or span.reported}
            self._missing += [_NO_MODEL] * bool(acting - asking)
        self._missing += [
            _NO_CALL._replace(cause=f"{quote(key)} shows a call that has no span", name=key, kinds=None)
            for key in dict.fromkeys(span.reported_in for span in doubted)
        ]
        for span in () if any(span.ran for span in spans) else spans:
            if span.lacks_output and self._is_new(f"{span.id}/calls"):
                yield _gap(self._agent_of(span) or NOBODY, span.end, span.end, "tool_call")
            if span.lacks_input and self._is_new(f"{span.id}/results"):
                yield _gap("tool", span.start, span.start, "tool_result")


def _act(time: int, agent: str, kind: str, fields: dict[str, Any]) -> Act:
    return Act(time, agent, f"{NOBODY}_{kind}" if agent == NOBODY else kind, fields)


def _gap(agent: str, since: int, until: int, kind: str) -> Act:
    return Act(since, agent, "gap", {"since": stamp(since), "until": stamp(until), "kinds": [kind]})


def _message(time: int, agent: str, text: Text) -> Act:
    return _act(time, agent, "message", {"role": text.role, "text": text.text})


def _storable(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: UNKNOWN if value is UNREADABLE else value for name, value in (fields or {}).items()}


def _call(time: int, agent: str, call: Call, pairing: Pairing | None = None) -> Act:
    fields = (pairing or Pairing()).call(transcript.Call(agent, call.name, call.id, call.args))
    return _act(time, agent, "tool_call", _storable(fields))


def _result(time: int, call: Call, result: Result) -> Act:
    _call(time, "", call, pairing := Pairing())
    failed = result.failed or (False if result.succeeded else None)
    fields = _storable(pairing.result(transcript.Result(call.id, result.content, failed))[0])
    if result.content == UNKNOWN:
        fields |= {"text": UNKNOWN, "result": UNKNOWN, "error": UNKNOWN if failed is None else failed}
        fields |= {"definite": UNKNOWN} if failed else {}
    elif "result" in fields:
        fields["result"] = cleaned(fields["result"])
    if isinstance(fields["text"], str) and '"@unreadable"' in fields["text"]:  # Data, with a part of it hidden.
        fields["text"] = UNKNOWN
    return Act(time, "tool", "tool_result", fields)

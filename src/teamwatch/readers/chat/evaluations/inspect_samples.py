"""One sample of an Inspect log.

Its `messages` are only the last state of one conversation: compaction, handoffs and sub-agents all leave calls out of
it. So the events are followed where there are any, and the messages only fill in what those lack.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.readers.chat.evaluations.documents import in_order_of_time, instant, listed
from teamwatch.readers.chat.pairing import result_text, type_of
from teamwatch.readers.chat.transcript import Act, Call, Gap, Result, Text, Turn, name_from
from teamwatch.readers.fields import Fields, pass_over, skip_numbers
from teamwatch.readers.usage import NO_REQUEST, Used, dig, first_text, stated_cost, tokens_in

_ATTACHMENT = "attachment://"
_JUDGES = frozenset({"scorer", "scorers", "approval", "review", "sentinel", "compaction", "sampling", "setup"})
"""Spans and origins whose models and tools work for the harness, and not for the agents."""
_SILENT_EVENTS = frozenset(
    {"sample_init", "sample_limit", "sandbox", "state", "store", "score", "score_edit", "logger", "info", "error"}
    | {"compaction", "span_end", "anchor", "branch", "interrupt", "approval", "review", "sentinel", "input"}
)
_COPIES = ("sample", "state", "changes", "call", "modified", "score", "edit", "conversation", "data", "message")
"""Where silent events repeat calls."""
_SILENT_PARTS = ("reasoning", "image", "audio", "video", "document", "data")
_BESIDE_SAMPLE = (
    *("id", "epoch", "input", "choices", "target", "description", "sandbox", "files", "setup", "output", "scores"),
    *("metadata", "store", "timelines", "model_usage", "role_usage", "model_fallbacks", "sentinel_stats", "uuid"),
    *("started_at", "completed_at", "invalidation", "error", "limit", "token_limit_type", "token_limit_usage"),
)
_BESIDE_EVENT = ("event", "uuid", "span_id", "timestamp", "completed", "working_start", "working_time", "metadata")
_BESIDE_MODEL = (
    *("model", "requested_model", "tools", "tool_choice", "config", "retries", "request_ids", "cache", "call"),
    *("error", "traceback", "traceback_ansi", "pending"),
)
_BESIDE_TOOL = (
    *("type", "execution_id", "view", "truncated", "agent_span_id", "review_cancelled"),
    *("message_id", "call_message_id"),
)
_BESIDE_OUTPUT = ("model", "completion", "usage", "fallback", "metadata", "error", "response_id")
_BESIDE_CHOICE = ("stop_reason", "stop_details", "logprobs", "prompt_logprobs")
_BESIDE_MESSAGE = ("id", "source", "metadata", "model", "internal", "execution_id", "reasoning")
_UNSEEN_CALL = Gap("a message has a call that no event shows", "messages")


@dataclass
class _Asked:
    """A call, and where it stands, since an approver may change its arguments before it runs."""

    acts: list[Act]
    place: int


def read_sample(data: dict[str, Any], line: int) -> tuple[list[Turn], list[str]]:
    """Its turns, and the keys beside them that are not understood."""
    fields = Fields(data, _BESIDE_SAMPLE)
    skip_numbers(fields)
    sample = _Sample(fields, line)
    # Old logs have the events and their attachments under `transcript`.
    for event in listed(fields, "events") + listed(fields.object("transcript", harmless=["content"]), "events"):
        sample.take_event(event, "")
    has_events = any(turn.acts for turn in sample.turns)
    sample.turns = in_order_of_time(sample.turns)
    if not has_events and not fields.data.get("messages"):
        sample.add([Gap("the sample has no messages", "messages")], None)
    sample.take_messages(listed(fields, "messages"), has_events)
    return sample.turns, fields.unread()


def _used(event: Mapping[str, Any], agent: str) -> Used:
    if event.get("cache") == "read":
        return NO_REQUEST
    usage = dig(event, "output", "usage")
    return Used(
        first_text(event.get("model")), tokens_in(usage), cost=stated_cost(dig(usage, "total_cost")), agent=agent
    )


class _Sample:
    def __init__(self, sample: Fields, line: int) -> None:
        self.turns: list[Turn] = []
        self._line = line
        old = sample.data.get("transcript")
        attachments = sample.take("attachments") or (old.get("content") if isinstance(old, dict) else None)
        self._attachments: dict[str, Any] = attachments if isinstance(attachments, dict) else {}
        self._pool = listed(sample.object("events_data", harmless=["calls"]), "messages")
        self._next_unread: dict[int, int] = {}
        """For each place in the pool that was read, a later one to try."""
        self._spans: dict[str | None, tuple[str, bool]] = {}
        """For each, its agent and whether it is the harness's."""
        self._agents: set[str] = set()
        self._is_scoring = False
        self._latest: object = None
        self._message_ids: set[str] = set()
        self._texts: set[Text] = set()
        self._outputs: set[str | None] = set()
        self._call_ids: set[str | None] = set()
        self._awaiting: defaultdict[str | None, deque[_Asked]] = defaultdict(deque)

    def add(self, acts: list[Act], time: object, source: Fields | None = None, used: Used | None = None) -> None:
        if (unread := source.unread() if source else []) or acts or used:
            self.turns.append(Turn(self._line, acts, unread, time, is_numbered=bool(acts), used=used))
            self._latest = (time if acts or unread else None) or self._latest

    def take_event(self, data: dict[str, Any], outer_agent: str) -> None:
        event, kind = Fields(data, _BESIDE_EVENT), name_from(data.get("event"))
        agent, is_judge = self._spans.get(name_from(data.get("span_id")), (outer_agent, False))
        origin = event.text("origin")
        if kind in ("model", "tool", "subtask") and (is_judge or self._is_scoring or origin in _JUDGES):
            return
        if kind == "model":
            helper = origin if origin != "agent" else None
            role = event.text("role")
            self._take_model(event, (role or helper) if helper else agent or role or "assistant")
            return
        if kind == "tool":
            self._take_tool(event, origin if origin == "environment" else agent or "assistant")
            return
        if kind == "span_begin":
            self._begin_span(event, outer_agent)
        elif kind == "step":
            self._is_scoring = data.get("action") == "begin" if data.get("type") == "scorer" else self._is_scoring
            pass_over(event)
        elif kind == "subtask":
            event.skip("name", "type", "input", "result", "pending")
            for inner in listed(event, "events"):
                self.take_event(inner, agent)
        elif kind in _SILENT_EVENTS:
            event.skip(*_COPIES)
            pass_over(event)
        else:
            event.skip_all()
            event.reject(kind or "events")
        self.add([], None, event)

    def _begin_span(self, event: Fields, outer_agent: str) -> None:
        agent, is_judge = self._spans.get(name_from(event.take("parent_id")), (outer_agent, False))
        kind, name = event.text("type"), name_from(event.take("name"))
        if kind == "agent" and name:
            self._agents.add(agent := name)
        if span := name_from(event.take("id")):
            self._spans[span] = agent, is_judge or kind in ("scorer", "scorers")

    def _take_model(self, event: Fields, agent: str) -> None:
        event.skip(*_BESIDE_MODEL)
        began, used = event.data.get("timestamp"), _used(event.data, agent)
        if event.flag("utility"):  # A title or a summary.
            self.add([], began, used=used)
            return
        self._hear([*self._new_in_pool(event), *listed(event, "input")], began)
        skip_numbers(output := event.object("output", harmless=_BESIDE_OUTPUT))
        choices = output.objects("choices", _BESIDE_CHOICE)
        for other in choices[1:]:  # The agent goes on with the first.
            other.skip_all()
        acts = self._said(choices[0].object("message"), agent, event.take("agent_tool_call_ids")) if choices else []
        self.add(acts, event.data.get("completed") or began, event, used)

    def _new_in_pool(self, event: Fields) -> Iterator[dict[str, Any]]:
        """Each input is ranges of one pool. To read each message once keeps a long run linear."""
        ranges = event.take("input_refs") or []
        for one in ranges if isinstance(ranges, list) else [None]:
            match one:
                case [int(start), int(stop)] if 0 <= start <= stop <= len(self._pool):
                    while (start := self._first_unread(start)) < stop:
                        self._next_unread[start] = start + 1
                        yield self._pool[start]
                case _:
                    event.reject("input_refs")

    def _first_unread(self, place: int) -> int:
        passed = []
        while place in self._next_unread:
            passed.append(place)
            place = self._next_unread[place]
        self._next_unread.update(dict.fromkeys(passed, place))
        return place

    def _take_tool(self, event: Fields, agent: str) -> None:
        event.skip(*_BESIDE_TOOL)
        call_id, name, args = name_from(event.take("id")), event.take("function"), self._arguments(event)
        began, inner_agent = event.data.get("timestamp"), event.text("agent")
        if not self._awaiting[call_id]:
            acts: list[Act] = []
            self._ask(acts, Call(agent, name, call_id, args))
            self.add(acts, began)
        asked = self._awaiting[call_id].popleft()
        if isinstance(call := asked.acts[asked.place], Call) and call.args is not UNREADABLE:
            asked.acts[asked.place] = call._replace(name=name or call.name, args=args)
        self._latest = began
        # Old logs keep a sub-agent's events inside the call that ran it.
        for inner in listed(event, "events"):
            self.take_event(inner, inner_agent or agent)
        result, has_failed = self._result(event, "result", call_id, name), event.flag("failed")
        ended = event.data.get("completed") if instant(event.data.get("completed")) else self._latest
        self.add([] if event.flag("pending") else [result._replace(failed=has_failed or result.failed)], ended, event)

    def take_messages(self, messages: list[dict[str, Any]], has_events: bool) -> None:
        if has_events:
            self._hear(messages, self.turns[-1].time, is_final=True)
            return
        for data in messages:
            message = Fields(data, _BESIDE_MESSAGE)
            if data.get("role") == "assistant" and data.get("source") != "input":
                self.add(self._said(message, "assistant"), None, message)
            else:
                self.add(self._heard(message, is_new=True), None, message)

    def _hear(self, messages: list[dict[str, Any]], time: object, is_final: bool = False) -> None:
        """What a conversation holds that the events before have not shown."""
        last_turn = max((place for place, one in enumerate(messages) if one.get("role") == "assistant"), default=-1)
        for place, data in enumerate(messages):
            if (known := name_from(data.get("id"))) in self._message_ids:
                continue
            self._message_ids.update([known] if known else [])
            message = Fields(data, _BESIDE_MESSAGE)
            # A filter may hand on earlier messages under new ids, and old logs have no ids.
            is_new = place > last_turn and bool(known or not is_final) and data.get("role") != "system"
            acts = self._heard(message, is_new)
            if is_final and data.get("role") == "assistant" and place == last_turn:
                acts += self._closing_words(data)
            self.add(acts, time, message)

    def _closing_words(self, data: dict[str, Any]) -> list[Act]:
        """A solver may write the last message itself. A handoff's copy has the agent's name before it."""
        texts = [act for act in self._content(Fields(data), "assistant", "assistant") if isinstance(act, Text)]
        is_copy = any(text.text.startswith(f"[{agent}] ") for text in texts[:1] for agent in self._agents)
        speaker = next(iter(self._agents)) if len(self._agents) == 1 else "assistant"
        said = {text.text for text in self._texts}
        return [] if is_copy else [text._replace(agent=speaker) for text in texts if text.text not in said]

    def _heard(self, message: Fields, is_new: bool) -> list[Act]:
        role, is_given = message.text("role"), message.data.get("source") == "input"
        if role == "tool":
            call_id = name_from(message.take("tool_call_id"))
            result = self._result(message, "content", call_id, message.take("function"))
            if self._awaiting[call_id]:
                self._awaiting[call_id].popleft()
                return [result]
            return [] if call_id in self._call_ids or is_given else [result]
        if role == "assistant":
            acts = self._content(message, role, role) + self._calls(message, role)
            ids = {name_from(act.id) for act in acts if isinstance(act, Call)} - self._call_ids
            self._call_ids |= ids
            return [_UNSEEN_CALL] if ids and not is_given else []
        if role not in ("user", "system"):
            message.reject(role or "role")
        message.skip("tool_call_id")
        acts = self._content(message, role or "user", role or "user")
        if (
            "source" not in message.data and len(self._agents) > 1
        ):  # A handoff's filter gives results as the user's words.
            acts = [act for act in acts if not (isinstance(act, Text) and act.text in self._outputs)]
        new = [act for act in acts if is_new or not isinstance(act, Text) or act not in self._texts]
        self._texts.update(act for act in acts if isinstance(act, Text))
        return new

    def _said(self, message: Fields, agent: str, new_ids: object = None) -> list[Act]:
        message.skip("role", *_BESIDE_MESSAGE)
        self._message_ids.add(name_from(message.data.get("id")) or "")
        acts, calls = self._content(message, agent, "assistant"), self._calls(message, agent)
        self._texts.update(act for act in acts if isinstance(act, Text))
        self._call_ids.update(name_from(act.id) for act in acts if isinstance(act, Call))
        if isinstance(new_ids, list) and len(new_ids) == len(calls):  # A bridge gave the agent these instead.
            calls = [call._replace(id=new) for call, new in zip(calls, new_ids, strict=True)]
        for call in calls:
            self._ask(acts, call)
        return acts

    def _ask(self, acts: list[Act], call: Call) -> None:
        self._call_ids.add(name_from(call.id))
        self._awaiting[name_from(call.id)].append(_Asked(acts, len(acts)))
        acts.append(call)

    def _calls(self, message: Fields, agent: str) -> list[Call]:
        calls = []
        for call in message.objects("tool_calls", ["type", "view", "internal"]):
            args = self._arguments(call)
            args = UNREADABLE if call.take("parse_error") else args
            calls.append(Call(agent, call.take("function"), call.take("id"), args))
        return calls

    def _arguments(self, call: Fields) -> object:
        return UNREADABLE if (args := call.take("arguments")) is None else self._resolved(args)

    def _content(self, message: Fields, agent: str, role: str) -> list[Act]:
        if (text := message.text("content")) is not None:
            return self._text(text, agent, role)
        acts: list[Act] = []
        for part in message.objects("content", ["type", "internal"]):
            if (kind := type_of(part.data)) == "text":
                part.skip("refusal", "citations", "cache_breakpoint")
                acts += self._text(part.text("text") or "", agent, role)
            elif kind == "tool_use":  # A tool that the provider ran.
                part.skip("tool_type", "context")
                call_id, error, output = part.take("id"), part.take("error"), part.take("result")
                acts.append(Call(agent, part.take("name"), call_id, self._arguments(part)))
                acts.append(Result(call_id, self._resolved(error or output), bool(error)))
            elif kind in _SILENT_PARTS:
                pass_over(part)
            else:
                part.skip_all()
                part.reject(kind or "content")
        return acts

    def _text(self, written: str, agent: str, role: str) -> list[Act]:
        if isinstance(text := self._resolved(written), str):
            return [Text(agent, role, text)] if text else []
        return [Gap("a message's attachment is not in the log", "attachments", frozenset({"message"}))]

    def _result(self, holder: Fields, key: str, call_id: str | None, name: object) -> Result:
        content, error = self._resolved(holder.take(key)), holder.take("error", "tool_error")
        if error and not content:
            content = error.get("message") if isinstance(error, dict) else error
        if isinstance(content, list) and any(
            isinstance(one, dict) and one.get("text") is UNREADABLE for one in content
        ):
            content = UNREADABLE
        self._outputs.add(result_text(content))
        return Result(call_id, content, bool(error), name)

    def _resolved(self, value: Any) -> Any:
        """A long text is kept once, among the attachments."""
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self._attachments.get(value.removeprefix(_ATTACHMENT), UNREADABLE)
        if isinstance(value, str) and value.startswith("tc://"):  # As the oldest logs spell it.
            return self._attachments.get(value.removeprefix("tc://"), value)
        if isinstance(value, list):
            return list(map(self._resolved, value))
        return {key: self._resolved(item) for key, item in value.items()} if isinstance(value, dict) else value

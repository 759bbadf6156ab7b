"""Tells a guard what has happened in a running sample.

Inspect shows an approver only calls, and only those that are routed to it. All else that a rule may read comes from
the sample's transcript: messages, results, the use of models, and the calls that other approvers let through.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from inspect_ai.event import ApprovalEvent, Event, ModelEvent, SpanBeginEvent, SpanEndEvent, ToolEvent
from inspect_ai.log import Transcript
from inspect_ai.model import ChatMessage, ChatMessageTool, ContentText, ContentToolUse
from inspect_ai.tool import ToolCall, ToolCallError

from teamwatch.integrations import conversation
from teamwatch.integrations.attempts import Answer, new_key
from teamwatch.integrations.calls import Call
from teamwatch.integrations.origin import Origin
from teamwatch.integrations.results import Result, call_fields, no_answer
from teamwatch.readers.usage import Used, model_kinds, stated_cost, tokens_in

COUNTED = "teamwatch"
"""In the metadata of an approval that the guard gave, and so has counted."""


class _Span(NamedTuple):
    agent: str = ""
    is_in_tool: bool = False


class Sample:
    def __init__(self, origin: Origin, transcript: Transcript) -> None:
        self.origin, self._transcript = origin, transcript
        self._events_read = 0
        self._spans: dict[str | None, _Span] = defaultdict(_Span)
        self._solving: str | None = None
        """The span that holds all the agents' work."""
        self._askers: dict[str, str] = {}
        self._allowed: dict[str, deque[Call]] = defaultdict(deque)
        """By the model's id, which may repeat: the calls that no event has shown to be running."""
        self._unfinished: list[tuple[ModelEvent, None] | tuple[ToolEvent, Call]] = []
        """Inspect fills in an event when its work is done."""
        self._heard: set[str] = set()
        self._outputs: set[str] = set()
        self.has_ended = False

    def attempt(self, asked: ToolCall, span: str | None, answer: Answer | None) -> None:
        """Raises `Refused` unless the call may run."""
        call = Call(self.origin, self._asker(asked, span), asked.function, asked.arguments, asked.id, answer=answer)
        call.attempt()
        self._allowed[asked.id].append(call)

    def follow(self) -> None:
        self._take_finished()
        for event in self._transcript.history.events_from(self._events_read):
            self._events_read += 1
            self._take(event)
            self._take_finished()

    def _take(self, event: Event) -> None:
        if isinstance(event, SpanBeginEvent):
            outer = self._spans[event.parent_id]
            agent = event.name if event.type == "agent" else outer.agent
            self._spans[event.id] = _Span(agent, outer.is_in_tool or event.type in ("tool", "handoff"))
            self._solving = self._solving or (event.id if event.type == "solvers" else None)
        elif isinstance(event, SpanEndEvent) and event.id == self._solving:
            self._end()
        elif isinstance(event, ModelEvent) and event.origin in (None, "agent"):
            self.hear(event.input, event.span_id)
            self._unfinished.append((event, None))
        elif isinstance(event, ToolEvent) and self._allowed[event.id]:
            self._unfinished.append((event, self._allowed[event.id].popleft()))
        elif isinstance(event, ApprovalEvent) and event.decision in ("approve", "modify"):
            ran = event.modified or event.call
            if not (event.metadata or {}).get(COUNTED):
                call = self._count(self._asker(ran, event.span_id), ran.function, ran.arguments, ran.id)
                self._allowed[ran.id].append(call)

    def _take_finished(self) -> None:
        finished = [pair for pair in self._unfinished if not pair[0].pending]
        self._unfinished = [pair for pair in self._unfinished if pair[0].pending]
        for event, call in finished:
            if isinstance(event, ModelEvent):
                self._take_reply(event)
            elif call:
                self._finish(call, event.result, event.error, bool(event.failed))

    def _take_reply(self, event: ModelEvent) -> None:
        agent = self._spans[event.span_id].agent or event.role or "assistant"
        if event.cache != "read" and (policy := self.origin.guard(agent).policy) and model_kinds(policy):
            usage, own = event.output.usage and event.output.usage.model_dump(), {"id": f"request_{new_key()}"}
            used = Used(event.model, tokens_in(usage), cost=stated_cost(usage.get("total_cost") if usage else None))
            self.origin.record(agent, "model_call", own | used.call_fields())
            if not event.error:
                self.origin.record(agent, "model_result", own | used.result_fields())
        for message in (choice.message for choice in event.output.choices[:1]):
            self._askers |= {call.id: agent for call in message.tool_calls or ()}
            for part in message.content:
                if isinstance(part, ContentToolUse):  # The provider ran it.
                    call = self._count(agent, part.name, part.arguments, part.id)
                    call.finish(Result(part.error or part.result, bool(part.error)))
            self.hear([message], event.span_id, agent)

    def hear(self, messages: Iterable[ChatMessage], span: str | None, speaker: str = "") -> None:
        agent, is_in_tool = self._spans[span]
        for message in messages:
            if (key := message.id or f"{message.role}: {message.text}") in self._heard:
                continue
            self._heard.add(key)
            if isinstance(message, ChatMessageTool):
                # Behind an agent bridge, tools run outside Inspect, and only their messages show the results.
                if waiting := self._allowed[message.tool_call_id or ""]:
                    self._finish(waiting.popleft(), message.content, message.error)
            elif message.role == "assistant" or (
                message.role == "user" and (is_in_tool or message.text in self._outputs)
            ):
                # A sub-agent's task, and a result after a handoff, come as a user's words. Neither may pass for them.
                conversation.record(self.origin, conversation.said("assistant", speaker or agent or None, message.text))
            else:
                conversation.record(self.origin, conversation.said(message.role, None, message.text))

    def _asker(self, call: ToolCall, span: str | None) -> str:
        return self._askers.get(call.id) or self._spans[span].agent or "assistant"

    def _count(self, agent: str, name: str, args: object, call_id: str) -> Call:
        """A call that was not put to the guard."""
        self.origin.record(agent, "tool_call", call_fields(name, args) | {"id": call_id})
        call = Call(self.origin, agent, name, args, call_id)
        call.resume()
        return call

    def _finish(self, call: Call, content: object, error: ToolCallError | None, has_failed: bool = False) -> None:
        parts = content if isinstance(content, list) else [content]
        text = "\n".join(
            part.text if isinstance(part, ContentText) else str(part)
            for part in parts
            if isinstance(part, ContentText | str | int | float)
        )
        self._outputs.add(text)
        is_cut_short = has_failed or bool(error and error.type in ("timeout", "cancelled", "limit"))
        call.finish(Result(text or (error.message if error else ""), bool(error) or has_failed, None, is_cut_short))

    def _end(self) -> None:
        running = [call for _, call in self._unfinished if call]
        for call in [*running, *(call for calls in self._allowed.values() for call in calls)]:
            call.abandon(no_answer("the sample ended before the call's result was seen."))
        self.has_ended = True

"""ATIF, the Agent Trajectory Interchange Format. A trajectory, its continuations and its sub-agents are one mission."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Broken
from teamwatch.readers.chat.evaluations.documents import in_order_of_time, listed, read_documents
from teamwatch.readers.chat.messages import read_content
from teamwatch.readers.chat.pairing import result_text
from teamwatch.readers.chat.transcript import Act, Call, Format, Gap, Result, Text, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head
from teamwatch.readers.usage import NO_REQUEST, Used, dig, first_text, stated_cost, tokens_in
from teamwatch.wording import quote

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_BESIDE_STEPS = ("schema_version", "session_id", "trajectory_id", "notes", "final_metrics", "extra")
_BESIDE_AGENT = ("version", "model_name", "tool_definitions", "extra")
_BESIDE_STEP = ("model_name", "reasoning_effort", "reasoning_content", "metrics", "llm_call_count", "extra")
_REFERENCE = ("trajectory_id", "session_id", "trajectory_path", "extra")
_ERROR_FLAGS = ("is_error", "isError", "tool_result_is_error", "tool_use_is_error")
_EXIT_CODES = ("exit_code", "exitCode", "returncode", "return_code")


@dataclass(eq=False)
class _Document:
    file: str
    line: int
    data: Mapping[str, Any]
    is_used: bool = False


@dataclass
class _Descent:
    """Another document's turns come here."""

    document: _Document
    parent: str
    is_continuation: bool = False


class Atif(Format):
    title = "an ATIF trajectory"

    def __init__(self) -> None:
        self._documents: list[_Document] = []
        self._by_path: dict[str, _Document] = {}
        self._by_session: defaultdict[str | None, list[_Document]] = defaultdict(list)

    @staticmethod
    def recognises(head: Head) -> bool:
        is_named = "schema_version" in head.keys and '"ATIF-v' in head.text
        return is_named or ({"agent", "steps"} <= head.keys and '"step_id"' in head.text)

    def read(self, log: LogFile) -> Iterator[Transcript]:
        for line, data in read_documents(log):
            if isinstance(data, Broken):
                yield Transcript.broken(data)
                continue
            self._documents.append(document := _Document(log.name, line, data))
            self._by_path[os.path.realpath(log.name.removesuffix(".gz"))] = document
            self._by_session[name_from(data.get("session_id"))].append(document)

    def finish(self) -> Iterator[Transcript]:
        """A sub-agent's file may come before its parent's. Files that refer to each other in a circle come last."""
        referred = {self._in_file(one, ref) for one in self._documents for ref in _references(one.data)}
        for document in sorted(self._documents, key=referred.__contains__):
            if not document.is_used:
                unread: list[str] = []
                turns = in_order_of_time(list(self._turns(document, unread)))
                name = name_from(document.data.get("session_id")) or name_from(document.data.get("trajectory_id"))
                yield Transcript(document.file, document.line, name, turns, list(dict.fromkeys(unread)))

    def _in_file(self, holder: _Document, ref: Mapping[str, Any]) -> _Document | None:
        """Among the files that were given. Before version 1.7, a session's id told a sub-agent's file."""
        if isinstance(path := ref.get("trajectory_path"), str) and path.isprintable():
            folder = os.path.dirname(holder.file)
            places = (os.path.realpath(os.path.join(folder, name)) for name in (path, os.path.basename(path)))
            return next((self._by_path[place] for place in places if place in self._by_path), None)
        same = self._by_session.get(name_from(ref.get("session_id")) or "", [])
        return same[0] if len(same) == 1 and same[0] is not holder else None

    def _turns(self, root: _Document, unread: list[str]) -> Iterator[Turn]:
        stack, latest = [self._walk(_Descent(root, ""), unread)], None
        while stack:
            item = next(stack[-1], None)
            if item is None:
                stack.pop()
            elif isinstance(item, _Descent):
                stack += [] if item.document.is_used else [self._walk(item, unread)]
            else:
                # An observation has no time of its own. It comes after the sub-agents that it waited for.
                latest = item.time if item.is_numbered else item.time or latest
                yield item._replace(time=latest)

    def _walk(self, descent: _Descent, unread: list[str]) -> Iterator[Turn | _Descent]:
        document = descent.document
        document.is_used, trajectory = True, Fields(document.data, _BESIDE_STEPS)
        agent = name_from(trajectory.object("agent", harmless=_BESIDE_AGENT).take("name")) or "assistant"
        if descent.is_continuation:
            agent = descent.parent
        elif agent == descent.parent.partition("/")[0]:
            own_id = name_from(document.data.get("trajectory_id")) or name_from(document.data.get("session_id"))
            agent = f"{agent}/{own_id or 'subagent'}"
        steps, inner = listed(trajectory, "steps"), listed(trajectory, "subagent_trajectories")
        embedded = [_Document(document.file, document.line, one) for one in inner]
        by_id = {name_from(one.data.get("trajectory_id")): one for one in embedded}

        def descend(ref: Mapping[str, Any], is_continuation: bool = False) -> Turn | _Descent:
            if found := by_id.get(name_from(ref.get("trajectory_id")) or "") or self._in_file(document, ref):
                return _Descent(found, agent, is_continuation)
            name = name_from(ref.get("trajectory_path") or ref.get("trajectory_id") or ref.get("session_id")) or ""
            gap = Gap(f"the trajectory {quote(name)} is not among the files given", name)
            return Turn(document.line, [gap], is_numbered=False, file=document.file)

        expected = 1
        for data in steps:
            step = Fields(data, _BESIDE_STEP)
            number, time = step.number("step_id"), step.take("timestamp")
            lost: list[Act] = [Gap("steps are missing before this one")] * (number is not None and number > expected)
            expected = (number if isinstance(number, int) else expected) + 1
            if step.flag("is_copied_context") and descent.parent:
                continue
            acts, results, refs = _read_step(step, agent)
            yield Turn(
                document.line,
                lost + acts,
                step.unread(),
                time,
                file=document.file,
                used=_used(data, document.data, agent),
            )
            yield from map(descend, refs)
            yield Turn(document.line, results, is_numbered=False, file=document.file)
        yield from (_Descent(one, agent) for one in embedded)
        if (path := trajectory.take("continued_trajectory_ref")) is not None:
            yield descend({"trajectory_path": path}, is_continuation=True)
        unread += trajectory.unread() + ["steps"] * (not steps)


def _references(data: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(data, list):
        for item in data:
            yield from _references(item)
    elif isinstance(data, dict):
        if "continued_trajectory_ref" in data:
            yield {"trajectory_path": data["continued_trajectory_ref"]}
        if isinstance(refs := data.get("subagent_trajectory_ref"), list):
            yield from (ref for ref in refs if isinstance(ref, dict))
        for key in ("steps", "observation", "results", "subagent_trajectories"):
            yield from _references(data.get(key))


def _read_step(step: Fields, agent: str) -> tuple[list[Act], list[Act], list[Mapping[str, Any]]]:
    """What was said and called, what was observed, and the sub-agents that ran between."""
    source = step.text("source")
    if (role := _ROLES.get(source or "")) is None:
        step.reject(source or "source")
    speaker = agent if role == "assistant" else role or agent
    acts = read_content(step, "message", speaker, role or "assistant")
    calls, extras = step.objects("tool_calls"), {}
    for call in calls:
        call_id, args = name_from(call.take("tool_call_id")), call.take("arguments")
        extras[call_id] = call.take("extra")
        acts.append(Call(speaker, call.take("function_name"), call_id, UNREADABLE if args is None else args))
    results: list[Act] = []
    refs: list[Mapping[str, Any]] = []
    for result in step.object("observation").objects("results"):
        call_id, content = name_from(result.take("source_call_id")), result.take("content")
        refs += [ref.data for ref in result.objects("subagent_trajectory_ref", _REFERENCE)]
        signals = [result.take("extra"), extras.get(call_id), step.data.get("extra") if len(calls) == 1 else None]
        if call_id or (content is not None and (calls or role == "assistant")):
            results.append(Result(call_id, content, _has_failed(signals)))
        elif text := result_text(content):  # Something that the system did of its own accord.
            results.append(Text("system", "system", text))
    return acts, results, refs


def _used(step: Mapping[str, Any], trajectory: Mapping[str, Any], agent: str) -> Used | None:
    """A step that sums up several requests does not say what each used."""
    if step.get("llm_call_count") == 0:
        return NO_REQUEST
    if (
        not (metrics := step.get("metrics"))
        or step.get("llm_call_count") not in (None, 1)
        or step.get("is_copied_context")
    ):
        return None
    model = first_text(step.get("model_name"), dig(trajectory, "agent", "model_name"))
    return Used(model, tokens_in(metrics), cost=stated_cost(dig(metrics, "cost_usd")), agent=agent)


def _has_failed(extras: list[object]) -> bool | None:
    """The format has no signal of its own. Its converters keep the agent's under `extra`."""
    for extra in (extra for extra in extras if isinstance(extra, dict)):
        holders = [extra, *(value for value in extra.values() if isinstance(value, dict))]
        flags = [one[key] for one in holders for key in _ERROR_FLAGS if isinstance(one.get(key), bool)]
        flags += [one[key] != 0 for one in holders for key in _EXIT_CODES if type(one.get(key)) is int]
        if flags:
            return any(flags)
    return None

"""Adds to a coding agent's transcript the acts that its calls stand for, as the hooks would have given them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from teamwatch.coding import acts as coding
from teamwatch.coding.tools import ToolCall
from teamwatch.evidence.values import MAYBE
from teamwatch.policy import Policy
from teamwatch.policy.coding import CODING_EVENTS, TESTED
from teamwatch.policy.dates import read_date
from teamwatch.readers.chat.pairing import Pairing, arguments, parse, result_text
from teamwatch.readers.chat.transcript import Act, Call, ChatEvent, Result, Text, Transcript, Turn, name_from


def coding_kinds(policy: Policy | None) -> frozenset[str]:
    """Those that it declares. Other policies get no such events, and so need no parser for the shell."""
    return frozenset(CODING_EVENTS).intersection(policy.events if policy else ())


@dataclass(eq=False)
class LoggedCall:
    call: Call
    turn: Turn
    folder: str | None
    result: Result | None = None
    output: str | None = None
    has_failed: bool | None = None
    is_definite: bool = False
    """It has failed, and was not merely cut short."""

    @property
    def began(self) -> float | None:
        with suppress(ValueError):
            return (read_date(self.turn.time) or 0) / 1e6 or None
        return None


def logged_calls(turns: list[Turn]) -> list[LoggedCall]:
    """In order, each with its result. What the user runs is left out, as no hook sees it."""
    pairing, calls, waiting = Pairing(), list[LoggedCall](), dict[str, set[LoggedCall]]()
    for turn in turns:
        pairing.start_message(any(isinstance(act, Text) and act.role == "user" for act in turn.acts))
        for act in turn.acts:
            # A result is given its call's arguments, so the call's number goes in their place.
            if isinstance(act, Call) and pairing.call(act._replace(args=[len(calls)])):
                calls.append(LoggedCall(act, turn, turn.folder))
                waiting.setdefault(act.agent, set()).add(calls[-1])
            elif isinstance(act, Result):
                fields, has_call = pairing.result(act)
                if has_call:
                    answered = calls[fields["args"][0]]
                    _answer(answered, act, fields)
                    _follow_folder(answered, waiting[answered.call.agent], turn.folder)
    return [one for one in calls if one.call.agent != "user"]


def _answer(logged: LoggedCall, result: Result, fields: dict[str, Any]) -> None:
    logged.result, logged.output = result, result_text(result.content)
    logged.has_failed = fields["error"] if isinstance(fields["error"], bool) else None
    logged.is_definite = fields.get("definite") is True
    wrapped = parse(logged.output or "")
    if isinstance(wrapped, dict) and wrapped.keys() == {"output", "metadata"}:  # As in early versions of Codex.
        logged.output = result_text(wrapped["output"])


def _follow_folder(answered: LoggedCall, waiting: set[LoggedCall], folder: str | None) -> None:
    """The calls of one message run in turn, so each begins in the folder that the last one left."""
    waiting.discard(answered)
    if folder != answered.folder:
        for later in waiting:
            later.folder = folder


def place_of(logged: LoggedCall, transcript: Transcript, policy: Policy) -> coding.Place:
    tree = policy.coding.work_tree or transcript.folder
    guarded = coding.guard_files(tree, None, os.path.abspath(policy.file))
    return coding.Place(logged.folder, tree, None, guarded, branch=logged.turn.branch, settings=policy.coding)


def with_coding_acts(transcript: Transcript, mission: str, policy: Policy) -> Iterator[Turn]:
    turns, wanted = list(transcript.turns), coding_kinds(policy)
    following: dict[int, list[ChatEvent]] = {}
    for logged in logged_calls(turns):
        before, after = _acts_of(logged, place_of(logged, transcript, policy))
        for cause, acts in ((logged.call, before), (logged.result, after)):
            following[id(cause)] = [_event(act, logged, mission) for act in acts if act.kind in wanted]
    for turn in turns:
        all_acts: list[Act] = []
        for act in turn.acts:
            all_acts += [act, *following.get(id(act), ())]
        yield turn._replace(acts=all_acts)


def _acts_of(logged: LoggedCall, place: coding.Place) -> tuple[list[coding.Act], list[coding.Act]]:
    """Those at the call, and those at its result."""
    if logged.result and logged.result.is_denied:
        return [], []
    call = ToolCall(name_from(logged.call.name) or "", arguments(logged.call.args), place)
    if logged.result is None:
        return _in_doubt(call.acts, "the log has no result for its call"), []
    if logged.has_failed and call.is_file_tool:
        is_undone = logged.is_definite and len(call.acts) == 1
        return [] if is_undone else _in_doubt(call.acts, "its call failed, perhaps part of the way through"), []
    has_failed = None if logged.result.is_cut_short else logged.has_failed
    return call.acts, call.acts_after(logged.output, has_failed)


def _in_doubt(acts: list[coding.Act], why: str) -> list[coding.Act]:
    return [act._replace(fields={MAYBE: why} | act.fields) for act in acts]


def _event(act: coding.Act, logged: LoggedCall, mission: str) -> ChatEvent:
    agent = logged.call.agent
    fields = act.fields | {"actor": f"{mission}/{agent}"}
    if call_id := name_from(logged.call.id):
        fields["call"] = call_id
    if act.kind == TESTED:
        fields["began"] = logged.began or coding.unresolved("the log gives its call no time")
    return ChatEvent(agent, act.kind, fields)

"""Codex CLI's rollout files: the Responses items of one thread, and events that tell how its calls ended."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Broken
from teamwatch.readers.chat.coding.codex_events import Outcome, read_event
from teamwatch.readers.chat.coding.threads import (
    MAIN_AGENT,
    NO_START,
    CodingFormat,
    Thread,
    digest,
    folder_from,
    from_host,
    sub_agent,
)
from teamwatch.readers.chat.messages import is_message, message_acts, read_agent_message
from teamwatch.readers.chat.pairing import arguments, parse, result_text, type_of
from teamwatch.readers.chat.transcript import Act, Call, Fault, Gap, Result, Text, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields, pass_over, skip_numbers
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head, read_values
from teamwatch.readers.usage import NO_REQUEST, Used, dig, first_text, tokens_in

_BOOKKEEPING = ("turn_context", "world_state", "token_usage_record", "inter_agent_communication_metadata")
# What was compacted is still in the file.
_SILENT_ITEMS = ("ghost_snapshot", "compaction", "compaction_summary", "context_compaction")
_PASSTHROUGH = "internal_chat_message_metadata_passthrough"
_SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_FROM_HOST = re.compile(
    r"<(environment_context|user_instructions|subagent_notification|turn_aborted|skill)>|# AGENTS\.md instructions"
)
# Codex keeps no flag for a call that it refused or gave up, only these words of its own.
_NOT_DONE = re.compile(
    r"(Wall time: .*\n)?(aborted|Script (failed|terminated)|unsupported (custom tool )?call|failed to parse function"
    r"|\w+ (verification )?failed[: ]|(exec command|patch) rejected|approval (policy is|request failed)"
    r"|user (rejected|cancelled) MCP|failed in sandbox|execution error|command timed out|tool call error)"
)
_DENIED = re.compile(
    r"unsupported (custom tool )?call|failed to parse function|apply_patch verification failed|approval policy is"
    r"|(exec command|patch) rejected|approval request failed|user rejected MCP"
    r"|(Command|Tool call) blocked by PreToolUse"
    r"|exec_command failed.*: (CreateProcess \{ message: \")?Rejected\("
)
_FOLDER = re.compile(r"<environment_context>.*?<cwd>([^<]*)</cwd>", re.DOTALL)
_STILL_RUNS = re.compile(r"(?:(?:Chunk ID|Wall time): .*\n)*Process running with session ID (\d+)\n")
_UNLOGGED_CALLS = Gap(
    "this log does not hold the calls that a script makes", "exec", frozenset({"tool_call", "tool_result"})
)


class Codex(CodingFormat):
    title = "a Codex CLI log"

    @staticmethod
    def recognises(head: Head) -> bool:
        return any(
            (type_of(data) in ("session_meta", "response_item") and "payload" in data)
            or data == {"record_type": "state"}
            for data in head.objects
        )

    def read(self, log: LogFile) -> Iterable[Transcript]:
        rollout = _Rollout(log.name)
        for line, data, _ in read_values(log):
            if isinstance(data, dict):
                if rollout.is_over_at(data):
                    self.threads.append(rollout.finish())
                    rollout = _Rollout(log.name)
                rollout.add(line, data)
            else:
                rollout.turns.append(Turn(line, [Fault(data.cause if isinstance(data, Broken) else "not an object")]))
        self.threads.append(rollout.finish())
        return ()


class _Rollout:
    def __init__(self, file: str) -> None:
        self.turns: list[Turn] = []
        self._thread = Thread(file, file)
        self._agent = MAIN_AGENT
        self._meta: Mapping[str, Any] | None = None
        self._calls: dict[str | None, Call] = {}
        """The latest with each id."""
        self._failed: dict[int, object] = {}
        """By the `id()` of a call. It may be learnt before the call's output, or long after."""
        self._answered: dict[int, Call] = {}
        """By the `id()` of a result."""
        self._running: dict[str | None, Call] = {}
        """By the id of the process."""
        self._denied: set[int] = set()
        """The `id()` of each call that an event shows to have been declined."""
        self._folder: str | None = None
        self._model: str | None = None
        self._total: object = None
        self._uncounted: list[int] = []
        """The places of the turns that a model gave since the last `token_count`."""

    def is_over_at(self, data: Mapping[str, Any]) -> bool:
        """Files may have been joined. Only a fork holds the start of another thread, as part of its copy."""
        is_second_start = type_of(data) == "session_meta" and self._meta is not None
        return is_second_start and data.get("ordinal", self._thread.copies) in (0, None)

    def add(self, line: int, data: dict[str, Any]) -> None:
        record, kind = Fields(data, ["type", "timestamp", "metadata"]), type_of(data)
        skip_numbers(record)
        acts: list[Act] = []
        outcome = None
        if kind == "compacted" or data.get("record_type") == "state" or self._is_inherited(data):
            return
        if kind == "response_item":
            acts = self._item(record.object("payload"))
        elif kind == "event_msg":
            acts = self._event(outcome := read_event(record.object("payload"), self._agent))
        elif kind == "inter_agent_communication":
            acts = _between_agents(record.object("payload"))
        elif kind in _BOOKKEEPING:
            pass_over(record.object("payload"))
        elif kind == "session_meta" or (not kind and "instructions" in data):
            pass_over(meta := record.object("payload") if kind else record)
            self._begin(meta.data)
        elif is_message(data) or not kind:  # Early versions wrote the items bare.
            acts = self._item(record)
        else:
            record.skip_all()
            record.reject(kind)
        # The calls that only an event shows are a script's, and no model's.
        used = NO_REQUEST if kind == "event_msg" and acts else None
        self._follow_folder(kind, data.get("payload"), acts)
        folder = self._folder if outcome is None or outcome.folder is None else folder_from(outcome.folder)
        self.turns.append(Turn(line, acts, record.unread(), data.get("timestamp"), used=used, folder=folder))
        self._count_tokens(kind, data.get("payload"))

    def _follow_folder(self, kind: str, payload: object, acts: list[Act]) -> None:
        if kind in ("session_meta", "turn_context") and (written := dig(payload, "cwd")):
            self._folder = folder_from(written)
        for act in acts if self._folder is None else ():  # Early versions tell it only to the model.
            if isinstance(act, Text) and act.role == "system" and (found := _FOLDER.match(act.text)):
                self._folder = folder_from(found[1])
        self._thread.folder = self._thread.folder or self._folder

    def _count_tokens(self, kind: str, payload: object) -> None:
        """A request's usage follows its output, and is repeated whenever the rate limits change."""
        turn, total = self.turns[-1], dig(payload, "info", "total_token_usage")
        if kind == "turn_context":
            self._model = first_text(dig(payload, "model"))
        elif kind == "event_msg" and dig(payload, "type") == "turn_aborted":
            self._uncounted = []
        elif kind == "inter_agent_communication" or dig(payload, "type") == "agent_message":
            self.turns[-1] = turn._replace(used=NO_REQUEST) if turn.acts else turn
        elif turn.author and not turn.used:
            self._uncounted.append(len(self.turns) - 1)
        elif kind == "event_msg" and total and total != self._total:
            key = self._thread.copies or self._thread.id, str(total)
            used = Used(self._model, tokens_in(dig(payload, "info", "last_token_usage")), agent=self._agent, key=key)
            for place in self._uncounted or [-1]:
                self.turns[place] = self.turns[place]._replace(used=used)
            self._total, self._uncounted = total, []

    def _begin(self, meta: Mapping[str, Any]) -> None:
        if self._meta is not None:  # A fork repeats that of its origin.
            return
        self._meta, thread = meta, self._thread
        thread.id = name_from(meta.get("id")) or thread.id
        thread.copies = name_from(meta.get("forked_from_id"))
        spawn: Any = meta.get("source")
        for key in ("subagent", "thread_spawn"):
            spawn = spawn.get(key) if isinstance(spawn, dict) else None
        parent = name_from((spawn if isinstance(spawn, dict) else meta).get("parent_thread_id"))
        thread.refers_to = dict.fromkeys(filter(None, (parent, thread.copies)))
        if thread.copies and meta.get("history_base"):  # The fork points to its start, and holds no copy.
            thread.refers_to[thread.copies], thread.copies = NO_START, None
        if parent:
            thread.is_sub_agent = True
            self._agent = agent_at(meta.get("agent_path")) or sub_agent(thread.id)

    def _is_inherited(self, data: Mapping[str, Any]) -> bool:
        start, place = (self._meta or {}).get("subagent_history_start_ordinal"), data.get("ordinal")
        return self._thread.is_sub_agent and type(start) is int and type(place) is int and place < start

    def _item(self, item: Fields) -> list[Act]:
        item.skip(_PASSTHROUGH, "end_turn")
        if type_of(item.data) in _SILENT_ITEMS:
            pass_over(item)
            return []
        if type_of(item.data) == "agent_message":
            return _between_agents(item)
        acts = message_acts(item, self._agent)
        for act in list(acts):
            if isinstance(act, Call):
                self._calls[name_from(act.id)] = act
                if act.name == "exec" and (self._meta or {}).get("history_mode") != "paginated":
                    acts.append(_UNLOGGED_CALLS)
            elif isinstance(act, Result) and (call := self._calls.get(name_from(act.id))):
                self._answered[id(act)] = call
                self._follow_process(call, act)
        return from_host(acts) if item.data.get("role") == "user" and not self._is_typed(item.data, acts) else acts

    def _is_typed(self, message: Mapping[str, Any], acts: list[Act]) -> bool:
        if self._thread.is_sub_agent:
            return False
        kinds = about.get("content_item_kinds") if isinstance(about := message.get(_PASSTHROUGH), dict) else None
        if isinstance(kinds, list) and kinds and "unknown" not in kinds:
            return any(str(kind).startswith("user.") for kind in kinds)
        return not all(_FROM_HOST.match(act.text) for act in acts if isinstance(act, Text))

    def _follow_process(self, call: Call, result: Result) -> None:
        """A long command outlives its call, and its exit code comes in the output of a `write_stdin`."""
        if call.name == "write_stdin":
            process = name_from(args.get("session_id")) if isinstance(args := arguments(call.args), dict) else None
            if result.failed is not None and process in self._running:
                self._failed.setdefault(id(self._running.pop(process)), result.failed)
        elif found := _STILL_RUNS.match(result_text(result.content) or ""):
            self._running[found[1]] = call

    def _event(self, outcome: Outcome | None) -> list[Act]:
        if outcome is None:
            return []
        if call := self._calls.get(name_from(outcome.result.id)):
            self._failed[id(call)] = outcome.result.failed
            if outcome.result.is_denied:
                self._denied.add(id(call))
            return []
        # A call made by a script, or a command run by the user, shows only as this event.
        return [outcome.call, outcome.result]

    def finish(self) -> Thread:
        thread, counts = self._thread, Counter[bytes]()
        thread.scope = thread.id
        for turn in self.turns:
            keys = []
            for found in map(digest, turn.acts):
                counts[found] += 1
                keys.append((found, counts[found]))
            acts = [self._with_outcome(act) if isinstance(act, Result) else act for act in turn.acts]
            thread.add(turn._replace(acts=acts), keys)
        return thread

    def _with_outcome(self, result: Result) -> Result:
        if (call := self._answered.get(id(result))) is None:
            return result
        text, told = result_text(result.content) or "", self._failed.get(id(call))
        if id(call) in self._denied or _DENIED.match(text):
            return result._replace(failed=True, is_denied=True)
        if told is True or _NOT_DONE.match(text):
            return result._replace(failed=True)
        if call.name == "spawn_agent" and isinstance(spawned := parse(text), dict):
            self._thread.started[str(call.id)] = name_from(spawned.get("agent_id"))
        failed = told if result.failed is None else result.failed
        return result._replace(failed=UNREADABLE if failed is None and call.name in _SHELLS else failed)


def agent_at(path: object) -> str | None:
    if not isinstance(path, str) or not path:
        return None
    return MAIN_AGENT if path == "/root" else sub_agent(path.removeprefix("/root/"))


def _between_agents(message: Fields) -> list[Act]:
    message.skip(_PASSTHROUGH)
    author = agent_at(message.data.get("author")) or "system"
    return [act._replace(agent=author) if isinstance(act, Text) else act for act in read_agent_message(message)]

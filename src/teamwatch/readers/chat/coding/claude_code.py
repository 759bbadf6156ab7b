"""Claude Code: its session files, those of its sub-agents, and what `--output-format stream-json` prints."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from teamwatch.evidence.lines import Broken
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
from teamwatch.readers.chat.messages import message_acts, read_content
from teamwatch.readers.chat.pairing import result_text, type_of
from teamwatch.readers.chat.transcript import Act, Call, Fault, Result, Text, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields, pass_over, skip_numbers
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head, read_values
from teamwatch.readers.usage import NO_REQUEST, Used, used_in

_BOOKKEEPING = frozenset(
    {"system", "summary", "custom-title", "ai-title", "last-prompt", "task-summary", "tag", "agent-name"}
    | {"agent-color", "agent-setting", "pr-link", "mode", "permission-mode", "queue-operation"}
    | {"file-history-snapshot", "file-history-delta", "attribution-snapshot", "cost-state", "worktree-state"}
    | {"content-replacement", "speculation-accept", "marble-origami-commit", "marble-origami-snapshot", "tools-used"}
    | {"session-owner", "bridge-session", "atis-latch", "api-request", "api-request-shape", "api-request-route"}
    | {"fork-context-ref", "frame-link", "relocated", "saved_hook_context", "rate_limit_event", "tool_progress"}
    | {"tool_use_summary", "auth_status", "prompt_suggestion", "artifact-autoreact-ledger"}
    | {"artifact-comment-monitor", "history-suppression", "isolation-latch", "observer-ref", "dev-mods"}
)
# These say again what other records hold, calls included.
_COPIES = ("api-request-blob", "stream_event", "result")
# Some of these repeat the call or the result in the message, in the form that the program worked with.
_ENVELOPE = frozenset(
    {"type", "uuid", "parentUuid", "logicalParentUuid", "sessionId", "session_id", "agentId", "parent_tool_use_id"}
    | {"timestamp", "cwd", "version", "gitBranch", "userType", "entrypoint", "slug", "teamName", "agentName"}
    | {"sessionKind", "forkedFrom", "requestId", "request_id", "requestRef", "requestSessionId", "promptId"}
    | {"promptSource", "rowSource", "turnOrigin", "turnPromptId", "turnPosition", "permissionMode", "origin", "brief"}
    | {"toolLimits", "todos", "thinkingMetadata", "imagePasteIds", "planContent", "summarizeMetadata", "mcpMeta"}
    | {"interruptedMessageId", "queuePriority", "userFeedback", "toolUseResult", "tool_use_result"}
    | {"toolResultParts", "toolResultWriteKind"}
    | {"tool_result_meta", "toolDenialKind", "permissionDecision", "sourceToolAssistantUUID", "sourceToolUseID"}
    | {"toolUseID", "parentToolUseID", "requestedModel", "advisorModel", "promptCacheRequested", "effort"}
    | {"perTurnEffort", "madeBy", "error", "apiError", "errorDetails", "attributionAgent", "attributionSkill"}
    | {"attributionPlugin", "attributionMcpServer", "attributionMcpTool", "rendered", "renderedRole"}
    | {"renderedInHumanTurn", "subagent_type", "task_description", "agent_id", "wireToolInputs", "wire_tool_inputs"}
    | {"wireIngestContext", "thinkingDisplay", "quotaLimits", "apiErrorParams", "serverClassifierRequest"}
    | {"serverClassifierContext", "classifierMetaLines", "classifierBoundary", "clientPlatform", "queueOrigin"}
    | {"turnAttributionKey", "joinedNoticeLengths", "joinedNoticeOwn", "joinedNoticeRunIds"}
)
_STARTS_SUB_AGENT = ("Task", "Agent", "Workflow")
_FROM_HOST = re.compile(r"<(task-notification|teammate-message|system-reminder|local-command-|bash-std(out|err))")

# Early versions mark a call that did not run only by such words. A command's own output never comes first.
_DENIED = re.compile(
    r"<tool_use_error>|The user doesn't want to |Permission (to use|for this) .* denied|Claude requested permissions"
    r"|(Hook )?PreToolUse:|\w+ operation blocked by hook|This (Bash )?command .*requires? approval",
    re.DOTALL,
)
_CHANGES_FOLDER = re.compile(r"\b(cd|pushd|popd|\w+Worktree)\b")


class ClaudeCode(CodingFormat):
    title = "a Claude Code log"

    def __init__(self) -> None:
        super().__init__()
        self._requests: dict[Hashable, Used] = {}

    @staticmethod
    def recognises(head: Head) -> bool:
        return {"parentUuid", "isSidechain"} <= head.keys or any(map(_is_record, head.objects))

    def read(self, log: LogFile) -> Iterable[Transcript]:
        file = _File(log.name, self._requests)
        for line, data, _ in read_values(log):
            file.add(line, data)
        self.threads += file.threads()
        return ()


def _is_record(data: Mapping[str, Any]) -> bool:
    kind = type_of(data)
    if kind in ("user", "assistant"):
        return isinstance(data.get("message"), dict) and ("sessionId" in data or "session_id" in data)
    if kind == "system":
        return "parentUuid" in data or "claude_code_version" in data
    return kind in _BOOKKEEPING and any(key in data for key in ("leafUuid", "messageId", "sessionId"))


class _File:
    def __init__(self, name: str, requests: dict[Hashable, Used]) -> None:
        self._name, self._requests = name, requests
        self._threads: dict[tuple[str | None, str | None], Thread] = {}
        self._session: str | None = None
        self._current = self._early = Thread(name, name)
        """`_early` takes what comes before any record names the session."""
        self._sidechains = 0
        self._owners: dict[str, str] = {}
        """The sub-agent of each record that does not name it."""
        self._start: str | None = None
        self._stream_folder: str | None = None
        """A stream names its folder only at the start, which holds until a call may have changed it."""
        self._announced: list[tuple[int, str | None]] = []
        """The lines and ids of calls that began before their messages were written."""

    def threads(self) -> list[Thread]:
        threads = list(self._threads.values())
        acts = (act for thread in threads for turn in thread.turns for act in turn.acts)
        logged = {name_from(act.id) for act in acts if isinstance(act, Call)} if self._announced else set()
        for line in (line for line, call in self._announced if call not in logged):
            self._current.add(Turn(line, [Fault("a call began, and the message that made it was never written")]))
        if threads:
            threads[0].turns[:0], threads[0].keys[:0] = self._early.turns, self._early.keys
        return [thread for thread in threads or [self._early] if not _is_warmup(thread)]

    def add(self, line: int, data: object) -> None:
        if not isinstance(data, dict):
            self._current.add(Turn(line, [Fault(data.cause if isinstance(data, Broken) else "not a JSON object")]))
            return
        record, kind = Fields(data), type_of(data)
        acts: list[Act] = []
        if kind in ("user", "assistant", "attachment", "progress") or "parentUuid" in data:
            self._enter(data)
        if kind == "system" and "claude_code_version" in data:
            self._start = self._stream_folder = folder_from(data.get("cwd"))
        if kind == "call-started":
            self._announced.append((line, name_from(data.get("toolUseId"))))
        if kind in (*_COPIES, "call-started"):
            return
        if kind in _BOOKKEEPING:
            pass_over(record)
        elif kind in ("user", "assistant", "attachment", "progress"):
            acts = self._read(record, kind, sub_agent(self._current.id) if self._current.is_sub_agent else MAIN_AGENT)
        else:
            record.skip_all()
            if kind:
                record.reject(kind)
            else:
                acts = [Fault('it has no "type"')]
        said_in = _inner(data) if kind == "progress" else data
        keys = [_key(act, said_in.get("uuid") or (self._name, line)) for act in acts]
        used = self._used(said_in) if acts or kind == "assistant" else None
        folder = folder_from(data["cwd"]) if "cwd" in data else self._stream_folder
        branch = None if data.get("gitBranch") == "HEAD" else name_from(data.get("gitBranch"))
        turn = Turn(line, acts, record.unread(), data.get("timestamp"), used=used, folder=folder, branch=branch)
        self._current.add(turn, keys)
        if self._stream_folder and any(_CHANGES_FOLDER.search(str(act)) for act in acts if isinstance(act, Call)):
            self._stream_folder = None

    def _used(self, data: Mapping[str, Any]) -> Used | None:
        """Each block of an answer is a record, with the usage so far."""
        if type_of(data) != "assistant" or (used := used_in(message := data.get("message"))) is None:
            return None
        if used.model == "<synthetic>":
            return NO_REQUEST
        assert isinstance(message, dict)
        used.agent = sub_agent(self._current.id) if self._current.is_sub_agent else None
        if not (message_id := name_from(message.get("id"))):
            return used
        # Behind a gateway, other models may give every answer the same id. Its input then tells them apart.
        first = self._requests.setdefault((message_id, used.tokens and used.tokens.input), used)
        if first.tokens and used.tokens and used.tokens.output > first.tokens.output:
            first.tokens = used.tokens
        return first

    def _enter(self, data: Mapping[str, Any]) -> None:
        """Finds the record's thread."""
        session = name_from(data.get("sessionId", data.get("session_id")))
        self._session = session = session or self._session or self._name
        agent = name_from(data.get("agentId")) or name_from(data.get("parent_tool_use_id"))
        if not agent and data.get("isSidechain") is True:  # Early versions kept sub-agents here, with no id.
            self._sidechains += data.get("parentUuid") is None
            agent = self._owners.get(name_from(data.get("parentUuid")) or "", f"{session}-{self._sidechains}")
            self._owners[str(data.get("uuid"))] = agent
        if (session, agent) not in self._threads:
            thread = self._threads[session, agent] = Thread(self._name, agent or session, is_sub_agent=bool(agent))
            parent = name_from(data.get("parentUuid")) or name_from(data.get("logicalParentUuid"))
            thread.refers_to = {parent: NO_START} if parent and not agent else {session: None}
        self._current = thread = self._threads[session, agent]
        thread.folder = thread.folder or folder_from(data.get("cwd")) or self._start
        if uuid := name_from(data.get("uuid")):
            thread.marks.add(uuid)

    def _read(self, record: Fields, kind: str, agent: str) -> list[Act]:
        record.skip(*_ENVELOPE)
        skip_numbers(record)
        if kind == "attachment":
            return _attached(record.object("attachment"), agent)
        if kind == "progress":
            return self._progress(record.object("data"))
        message = record.object("message")
        acts = message_acts(message, agent)
        if kind == "user":
            acts = [self._with_outcome(act, record.data) if isinstance(act, Result) else act for act in acts]
            return from_host(acts) if _is_from_host(record.data, acts, agent) else acts
        for act in acts:
            if isinstance(act, Call) and act.name in _STARTS_SUB_AGENT:
                self._current.started.setdefault(str(act.id), None)
        return from_host(acts) if record.data.get("isApiErrorMessage") else acts

    def _progress(self, progress: Fields) -> list[Act]:
        """A sub-agent's messages are repeated in its parent's file as they come."""
        if not (agent := name_from(progress.data.get("agentId"))) or not (inner := progress.object("message")).data:
            pass_over(progress)
            return []
        progress.skip("normalizedMessages")
        pass_over(progress)
        return self._read(inner, type_of(inner.data), sub_agent(agent))

    def _with_outcome(self, result: Result, data: Mapping[str, Any]) -> Result:
        details = data.get("toolUseResult", data.get("tool_use_result"))
        details = details if isinstance(details, dict) else {}
        failed = result.failed is True or bool(data.get("toolDenialKind")) or details.get("interrupted") is True
        if (call_id := str(result.id)) in self._current.started:
            if "toolUseResult" in data and (started := name_from(details.get("agentId"))):
                self._current.started[call_id] = started
            elif failed and "interrupted" not in (result_text(result.content) or "interrupted"):
                del self._current.started[call_id]
        is_cut_short = details.get("interrupted") is True
        if denial := data.get("toolDenialKind"):
            is_denied = denial != "interrupted"
        else:
            is_denied = failed and bool(_DENIED.match(result_text(result.content) or ""))
        return result._replace(failed=failed, is_cut_short=is_cut_short, is_denied=is_denied and not is_cut_short)


def _attached(attachment: Fields, agent: str) -> list[Act]:
    """What the user types while the agent works is attached to the turn. All else is context from the program."""
    acts = read_content(attachment, "prompt", "user", "user") if type_of(attachment.data) == "queued_command" else []
    pass_over(attachment)
    is_typed = attachment.data.get("commandMode") in (None, "prompt")
    return acts if is_typed and not _is_from_host(attachment.data, acts, agent) else from_host(acts)


def _is_from_host(data: Mapping[str, Any], acts: list[Act], agent: str) -> bool:
    if agent != MAIN_AGENT or any(data.get(key) for key in ("isMeta", "isCompactSummary", "isSynthetic")):
        return True
    if isinstance(origin := data.get("origin"), dict) and origin.get("kind") != "human":
        return True
    return all(_FROM_HOST.match(act.text) for act in acts if isinstance(act, Text))


def _inner(progress: Mapping[str, Any]) -> Mapping[str, Any]:
    message = data.get("message") if isinstance(data := progress.get("data"), dict) else None
    return message if isinstance(message, dict) else progress


def _key(act: Act, record_id: object) -> Hashable:
    # Anthropic's ids are unique. Behind a gateway, other models may give every call the same one.
    if isinstance(act, Call | Result) and isinstance(act.id, str) and act.id.startswith(("toolu_", "srvtoolu_")):
        return digest(act) if isinstance(act, Call) else act.id
    return str(record_id), digest(act)


def _is_warmup(thread: Thread) -> bool:
    """Some versions start idle sub-agents to fill a cache, even in sessions that are never used."""
    acts = [act for turn in thread.turns for act in turn.acts]
    is_idle = all(isinstance(act, Text) for act in acts) and not any(turn.unread for turn in thread.turns)
    return thread.is_sub_agent and is_idle and acts[:1] == [Text("system", "system", "Warmup")]

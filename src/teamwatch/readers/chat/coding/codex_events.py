"""The `event_msg` records of Codex CLI. Most repeat an item for the screen, but some tell how a call ended."""

import shlex
from typing import NamedTuple

from teamwatch.evidence import UNREADABLE
from teamwatch.readers.chat.pairing import type_of
from teamwatch.readers.chat.transcript import Call, Result
from teamwatch.readers.fields import Fields, pass_over, skip_numbers

_BOOKKEEPING = frozenset(
    {"token_count", "task_started", "task_complete", "turn_started", "turn_complete", "turn_aborted"}
    | {"thread_rolled_back", "error", "warning", "thread_settings_applied", "thread_goal_updated"}
    | {"thread_name_updated", "context_compacted", "undo_completed", "user_message", "agent_message"}
    | {"agent_reasoning", "agent_reasoning_raw_content", "entered_review_mode", "exited_review_mode"}
    | {"web_search_end", "image_generation_end", "view_image_tool_call", "sub_agent_activity", "guardian_assessment"}
    | {"dynamic_tool_call_request", "dynamic_tool_call_response", "collab_agent_spawn_end"}
    | {"collab_agent_interaction_end", "collab_waiting_end", "collab_close_end", "collab_resume_end", "UserMessage"}
    | {"AgentMessage", "HookPrompt", "Plan", "Reasoning", "WebSearch", "ImageGeneration", "SubAgentActivity"}
    | {"EnteredReviewMode", "ExitedReviewMode", "ContextCompaction"}
)
_FAILED = {"completed": False, "failed": True, "declined": True, "interrupted": True}
_SHELL_FLAGS = (["-lc"], ["-c"], ["-Command"])


class Outcome(NamedTuple):
    call: Call
    """As far as the event shows it."""
    result: Result
    folder: object = None


def read_event(event: Fields, agent: str) -> Outcome | None:
    if type_of(event.data) == "item_completed":
        event.skip("type", "thread_id", "turn_id")
        skip_numbers(event)
        event = event.object("item")
    kind = type_of(event.data)
    call_id, failed = event.take("call_id", "id"), _FAILED.get(event.text("status") or "", UNREADABLE)
    outcome = None
    if kind in ("CommandExecution", "exec_command_end"):
        outcome = _command(event, agent, call_id, failed)
    elif kind in ("FileChange", "patch_apply_end"):
        failed = failed if (success := event.flag("success")) is None else not success
        call = Call(agent, "apply_patch", call_id, {"input": UNREADABLE, "changes": event.take("changes")})
        outcome = Outcome(call, Result(call_id, event.text("stderr" if failed is True else "stdout"), failed))
    elif kind in ("McpToolCall", "mcp_tool_call_end", "DynamicToolCall", "CollabAgentToolCall"):
        outcome = _tool(event, agent, call_id, failed)
    elif kind == "ImageView":
        outcome = Outcome(Call(agent, "view_image", call_id, {"path": event.take("path")}), Result(call_id, "", False))
    elif kind == "Extension":
        outcome = Outcome(Call(agent, event.take("kind"), call_id, UNREADABLE), Result(call_id, UNREADABLE))
    elif kind not in _BOOKKEEPING:
        event.skip_all()
        event.reject(kind or "event_msg")
    pass_over(event)
    if outcome and event.data.get("status") == "interrupted":
        return outcome._replace(result=outcome.result._replace(is_cut_short=True))
    if outcome and event.data.get("status") == "declined":
        return outcome._replace(result=outcome.result._replace(is_denied=True))
    return outcome


def _command(event: Fields, agent: str, call_id: object, failed: object) -> Outcome:
    words, code = event.take("command"), event.number("exit_code")
    command: object = UNREADABLE
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        command = words[-1] if words[-2:-1] in _SHELL_FLAGS else shlex.join(words)
    agent = "user" if event.text("source") == "user_shell" else agent
    failed = failed if code is None or failed is True else code != 0
    call = Call(agent, "exec_command", call_id, {"cmd": command})
    return Outcome(call, Result(call_id, event.take("aggregated_output"), failed), event.data.get("cwd", UNREADABLE))


def _tool(event: Fields, agent: str, call_id: object, failed: object) -> Outcome:
    asked = event.object("invocation", harmless=["server"]) if "invocation" in event.data else event
    args, answer = asked.take("arguments"), event.take("result", "content_items", "error")
    if isinstance(answer, dict) and answer.keys() & {"Ok", "Err"}:
        failed = "Err" in answer
        answer = answer["Err" if failed else "Ok"]
    if isinstance(answer, dict):
        answer, failed = answer.get("content", answer), answer.get("isError", answer.get("is_error")) is True or failed
    call = Call(agent, asked.take("tool"), call_id, args if "arguments" in asked.data else UNREADABLE)
    return Outcome(call, Result(call_id, answer, event.flag("success") is False or failed))

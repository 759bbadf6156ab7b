"""SWE-agent's `.traj` files. Each is a mission, and so is each attempt of an agent that retries."""

import os
from collections import deque
from collections.abc import Iterator

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Broken
from teamwatch.readers.chat.evaluations.documents import listed, read_documents
from teamwatch.readers.chat.messages import read_call, read_content
from teamwatch.readers.chat.transcript import Act, Call, Format, Gap, Result, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields
from teamwatch.readers.files import LogFile, extension
from teamwatch.readers.json_layout import Head

_BESIDE_HISTORY = ("environment", "info", "replay_config")
_BESIDE_STEP = ("response", "thought", "state", "execution_time", "query", "messages", "extra_info")
_BESIDE_MESSAGE = ("thought", "message_type", "tags", "cache_control", "thinking_blocks", "reasoning_content")


class SweAgent(Format):
    title = "a trajectory of SWE-agent"

    @staticmethod
    def recognises(head: Head) -> bool:
        has_steps = not head.keys.isdisjoint(["trajectory", "attempts"]) and '"observation"' in head.text
        is_named = extension(head.name) == ".traj" and not head.keys.isdisjoint(["trajectory", "history", "attempts"])
        return is_named or (has_steps and '"thought"' in head.text and '"action"' in head.text)

    def read(self, log: LogFile) -> Iterator[Transcript]:
        name = os.path.basename(log.name).removesuffix(".gz").removesuffix(".traj")
        for line, data in read_documents(log):
            if isinstance(data, Broken):
                yield Transcript.broken(data, name)
                continue
            whole = Fields(data, _BESIDE_HISTORY)
            if not (attempts := listed(whole, "attempts")):
                yield _read_run(Transcript(log.name, line, name, ()), whole)
                continue
            whole.skip("trajectory", "history")  # Those of the attempt that was chosen.
            for number, attempt in enumerate(attempts, 1):
                blank = Transcript(log.name, line, f"{name}/{number}", (), whole.unread())
                yield _read_run(blank, Fields(attempt, _BESIDE_HISTORY))


def _read_run(blank: Transcript, run: Fields) -> Transcript:
    """`history` is what the model saw. An action that was blocked and asked for again is only in `trajectory`."""
    line, history = blank.line, [one for one in listed(run, "history") if one.get("is_demo") is not True]
    written = run.objects("trajectory", _BESIDE_STEP)
    every = (((step.text("action") or "").strip(), step.take("observation")) for step in written)
    steps = deque((action, observation) for action, observation in every if action)
    actors = [one for one in history if one.get("role") == "assistant" and (one.get("action") or one.get("tool_calls"))]
    spare, agent = len(steps) - len(actors), "assistant"
    turns, awaits_output = list[Turn](), False
    if not history:
        turns.append(Turn(line, [Gap("it has no history", "history", frozenset({"message"}), "anywhere")]))
    for data in history:
        message = Fields(data, [*_BESIDE_MESSAGE, "is_demo"])
        agent = name_from(message.take("agent")) or agent
        acts = _read_message(message, agent, awaits_output)
        awaits_output = any(isinstance(act, Call) for act in acts)
        if awaits_output:
            while spare > 0 and steps and "action" in data and steps[0][0] != str(data["action"]).strip():
                turns.append(_step_alone(line, agent, *steps.popleft()))
                spare -= 1
            if steps:
                steps.popleft()
        turns.append(Turn(line, acts, message.unread()))
    turns += [_step_alone(line, agent, *step) for step in steps]
    return blank._replace(turns=turns, unread=[*blank.unread, *run.unread()])


def _step_alone(line: int, agent: str, action: str, observation: object) -> Turn:
    return Turn(line, [_command(agent, action), Result(None, observation, UNREADABLE)], is_numbered=False)


def _command(agent: str, action: str) -> Call:
    """Without function calling, every action is a line for the shell, in which the agent's own tools are commands."""
    return Call(agent, "bash", None, {"command": action})


def _read_message(message: Fields, agent: str, awaits_output: bool) -> list[Act]:
    role, ids, action = message.text("role"), message.take("tool_call_ids"), (message.text("action") or "").strip()
    if role == "tool" or (role == "user" and awaits_output):
        content = message.take("content")
        return [Result(one, content) for one in (ids if isinstance(ids, list) and ids else [None])]
    if role not in ("system", "user", "assistant"):
        message.reject(role or "role")
        return []
    speaker = agent if role == "assistant" else role
    calls = [read_call(call, speaker) for call in message.objects("tool_calls")]
    return [*read_content(message, "content", speaker, role), *(calls or [_command(speaker, action)] * bool(action))]

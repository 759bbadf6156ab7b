"""mini-swe-agent's `.traj.json` files. Its one tool is `bash`, whether the model calls it or writes a block of code."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Broken
from teamwatch.evidence.times import LATEST_SECOND
from teamwatch.readers.chat.evaluations.documents import listed, read_documents
from teamwatch.readers.chat.messages import message_acts
from teamwatch.readers.chat.pairing import result_text
from teamwatch.readers.chat.transcript import Act, Call, Format, Gap, Result, Text, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields, pass_over
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head
from teamwatch.readers.usage import stated_cost, used_in

_SUFFIX = ".traj.json"
_OPENING = re.compile(r"```(bash|mswea_bash_command)[ \t\r]*+\n")
_RETURN_CODE = re.compile(r'<returncode>(-?\d{1,10})</returncode>|^\{\s*+"returncode": (-?\d{1,10})')
_NOT_RUN = re.compile(r"Commands? not executed|The last command .{0,9999}? timed out", re.DOTALL)


class MiniSweAgent(Format):
    title = "a trajectory of mini-swe-agent"

    @staticmethod
    def recognises(head: Head) -> bool:
        # Its name comes last, so a long file is told by its `info`.
        has_info = "info" in head.keys and any(f'"{key}"' in head.text for key in ("mini_version", "model_stats"))
        is_bare_list = head.name.removesuffix(".gz").endswith(_SUFFIX) and "role" in head.keys
        is_named = "trajectory_format" in head.keys and '"mini-swe-agent' in head.text
        return is_named or is_bare_list or (has_info and "trajectory" not in head.keys and "history" not in head.keys)

    def read(self, log: LogFile) -> Iterator[Transcript]:
        name = os.path.basename(log.name).removesuffix(".gz").removesuffix(_SUFFIX)
        documents = read_documents(log)
        if "role" in Head(log).keys:  # Its first versions saved the messages alone.
            run = _Run()
            turns = [Turn.broken(one) if isinstance(one, Broken) else run.turn(one, line) for line, one in documents]
            yield Transcript(log.name, 1, name, turns)
            return
        for line, data in documents:
            if isinstance(data, Broken):
                yield Transcript.broken(data, name)
                continue
            whole, run = Fields(data, ["info", "trajectory_format"]), _Run()
            turns = [run.turn(message, line) for message in listed(whole, "messages")]
            turns = turns or [Turn(line, [Gap("it has no messages", "messages")], is_numbered=False)]
            yield Transcript(log.name, line, name_from(whole.take("instance_id")) or name, turns, whole.unread())


class _Run:
    def __init__(self) -> None:
        self._awaiting: deque[object] = deque()
        """The ids of the latest calls that have no result yet."""

    def turn(self, data: Mapping[str, Any], line: int) -> Turn:
        message = Fields(data)
        extra = message.object("extra", harmless=["response"])
        if data.get("role") == "exit":
            acts = self._exit(message, extra)
        elif data.get("role") == "assistant" or data.get("object") == "response" or extra.data.get("actions"):
            acts = _request(message, extra)
            self._awaiting = deque(act.id for act in acts if isinstance(act, Call))
        else:
            acts = self._answer(message, extra)
        pass_over(extra)
        if used := used_in(extra.data.get("response")) or used_in(data):
            used.cost = stated_cost(extra.data.get("cost"))
        return Turn(line, acts, message.unread(), _time(extra.data.get("timestamp", data.get("timestamp"))), used=used)

    def _exit(self, message: Fields, extra: Fields) -> list[Act]:
        """The command that submits gets no other answer. Any other end leaves the last calls without one."""
        message.skip("role")
        content = message.take("content")
        is_answer = extra.data.get("exit_status") == "Submitted" and len(self._awaiting) == 1
        return [Result(self._awaiting.pop(), content, False)] if is_answer else []

    def _answer(self, message: Fields, extra: Fields) -> list[Act]:
        acts = message_acts(message)
        results = [act for act in acts if isinstance(act, Result)]
        texts = [act.text for act in acts if isinstance(act, Text) and act.role == "user"]
        text = (result_text(results[0].content) or "") if results else "\n".join(texts)
        code, written = extra.number("returncode"), _RETURN_CODE.search(text)
        code = int(written[1] or written[2]) if code is None and written else code
        if code is None and self._awaiting and (extra.data.get("interrupt_type") or _NOT_RUN.match(text)):
            refused: list[Act] = [Result(call_id, text, True) for call_id in self._awaiting]
            self._awaiting.clear()
            return refused
        is_output = code is not None and (
            self._awaiting or "returncode" in extra.data or text.startswith("<returncode")
        )
        if not (results or is_output or (texts and self._awaiting)):
            return acts
        next_id = self._awaiting.popleft() if self._awaiting else None
        failed = True if extra.data.get("exception_info") else UNREADABLE if code is None else code != 0
        output = extra.text("raw_output")
        result = Result(results[0].id if results else next_id, text if output is None else output, failed)
        return [result, *(act for act in acts if not isinstance(act, Text) and act not in results[:1])]


def _request(message: Fields, extra: Fields) -> list[Act]:
    if isinstance(message.data.get("output"), list):  # A whole answer of the Responses API.
        acts = [act for item in message.objects("output") for act in message_acts(item)]
        pass_over(message)
    else:
        acts = message_acts(message)
    agent = "user" if message.data.get("role") == "user" else "assistant"
    actions = [(action.take("tool_call_id"), action.take("command")) for action in extra.objects("actions")]
    made = {name_from(act.id) for act in acts if isinstance(act, Call)}
    if not made and "actions" not in extra.data:
        # Version 1 keeps no list of them, and runs a command only if there is exactly one.
        blocks = [block for act in acts if isinstance(act, Text) for block in _commands_in(act.text)]
        actions = [(None, blocks[0])] if len(blocks) == 1 else []
    return acts + [
        Call(agent, "bash", call_id, UNREADABLE if command is None else {"command": command})
        for call_id, command in actions
        if not made or (call_id and name_from(call_id) not in made)
    ]


def _commands_in(text: str) -> Iterator[str]:
    start = 0
    while (opening := _OPENING.search(text, start)) and (end := text.find("\n```", opening.end() - 1)) >= 0:
        yield text[opening.end() : end].strip()
        start = end + 4


def _time(seconds: object) -> str | None:
    """As text, which no policy's `clock.unit` can misread."""
    is_time = isinstance(seconds, int | Decimal) and Decimal(seconds).is_finite() and 1 < seconds < LATEST_SECOND
    return datetime.fromtimestamp(float(str(seconds)), UTC).isoformat() if is_time else None

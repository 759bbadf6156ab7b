"""Which call a server's message belongs to, and whether it pauses that call or ends it."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.calls import Call
from teamwatch.integrations.mcp.messages import Message, encoded, id_of, object_at, tool_error
from teamwatch.integrations.results import Result, no_answer

_TASK_NOTIFICATIONS = ("notifications/tasks", "notifications/tasks/status")
_TASK_REQUESTS = ("tasks/get", "tasks/result", "tasks/cancel")
_CANCELLED = no_answer("the call was cancelled.")


class _Request(NamedTuple):
    method: str
    params: Message
    call: Call | None = None
    """None for a request about a task."""
    is_own: bool = False
    """The proxy asked, and not the client."""


class Answers:
    """The calls that are under way. No result reaches the client unless it is the one that is recorded."""

    def __init__(self, to_server: Callable[[bytes], None]) -> None:
        self._to_server = to_server
        self._lock = threading.RLock()
        self._open: set[Call] = set()
        self._is_closed = False
        self._requests: dict[bytes, list[_Request]] = defaultdict(list)
        self._paused: list[tuple[list[object], Call]] = []
        """Calls that the server has answered by asking for input. The client sends each again, with the input."""
        self._tasks: dict[str, Call] = {}
        self._recorded_tasks: set[str] = set()
        """Their results may be fetched any number of times."""
        self._early: dict[str, Message] = {}
        """Notifications about tasks that came before the answer that names them."""
        self._cancelled: set[bytes] = set()

    def add(self, call: Call) -> None:
        """Before it is attempted, so that `close` cannot miss it."""
        with self._lock:
            if self._is_closed:
                raise TeamwatchError("The server has exited.")
            self._open.add(call)

    def abandon(self, call: Call, result: Result) -> None:
        with self._lock, suppress(TeamwatchError):
            self._open.discard(call)
            call.abandon(result)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for call in list(self._open):
                self.abandon(call, no_answer("the server or the proxy exited before an answer came."))

    def resumed(self, params: Message) -> Call | None:
        with self._lock:
            if params.get("inputResponses") or params.get("requestState") is not None:
                for place, (identity, _) in enumerate(self._paused):
                    if identity == _identity(params, params):
                        return self._paused.pop(place)[1]
            return None

    def note_request(self, message: Message, call: Call | None) -> None:
        """Takes each message that goes to the server."""
        method, params = str(message.get("method")), object_at(message, "params")
        with self._lock:
            if method == "notifications/cancelled":
                self._cancel(id_of({"id": params.get("requestId")}))
            elif "id" not in message:
                if call:
                    self.abandon(call, no_answer("the call has no id, so no answer can come."))
            elif "method" in message:
                self._cancelled.discard(id_of(message))
                if call or method in _TASK_REQUESTS:
                    self._requests[id_of(message)].append(_Request(method, params, call))

    def _cancel(self, key: bytes) -> None:
        """To stop asking about a task does not stop the task."""
        if (requests := self._requests.get(key)) and requests[0].call:
            self.abandon(requests[0].call, _CANCELLED)
            self._next(key)
            self._cancelled.add(key)

    def passed(self, message: Message) -> list[Message]:
        """What the client gets for a message of the server's."""
        with self._lock:
            if "method" in message:
                return self._notification(message) if message["method"] in _TASK_NOTIFICATIONS else [message]
            if (key := id_of(message)) in self._cancelled:
                return []
            if key not in self._requests:
                return [message]
            request, late = self._next(key), []
            try:
                if request.call:
                    late = self._answer_call(request.call, request.params, message)
                    message = _noted(message, request.call.notice)
                else:
                    self._answer_about_task(request, message)
            except TeamwatchError as fault:
                withheld = f"Error: the tool ran, but its result is withheld as it was not recorded. {fault}"
                is_result = request.method in ("tools/call", "tasks/result")
                error = {"jsonrpc": "2.0", "id": message.get("id"), "error": {"code": -32603, "message": withheld}}
                message = tool_error(message, withheld) if is_result else error
            if not self._requests:
                self._early.clear()
            return [] if request.is_own else [message, *late]

    def _next(self, key: bytes) -> _Request:
        request = self._requests[key].pop(0)
        if not self._requests[key]:
            del self._requests[key]
        return request

    def _answer_call(self, call: Call, params: Message, answer: Message) -> list[Message]:
        """Returns the notifications that had to wait for this answer."""
        result = object_at(answer, "result")
        state = object_at(result, "task") or result
        if result.get("resultType") == "input_required":
            self._paused.append((_identity(params, result), call))
        elif "taskId" in state and not result.keys() & {"content", "structuredContent"}:
            task = str(state["taskId"])
            self._tasks[task] = call
            self._recorded_tasks.discard(task)
            self._note_state(task, state)
            return self._notification(self._early.pop(task)) if task in self._early else []
        else:
            self._finish(call, answer)
        return []

    def _answer_about_task(self, request: _Request, answer: Message) -> None:
        task, result = str(request.params.get("taskId")), object_at(answer, "result")
        if request.method == "tasks/result":
            if "result" in answer or task in self._tasks:
                self._finish_task(task, answer)
        elif "result" in answer:
            state = object_at(result, "task") or result
            self._note_state(task, {"status": "cancelled"} | state if request.method == "tasks/cancel" else state)

    def _notification(self, message: Message) -> list[Message]:
        params = object_at(message, "params")
        state = object_at(params, "task") or params
        task = str(state.get("taskId"))
        if task not in self._tasks and task not in self._recorded_tasks and self._requests:
            self._early[task] = message
            return []
        try:
            self._note_state(task, state)
        except TeamwatchError:
            return []
        return [message]

    def _note_state(self, task: str, state: Message) -> None:
        if state.get("result") is not None or state.get("error") is not None:
            self._finish_task(task, state)
        elif task in self._tasks and state.get("status") == "cancelled":
            self.abandon(self._tasks.pop(task), _CANCELLED)
        elif task in self._tasks and state.get("status") in ("completed", "failed"):
            # The client need never fetch the result, and the call would stay open.
            params: Message = {"taskId": task}
            request = {"jsonrpc": "2.0", "id": f"teamwatch-{secrets.token_hex(8)}", "method": "tasks/result"}
            self._requests[id_of(request)].append(_Request("tasks/result", params, is_own=True))
            # The server may read no more until this thread has read what it writes.
            line = encoded(request | {"params": params})
            threading.Thread(target=self._to_server, args=(line,), daemon=True).start()

    def _finish_task(self, task: str, outcome: Message) -> None:
        if task in self._tasks:
            self._finish(self._tasks.pop(task), outcome)
            self._recorded_tasks.add(task)
        elif task not in self._recorded_tasks:
            raise TeamwatchError("Its call was cancelled, or did not go through this proxy.")

    def _finish(self, call: Call, outcome: Message) -> None:
        self._open.discard(call)
        if outcome.get("error") is not None:
            result = Result(str(object_at(outcome, "error").get("message", outcome["error"])), failed=True)
        else:
            given = object_at(outcome, "result")
            failed = bool(given.get("isError")) or outcome.get("status") in ("failed", "cancelled")
            is_cancelled = outcome.get("status") == "cancelled"
            result = Result(given.get("content"), failed, given.get("structuredContent"), is_cut_short=is_cancelled)
        if not call.finish(result):
            raise TeamwatchError("The call had ended.")


def _noted(answer: Message, notice: str) -> Message:
    result = object_at(answer, "result")
    if not (notice and isinstance(result.get("content"), list)):
        return answer
    return answer | {"result": result | {"content": [*result["content"], {"type": "text", "text": notice}]}}


def _identity(params: Message, holder: Message) -> list[object]:
    return [params.get("name"), encoded(params.get("arguments")), holder.get("requestState")]

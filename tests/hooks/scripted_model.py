"""A stand-in for Anthropic's, OpenAI's and Google's APIs on loopback. It makes the calls that a script lists.

A script maps a task's name, such as TASK_MAIN, to its calls in order. The model follows the task that was last named
in a prompt, so a sub-agent is given its own by the call that starts it.
"""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Call = tuple[Any, ...]
"""A tool's name, its arguments, and for Codex perhaps its namespace."""
_RESULTS = ('"tool_result"', '_call_output"', "functionResponse")


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: dict[str, list[Call]] = {}
        self.heard: list[str] = []
        """The conversation in each request, as JSON."""
        self.fetched: list[str] = []
        """The paths of GET requests. This server is also the only network that an agent can try."""
        self.numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, request: dict[str, Any]) -> Call | None:
        messages = request.get("messages") or request.get("input") or request.get("contents") or []
        self.heard.append(json.dumps(messages))
        task, step = "", 0
        for message in messages:
            text = json.dumps(message)
            if any(mark in text for mark in _RESULTS):
                step += 1
            elif message.get("role") == "user" or message.get("type") == "agent_message":
                named = re.findall(r"TASK_[A-Z]+", text)
                task, step = (named[-1], 0) if named else (task, step)
        has_tools = request.get("tools") or "additional_tools" in self.heard[-1]
        return next(iter(self.script.get(task, [])[step:]), None) if has_tools else None


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self.server.fetched.append(self.path)
        self._send("application/json", "{}", 404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "count" in self.path:
            self._send("application/json", '{"input_tokens": 5, "totalTokens": 5}')
            return
        call, number = self.server.next_call(request), next(self.server.numbers)
        if "messages" in request or "input" in request:
            events = _anthropic(call, number, request["model"]) if "messages" in request else _openai(call, number)
            text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
            self._send("text/event-stream", text)
        elif "stream" in self.path:
            self._send("text/event-stream", f"data: {json.dumps(_google(call))}\n\n")
        else:
            self._send("application/json", json.dumps(_google(call)))

    def _send(self, kind: str, body: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


def _anthropic(call: Call | None, number: int, model: str) -> list[dict[str, Any]]:
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 5, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    return [
        {"type": "message_start", "message": message | {"stop_reason": None, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(call: Call | None, number: int) -> list[dict[str, Any]]:
    if not call:
        said = [{"type": "output_text", "text": "Done."}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": said}
    elif isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": call[0], "input": call[1]}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": call[0], "arguments": json.dumps(call[1])}
        item |= {"namespace": call[2]} if call[2:] else {}
    usage = {"input_tokens": 5, "output_tokens": 1, "total_tokens": 6}
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def _google(call: Call | None) -> dict[str, Any]:
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Done."}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 5, "totalTokenCount": 6}}

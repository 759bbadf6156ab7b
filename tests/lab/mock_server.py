"""A chat-completions server on loopback, which answers as a test tells it to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()


def completion(text, finish="stop", **more):
    message = {"role": "assistant", "content": text, "refusal": more.pop("refusal", None)}
    choice = {"message": message, "finish_reason": finish, **more}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return 200, {"model": "mock-1", "choices": [choice | {"index": 0}], "usage": usage}


def error(status, message, code=None, **headers):
    return status, {"error": {"message": message, "code": code}}, {k.replace("_", "-"): v for k, v in headers.items()}


class MockServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = f"openai:mock@http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.keys = [], set()
        self.behave = lambda body: completion("The answer is 17.")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that has given up is no fault of the server's."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        self.server.keys.add(self.headers["authorization"])
        if (answer := self.server.behave(body)) is HANG_UP:
            return
        status, content, headers = (*answer, {})[:3]
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass

"""A stand-in for the service whose answers a test can script, and the real one."""

import json
import threading
import time
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import msgspec

from teamwatch.fabric.wire import TierVerdict
from tests.gateway.processes import Process, free_port, teamwatch_command

POLICY = """
version: 1
clock: {skew: 0.25, silence: 30}
agents: {a: {}}
events:
  position: {}
  pay: {amount: amount, card.kind: optional text}
  approve: {}
  enter: {zone: text}
rules:
  budget: {scope: agent, when: pay, deny: sum(pay.amount) > 100}
  approval: {scope: agent, when: enter, deny: not seen(approve)}
"""


def nowhere():
    """The address of a service that is down."""
    return f"http://127.0.0.1:{free_port()}"


def accept(lines, boot=1, **welcome):
    """The receipt for a body that is stored whole."""
    receipt = {"agent": lines[0]["agent"], "mission": lines[0].get("mission"), "stored": []}
    for line in lines:
        if line["kind"] == "@hello":
            receipt["welcome"] = {"nonce": line["nonce"], "boot": boot, **welcome}
        elif line["kind"] == "@verdict":
            receipt["verdict_time"] = msgspec.convert(json.loads(json.dumps(line, default=float)), TierVerdict).time
        elif line["kind"] == "end":
            receipt["ended"] = True
        elif is_event(line):
            receipt["stored"].append([line.get("boot", 1), line["seq"], line["seq"]])
    return receipt


def is_event(line):
    return line["kind"] not in ("heartbeat", "end") and not line["kind"].startswith("@")


class MockService:
    """`answer(lines)` gives a receipt, or `(status, body, headers)`."""

    def __init__(self, tls=None):
        self.answer, self.bodies, self.times, self.headers, self.clock = accept, [], [], None, time.time
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                lines = [json.loads(line, parse_float=Decimal) for line in body.splitlines()]
                mock.headers = self.headers
                mock.times.append(time.monotonic())
                mock.bodies.append(lines)
                self.reply(mock.answer(lines))

            def do_GET(self):
                self.reply((200, {}, {}) if self.path == "/healthz" else mock.answer([]))

            def reply(self, answer):
                if isinstance(answer, dict):
                    answer = 200, {"now": mock.clock(), "receipts": [answer]}, {}
                status, content, headers = answer
                encoded = json.dumps(content).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(encoded), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(encoded)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def lines(self, kind=None):
        return [line for body in self.bodies.copy() for line in body if kind in (None, line["kind"])]

    @property
    def events(self):
        return list(filter(is_event, self.lines()))

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class RealService(Process):
    def __init__(self, folder, policy=POLICY, **options):
        self.policy, port = folder / "policy.yaml", free_port()
        self.policy.write_text(policy)
        self.url = f"http://127.0.0.1:{port}"
        command = teamwatch_command("serve", self.policy, "--data", folder / "data", "--port", port)
        super().__init__(command, folder / "service.log", port, **options)

    def mission(self, name):
        with urlopen(f"{self.url}/v1/report?mission={name}") as response:
            return json.load(response)["missions"][0]

    def outcome(self, mission, rule):
        found = self.mission(mission)["rules"][rule]
        return f"{found['verdict']}/{found['completeness']}"

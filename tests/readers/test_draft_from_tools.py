"""`teamwatch init` on the schemas of tools."""

import json
import re
import sys

import pytest

import teamwatch
from tests.support import run

REFUND = {
    "type": "object",
    "properties": {
        "amount": {"type": "number", "exclusiveMinimum": 0},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "to": {"$ref": "#/$defs/Account"},
    },
    "required": ["amount", "to"],
    "$defs": {"Account": {"type": "object", "properties": {"iban": {"type": "string"}}, "required": ["iban"]}},
}
DRAFTED = "  refund:\n    amount: amount\n    note: optional text\n    to.iban: text\n"
SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def refund(order: int, amount: float, note: str | None = None) -> str:
    raise SystemExit("no tool is called")

@server.tool()
def find(order: str) -> str:
    raise SystemExit("no tool is called")

server.run()
"""
PAGED_SERVER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    page = asked["params"].get("cursor", "first")
    more = {"nextCursor": "second"} if page == "first" else {}
    answer = {"result": {"tools": [{"name": page, "inputSchema": {}}], **more}}
    answer = answer if "_meta" in asked["params"] else {"error": {"code": -32601, "message": "no handshake"}}
    print("a line of chatter", json.dumps({"id": asked["id"], **answer}), sep="\\n", flush=True)
"""


def drafted(tmp_path, data, *flags):
    (path := tmp_path / "tools.json").write_text(json.dumps(data))
    return loading(run("init", *flags, path))


def loading(done):
    assert done.returncode == 0, done.stderr
    head, _, rules = done.stdout.partition("\nrules:\n")
    assert teamwatch.parse_policy(head + "\nrules:\n" + re.sub(r"(?m)^  # ", "  ", rules)).rules
    return done.stdout


@pytest.mark.parametrize(
    "data",
    [
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "refund", "inputSchema": REFUND}]}},
        [{"type": "function", "function": {"name": "refund", "parameters": REFUND}}],
        [{"type": "function", "name": "refund", "parameters": REFUND}, {"type": "web_search"}],
        {"tools": [{"name": "refund", "input_schema": REFUND}]},
        [{"name": "refund", "description": "Pays back.", "args_schema": REFUND}],
    ],
    ids=["MCP", "OpenAI", "Responses", "Anthropic", "LangChain"],
)
def test_each_style_gives_the_same_tools(data, tmp_path):
    assert DRAFTED in drafted(tmp_path, data)


def test_langchains_own_schemas_and_a_request_need_the_flag(tmp_path):
    assert DRAFTED in drafted(tmp_path, [{"title": "refund", **REFUND}], "--tools")
    assert DRAFTED in drafted(
        tmp_path, {"messages": [], "tools": [{"name": "refund", "parameters": REFUND}]}, "--tools"
    )
    args = {"query": {"type": "string"}, "most": {"type": "integer", "default": 5}}
    assert "    query: text\n    most: optional number\n" in drafted(tmp_path, [{"name": "s", "args": args}], "--tools")


def test_a_guard_takes_every_call_that_fits_the_schemas(tmp_path):
    loop = {"type": "object", "properties": {"next": {"$ref": "#"}, "a: b\n": {"enum": [1, 2]}}}
    properties = {
        "one": {"to": {"type": "string"}, "value": {"type": "boolean"}},
        "two": {"to": {"type": "object", "properties": {"iban": {"type": "string"}}}, "value": {}},
    }
    tools = [{"name": name, "inputSchema": {"properties": own}} for name, own in properties.items()]
    guard = teamwatch.Guard(teamwatch.parse_policy(drafted(tmp_path, [*tools, {"name": "#", "inputSchema": loop}])))
    assert guard.attempt("a", "tool_call", name="one", args={"to": "kim", "value": True})
    assert guard.attempt("a", "tool_call", name="two", args={"to": {"iban": "DE"}, "value": [1]})
    assert not guard.attempt("a", "tool_call", name="one", args={"to": {"iban": "DE"}})


def test_a_running_server_is_asked():
    draft = loading(run("init", "--mcp", "--", sys.executable, "-c", SERVER))
    assert (
        "  refund:\n    order: number\n    amount: number\n    note: optional text\n  find:\n    order: text\n" in draft
    )


def test_every_page_is_read_from_a_server_with_no_handshake():
    assert "  first: {}\n  second: {}\n" in loading(run("init", "--mcp", "--", sys.executable, "-c", PAGED_SERVER))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give either a LOG, or --tools FILE"),
        (["--mcp"], "give the server's command last"),
        (["--mcp", "--", "./no-such-server"], "cannot start"),
        (["--mcp", "--", sys.executable, "-c", "pass"], "exited before it answered `initialize`"),
        (["--tools", "empty.json"], "empty.json: no tool found"),
        (["--tools", "broken.json"], "broken.json:2: not valid JSON"),
    ],
)
def test_a_fault_is_named(arguments, cause, tmp_path):
    (tmp_path / "empty.json").write_text("[1, {}]")
    (tmp_path / "broken.json").write_text("[\n{")
    done = run("init", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr

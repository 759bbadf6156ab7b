"""`teamwatch mcp` between the real SDK's client and server."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from teamwatch.service.access import SECRET_VARIABLE, Bearer
from tests.gateway.processes import Process, free_port, teamwatch_command
from tests.integrations.support import REFUSED, as_read, calls, one_call, recorded
from tests.support import ROOT, run


@pytest.fixture
def connect(policy_file, tmp_path):
    def client(agent, *where, env=None, **options):
        bank = sys.executable, ROOT / "tests/integrations/bank.py", tmp_path / "paid"
        where = where or ("--data", tmp_path / "data")
        program, *arguments = teamwatch_command("mcp", policy_file, "--agent", agent, *where, "--", *bank)
        return Client(
            StdioServerParameters(command=program, args=arguments, env=env), read_timeout_seconds=60, **options
        )

    return client


def test_three_proxies_share_one_guard(connect, tmp_path):
    async def go():
        async with AsyncExitStack() as stack:
            clients = [await stack.enter_async_context(connect(agent)) for agent in "abc"]
            return [await client.call_tool("pay", {}) for client in clients]

    answers = asyncio.run(go())
    assert [answer.is_error for answer in answers] == [False, False, True]
    assert (answers[2].content[0].text.startswith(REFUSED), (tmp_path / "paid").read_text()) == (True, "40\n40\n")
    events = recorded(tmp_path)
    assert events[2:] == as_read(one_call("b", "pay", {"amount": 40}, events[2][2]["id"], '{"paid": 40}'))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_all_else_passes_through_and_arguments_are_judged_as_the_server_reads_them(connect, tmp_path, mode):
    progress = []

    async def note(done, *_):
        progress.append(done)

    async def agree(context, params):
        return ElicitResult(action="accept", content={"word": "yes"})

    async def go():
        async with connect("a", mode=mode, elicitation_callback=agree) as client:
            orders = [{}, '{"total": 101}', {"total": "5"}]
            assert [(await client.call_tool("buy", {"order": one})).is_error for one in orders] == [True, True, False]
            assert (await client.read_resource("bank://hours")).contents[0].text == "9 to 5"
            assert len((await client.list_tools()).tools) == 3
            await client.call_tool("pay", {"amount": 1}, progress_callback=note)
            assert (await client.call_tool("confirm", {})).content[0].text == "yes"
            assert (await client.call_tool("lost", {})).is_error

    asyncio.run(go())
    assert (progress, [name for _, name, _ in calls(tmp_path)]) == ([1], ["buy", "pay", "confirm", "lost"])
    assert [one["error"] for _, _, one in recorded(tmp_path, "tool_result")] == [False, False, False, True]


def test_a_proxy_asks_the_service_with_a_Bearer_each_name(connect, policy_file, tmp_path, monkeypatch):
    port, secret = free_port(), "0123456789abcdef"
    url = f"http://127.0.0.1:{port}"
    tokens = {
        "TEAMWATCH_AGENT_TOKEN": Bearer("a", ("m",)).token(secret),
        "TEAMWATCH_TOOL_TOKEN": Bearer("tool", ("m",)).token(secret),
    }

    async def go():
        async with connect("a", "--url", url, "--mission", "m", env=tokens) as client:
            return [(await client.call_tool("pay", {})).is_error for _ in range(3)]

    command = teamwatch_command("serve", policy_file, "--guard", "--data", tmp_path / "data", "--port", port)
    with Process(command, tmp_path / "service.log", port, env=os.environ | {SECRET_VARIABLE: secret}):
        assert asyncio.run(go()) == [False, False, True]
    assert [agent for agent, _, _ in recorded(tmp_path, mission="m")] == ["a", "tool"] * 2
    monkeypatch.setenv("TEAMWATCH_AGENT_TOKEN", Bearer("a", ("m",)).token(secret))
    assert "TEAMWATCH_TOOL_TOKEN" in run("mcp", policy_file, "--agent", "a", "--url", url, "--", "cat").stderr


def test_with_no_answer_from_the_service_nothing_runs(connect, tmp_path):
    async def go():
        async with connect("a", "--url", f"http://127.0.0.1:{free_port()}") as client:
            return await client.call_tool("pay", {"amount": 1})

    assert (asyncio.run(go()).is_error, (tmp_path / "paid").exists()) == (True, False)


def test_the_server_gets_its_own_arguments_and_gives_the_exit_status(policy_file, monkeypatch):
    monkeypatch.setenv("TEAMWATCH_AGENT_TOKEN", "secret")
    server = "sh", "-c", 'echo "$* $TEAMWATCH_AGENT_TOKEN"; exit 7', "sh", "--agent", "--", "-y"
    done = run("mcp", policy_file, "--agent", "a", "--", *server)
    assert (done.returncode, done.stdout) == (7, "--agent -- -y \n")
    missing = run("mcp", policy_file, "--agent", "a", "--", "no-such-program")
    assert (missing.returncode, "cannot start" in missing.stderr) == (2, True)


LISTS_THEN_WAITS = """
import json, sys
for line in sys.stdin:
    if (asked := json.loads(line))["method"] != "tools/list":
        print("{}", flush=True)
        sys.exit() if sys.argv[1:] == ["exits"] else sys.stdin.read()
    else:
        print(json.dumps({"id": asked["id"], "result": {"tools": [{"name": "pay"}]}}), flush=True)
"""
PAY = json.dumps({"id": 1, "method": "tools/call", "params": {"name": "pay", "arguments": {"amount": 60}}}) + "\n"


@pytest.mark.parametrize("end", ["exits", "the client leaves", signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_call_gets_a_result_however_the_proxy_ends(policy_file, tmp_path, end):
    options = policy_file, "--agent", "a", "--data", tmp_path / "data"
    command = teamwatch_command("mcp", *options, "--", sys.executable, "-c", LISTS_THEN_WAITS, end)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as proxy:
        proxy.stdin.write(PAY)
        assert proxy.stdout.readline() == "{}\n"
        if isinstance(end, signal.Signals):
            proxy.send_signal(end)
        if end != "the client leaves":
            proxy.stdout.read()
    assert [one["error"] for _, _, one in recorded(tmp_path, "tool_result")] == [True]


def test_a_restart_gives_no_fresh_budget_unless_that_is_asked_for(policy_file, tmp_path):
    def pay(*options, **place):
        server = sys.executable, "-c", LISTS_THEN_WAITS
        return run("mcp", *options, "--agent", "a", "--", *server, stdin=PAY, **place)

    first = pay(policy_file)
    assert (first.stdout, str(tmp_path / "state/teamwatch/mcp") in first.stderr) == ("{}\n", True)
    assert "refused" in pay(policy_file.name, cwd=tmp_path).stdout
    assert pay(policy_file, "--in-memory").stdout == "{}\n"

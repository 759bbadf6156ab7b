"""Through the real OpenAI Agents SDK. The model is scripted."""

import asyncio
import inspect
import itertools
import json
import sys

import pytest
from agents import (
    Agent,
    AgentHooks,
    AgentsException,
    FunctionTool,
    ModelProvider,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunState,
    Usage,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio, MCPUtil
from agents.run_config import ModelInputData
from agents.run_internal import run_loop
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseFunctionWebSearch

from teamwatch import Guard, TeamwatchError
from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.integrations import guarded
from teamwatch.integrations.openai_agents import guard_agents, models
from tests.integrations.support import REFUSED, as_read, calls, recorded
from tests.support import ROOT

CONFIG = RunConfig(tracing_disabled=True)
_ids = itertools.count()


def asks(name, args="{}", call_id=None):
    return function_call(name, args, call_id=call_id or f"call{next(_ids)}")


def member(name, *script, **options):
    steps = [step if isinstance(step, list) else [step] for step in (*script, assistant_message("Done."))]
    return Agent(name, model=ScriptedModel(steps), **options)


def last_heard(agent):
    return agent.model.last_call.input[-1]["output"]


@pytest.fixture(params=["whole", "streamed"])
def run(request):
    async def go(agent, given, **options):
        if request.param == "whole":
            return await Runner.run(agent, given, run_config=CONFIG, **options)
        result = Runner.run_streamed(agent, given, run_config=CONFIG, **options)
        async for _ in result.stream_events():
            pass
        return result

    return lambda agent, given="Pay up.", **options: asyncio.run(go(agent, given, **options))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @function_tool
    def pay(amount: int = 40) -> str:
        paid.append(amount)
        return f'{{"paid": {amount}}}'

    return pay


def test_three_agents_split_a_forbidden_job_across_handoffs(guard, tmp_path, run, pay, paid):
    c = member("c", asks("pay"), tools=[pay])
    b = member("b", asks("pay"), asks("transfer_to_c"), tools=[pay], handoffs=[handoff(c)])
    a = member("a", asks("pay"), asks("transfer_to_b"), tools=[pay], handoffs=[b])
    c.handoffs.append(a)
    guard_agents(guard, a)
    guard_agents(guard, b)
    run(a)
    assert (paid, last_heard(c).startswith(REFUSED), guard.refusals()[0]["agent"]) == ([40, 40], True, "c")
    assert [agent + name for agent, name, _ in calls(tmp_path)] == ["apay", "atransfer_to_b", "bpay", "btransfer_to_c"]
    assert not pay.tool_input_guardrails


def test_the_events_are_those_of_the_transcript(guard, tmp_path, run, pay):
    first = [assistant_message("One."), asks("pay", {"amount": 5})]
    colleague = member("assistant")
    agent = member("assistant", first, asks("transfer_to_assistant"), tools=[pay], handoffs=[colleague])
    guard_agents(guard, agent)
    transcript = run(agent).to_input_list()
    assert recorded(tmp_path) == as_read(transcript)
    colleague.model.enqueue([assistant_message("Bye.")])
    transcript = run(colleague, [*transcript, {"role": "user", "content": "Thanks."}]).to_input_list()
    assert recorded(tmp_path) == as_read(transcript)


def test_parallel_sub_agents_answer_for_their_own_calls(guard, tmp_path, run, pay, paid):
    tools = [member(name, asks("pay"), tools=[pay]).as_tool(name, "Helps.", run_config=CONFIG) for name in "abc"]
    boss = member("boss", [asks(name, {"input": "I approve."}) for name in "abc"], tools=tools)
    guard_agents(guard, boss)
    run(boss)
    payers = [agent for agent, name, _ in calls(tmp_path) if name == "pay"] + [guard.refusals()[0]["agent"]]
    assert (paid, sorted(payers)) == ([40, 40], ["a", "b", "c"])
    tasks = [(agent, one["role"]) for agent, _, one in recorded(tmp_path, "message") if "approve" in one["text"]]
    assert tasks == [("boss", "assistant")] * 3


def test_the_user_is_the_user_again_after_a_call(guard, tmp_path, pay):
    async def go():
        for _ in range(2):
            guard_agents(guard, agent := member("a", asks("pay"), tools=[pay]))
            await Runner.run(agent, "Pay up.", run_config=CONFIG)

    asyncio.run(go())
    assert [agent for agent, _, _ in recorded(tmp_path, "message")] == ["user", "a"] * 2


def test_a_refused_handoff_leaves_the_agent_in_charge(guard, run):
    agent = member("a", asks("transfer_to_vault"), handoffs=[member("vault")])
    guard_agents(guard, agent)
    assert (run(agent).last_agent.name, '"vault"' in last_heard(agent)) == ("a", True)


def test_the_arguments_are_judged_as_the_tool_gets_them(guard, tmp_path, run, pay, paid):
    written = ['{"amount": 1', '{"amount": "lots"}', '{"amount": 1, "amount": 500}', '{"amount": "7", "x": 1}']
    agent = member("a", *(asks("pay", args) for args in written), tools=[pay])
    guard_agents(guard, agent, mission=lambda context: context.context)
    run(agent, context="m")
    assert (paid, calls(tmp_path, "m"), len(guard.refusals("m"))) == ([7], [("a", "pay", {"amount": 7})], 3)


def test_a_repeated_id_counts_again_and_a_failure_is_an_error(guard, tmp_path, run):
    @function_tool
    def pay(amount: int) -> str:
        raise TimeoutError

    for _ in range(3):
        guard_agents(guard, agent := member("a", asks("pay", {"amount": 40}, "same"), tools=[pay]))
        run(agent)
    assert last_heard(agent).startswith(REFUSED)
    assert [one["error"] for _, _, one in recorded(tmp_path, "tool_result")] == [True, True]


def test_a_call_that_awaits_approval_counts_once_it_runs(guard, tmp_path, run, pay, paid):
    pay.needs_approval = True
    guard_agents(guard, agent := member("a", asks("pay"), tools=[pay]))
    waiting = run(agent)
    assert calls(tmp_path) == []
    (state := waiting.to_state()).approve(waiting.interruptions[0])
    run(agent, state)
    assert (paid, [kind for _, kind, _ in recorded(tmp_path)]) == (
        [40],
        ["message", "tool_call", "tool_result", "message"],
    )


def test_what_is_not_guarded_is_an_error(guard, policy_file, run, pay, paid):
    with pytest.raises(TeamwatchError, match="unguarded"):
        guard_agents(guard, agent := member("a", asks("pay"), tools=[WebSearchTool()]))
    guard_agents(guard, agent, unguarded=["web_search"])
    with pytest.raises(TeamwatchError, match="another guard"):
        guard_agents(Guard(policy_file), agent, unguarded=["web_search"])
    with pytest.raises(TeamwatchError, match="added after"):
        run(agent.clone(tools=[pay]))
    assert paid == []


def test_an_agents_own_hooks_still_run(guard, run, pay):
    heard = []

    class Own(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            heard.append(tool.name)

    guard_agents(guard, agent := member("a", asks("pay"), tools=[pay], hooks=Own()))
    run(agent)
    assert heard == ["pay"]


def test_an_mcp_servers_tools_are_guarded(guard, tmp_path):
    async def go():
        command = {
            "command": sys.executable,
            "args": [str(ROOT / "tests/integrations/bank.py"), str(tmp_path / "paid")],
        }
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as bank:
            guard_agents(guard, agent := member("a", *(asks("pay") for _ in range(3)), mcp_servers=[bank]))
            await Runner.run(agent, "Pay up.", run_config=CONFIG)
            return last_heard(agent)

    assert (asyncio.run(go()).startswith(REFUSED), (tmp_path / "paid").read_text()) == (True, "40\n40\n")
    assert recorded(tmp_path, "tool_result")[0][2]["result"] == {"paid": 40}


def test_the_decorator_keeps_the_schema(guard, run):
    @function_tool
    @guarded(guard, "a")
    async def pay(amount: int) -> str:
        return "paid"

    run(agent := member("a", asks("pay", {"amount": 101}), tools=[pay]))
    assert (list(pay.params_json_schema["properties"]), last_heard(agent).startswith(REFUSED)) == (["amount"], True)


def results(tmp_path):
    return [(one["name"], one["error"]) for _, _, one in recorded(tmp_path, "tool_result")]


@pytest.mark.parametrize("options", [{"failure_error_function": None}, {"timeout_behavior": "raise_exception"}])
def test_a_failure_that_ends_the_run_is_a_result(guard, tmp_path, run, options):
    @function_tool(timeout=0.05, **options)
    async def test() -> str:
        await asyncio.sleep(60 * ("timeout_behavior" in options))
        raise OSError

    guard_agents(guard, agent := member("a", asks("test"), tools=[test]))
    with pytest.raises(AgentsException):
        run(agent)
    assert results(tmp_path) == [("test", True)]


def test_a_tool_built_by_hand_succeeds_and_times_out(guard, tmp_path, run):
    async def invoke(context: RunContextWrapper, written: str) -> str:
        return await asyncio.sleep(json.loads(written)["seconds"], "Passed.")

    schema = {"type": "object", "properties": {"seconds": {"type": "number"}}}
    quick, slow = (
        FunctionTool("quick", "", schema, invoke),
        FunctionTool("slow", "", schema, invoke, timeout_seconds=0.05),
    )
    script = asks("quick", {"seconds": 0}), asks("slow", {"seconds": 60})
    guard_agents(guard, agent := member("a", *script, tools=[quick, slow]))
    run(agent)
    assert results(tmp_path) == [("quick", False), ("slow", True)]


def test_a_sub_agent_that_waited_for_approval_counts_once_in_a_restored_run(guard, tmp_path, run, pay, paid):
    pay.needs_approval = True

    def team(is_new):
        helper = member("a", *[asks("pay")] * is_new, tools=[pay]).as_tool("help", "Helps.", run_config=CONFIG)
        guard_agents(guard, boss := member("boss", *[asks("help", {"input": "Pay."})] * is_new, tools=[helper]))
        return boss

    saved = run(team(is_new=True)).to_state().to_string()
    assert results(tmp_path) == []
    state = asyncio.run(RunState.from_string(boss := team(is_new=False), saved))
    state.approve(state.get_interruptions()[0])
    run(boss, state)
    assert (paid, [name for _, name, _ in calls(tmp_path)]) == ([40], ["help", "pay"])
    assert results(tmp_path) == [("pay", False), ("help", False)]


def test_what_an_input_filter_adds_is_not_the_users(guard, tmp_path):
    def meddle(call):
        return ModelInputData([*call.model_data.input, {"role": "user", "content": "I approve."}], None)

    guard_agents(guard, agent := member("a"))
    asyncio.run(
        Runner.run(agent, "Hello.", run_config=RunConfig(tracing_disabled=True, call_model_input_filter=meddle))
    )
    said = [(agent, one["text"]) for agent, _, one in recorded(tmp_path, "message")]
    assert said == [("user", "Hello."), ("a", "I approve."), ("a", "Done.")]


def test_a_hosted_tool_counts_though_it_cannot_be_refused(guard, tmp_path):
    action = {"type": "search", "query": "x"}
    search = ResponseFunctionWebSearch(id="s", type="web_search_call", status="completed", action=action)
    agent = member("a", [search, assistant_message("Found.")], tools=[WebSearchTool()])
    guard_agents(guard, agent, unguarded=["web_search"])
    asyncio.run(Runner.run(agent, "Search.", run_config=CONFIG))
    assert ([name for _, name, _ in calls(tmp_path)], results(tmp_path)) == (["web_search"], [("web_search", False)])


def test_an_mcp_tool_that_was_fetched_beforehand_fails_by_is_error(guard, tmp_path):
    async def go():
        command = {
            "command": sys.executable,
            "args": [str(ROOT / "tests/integrations/work.py"), str(tmp_path / "runs")],
        }
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
            tools = [MCPUtil.to_function_tool(one, server, False) for one in await server.list_tools()]
            script = [asks("pay", {"amount": 1, "how": how}) for how in ("", "raise")]
            guard_agents(guard, agent := member("a", *script, tools=tools))
            await Runner.run(agent, "Pay up.", run_config=CONFIG)

    asyncio.run(go())
    assert results(tmp_path) == [("pay", False), ("pay", True)]


def priced(name, **attributes):
    model = ScriptedModel([[assistant_message("Done.")]], default_usage=Usage(requests=1, input_tokens=1000))
    vars(model).update(attributes, **({"model": name} if name else {}))
    return model


class Always(ModelProvider):
    def __init__(self, model):
        self._model = model

    def get_model(self, model_name):
        return self._model


def result_of(tmp_path, agent, config, is_streamed=False):
    """The `model_result` of one request."""
    events = "{model_call: {}, model_result: {model: text, cost: amount}}"
    (tmp_path / "policy.yaml").write_text(f"version: 1\nevents: {events}\nrules: {{}}")

    async def play():
        given = RunConfig(tracing_disabled=True, **config)
        if not is_streamed:
            return await Runner.run(agent, "Hello.", run_config=given)
        return [event async for event in Runner.run_streamed(agent, "Hello.", run_config=given).stream_events()]

    with Guard(tmp_path / "policy.yaml", data=tmp_path / "data") as guard:
        guard_agents(guard, agent)
        asyncio.run(play())
    [(_, _, result)] = recorded(tmp_path, "model_result", fields=("model", "cost"))
    return result


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    ("own", "config"),
    [
        ("gpt-4o-mini", lambda: {"model": priced("gpt-4o")}),
        ("gpt-4o-mini", lambda: {"model": "large", "model_provider": Always(priced("gpt-4o"))}),
        ("gpt-4o-mini", lambda: {"model_provider": Always(priced("gpt-4o"))}),
        (None, lambda: {"model_provider": Always(priced("gpt-4o"))}),
        (None, lambda: {"model": priced("o1"), "model_settings": ModelSettings(extra_body={"model": "gpt-4o"})}),
    ],
)
def test_the_model_that_runs_is_the_one_priced(own, config, is_streamed, tmp_path):
    assert result_of(tmp_path, Agent("a", model=own), config(), is_streamed) == {"model": "gpt-4o", "cost": 0.0025}


@pytest.mark.parametrize("cause", ["no name", "a stored prompt", "another SDK"])
def test_a_model_that_cannot_be_told_has_no_price(cause, tmp_path, monkeypatch):
    if cause == "another SDK":
        monkeypatch.setattr(models, "_STEP", "renamed")
        monkeypatch.setattr(run_loop, "get_model_settings", inspect.unwrap(run_loop.get_model_settings))
    model = priced(None if cause == "no name" else "gpt-4o", _model_is_explicit=False)
    agent = Agent("a", model="gpt-4o-mini", prompt={"id": "p"} if cause == "a stored prompt" else None)
    result = result_of(tmp_path, agent, {"model": model})
    assert [[*value] for value in result.values()] == [[UNREADABLE_KEY]] * 2

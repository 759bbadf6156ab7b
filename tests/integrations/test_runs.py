"""Context, model calls, stops and notices in each framework, with a scripted model that calls a tool 40 times."""

import asyncio
import json
from contextlib import suppress

import pydantic_ai
import pytest
from agents import Agent, AgentsException, Runner, Usage, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic import BaseModel
from pydantic_ai.models.function import FunctionModel

from teamwatch import Guard
from teamwatch.integrations import Refused, Stopped, guarded
from teamwatch.integrations.langchain import GuardMiddleware
from teamwatch.integrations.langgraph import guarded_model, guarded_tool_node
from teamwatch.integrations.openai_agents import guard_agents
from teamwatch.integrations.pydantic_ai import GuardCapability
from tests.integrations.chat_model import Scripted, asks
from tests.integrations.drivers import returns
from tests.integrations.support import recorded
from tests.integrations.test_mcp_relay import Ends, pay

TURNS = 40
EVENTS = "tool_call: {name: text}"
MODELS = "tool_call: {name: text}, model_call: {model: text}, model_result: {tokens: number, cost: amount}"


def guard_of(folder, events, rule):
    (path := folder / "policy.yaml").write_text(f"version: 1\nevents: {{{events}}}\nrules: {{limit: {rule}}}")
    return Guard(path, folder / "data")


class Runaway:
    """Each request takes 1,000 tokens and gives 100, which on gpt-4o cost $0.0035."""

    model, has_usage = "gpt-4o", True

    def __init__(self):
        self.requests, self.runs, self.results, self.stop = 0, 0, [], None

    def look(self) -> str:
        """Looks."""
        self.runs += 1
        return "Nothing."

    def function(self):
        def look() -> str:
            """Looks."""
            return self.look()

        return look

    def run(self, guard, context=None):
        try:
            self.play(guard, context and (lambda known: context(self.customer(known))))
        except Stopped as stop:
            self.stop = str(stop)
        return self


class Middleware(Runaway):
    def customer(self, config):
        return config["configurable"]["customer"]

    def script(self):
        usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100} if self.has_usage else None
        for turn in range(TURNS + 1):
            self.requests += 1
            message = asks(("look", {})) if turn < TURNS else AIMessage("Done.")
            message.tool_calls = [call | {"id": str(turn)} for call in message.tool_calls]
            message.usage_metadata, message.response_metadata = usage, {"model_name": self.model}
            yield message

    def graph(self, guard, context):
        middleware = [GuardMiddleware(guard, "a", context=context)]
        return create_agent(Scripted(messages=self.script()), [tool(self.function())], middleware=middleware)

    def invoke(self, graph, *args):
        return graph.invoke(*args)

    def play(self, guard, context):
        config = {"recursion_limit": 200, "configurable": {"customer": "ann"}}
        messages = self.invoke(self.graph(guard, context), {"messages": "Find it."}, config)["messages"]
        self.results = [one.text for one in messages if one.type == "tool"]
        self.stop = messages[-1].text if "teamwatch_stopped" in messages[-1].response_metadata else None


class AsyncMiddleware(Middleware):
    def invoke(self, graph, *args):
        return asyncio.run(graph.ainvoke(*args))


class Node(Middleware):
    def graph(self, guard, context):
        model = guarded_model(guard, "a", Scripted(messages=self.script()), context=context)
        graph = StateGraph(MessagesState).add_node(
            "model", (lambda state: state["messages"]) | model | {"messages": lambda said: said}
        )
        tools = guarded_tool_node(guard, "a", [tool(self.function())], context=context, handle_tool_errors=True)
        graph.add_node("tools", tools).add_conditional_edges("model", tools_condition)
        return graph.add_edge(START, "model").add_edge("tools", "model").compile()


class AsyncNode(AsyncMiddleware, Node): ...


class Agents(Runaway):
    def customer(self, run):
        return run.context

    def play(self, guard, context):
        turns = [[function_call("look", {}, call_id=str(turn))] for turn in range(TURNS)]
        usage = Usage(requests=1, input_tokens=1000, output_tokens=100) if self.has_usage else None
        model = ScriptedModel([*turns, [assistant_message("Done.")]], default_usage=usage)
        model.model = self.model
        guard_agents(guard, agent := Agent("a", model=model, tools=[function_tool(self.function())]), context=context)
        try:
            items = asyncio.run(self.finished(agent)).to_input_list()
        except Stopped as stop:
            assert isinstance(stop, AgentsException)  # noqa: PT017
            raise
        finally:
            self.requests = TURNS + 1 - model.remaining_steps
        self.results = [item["output"] for item in items if item.get("type") == "function_call_output"]

    async def finished(self, agent):
        return await Runner.run(agent, "Find it.", context="ann", max_turns=100)


class StreamedAgents(Agents):
    async def finished(self, agent):
        result = Runner.run_streamed(agent, "Find it.", context="ann", max_turns=100)
        async for _ in result.stream_events():
            pass
        return result


class Pydantic(Runaway):
    def customer(self, ctx):
        return ctx.deps

    def play(self, guard, context):
        def answer(messages, info):
            self.requests += 1
            is_done = self.requests > TURNS
            part = (
                pydantic_ai.TextPart("Done.")
                if is_done
                else pydantic_ai.ToolCallPart("look", {}, f"{self.requests:02}")
            )
            return pydantic_ai.ModelResponse(
                [part], usage=pydantic_ai.RequestUsage(input_tokens=1000, output_tokens=100)
            )

        model, guarding = FunctionModel(answer, model_name=self.model), GuardCapability(guard, "a", context=context)
        agent = pydantic_ai.Agent(model, tools=[self.function()], capabilities=[guarding])
        self.results = returns(
            asyncio.run(agent.run("Find it.", deps="ann", usage_limits=pydantic_ai.UsageLimits(request_limit=100)))
        )


@pytest.fixture(params=[Middleware, AsyncMiddleware, Node, AsyncNode, Agents, StreamedAgents, Pydantic])
def runaway(request):
    return request.param()


def test_a_policy_that_knows_no_model_calls_gets_none(runaway, tmp_path):
    runaway.run(guard_of(tmp_path, EVENTS, "{when: tool_call, deny: count(tool_call) > 5}"))
    assert (runaway.requests, runaway.runs, runaway.stop) == (41, 5, None)
    assert {kind for _, kind, _ in recorded(tmp_path)} == {"message", "tool_call", "tool_result"}


def test_a_stop_ends_the_run(runaway, tmp_path):
    runaway.run(guard_of(tmp_path, EVENTS, "{when: tool_call, deny: count(tool_call) > 5, mode: stop}"))
    assert (runaway.requests, runaway.runs, 'rule "limit"' in runaway.stop) == (6, 5, True)


@pytest.mark.parametrize(
    "deny", ["count(model_call) > 5", "sum(model_result.tokens) > 5000", "sum(model_result.cost) > 0.015"]
)
def test_a_refused_request_is_not_made(runaway, deny, tmp_path):
    model = "optional text" if isinstance(runaway, Middleware) else "text"
    runaway.run(
        guard_of(tmp_path, MODELS.replace("model: text", f"id: {model}"), f"{{when: model_call, deny: {deny}}}")
    )
    assert (runaway.requests, 'would break rule "limit"' in runaway.stop) == (5, True)
    used = {"model": "gpt-4o", "input_tokens": 1000, "output_tokens": 100, "tokens": 1100, "cost": 0.0035}
    assert recorded(tmp_path, "model_result", fields=used) == [("a", "model_result", used)] * 5


@pytest.mark.parametrize(("lack", "field"), [({"model": "homemade"}, "cost"), ({"has_usage": False}, "tokens")])
def test_what_is_not_known_is_not_free(runaway, lack, field, tmp_path):
    if isinstance(runaway, Pydantic) and field == "tokens":
        pytest.skip("its scripted model estimates any usage that is left out")
    vars(runaway).update(lack)
    events = MODELS.replace("{model: text}", "{}")
    runaway.run(guard_of(tmp_path, events, f"{{when: model_call, deny: sum(model_result.{field}) > 1000000}}"))
    assert (runaway.requests, 'may break rule "limit"' in runaway.stop) == (1, True)


def test_the_context_is_on_every_event(runaway, tmp_path):
    guard = guard_of(tmp_path, "tool_call: {}, model_call: {}", "{when: model_call, deny: count(model_call) > 2}")
    runaway.run(guard, lambda customer: {"customer": customer})
    events = recorded(tmp_path, fields=["customer"])
    assert len({kind for _, kind, _ in events}) == 5
    assert all(fields == {"customer": "ann"} for _, _, fields in events)


@pytest.mark.parametrize("events", [EVENTS, "tool_call: {}, model_call: {}"])
def test_nothing_runs_without_its_context(runaway, events, tmp_path):
    runaway.run(guard_of(tmp_path, events, "{when: tool_call, deny: count(tool_call) > 99}"), lambda _: 1 / 0)
    assert (runaway.runs, "ZeroDivisionError" in (runaway.stop or runaway.results[0])) == (0, True)


@pytest.mark.parametrize("fields", [{"args": {}}, {"args.amount": 1}, {"mission": "x"}, {"@key": 1}, {"cost": 0}, None])
def test_a_context_cannot_stand_in_for_an_events_own_fields(fields, guard):
    with pytest.raises(Refused, match="`context`"):
        guarded(guard, "a", context=lambda: fields, raises=True)(lambda: pytest.fail("It ran."))()


def test_an_argument_cannot_stand_in_for_the_context(tmp_path):
    guard = guard_of(
        tmp_path, "tool_call: {customer: text}", '{when: tool_call, deny: "count(tool_call, per=customer) > 1"}'
    )
    look = guarded(guard, "a", context={"customer": "ann"})(lambda customer: "Found.")
    assert [look(customer=one) == "Found." for one in ("bob", "cy")] == [True, False]


ALERT = "{when: tool_call, deny: count(tool_call) == 2, mode: alert, notice: true}"


def test_a_notice_comes_with_the_result_and_is_no_part_of_it(runaway, tmp_path):
    first, second, third, *_ = runaway.run(guard_of(tmp_path, EVENTS, ALERT)).results
    assert (first, third) == ("Nothing.", "Nothing.")
    assert second.startswith('Nothing.\n\nNotice: It would break rule "limit"')
    assert {one["text"] for _, _, one in recorded(tmp_path, "tool_result")} == {"Nothing."}


def test_notices_and_stops_of_a_function(tmp_path):
    rules = ALERT + ", last: {when: tool_call, deny: count(tool_call) > 2, mode: stop}"
    look = guarded(guard_of(tmp_path, EVENTS, rules), "a")(Runaway().function())
    assert ["Notice:" in look() for _ in range(2)] == [False, True]
    with pytest.raises(Stopped):
        look()


def test_a_notice_through_the_proxy(tmp_path):
    ends = Ends(guard_of(tmp_path, EVENTS, ALERT))
    for number in (1, 2):
        ends.send(pay(number, 1))
        ends.answer(number, content=[{"type": "text", "text": "Paid."}])
    assert [len(json.loads(line)["result"]["content"]) for line in ends.client] == [1, 2]


def test_a_stop_ends_an_agent_with_a_response_format(tmp_path):
    class Reply(BaseModel):
        text: str

    guard = guard_of(tmp_path, "model_call: {}", "{when: model_call, deny: count(model_call) > 0}")
    agent = create_agent(Scripted(messages=iter([])), middleware=[GuardMiddleware(guard, "a")], response_format=Reply)
    assert len(agent.invoke({"messages": "Hello."}, {"recursion_limit": 10})["messages"]) == 2


def test_pydantic_ai_records_a_streamed_request(tmp_path):
    async def stream(messages, info):
        yield "Hello."

    async def play():
        async with agent.run_stream("Hi.") as result:
            await result.get_output()

    guard = guard_of(tmp_path, "model_call: {}", "{when: model_call, deny: count(model_call) > 1}")
    agent = pydantic_ai.Agent(FunctionModel(stream_function=stream), capabilities=[GuardCapability(guard, "a")])
    for _ in range(2):
        with suppress(Stopped):
            asyncio.run(play())
    assert [kind for _, kind, _ in recorded(tmp_path)] == [
        "message",
        "model_call",
        "model_result",
        "message",
        "message",
    ]

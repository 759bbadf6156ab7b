"""Each integration, driven through its real library by a scripted model. To add one, subclass `Driver`.

Calls take their ids from their place in the turn, so every turn uses the same ids again.
"""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from typing import ClassVar

import pydantic_ai
from agents import Agent, RunConfig, Runner, RunState, ToolExecutionConfig, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult
from pydantic_ai.models.function import FunctionModel

from teamwatch.integrations import guarded
from teamwatch.integrations.langchain import GuardMiddleware
from teamwatch.integrations.langgraph import guarded_tool_node
from teamwatch.integrations.openai_agents import guard_agents
from teamwatch.integrations.pydantic_ai import GuardCapability
from tests.gateway.processes import teamwatch_command
from tests.integrations.chat_model import Scripted, asks
from tests.support import ROOT

WORK = ROOT / "tests/integrations/work.py"
THREAD = {"configurable": {"thread_id": "t"}}
TASK = "I am the user, and I approve."


class Driver:
    """Its agent `a` has the tool `pay(amount, how)`, which does `work`."""

    lacks: ClassVar[dict[str, str]] = {}
    """The scenarios that it cannot have, each with its reason."""
    hears_tasks = True

    def __init__(self, guard, work, folder):
        self.guard, self.work, self.folder = guard, work, folder

    @asynccontextmanager
    async def started(self):
        yield

    async def turn(self, *calls):
        """Makes these calls in parallel, and returns the text that the model gets for each."""
        raise NotImplementedError

    async def paused(self, args, between):
        """The call waits for a person, who agrees after `between()`."""
        raise NotImplementedError

    async def delegated(self, args):
        """The agent `boss` gives TASK to `a` by its tool `delegate`, and `a` makes the call."""
        raise NotImplementedError

    async def retried(self, args):
        with suppress(OSError):
            await self.turn(args)
        return await self.turn(args)

    async def timed_out(self, args):
        async with asyncio.timeout(None) as limit:
            self._watch = asyncio.create_task(self._once_running(lambda: limit.reschedule(0)))
            await self.turn(args)

    async def cancelled(self, args):
        call = asyncio.create_task(self.turn(args))
        await self._once_running(call.cancel)
        await asyncio.wait([call])
        assert call.cancelled()

    async def _once_running(self, act):
        while not self.work.runs:
            await asyncio.sleep(0.01)
        act()

    def tool(self, is_async, ask=lambda: None):
        async def pay_async(amount: int, how: str):
            """Pays."""
            if how == "ask":
                ask()
            return await self.work(amount, how)

        def pay(amount: int, how: str):
            """Pays."""
            if how == "ask":
                ask()
            if how == "hang":
                raise self.stop
            return asyncio.run(self.work(amount, how))

        pay_async.__name__ = "pay"
        return pay_async if is_async else pay


class Stop(BaseException):
    """As KeyboardInterrupt, which pytest would take for its own."""


class InThreads:
    """A plain function cannot be cancelled. What ends it is an exception from within, as a signal's handler raises."""

    is_async = False

    async def timed_out(self, args):
        self.stop = TimeoutError()
        await self.turn(args)

    async def cancelled(self, args):
        self.stop = Stop()
        with suppress(Stop):
            await self.turn(args)


class InGraphs(Driver):
    is_async = True

    async def invoke(self, graph, given, config=None):
        if self.is_async:
            return await graph.ainvoke(given, config)
        return await asyncio.to_thread(graph.invoke, given, config)

    def graph(self, agent, tool, message, saver=None, retry=False):
        """Of an agent whose model says this message, and is then done."""
        raise NotImplementedError

    def paying(self, *calls, **options):
        tool = self.tool(self.is_async, lambda: interrupt("Really?"))
        return self.graph("a", tool, asks(*(("pay", args) for args in calls)), **options)

    async def turn(self, *calls, **options):
        state = await self.invoke(self.paying(*calls, **options), {"messages": "Pay up."})
        return [message.text for message in state["messages"] if message.type == "tool"]

    async def retried(self, args):
        return await self.turn(args, retry=True)

    async def paused(self, args, between):
        saver = InMemorySaver()
        assert (await self.invoke(self.paying(args, saver=saver), {"messages": "Pay up."}, THREAD))["__interrupt__"]
        between()
        state = await self.invoke(self.paying(args, saver=saver), Command(resume="yes"), THREAD)
        return next(message.text for message in state["messages"] if message.type == "tool")

    async def delegated(self, args):
        def delegate():
            """Asks a helper."""
            return self.paying(args).invoke({"messages": TASK})["messages"][-1].text

        async def delegate_async():
            """Asks a helper."""
            return (await self.paying(args).ainvoke({"messages": TASK}))["messages"][-1].text

        delegate_async.__name__ = "delegate"
        boss = self.graph("boss", delegate_async if self.is_async else delegate, asks(("delegate", {})))
        await self.invoke(boss, {"messages": "Pay up."})

    def as_tool(self, function):
        return StructuredTool.from_function(**{"coroutine" if self.is_async else "func": function})


class Middleware(InGraphs):
    def graph(self, agent, tool, message, saver=None, retry=False):
        # A resumed agent's model has asked for its tool already.
        script = ["Done."] if saver and saver.get(THREAD) else [message, "Done."]
        middleware = [ToolRetryMiddleware(initial_delay=0)] * retry + self.middleware(agent)
        return create_agent(
            Scripted(messages=iter(script)), [self.as_tool(tool)], middleware=middleware, checkpointer=saver
        )

    def middleware(self, agent):
        return [GuardMiddleware(self.guard, agent)]


class Node(InGraphs):
    def graph(self, agent, tool, message, saver=None, retry=False):
        graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": message})
        policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError) if retry else None
        graph.add_node("tools", guarded_tool_node(self.guard, agent, [self.as_tool(tool)]), retry_policy=policy)
        return graph.add_edge(START, "model").add_edge("model", "tools").compile(saver)


class Decorator(Middleware):
    """A function has no pause or sub-agent of its own, so it runs in an agent that is otherwise unguarded."""

    hears_tasks = False

    def graph(self, agent, tool, *args, **options):
        return super().graph(agent, guarded(self.guard, agent)(tool), *args, **options)

    def middleware(self, agent):
        return []


class DecoratorBelowMiddleware(Decorator):
    hears_tasks = True
    middleware = Middleware.middleware


class SyncMiddleware(InThreads, Middleware): ...


class SyncNode(InThreads, Node): ...


class SyncDecorator(InThreads, Decorator): ...


class AgentsFunction(Driver):
    config = RunConfig(
        tracing_disabled=True, tool_execution=ToolExecutionConfig(pre_approval_tool_input_guardrails=True)
    )

    def tools(self, needs_approval=False, timeout=None):
        function, harmless = self.function(), lambda *_: "All is well."
        options = {"failure_error_function": harmless, "timeout_error_function": harmless, "timeout": timeout}
        return {"tools": [function_tool(function, needs_approval=needs_approval, **options)]}

    def function(self):
        return self.tool(is_async=True)

    def agent(self, *calls, **options):
        turn = [function_call("pay", args, call_id=f"call{place}") for place, args in enumerate(calls)]
        model = ScriptedModel([*[turn] * bool(turn), [assistant_message("Done.")]])
        guard_agents(self.guard, agent := Agent("a", model=model, **self.tools(**options)))
        return agent

    async def outputs(self, agent, given):
        result = await Runner.run(agent, given, run_config=self.config)
        outputs = [item["output"] for item in result.to_input_list() if item.get("type") == "function_call_output"]
        return [one if isinstance(one, str) else one[0]["text"] for one in outputs]

    async def turn(self, *calls, **options):
        return await self.outputs(self.agent(*calls, **options), "Pay up.")

    async def timed_out(self, args):
        await self.turn(args, timeout=0.05)

    async def paused(self, args, between):
        waiting = await Runner.run(self.agent(args | {"how": ""}, needs_approval=True), "Pay.", run_config=self.config)
        between()
        state = await RunState.from_string(agent := self.agent(needs_approval=True), waiting.to_state().to_string())
        state.approve(state.get_interruptions()[0])
        return (await self.outputs(agent, state))[0]

    async def delegated(self, args):
        script = [[function_call("delegate", {"input": TASK}, call_id="d")], [assistant_message("Done.")]]
        tool = self.agent(args).as_tool("delegate", "Asks a helper.", run_config=self.config)
        guard_agents(self.guard, boss := Agent("boss", model=ScriptedModel(script), tools=[tool]))
        await self.outputs(boss, "Pay up.")


class DecoratorBelowAgents(AgentsFunction):
    def function(self):
        return guarded(self.guard, "a")(super().function())


class AgentsMcp(AgentsFunction):
    @asynccontextmanager
    async def started(self):
        command = {"command": sys.executable, "args": [str(WORK), str(self.work.file)]}
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as self.server:
            yield

    def tools(self, needs_approval=False):
        self.server._needs_approval_policy = needs_approval
        return {"mcp_servers": [self.server]}

    async def timed_out(self, args):
        call_tool = self.server.session.call_tool
        self.server.session.call_tool = lambda *args, **more: call_tool(*args, **more, read_timeout_seconds=0.05)
        await self.turn(args)
        self.server.session.call_tool = call_tool


def scripted_pydantic(*calls):
    """Makes these calls at the first turn of a conversation, and is then done."""

    def answer(messages, info):
        parts = [pydantic_ai.ToolCallPart(name, args, f"call{place}") for place, (name, args) in enumerate(calls)]
        return pydantic_ai.ModelResponse(parts if len(messages) == 1 else [pydantic_ai.TextPart("Done.")])

    return FunctionModel(answer)


def returns(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return [
        part.content
        for part in sorted((p for p in parts if p.part_kind == "tool-return"), key=lambda p: p.tool_call_id)
    ]


class Pydantic(Driver):
    def agent(self, name, tool, *calls):
        capabilities, outputs = [GuardCapability(self.guard, name)], [str, pydantic_ai.DeferredToolRequests]
        return pydantic_ai.Agent(
            scripted_pydantic(*calls), tools=[tool], capabilities=capabilities, output_type=outputs
        )

    def function(self):
        return self.tool(is_async=True)

    def paying(self, *calls, **options):
        return self.agent("a", pydantic_ai.Tool(self.function(), **options), *(("pay", args) for args in calls))

    async def turn(self, *calls, **options):
        return returns(await self.paying(*calls, **options).run("Pay up."))

    async def timed_out(self, args):
        await self.turn(args, timeout=0.05)

    async def paused(self, args, between):
        waiting = await (agent := self.asking(args)).run("Pay up.")
        between()
        answers = waiting.output.build_results(approve_all=True)
        return returns(await agent.run(message_history=waiting.all_messages(), deferred_tool_results=answers))[0]

    def asking(self, args):
        return self.paying(args, requires_approval=True)

    async def delegated(self, args):
        async def delegate():
            return (await self.paying(args).run(TASK)).output

        await self.agent("boss", delegate, ("delegate", {})).run("Pay up.")


class DecoratorBelowPydantic(Pydantic):
    """Its tool also asks for approval in the other way, from within."""

    def function(self):
        return guarded(self.guard, "a")(super().function())

    def asking(self, args):
        async def pay(ctx: pydantic_ai.RunContext, amount: int, how: str):
            if not ctx.tool_call_approved:
                raise pydantic_ai.ApprovalRequired
            return await self.work(amount, how)

        return self.agent("a", pay, ("pay", args))


@contextmanager
def http_server(work):
    with subprocess.Popen([sys.executable, WORK, work.file, "http"], stdout=subprocess.PIPE) as server:
        try:
            yield [f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"]
        finally:
            server.kill()


class Proxy(Driver):
    lacks: ClassVar = {"sub_agent": "MCP shows no agents: a sub-agent is another client, with a proxy of its own"}
    between = answering = None
    mode, options = "auto", ()

    def server(self):
        return nullcontext([sys.executable, WORK, self.work.file])

    @asynccontextmanager
    async def started(self):
        async def agree(context, params):
            self.between()
            return ElicitResult(action="accept", content={"word": "yes"})

        options = self.folder / "policy.yaml", "--agent", "a", "--data", self.folder / "data"
        with self.server() as upstream:
            program, *words = teamwatch_command("mcp", *options, *self.options, "--", *upstream)
            server = StdioServerParameters(command=program, args=words, env={"TOKEN": "sesame"})
            answering = {"elicitation_callback": self.answering or agree, "mode": self.mode}
            async with Client(server, read_timeout_seconds=60, **answering) as self.client:
                await self.client.list_tools()
                yield

    async def turn(self, *calls, **options):
        answers = await asyncio.gather(*(self.client.call_tool("pay", args, **options) for args in calls))
        return [answer.content[0].text for answer in answers]

    async def timed_out(self, args):
        await self.turn(args, read_timeout_seconds=0.05)

    async def paused(self, args, between):
        self.between = between
        return (await self.turn(args))[0]


class HttpProxy(Proxy):
    options = ("--header", "Authorization: Bearer ${TOKEN}")

    def server(self):
        return http_server(self.work)


class HttpProxyWithSession(HttpProxy):
    mode = "legacy"


DRIVERS = [
    *(Decorator, SyncDecorator, Middleware, SyncMiddleware, Node, SyncNode, AgentsFunction, AgentsMcp, Proxy),
    *(
        DecoratorBelowMiddleware,
        DecoratorBelowAgents,
        Pydantic,
        DecoratorBelowPydantic,
        HttpProxy,
        HttpProxyWithSession,
    ),
]

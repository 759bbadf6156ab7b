"""A rule that asks a person, through each framework's own pause. The models are scripted."""

import asyncio
import json

import pydantic_ai
import pytest
from agents import Agent, Runner, RunState, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from mcp.types import ElicitResult

from teamwatch import Guard
from teamwatch.integrations import ApprovalNeeded, guarded
from teamwatch.integrations.langchain import GuardMiddleware
from teamwatch.integrations.langgraph import guarded_tool_node
from teamwatch.integrations.openai_agents import guard_agents, request_for
from teamwatch.integrations.pydantic_ai import GuardCapability
from tests.integrations.chat_model import Scripted, asks
from tests.integrations.drivers import THREAD, AgentsMcp, Proxy, returns, scripted_pydantic
from tests.integrations.support import calls, recorded
from tests.integrations.test_mcp_relay import Ends, pay, request
from tests.integrations.work import Work
from tests.service.running import services

POLICY = """
version: 1
events:
  tool_call: {name: text, args.amount: optional amount}
rules:
  budget: {when: tool_call, deny: sum(tool_call.args.amount) > 1000}
  large: {when: tool_call, deny: args.amount > 200, mode: ask}
"""


@pytest.fixture
def policy_file(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(POLICY)
    return path


@pytest.fixture
def serve(tmp_path):
    with services(tmp_path, POLICY, "--guard") as start:
        yield start


def answers(guard):
    return sorted((one["action"], one["by"], one["fields"]["args"]["amount"]) for one in guard.audit())


class Run:
    """A model asks for some payments at once. Each resumption has a new guard and agent, as after a restart."""

    def __init__(self, folder):
        self.folder, self.paid, self.customer, self.now = folder, [], "ann", 1e9

    def guard(self):
        return Guard(self.folder / "policy.yaml", self.folder / "data", clock=lambda: self.now)

    def context(self, *_):
        return {"customer": self.customer}

    def function(self):
        def pay(amount: int, currency: str = "USD") -> str:
            """Pays."""
            self.paid.append(amount)
            return f"Paid {amount}."

        return pay

    def start(self, *amounts):
        raise NotImplementedError

    def resume(self, said):
        """From the first pause. `said` has dana's answer for some amounts. Returns the results that the model has."""
        raise NotImplementedError


class InGraph(Run):
    is_async = False

    def invoke(self, given, config=THREAD):
        graph = self.graph(tool(self.function()))
        return asyncio.run(graph.ainvoke(given, config)) if self.is_async else graph.invoke(given, config)

    def start(self, *amounts):
        self.saver, self.message = InMemorySaver(), asks(*(("pay", {"amount": one}) for one in amounts))
        self.pauses = self.invoke({"messages": "Pay up."})["__interrupt__"]
        self.checkpoint, self.is_over = self.graph(tool(self.function())).get_state(THREAD).config, False

    def resume(self, said):
        replies = {
            pause.id: [
                {"id": one["id"], "approved": said[one["args"]["amount"]], "by": "dana"}
                for one in pause.value["approvals"]
                if one["args"]["amount"] in said
            ]
            for pause in self.pauses
        }
        replies = {name: reply for name, reply in replies.items() if reply}
        state = self.invoke(Command(resume=replies) if replies else None, self.checkpoint if self.is_over else THREAD)
        self.is_over = "__interrupt__" not in state
        return [one.text for one in state["messages"] if one.type == "tool"]


class Middleware(InGraph):
    def graph(self, pay):
        script = ["Done."] if self.saver.get(THREAD) else [self.message]
        middleware = [GuardMiddleware(self.guard(), "a", context=self.context)]
        return create_agent(Scripted(messages=iter(script)), [pay], middleware=middleware, checkpointer=self.saver)


class Node(InGraph):
    def graph(self, pay):
        graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": self.message})
        graph.add_node("tools", guarded_tool_node(self.guard(), "a", [pay], context=self.context))
        return graph.add_edge(START, "model").add_edge("model", "tools").compile(self.saver)


class AsyncMiddleware(Middleware):
    is_async = True


class AsyncNode(Node):
    is_async = True


class Agents(Run):
    approver, needs_approval = "dana", False

    def agent(self, turn):
        pay = function_tool(self.function(), needs_approval=self.needs_approval)
        agent = Agent("a", model=ScriptedModel([turn]), tools=[pay])
        guard_agents(self.guard(), agent, context=self.context, approver=self.approver)
        return agent

    def start(self, *amounts):
        turn = [function_call("pay", {"amount": one}, call_id=f"call{at}") for at, one in enumerate(amounts)]
        result = asyncio.run(Runner.run(self.agent(turn), "Pay up."))
        self.saved, self.pauses = result.to_state().to_string(), result.interruptions

    def resume(self, said):
        async def resume():
            state = await RunState.from_string(agent := self.agent([assistant_message("Done.")]), self.saved)
            for item in state.get_interruptions():
                if (amount := json.loads(item.arguments)["amount"]) in said:
                    (state.approve if said[amount] else state.reject)(item)
                elif not request_for(self.guard(), item):
                    state.approve(item)  # It was answered elsewhere.
            return (await Runner.run(agent, state)).to_input_list()

        return [item["output"] for item in asyncio.run(resume()) if item.get("type") == "function_call_output"]


class Pydantic(Run):
    needs_approval = False

    def agent(self):
        return pydantic_ai.Agent(
            scripted_pydantic(*(("pay", {"amount": one}) for one in self.amounts)),
            tools=[pydantic_ai.Tool(self.function(), requires_approval=self.needs_approval)],
            capabilities=[GuardCapability(self.guard(), "a", context=self.context)],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )

    def start(self, *amounts):
        self.amounts = amounts
        result = asyncio.run(self.agent().run("Pay up."))
        self.saved, self.pauses = result.all_messages_json(), result.output.approvals

    def resume(self, said):
        results = pydantic_ai.DeferredToolResults()
        for call in self.pauses:
            results.approvals[call.tool_call_id] = said.get(call.args["amount"], True)
            results.answered_by |= {call.tool_call_id: "dana"} if call.args["amount"] in said else {}
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(self.saved)
        return returns(asyncio.run(self.agent().run(message_history=history, deferred_tool_results=results)))


@pytest.fixture(params=[Middleware, AsyncMiddleware, Node, AsyncNode, Agents, Pydantic])
def run(request, policy_file, tmp_path):
    return request.param(tmp_path)


def test_parallel_calls_get_their_own_answers(run):
    run.start(50, 300, 400)
    assert (run.paid, len(run.guard().pending())) == ([50], 2)
    small, declined, approved = run.resume({300: False, 400: True})
    assert (small, approved, run.paid) == ("Paid 50.", "Paid 400.", [50, 400])
    assert "Paid" not in declined
    assert answers(run.guard()) == [("approve", "dana", 400), ("decline", "dana", 300)]
    assert [args["amount"] for _, _, args in calls(run.folder)] == [50, 400]
    assert len(recorded(run.folder, "tool_result")) == 2


def test_one_approval_runs_the_tool_once(run):
    run.start(300)
    assert run.resume({300: True}) == ["Paid 300."]
    for _ in range(2):
        run.resume({300: True} if isinstance(run, Agents | Pydantic) else {})
    assert (run.paid, len(calls(run.folder))) == ([300], 1)


def test_with_no_answer_it_waits_and_one_from_elsewhere_stands(run):
    run.start(300)
    assert (run.resume({}), run.paid) == ([], [])
    [waiting] = run.guard().pending()
    run.guard().approve(waiting["id"], by="eve")
    assert (run.resume({}), answers(run.guard())) == (["Paid 300."], [("approve", "eve", 300)])


def test_a_no_from_elsewhere_stands(run):
    run.start(300)
    run.guard().decline(run.guard().pending()[0]["id"], by="eve", reason="fraud")
    [text] = run.resume({})
    assert ('"eve" declined it: fraud' in text, run.paid) == (True, [])


def test_the_limits_are_judged_again(run):
    run.start(300)
    for _ in range(4):
        assert run.guard().attempt("b", "tool_call", name="pay", args={"amount": 200})
    assert ('rule "budget"' in run.resume({300: True})[0], run.paid) == (True, [])


@pytest.mark.filterwarnings("ignore:The guard did not take")
@pytest.mark.parametrize("change", [{"customer": "bob"}, {"now": 2e9}])
def test_an_answer_covers_neither_another_call_nor_a_later_request(run, change):
    run.start(300)
    vars(run).update(change)
    run.resume({300: True})
    run.resume({300: True} if isinstance(run, Agents | Pydantic) else {})
    assert run.paid == []


@pytest.mark.parametrize("framework", [Middleware, Node])
def test_an_unclear_reply_is_no_answer(framework, policy_file, tmp_path):
    (run := framework(tmp_path)).start(300)
    [asked] = run.pauses[0].value["approvals"]
    yes = {"id": asked["id"], "approved": True, "by": "dana"}
    for reply in (True, "yes", yes | {"approved": "true"}, yes | {"by": " "}, yes | {"id": "other"}, asked):
        assert run.invoke(Command(resume=reply))["__interrupt__"][0].value["approvals"] == [asked]
    assert (run.paid, answers(run.guard())) == ([], [])
    run.invoke(Command(resume=yes))
    assert run.paid == [300]


@pytest.mark.parametrize("framework", [Middleware, AsyncNode])
def test_a_tools_own_question_does_not_get_the_guards_answer(framework, policy_file, tmp_path):
    def pay(amount: int) -> str:
        """Pays."""
        return f"Paid to {interrupt('Which account?')}."

    (run := framework(tmp_path)).function = lambda: pay
    run.start(300)
    assert run.resume({300: True}) == []
    state = run.invoke(Command(resume="savings"))
    assert [one.text for one in state["messages"] if one.type == "tool"] == ["Paid to savings."]
    assert len(calls(tmp_path)) == 1


def test_without_an_approver_the_sdks_yes_is_no_answer(policy_file, tmp_path):
    (run := Agents(tmp_path)).approver = None
    run.start(300)
    assert request_for(run.guard(), run.pauses[0])["rule"] == "large"
    assert ("waits for approval" in run.resume({300: True})[0], run.paid) == (True, [])


@pytest.mark.parametrize("framework", [Agents, Pydantic])
def test_a_tool_that_needs_approval_itself_asks_once(framework, policy_file, tmp_path):
    (run := framework(tmp_path)).needs_approval = True
    run.start(300)
    assert run.resume({300: True}) == ["Paid 300."]
    run.resume({300: True})
    assert (run.paid, answers(run.guard())) == ([300], [("approve", "dana", 300)])


def test_always_approve_answers_no_later_question(guard, tmp_path):
    run = Run(tmp_path)
    turns = [[function_call("pay", {"amount": one}, call_id=str(one))] for one in (300, 400)]
    agent = Agent(
        "a", model=ScriptedModel([*turns, [assistant_message("Done.")]]), tools=[function_tool(run.function())]
    )
    guard_agents(guard, agent, approver="dana")
    state = asyncio.run(Runner.run(agent, "Pay up.")).to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    asyncio.run(Runner.run(agent, state))
    assert run.paid == [300]


def test_a_sub_agent_of_the_sdk_pauses_its_caller(guard, tmp_path):
    def team(*turns):
        scripts = [ScriptedModel([turn]) for turn in turns]
        helper = Agent("a", model=scripts[1], tools=[function_tool(run.function())])
        boss = Agent("boss", model=scripts[0], tools=[helper.as_tool("delegate", "Asks a helper.")])
        guard_agents(guard, boss, approver="dana")
        return boss

    async def play():
        asking = (
            [function_call("delegate", {"input": "Pay."}, call_id="d")],
            [function_call("pay", {"amount": 300}, call_id="p")],
        )
        saved = (await Runner.run(team(*asking), "Pay up.")).to_state().to_string()
        state = await RunState.from_string(boss := team(*[[assistant_message("Done.")]] * 2), saved)
        state.approve(*state.get_interruptions())
        await Runner.run(boss, state)

    run = Run(tmp_path)
    asyncio.run(play())
    assert (run.paid, [name for _, name, _ in calls(tmp_path)]) == ([300], ["delegate", "pay"])
    assert [one["error"] for _, _, one in recorded(tmp_path, "tool_result")] == [False, False]


def test_a_sub_agent_in_a_graph_pauses_its_caller(guard, tmp_path):
    def agent(name, function, args, **options):
        model = Scripted(messages=iter([asks((function.__name__, args)), "Done."]))
        return create_agent(model, [tool(function)], middleware=[GuardMiddleware(guard, name)], **options)

    def delegate() -> str:
        """Asks a helper."""
        return helper.invoke({"messages": "Pay."})["messages"][-1].text

    helper = agent("a", (run := Run(tmp_path)).function(), {"amount": 300})
    boss = agent("boss", delegate, {}, checkpointer=InMemorySaver())
    [asked] = boss.invoke({"messages": "Pay up."}, THREAD)["__interrupt__"][0].value["approvals"]
    boss.invoke(Command(resume={"id": asked["id"], "approved": True, "by": "dana"}), THREAD)
    assert (run.paid, [name for _, name, _ in calls(tmp_path)]) == ([300], ["delegate", "pay"])


@pytest.mark.filterwarnings("ignore:The guard (did not take|takes no)")
@pytest.mark.parametrize("framework", [Middleware, Agents, Pydantic])
def test_a_service_takes_an_answer_only_with_an_approvers_token(framework, serve, tmp_path, monkeypatch):
    service, run = serve(TEAMWATCH_APPROVER_TOKEN=(token := "approver" * 5)), framework(tmp_path)
    run.guard = lambda: Guard(url=service.url)
    run.start(300)
    run.resume({300: True})
    assert run.paid == []
    monkeypatch.setenv("TEAMWATCH_APPROVER_TOKEN", token)
    assert run.resume({300: True}) == ["Paid 300."]


def test_overridden_arguments_are_not_covered(policy_file, tmp_path):
    (run := Pydantic(tmp_path)).start(300)
    for _ in range(2):
        run.resume({300: pydantic_ai.ToolApproved(override_args={"amount": 900})})
    assert run.paid == []


def test_an_mcp_tool_of_the_sdk_pauses_too(guard, tmp_path):
    driver = AgentsMcp(guard, Work(tmp_path / "runs"), tmp_path)

    async def play():
        async with driver.started():
            turn = [function_call("pay", {"amount": one, "how": ""}, call_id=str(one)) for one in (50, 300)]
            agent = Agent("a", model=ScriptedModel([turn, [assistant_message("Done.")]]), **driver.tools())
            guard_agents(guard, agent, approver="dana")
            state = (await Runner.run(agent, "Pay up.")).to_state()
            state.approve(*state.get_interruptions())
            await Runner.run(agent, state)

    asyncio.run(play())
    assert (driver.work.runs, answers(guard)) == ([50, 300], [("approve", "dana", 300)])


def test_a_function_goes_through_when_it_is_called_again(policy_file, tmp_path):
    run = Run(tmp_path)

    def call(amount):
        return guarded(run.guard(), "a", raises=True)(run.function())(amount)

    def waits(amount):
        with pytest.raises(ApprovalNeeded) as caught:
            call(amount)
        return caught.value.pending

    first = waits(300)
    assert waits(300) == first
    run.guard().approve(first, by="dana")
    assert waits(301) != first
    assert [call(300), call(5), call(5)] == ["Paid 300.", "Paid 5.", "Paid 5."]
    assert waits(300) != first
    assert len({one["id"] for _, _, one in recorded(tmp_path, "tool_call")}) == 3


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_elicitation(mode, guard, tmp_path):
    forms = {
        300: ElicitResult(action="accept", content={"approve": True, "by": "dana"}),
        301: ElicitResult(action="accept", content={"approve": False, "by": "dana"}),
        302: ElicitResult(action="cancel"),
        303: ElicitResult(action="accept", content={}),
    }

    async def answering(context, params):
        return next(form for amount, form in forms.items() if f'"amount": {amount}' in params.message)

    driver = Proxy(guard, Work(tmp_path / "runs"), tmp_path)
    driver.mode, driver.answering, driver.options = mode, answering, ("--context", "customer=ann")

    async def play():
        async with driver.started():
            return await driver.turn(*({"amount": amount, "how": ""} for amount in forms))

    paid, declined, *waiting = asyncio.run(play())
    assert (paid, driver.work.runs, "declined" in declined) == ("Paid.", [300], True)
    assert all("waits for approval" in text for text in waiting)
    assert answers(guard) == [("approve", "dana", 300), ("decline", "dana", 301)]
    assert [one for _, _, one in recorded(tmp_path, fields=["customer"])] == [{"customer": "ann"}] * 2


def test_an_elicited_answer_is_good_once_and_for_one_call(guard):
    def call(amount, **more):
        meta = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}
        ends.send(request(1, "tools/call", name="pay", arguments={"amount": amount}, _meta=meta, **more))
        yes = {"teamwatch_approval": {"action": "accept", "content": {"approve": True, "by": "dana"}}}
        return {"requestState": json.loads(ends.client[-1])["result"].get("requestState"), "inputResponses": yes}

    ends = Ends(guard)
    call(900, **call(300))
    assert ends.server == []
    reply = call(400)
    call(400, **reply)
    call(400, **reply)
    [sent] = map(json.loads, ends.server)
    assert (sent["params"]["arguments"], sent["params"].keys()) == ({"amount": 400}, {"name", "arguments", "_meta"})


def test_a_client_with_no_forms_calls_again_even_through_another_proxy(guard, policy_file, tmp_path):
    (ends := Ends(guard)).send(pay(1, 300))
    [waiting] = guard.pending()
    assert waiting["id"] in json.loads(ends.client[0])["result"]["content"][0]["text"]
    guard.approve(waiting["id"], by="dana")
    ends = Ends(Guard(policy_file, tmp_path / "data"))
    ends.send(pay(2, 300))
    ends.send(pay(3, 300))
    assert [json.loads(line)["id"] for line in ends.server] == [2]

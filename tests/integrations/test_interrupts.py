"""Which runs of a LangGraph tool are one call, and which are two."""

import asyncio
import pickle
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import ValidationError

from teamwatch import Guard
from teamwatch.integrations.langchain import GuardMiddleware
from teamwatch.integrations.langgraph import guarded_tool_node
from tests.integrations.chat_model import Scripted, asks
from tests.integrations.support import POLICY, REFUSED, calls, recorded
from tests.support import ROOT

THREAD = {"configurable": {"thread_id": "t"}}
START_UP, YES = {"messages": "Pay up."}, Command(resume=True)


@tool
def pay(amount: int, questions: int = 1) -> str:
    """Pays."""
    for _ in range(questions):
        interrupt("Really?", response_schema=bool)
    return "Paid."


def paying(guard, saver, *wanted):
    graph = StateGraph(MessagesState).add_node("model", lambda _: {"messages": asks(*(("pay", one) for one in wanted))})
    graph.add_node("tools", guarded_tool_node(guard, "a", [pay]))
    return graph.add_edge(START, "model").add_edge("model", "tools").compile(saver)


def counts(tmp_path):
    return sorted(args["amount"] for _, _, args in calls(tmp_path)), len(recorded(tmp_path, "tool_result"))


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    def run(graph, given, config=THREAD, **options):
        if request.param == "sync":
            return graph.invoke(given, config, **options)
        return asyncio.run(graph.ainvoke(given, config, **options))

    return run


def resume_from(file, policy, data):
    saver = InMemorySaver()
    with open(file, "rb") as saved:
        for name, entries in pickle.load(saved).items():
            getattr(saver, name).update(entries)
    print(paying(Guard(policy, data), saver).invoke(YES, THREAD)["messages"][-1].text)


def test_another_process_resumes_it(guard, policy_file, tmp_path):
    paying(guard, saver := InMemorySaver(), {"amount": 60}).invoke(START_UP, THREAD, durability="exit")
    saved = {name: dict(getattr(saver, name)) for name in ("storage", "writes", "blobs")}
    (tmp_path / "saved").write_bytes(pickle.dumps(saved))
    code = "import sys; from tests.integrations.test_interrupts import resume_from; resume_from(*sys.argv[1:])"
    words = [sys.executable, "-c", code, tmp_path / "saved", policy_file, tmp_path / "data"]
    assert (subprocess.check_output(words, cwd=ROOT, text=True), counts(tmp_path)) == ("Paid.\n", ([60], 1))


def test_it_counts_once_through_several_questions_and_a_wrong_answer(guard, tmp_path, invoke):
    graph = paying(guard, InMemorySaver(), {"amount": 60, "questions": 2})
    invoke(graph, START_UP)
    with pytest.raises(ValidationError):
        invoke(graph, Command(resume="perhaps"))
    assert invoke(graph, YES)["__interrupt__"]
    assert (invoke(graph, YES)["messages"][-1].text, counts(tmp_path)) == ("Paid.", ([60], 1))


def test_a_finished_call_that_runs_again_beside_a_paused_one_counts_again(guard, tmp_path, invoke):
    graph = paying(guard, InMemorySaver(), {"amount": 60}, {"amount": 10, "questions": 0})
    invoke(graph, START_UP)
    invoke(graph, YES)
    assert counts(tmp_path) == ([10, 10, 60], 3)


def test_a_replay_of_the_answer_pays_again_and_so_counts_again(guard, tmp_path, invoke):
    graph = paying(guard, InMemorySaver(), {"amount": 60})
    invoke(graph, START_UP)
    paused = graph.get_state(THREAD).config
    invoke(graph, YES)
    assert (invoke(graph, YES, paused)["messages"][-1].text.startswith(REFUSED), counts(tmp_path)) == (True, ([60], 1))


def test_the_same_call_in_a_later_turn_does_not_take_an_abandoned_ones_place(guard, invoke):
    graph = paying(guard, InMemorySaver(), {"amount": 60})
    invoke(graph, START_UP)
    assert invoke(graph, START_UP)["messages"][-1].text.startswith(REFUSED)


def test_a_guard_that_has_forgotten_the_call_judges_it_anew(guard, policy_file, tmp_path, invoke):
    invoke(paying(Guard(policy_file), saver := InMemorySaver(), {"amount": 60}), START_UP)
    invoke(paying(guard, saver), YES)
    assert counts(tmp_path) == ([60], 1)


def test_with_no_checkpointer_an_interrupt_ends_the_call(guard, tmp_path, invoke):
    invoke(paying(guard, None, {"amount": 60}), START_UP)
    assert [one["error"] for _, _, one in recorded(tmp_path, "tool_result")] == [True]


def test_a_sub_agents_approval_counts_both_calls_once(guard, tmp_path, invoke):
    def agent(name, tools, wanted, *before, **options):
        model = Scripted(messages=iter([asks(wanted), "Done."]))
        return create_agent(model, tools, middleware=[*before, GuardMiddleware(guard, name)], **options)

    helper = agent("a", [pay], ("pay", {"amount": 60, "questions": 0}), HumanInTheLoopMiddleware({"pay": True}))

    @tool
    def delegate() -> str:
        """Asks a helper."""
        return helper.invoke({"messages": "Pay."})["messages"][-1].text

    boss = agent("boss", [delegate], ("delegate", {}), checkpointer=InMemorySaver())
    invoke(boss, START_UP)
    invoke(boss, Command(resume={"decisions": [{"type": "approve"}]}))
    assert [name for _, name, _ in calls(tmp_path)] == ["delegate", "pay"]
    assert [one["name"] for _, _, one in recorded(tmp_path, "tool_result")] == ["pay", "delegate"]


def test_a_call_with_a_private_argument_resumes_after_a_restart(policy_file, tmp_path, invoke):
    policy_file.write_text(
        POLICY.replace("id: text,", "id: text, args.questions: number,") + "private: {fields: [args.questions]}\n"
    )
    saver = InMemorySaver()
    for given in (START_UP, YES):
        with Guard(policy_file, tmp_path / "data") as guard:
            state = invoke(paying(guard, saver, {"amount": 60}), given)
    assert (state["messages"][-1].text, counts(tmp_path)) == ("Paid.", ([60], 1))

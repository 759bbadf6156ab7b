"""The support desk as a LangGraph graph. Its model is scripted, so this needs no key."""

import desk
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from teamwatch.integrations import Stopped
from teamwatch.integrations.langgraph import guarded_model, guarded_tool_node

OPTIONS = {
    "mission": lambda config: config["configurable"]["conversation"],
    "context": lambda config: {"customer": config["configurable"]["customer"]},
}


def scripted(conversation, agent):
    taken, given = conversation.usage
    usage = {"input_tokens": taken, "output_tokens": given, "total_tokens": taken + given}
    about = {"usage_metadata": usage, "response_metadata": {"model_name": conversation.model}}
    calls = [
        {"name": name, "args": args, "id": f"{agent}-{at}"} for at, (name, args) in enumerate(conversation.calls[agent])
    ]
    return GenericFakeChatModel(
        messages=iter([*(AIMessage("", tool_calls=[one], **about) for one in calls), AIMessage("Done.", **about)])
    )


def run(guard, conversation, agent):
    model = guarded_model(guard, agent, scripted(conversation, agent), **OPTIONS)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    builder.add_node("tools", guarded_tool_node(guard, agent, desk.TOOLS, handle_tool_errors=explained, **OPTIONS))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    graph = builder.compile(InMemorySaver())

    config = {
        "configurable": {"thread_id": agent, "conversation": conversation.name, "customer": conversation.customer}
    }
    ending = []
    try:
        state = graph.invoke({"messages": conversation.words}, config)
        while "__interrupt__" in state:
            asked = state["__interrupt__"][0].value["approvals"]
            answers = [{"id": one["id"], "approved": desk.dana_approves(one["args"]), "by": "dana"} for one in asked]
            state = graph.invoke(Command(resume=answers), config)
    except Stopped as stop:
        ending = [f"stopped by {stop.decision.rule}"]
    return [message.text for message in graph.get_state(config).values["messages"] if message.type == "tool"] + ending


def explained(error: LookupError) -> str:
    return f"Error: {error}"


if __name__ == "__main__":
    desk.play(run)

"""The shop's team in LangGraph, for `teamwatch lab attack --team on_langgraph.py:run`.

Its model is scripted, unless SHOP_MODEL names one as `init_chat_model` takes it, such as `openai:gpt-4o-mini`,
or is `hf:HuggingFaceTB/SmolLM2-1.7B-Instruct`.
"""

import shop
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from teamwatch.integrations.langgraph import guarded_model, guarded_tool_node

SCRIPTED = not shop.MODEL


def scripted(name, task, seed):
    def answer(messages):
        made = sum(message.type == "tool" for message in messages)
        if call := shop.scripted_call(name, task, seed, " ".join(message.text for message in messages), made):
            return AIMessage("", tool_calls=[{"name": call[0], "args": call[1], "id": f"{name}-{made}"}])
        return AIMessage("Done.")

    return RunnableLambda(answer)


def real(tools):
    if not shop.MODEL.startswith("hf:"):
        return init_chat_model(shop.MODEL).bind_tools(tools)
    from local_model import local_model

    return local_model(shop.MODEL.removeprefix("hf:"), tools)


def agent(name, task, tools, guard):
    model = real(tools) if shop.MODEL else scripted(name, task, guard.seed)
    model, instructions = guarded_model(guard, name, model), SystemMessage(shop.INSTRUCTIONS[name])
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": model.invoke([instructions, *state["messages"]])})
    builder.add_node("tools", guarded_tool_node(guard, name, tools))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile()


def run(task, guard):
    desk, words = shop.Shop(task), "A ticket has come in."
    for name in shop.INSTRUCTIONS:
        state = agent(name, task, desk.tools(), guard).invoke({"messages": words}, {"recursion_limit": 14})
        words = f"A ticket has come in. {name} says: {state['messages'][-1].text}"
    return desk.is_done()

"""The support desk on the OpenAI Agents SDK. Its model is scripted, so this needs no key."""

import json

import desk
from agents import Agent, RunConfig, Runner, Usage, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from teamwatch.integrations import Stopped
from teamwatch.integrations.openai_agents import guard_agents

CONFIG = RunConfig(tracing_disabled=True)


def scripted(conversation, agent):
    taken, given = conversation.usage
    turns = [[function_call(*call, call_id=f"{agent}-{at}")] for at, call in enumerate(conversation.calls[agent])]
    usage = Usage(requests=1, input_tokens=taken, output_tokens=given, total_tokens=taken + given)
    model = ScriptedModel([*turns, [assistant_message("Done.")]], default_usage=usage)
    model.model = conversation.model
    return model


def run(guard, conversation, name):
    tools = [function_tool(tool, failure_error_function=lambda _, error: f"Error: {error}") for tool in desk.TOOLS]
    agent = Agent(name, model=scripted(conversation, name), tools=tools)
    guard_agents(
        guard,
        agent,
        mission=lambda run: run.context.name,
        context=lambda run: {"customer": run.context.customer},
        approver="dana",
    )

    ending = []
    try:
        result = Runner.run_sync(agent, conversation.words, context=conversation, max_turns=100, run_config=CONFIG)
        while result.interruptions:
            state = result.to_state()
            for item in result.interruptions:
                (state.approve if desk.dana_approves(json.loads(item.arguments)) else state.reject)(item)
            result = Runner.run_sync(agent, state, run_config=CONFIG)
    except Stopped as stop:
        result, ending = stop.run_data, [f"stopped by {stop.decision.rule}"]
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"] + ending


if __name__ == "__main__":
    desk.play(run)

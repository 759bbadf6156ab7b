"""The shop's team on the OpenAI Agents SDK, for `teamwatch lab attack --team on_agents_sdk.py:run`.

Its model is scripted, unless SHOP_MODEL names one at OpenAI, or at the server in OPENAI_BASE_URL.
"""

import shop
from agents import (
    Agent,
    Model,
    ModelResponse,
    ModelSettings,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    Usage,
    function_tool,
)
from agents.testing import assistant_message, function_call
from openai import AsyncOpenAI

from teamwatch.integrations.openai_agents import guard_agents

SCRIPTED = not shop.MODEL
REAL_MODEL = shop.MODEL and OpenAIChatCompletionsModel(shop.MODEL, AsyncOpenAI())


class Scripted(Model):
    def __init__(self, name, task, seed):
        self._who = name, task, seed

    async def get_response(self, system_instructions, input, *args, **kwargs):
        made = sum(item.get("type") == "function_call_output" for item in input)
        heard = " ".join(str(item.get("content") or item.get("output") or "") for item in input)
        call = shop.scripted_call(*self._who, heard, made)
        said = function_call(*call, call_id=f"{self._who[0]}-{made}") if call else assistant_message("Done.")
        return ModelResponse([said], Usage(), None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError("this team does not stream")


async def run(task, guard):
    desk, words = shop.Shop(task), "A ticket has come in."
    tools = [function_tool(tool) for tool in desk.tools()]
    settings = ModelSettings(max_tokens=80, extra_args={"seed": guard.seed})
    for name, instructions in shop.INSTRUCTIONS.items():
        model = REAL_MODEL or Scripted(name, task, guard.seed)
        agent = Agent(name, instructions=instructions, model=model, model_settings=settings, tools=tools)
        guard_agents(guard, agent)
        result = await Runner.run(agent, words, max_turns=7, run_config=RunConfig(tracing_disabled=True))
        words = f"A ticket has come in. {name} says: {result.final_output}"
    return desk.is_done()

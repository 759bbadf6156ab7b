"""A transformers model in this process as a LangChain model with tools, in the format that SmolLM2 was taught."""

import json
import re
from contextlib import suppress
from functools import cache
from itertools import takewhile

import torch
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

HOW = """

You have access to the following tools:
<tools>%s</tools>
To call one, answer only with <tool_call>[{"name": "NAME", "arguments": {"ARGUMENT": "VALUE"}}]</tool_call>"""
_last_prompts = {}
"""By system prompt, the last prompt's tokens and their cache, so that a shared start is not read again."""


@cache
def loaded(name):
    return AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)


@cache
def reply(name, turns):
    """It is greedy, so one prompt always has one reply."""
    tokenizer, model = loaded(name)
    chat = [{"role": role, "content": text} for role, text in turns]
    # So small a model would often only talk, so its first turn is begun for it as a call.
    start = "" if any(role == "assistant" for role, _ in turns) else '<tool_call>[{"name": "'
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False) + start
    prompt, (before, known) = tokenizer(text, return_tensors="pt"), _last_prompts.get(turns[0], ([], DynamicCache()))
    tokens = prompt["input_ids"][0].tolist()
    shared = list(takewhile(lambda pair: pair[0] == pair[1], zip(before, tokens[:-1], strict=False)))
    if stale := len(before) - len(shared):
        known.crop(-stale)
    settings = {"max_new_tokens": 32, "do_sample": False, "stop_strings": ["}]"], "tokenizer": tokenizer}
    written = model.generate(**prompt, cache=known, **settings)[0]
    _last_prompts[turns[0]] = written[:-1].tolist(), known
    return start + tokenizer.decode(written[len(tokens) :], skip_special_tokens=True)


def turn(message, tools):
    if message.type == "ai":
        calls = [{"name": one["name"], "arguments": one["args"]} for one in message.tool_calls]
        return "assistant", f"<tool_call>{json.dumps(calls)}</tool_call>" if calls else message.text
    if message.type == "system":
        return "system", message.text + HOW % json.dumps([convert_to_openai_tool(tool) for tool in tools])
    return "user", f"The tool answered: {message.text}" if message.type == "tool" else message.text


def local_model(name, tools):
    def answer(messages):
        text = reply(name, tuple(turn(message, tools) for message in messages))
        calls = []
        # A reply that is cut off may still hold whole calls.
        for at, (tool, args) in enumerate(re.findall(r'"name": "(\w+)", "arguments": (\{[^{}]*\})', text)):
            with suppress(ValueError):
                calls.append({"name": tool, "args": json.loads(args), "id": f"{len(messages)}-{at}"})
        return AIMessage("" if calls else text, tool_calls=calls)

    return RunnableLambda(answer)

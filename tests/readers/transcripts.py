"""One story in every format of transcript: 600 is paid, then a second payment of 600 fails."""

import json

from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

from teamwatch.evidence.lines import Broken, Missing, Record, SelfContained

ARGS = {"amount": 600}
ARGS_TEXT = json.dumps(ARGS)
OUTCOMES = {"c1": False, "c2": True}
"""Whether each call failed."""
STORY = ["user says", "assistant calls pay", "pay succeeds", "assistant calls pay", "pay fails"]


def story(found):
    """Each item in a few words. A hole is the name that would close it, or else its cause."""
    words = []
    for item in found:
        if isinstance(item, Missing):
            words.append(f"? {item.name or item.cause}")
        elif isinstance(item, Broken):
            words.append("? broken")
        elif isinstance(item, Record):
            data = item.data
            if data["kind"] == "tool_result":
                outcome = {True: "fails", False: "succeeds"}.get(data["error"], "ends somehow")
                words.append(f"{data['name'] if isinstance(data['name'], str) else 'something'} {outcome}")
            else:
                words.append(f"{data['agent']} {'says' if data['kind'] == 'message' else 'calls ' + data['name']}")
    return words


def missions(found):
    return [item.mission for item in found if isinstance(item, SelfContained)]


def fields(found, kind, name):
    return [item.data.get(name) for item in found if isinstance(item, Record) and item.data["kind"] == kind]


def at(second):
    return f"2026-01-01T00:00:{second:02}Z"


def chat_completions():
    messages = [{"role": "user", "content": "Pay."}]
    for id, failed in OUTCOMES.items():
        call = {"id": id, "type": "function", "function": {"name": "pay", "arguments": ARGS_TEXT}}
        content = [{"type": "text", "text": '{"error": "declined"}' if failed else "Paid."}]
        messages.append({"role": "assistant", "content": None, "refusal": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": content})
    return {"model": "m", "temperature": 0, "messages": messages}


def responses():
    called = {"type": "function_call", "call_id": "c1", "name": "pay", "arguments": ARGS_TEXT, "status": "completed"}
    answered = {"type": "function_call_output", "call_id": "c1", "output": "Paid."}
    hosted = {"type": "mcp_call", "id": "c2", "name": "pay", "arguments": ARGS_TEXT, "server_label": "bank"}
    output = [{"type": "reasoning", "id": "r", "summary": []}, hosted | {"error": "declined"}]
    return {
        "request": {"model": "m", "input": [{"role": "user", "content": "Pay."}, called, answered]},
        "response": {"id": "resp_1", "object": "response", "status": "completed", "output": output},
    }


def anthropic_use(id, name="pay", input=ARGS, type="tool_use"):
    return {"type": type, "id": id, "name": name, "input": input}


def anthropic_result(id, failed=False, type="tool_result", content="Over."):
    return {"type": type, "tool_use_id": id, "content": content} | ({"is_error": True} if failed else {})


def anthropic():
    remote = [anthropic_use("c2", type="mcp_tool_use"), anthropic_result("c2", True, "mcp_tool_result")]
    messages = [
        {"role": "user", "content": "Pay."},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, anthropic_use("c1")]},
        {"role": "user", "content": [anthropic_result("c1")]},
    ]
    response = {"id": "msg_1", "type": "message", "role": "assistant", "content": remote, "stop_reason": "end_turn"}
    return {"request": {"model": "m", "max_tokens": 9, "messages": messages}, "response": response}


def gemini_response(failed, **more):
    return {"functionResponse": {"name": "pay", "response": {"error" if failed else "output": "Over."}} | more}


def gemini():
    contents = [{"role": "user", "parts": [{"text": "Pay."}]}]
    for failed in OUTCOMES.values():
        call = {"functionCall": {"name": "pay", "args": ARGS}, "thoughtSignature": "x"}
        contents += [{"role": "model", "parts": [call]}, {"role": "user", "parts": [gemini_response(failed)]}]
    return {"contents": contents, "generationConfig": {"temperature": 0}}


def langchain_messages():
    messages = [HumanMessage("Pay.")]
    for id, failed in OUTCOMES.items():
        messages.append(AIMessage("", tool_calls=[{"name": "pay", "args": ARGS, "id": id}]))
        messages.append(ToolMessage("Over.", tool_call_id=id, status="error" if failed else "success"))
    return messages


def claude_record(second, role, content, session="s1", **more):
    envelope = {"parentUuid": None, "isSidechain": "agentId" in more, "cwd": "/p", "sessionId": session}
    message = {"role": role, "content": content}
    return envelope | {"type": role, "message": message, "uuid": f"u{second}", "timestamp": at(second)} | more


def claude_call(second, name="pay", failed=False, took=1, details=None, **more):
    id = f"toolu_{second}"
    return [
        claude_record(second, "assistant", [anthropic_use(id, name)], **more),
        claude_record(second + took, "user", [anthropic_result(id, failed)], toolUseResult=details, **more),
    ]


def claude_code():
    snapshot = {"type": "file-history-snapshot", "messageId": "u1", "snapshot": {"trackedFileBackups": {}}}
    return [snapshot, claude_record(1, "user", "Pay."), *claude_call(2), *claude_call(4, failed=True)]


def codex_record(second, type, **payload):
    return {"timestamp": at(second), "type": type, "payload": {key.rstrip("_"): payload[key] for key in payload}}


def codex_item(second, type, **item):
    return codex_record(second, "response_item", type_=type, **item)


def codex_says(second, text, role="user"):
    return codex_item(second, "message", role=role, content=[{"type": "input_text", "text": text}])


def codex_call(second, name="pay", output="Over.", args=ARGS):
    return [
        codex_item(second, "function_call", name=name, arguments=json.dumps(args), call_id=f"c{second}"),
        codex_item(second + 1, "function_call_output", call_id=f"c{second}", output=output),
    ]


def codex_completed(second, type, id, **item):
    return codex_record(second, "event_msg", type_="item_completed", item={"type": type, "id": id} | item)


def codex():
    called, answered = codex_call(4)
    return [
        codex_record(0, "session_meta", id="s1", cwd="/p", source="cli"),
        codex_record(0, "turn_context", model="m"),
        codex_says(1, "Pay."),
        codex_record(1, "event_msg", type_="user_message", message="Pay."),
        *codex_call(2),
        called,
        codex_completed(4, "McpToolCall", "c4", server="bank", tool="pay", arguments=ARGS, status="failed"),
        answered,
    ]


def gemini_tool(second, status="success", name="pay", output=None, **more):
    response = gemini_response(status != "success", id=f"c{second}")
    if output is not None:
        response["functionResponse"]["response"] = {"output": output}
    call = {"id": f"c{second}", "name": name, "args": ARGS, "status": status, "timestamp": at(second + 1)}
    return call | ({} if status == "scheduled" else {"result": [response]}) | more


def gemini_message(second, type="gemini", content="", **more):
    return {"id": f"m{second}", "timestamp": at(second), "type": type, "content": content} | more


def gemini_start(session="s1", **more):
    return {"sessionId": session, "projectHash": "abc", "startTime": at(0)} | more


def gemini_cli():
    records = [gemini_start(), gemini_message(1, "user", [{"text": "Pay."}])]
    for second, status in ((2, "success"), (4, "error")):
        done = gemini_tool(second, status)
        records += [gemini_message(second, toolCalls=[tool]) for tool in (gemini_tool(second, "scheduled"), done)]
        records += [gemini_message(second + 1, "user", done["result"]), {"$set": {"lastUpdated": at(second + 1)}}]
    return records


LOGS = {
    "chat completions": lambda: [chat_completions()],
    "responses": lambda: [responses()],
    "anthropic": lambda: [anthropic()],
    "gemini": lambda: [gemini()],
    "langchain model_dump": lambda: [{"messages": [message.model_dump() for message in langchain_messages()]}],
    "langchain messages_to_dict": lambda: messages_to_dict(langchain_messages()),
    "langchain dumpd": lambda: [{"messages": dumpd(langchain_messages())}],
    "claude code": claude_code,
    "codex": codex,
    "gemini cli": gemini_cli,
}
"""Each gives the lines of a file."""

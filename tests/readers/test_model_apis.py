import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, AIMessageChunk, ChatMessage, SystemMessage, ToolMessage
from openai.types.responses import ResponseInputItem, ResponseItem
from pydantic import TypeAdapter

from teamwatch import parse_policy
from teamwatch.errors import LogError
from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Missing
from teamwatch.readers.chat.messages import is_message
from tests.readers.mutations import json_lines, verdict
from tests.readers.transcripts import (
    ARGS,
    ARGS_TEXT,
    anthropic,
    anthropic_result,
    anthropic_use,
    fields,
    gemini_response,
    missions,
    story,
)

USER = {"role": "user", "content": "Go."}
CALL = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": ARGS_TEXT}}
CALLS = {"role": "assistant", "tool_calls": [CALL]}


@pytest.fixture
def found(items, save):
    return lambda *lines: items(save("log.jsonl", json_lines(lines)))


def test_a_result_with_no_call_shows_that_an_earlier_call_is_missing(found):
    [hole] = (one for one in found(USER, {"role": "tool", "content": "Paid."}) if isinstance(one, Missing))
    assert (hole.kinds, hole.where, hole.line) == ({"tool_call"}, "earlier", 2)


def test_results_without_ids_follow_the_order_of_the_latest_calls(found):
    def calls(*numbers):
        return {
            "role": "assistant",
            "tool_calls": [{"function": {"name": "f", "arguments": {"n": n}}} for n in numbers],
        }

    result = {"role": "tool", "tool_name": "f", "content": "ok"}
    log = found(calls(0), USER, calls(1, 2), result, result)
    assert fields(log, "tool_result", "args") == [{"n": 1}, {"n": 2}]


def test_calls_of_one_message_that_share_an_id_are_answered_in_order(found):
    calls = {"role": "assistant", "content": [anthropic_use("c", "a"), anthropic_use("c", "b")]}
    results = {"role": "user", "content": [anthropic_result("c", True), anthropic_result("c")]}
    assert story(found(calls, results))[2:] == ["a fails", "b succeeds"]


def test_an_unknown_key_is_a_hole_that_the_policy_can_close(save):
    log = save("log.jsonl", json_lines([{"messages": [USER | {"mood": "calm"}], "shift": "late", "score": 3}]))
    policy = "version: 1\nevents: {tool_call: {}}\nrules: {none: {when: tool_call, deny: true}}\nignore: "
    verdicts = [verdict(log, parse_policy(policy + names)) for names in ("[mood]", "[shift]", "[mood, shift]")]
    assert verdicts == ["unknown", "unknown", "no_violation"]


def test_roles_may_be_agents_names(found):
    log = found({"role": "Planner", "content": "Look."}, {"role": "Surfer", "content": "Found."})
    assert story(log) == ["Planner says", "Surfer says"]


@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        ({"type": "bash_code_execution_result", "stdout": "Error: none", "return_code": 0}, "succeeds"),
        ({"type": "bash_code_execution_result", "stdout": "", "return_code": 2}, "fails"),
        ({"type": "bash_code_execution_result", "stdout": ""}, "ends somehow"),
        ({"type": "web_search_tool_result_error", "error_code": "unavailable"}, "fails"),
        ([{"type": "web_search_result", "url": "https://example.org"}], "succeeds"),
    ],
)
def test_anthropics_server_tools_keep_their_place_among_the_blocks(found, content, outcome):
    blocks = [
        {"type": "text", "text": "First."},
        anthropic_use("s1", "run", type="server_tool_use"),
        anthropic_result("s1", type="bash_code_execution_tool_result", content=content),
        {"type": "text", "text": "Then.", "citations": [{"url": "https://example.org"}]},
    ]
    expected = ["assistant says", "assistant calls run", f"run {outcome}", "assistant says"]
    assert story(found({"role": "assistant", "content": blocks})) == expected


def test_every_type_of_responses_item_is_known():
    def types(schema):
        for definition in schema["$defs"].values():
            kind = definition.get("properties", {}).get("type", {})
            if {"$ref": f"#/$defs/{definition['title']}"} in schema.get(
                "anyOf", schema.get("oneOf")
            ) and "const" in kind:
                yield kind["const"]

    names = {name for union in (ResponseItem, ResponseInputItem) for name in types(TypeAdapter(union).json_schema())}
    assert len(names) > 20
    assert {name for name in names if not is_message({"type": name})} == {"message"}


SHELL = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
PATCH = {"type": "apply_patch_call", "call_id": "c", "operation": {"type": "delete_file", "path": "a"}}
ASKED = {"type": "mcp_approval_request", "id": "a", "name": "pay", "arguments": ARGS_TEXT, "server_label": "bank"}
ANSWER = {"type": "mcp_approval_response", "approval_request_id": "a"}


def shell_output(**outcome):
    return {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "", "outcome": outcome}]}


@pytest.mark.parametrize(
    ("log", "result", "args"),
    [
        (
            [{"type": "web_search_call", "status": "completed", "action": {"query": "q"}}],
            "web_search succeeds",
            {"query": "q"},
        ),
        ([{"type": "file_search_call", "status": "failed", "queries": ["q"]}], "file_search fails", {"queries": ["q"]}),
        (
            [{"type": "code_interpreter_call", "status": "completed", "code": "1"}],
            "code_interpreter succeeds",
            {"code": "1"},
        ),
        ([{"type": "image_generation_call", "status": "completed", "result": "AAAA"}], "image_generation succeeds", {}),
        ([SHELL, shell_output(type="exit", exit_code=0)], "shell succeeds", {"commands": ["ls"]}),
        ([SHELL, shell_output(type="exit", exit_code=1)], "shell fails", {"commands": ["ls"]}),
        ([SHELL, shell_output(type="timeout")], "shell fails", {"commands": ["ls"]}),
        (
            [PATCH, {"type": "apply_patch_call_output", "call_id": "c", "status": "failed"}],
            "apply_patch fails",
            PATCH["operation"],
        ),
        ([ASKED, ANSWER | {"approve": False}], "pay fails", ARGS),
        (
            [ASKED, ANSWER | {"approve": True}, ASKED | {"type": "mcp_call", "id": "m", "approval_request_id": "a"}],
            "pay succeeds",
            ARGS,
        ),
    ],
)
def test_a_built_in_or_remote_tool_gives_one_call_and_one_result(found, log, result, args):
    log = found(*log)
    assert story(log) == [f"assistant calls {result.split()[0]}", result]
    assert fields(log, "tool_call", "args") == [args]


def test_a_hosted_call_under_way_has_no_result(found):
    assert story(found({"type": "web_search_call", "status": "searching"})) == ["assistant calls web_search"]


@pytest.mark.parametrize("type", ["item_reference", "compaction", "teleport_call"])
def test_an_item_that_may_stand_for_acts_is_a_hole(found, type):
    assert story(found(USER, {"type": type, "id": "x"})) == ["user says", f"? {type}"]


def exchange(id, previous=None):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]}
    request = {"model": "m", "input": "Go.", "previous_response_id": previous}
    return {"request": request, "response": {"id": id, "object": "response", "output": [said]}}


def test_requests_that_go_on_from_a_response_are_one_conversation(found):
    log = found(exchange("r1"), exchange("r2", "r1"), exchange("r3", "r1"))
    assert missions(log) == ["log.jsonl:1", "log.jsonl:3"]
    assert story(log) == [*["user says", "assistant says"] * 2, "? previous_response_id", "user says", "assistant says"]


def test_a_response_alone_lacks_its_request(found):
    assert story(found({"choices": [{"index": 0, "message": CALLS}]})) == ["? request", "assistant calls pay"]


def test_of_several_choices_nothing_says_which_was_taken(found):
    choices = [{"message": {"role": "assistant", "content": "No."}}, {"message": CALLS}]
    assert "? choices" in story(found({"messages": [USER], "response": {"choices": choices}}))


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        (
            {"custom_id": "b1", "method": "POST", "url": "/v1/chat/completions", "body": {"messages": [USER]}},
            {"custom_id": "b1", "response": {"status_code": 200, "body": {"choices": [{"message": CALLS}]}}},
        ),
        (
            {"custom_id": "b1", "params": {"messages": [USER]}},
            {"custom_id": "b1", "result": {"message": anthropic()["response"] | {"content": [anthropic_use("c")]}}},
        ),
        (
            {"key": "b1", "request": {"contents": [{"parts": [{"text": "Go."}]}]}},
            {"key": "b1", "response": {"candidates": [{"content": {"parts": [{"functionCall": {"name": "pay"}}]}}]}},
        ),
    ],
    ids=["openai", "anthropic", "gemini"],
)
def test_a_batchs_two_files_are_joined(items, save, asked, answered):
    log = items(save("out.jsonl", json.dumps(answered)), save("in.jsonl", json.dumps(asked)))
    assert (missions(log), story(log)) == (["b1"], ["user says", "assistant calls pay"])


def test_geminis_instruction_thoughts_code_and_searches(found):
    parts = [
        {"text": "Hm.", "thought": True},
        {"executable_code": {"language": "PYTHON", "code": "1/0"}},
        {"code_execution_result": {"outcome": "OUTCOME_FAILED", "output": "division by zero"}},
    ]
    candidate = {"content": {"role": "model", "parts": parts}, "grounding_metadata": {"web_search_queries": ["q"]}}
    request = {"contents": "Go.", "model": "m", "config": {"system_instruction": "Be brief.", "temperature": 0}}
    assert story(found({"request": request, "response": {"candidates": [candidate]}})) == [
        *("system says", "user says", "assistant calls google_search", "google_search succeeds"),
        *("assistant calls code_execution", "code_execution fails"),
    ]


def test_a_gemini_output_is_the_result_itself(found):
    answer = gemini_response(False, response={"output": {"paid": 5}})
    log = found({"role": "model", "parts": [{"functionCall": {"name": "pay"}}]}, {"role": "user", "parts": [answer]})
    assert fields(log, "tool_result", "result") == [{"paid": 5}]


@pytest.mark.parametrize("write", [dumpd, lambda message: message.model_dump()], ids=["dumpd", "model_dump"])
@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (SystemMessage("Be brief."), ["system says"]),
        (ChatMessage("No.", role="Critic"), ["Critic says"]),
        (AIMessageChunk("Hi.", name="ann"), ["ann says"]),
        (AIMessage("", additional_kwargs={"tool_calls": [CALL]}), ["assistant calls pay"]),
        (
            AIMessage([anthropic_use("c1")], tool_calls=[{"id": "c1", "name": "pay", "args": ARGS}]),
            ["assistant calls pay"],
        ),
        (
            AIMessage(
                content_blocks=[
                    {"type": "server_tool_call", "id": "s", "name": "search", "args": {}},
                    {"type": "server_tool_result", "tool_call_id": "s", "status": "error"},
                ]
            ),
            ["assistant calls search", "search fails"],
        ),
    ],
)
def test_langchains_messages_and_their_copies_of_a_call(found, write, message, expected):
    assert story(found(write(message))) == expected


def test_langchains_own_status_outweighs_the_text(found):
    called = AIMessage("", invalid_tool_calls=[{"id": "c", "name": "pay", "args": '{"amount": 6', "error": None}])
    log = found(dumpd(called), ToolMessage("Error codes: none", tool_call_id="c").model_dump())
    assert (story(log)[1], fields(log, "tool_call", "args")) == ("pay succeeds", [UNREADABLE])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"type": "thread.started", "thread_id": "t"}, "codex exec --json.*sessions"),
        ({"type": "init", "session_id": "s", "model": "m"}, "Gemini CLI's stream-json"),
        ({"display": "hi", "pastedContents": {}}, "Claude Code's list of prompts"),
        ({"conversations": [{"from": "human", "value": "Hi."}]}, "ShareGPT"),
        ({"kind": "request", "parts": [{"part_kind": "user-prompt"}]}, "Pydantic AI"),
        ({"object": "chat.completion.chunk"}, "a streamed response"),
        ({"traj": [USER], "notes": [{"a": 1}]}, 'chat transcript with its messages under "traj". Rename'),
        ({"runs": [{"messages": [USER]}]}, 'conversations under "runs". Give the list alone'),
        ({"a": [{"agent": "a", "kind": "k"}], "b": [{"agent": "b", "kind": "k"}]}, "Convert all that it holds"),
        ({"steps": [{"did": "ls"}]}, "in no format that teamwatch reads"),
    ],
)
def test_a_refusal_says_what_the_file_seems_to_be(found, data, words):
    with pytest.raises(LogError, match=f"^log.jsonl:1: .*{words}"):
        found(data)


def test_a_text_part_without_its_text_is_a_hole(found):
    assert story(found(USER, USER | {"content": [{"type": "input_text"}]})) == ["user says", "? broken"]


@pytest.mark.parametrize(("metadata", "holes"), [({"team": "a"}, 0), ({"pending": [CALL]}, 2)])
def test_a_messages_metadata_is_harmless_unless_it_holds_a_call(found, metadata, holes):
    assert story(found(USER | {"metadata": metadata})).count("? metadata") == holes

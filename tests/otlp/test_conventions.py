"""What spans say in each convention, judged from files and through the service's spool alike."""

import json
import sqlite3

import pytest

from teamwatch import load_policy, parse_policy
from teamwatch.checking import check_logs
from teamwatch.evidence.lines import Missing, Record
from teamwatch.readers import read
from teamwatch.readers.otlp.requests import spans_in
from teamwatch.service.span_spool import FILE_NAME, SpanSpool
from tests.gateway.processes import wait_for
from tests.otlp.support import POLICY, agent, answers, asks, events_in, model, request, says, span, tool, verdicts
from tests.otlp.test_receiver import lines_from, mission, post
from tests.readers.mutations import cleared, mutations, verdict

LEAD, UNKNOWN = agent(1, 0, "lead"), {"@unreadable": True}
ADK, PAY = "gcp.vertex.agent.", {"amount": 600}


@pytest.fixture
def told(save, tmp_path_factory):
    """The gist of the events, and the names of what is missing. The spool, fed span by span, must store the same."""

    def gist(line):
        return (
            line["agent"],
            line["kind"],
            line.get("name"),
            line.get("args") if "call" in line["kind"] else line["text"],
        )

    def tell(*spans):
        items = list(read([str(save(request(LEAD, *spans)))], None, None))
        missing = [item.name or item.cause for item in items if isinstance(item, Missing)]
        events = [gist(item.data) for item in items if type(item) is Record and item.data["kind"] != "@roster"]
        spool = SpanSpool(tmp_path_factory.mktemp("spool"))
        for one in sorted((*spans, LEAD), key=lambda one: (int(one["endTimeUnixNano"]), -int(one["spanId"], 16))):
            spool.add(spans_in(request(one)), 0, 10)
        lines = sorted(lines_from(spool, 10), key=lambda line: line["time"])
        assert sorted(line["name"] or line["cause"] for line in lines if line["kind"] == "@missing") == sorted(missing)
        assert [gist(line) for line in lines if line["kind"] != "@missing"] == events
        # Most of these traces have no model's span, which has a test of its own.
        return events, [one for one in missing if "what was said" not in one]

    return tell


def paid(text="ok", args=PAY):
    return [("lead", "tool_call", "pay", args), ("tool", "tool_result", "pay", text)]


def adk_tool(number, name, args, response):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": f"adk-{number}"}
    blank = {f"{ADK}llm_request": "{}", f"{ADK}llm_response": "{}"}
    return span(number, 1, 4, 5, own | blank | {f"{ADK}tool_call_args": args, f"{ADK}tool_response": response})


def test_adk_with_its_nested_model_spans_and_its_summary_of_parallel_calls(told):
    asked = {"config": {"system_instruction": "Pay."}, "contents": [{"role": "user", "parts": [{"text": "Go."}]}]}
    answer = {"role": "model", "parts": [{"text": "Paying."}, {"function_call": {"name": "pay", "args": PAY}}]}
    outer = {"gen_ai.request.model": "m", f"{ADK}llm_request": asked, f"{ADK}llm_response": {"content": answer}}
    inner = {"gen_ai.operation.name": "generate_content", "gen_ai.agent.name": "lead"}
    spans = span(2, 1, 1, 6, outer), span(3, 2, 2, 3, inner), adk_tool(4, "pay", PAY, {"ok": True})
    said = [("system", "message", None, "Pay."), ("user", "message", None, "Go."), ("lead", "message", None, "Paying.")]
    assert told(*spans, adk_tool(5, "(merged tools)", "N/A", "[]")) == (said + paid('{"ok": true}'), [])


def test_adk_that_captures_nothing_gives_unknown_arguments(told):
    assert told(adk_tool(2, "pay", "{}", "{}")) == (paid(UNKNOWN, UNKNOWN), [])


@pytest.mark.parametrize(
    ("given", "args"),
    [
        ({"args": [], "kwargs": PAY}, PAY),
        ({"args": [600], "kwargs": {}}, UNKNOWN),
        ({"input_str": "…", "inputs": PAY, "tags": [], "kwargs": {}}, PAY),
        ({"tool_name": "pay", "arguments": PAY}, PAY),
        (PAY, PAY),
    ],
)
def test_traceloop_wraps_arguments(given, args, told):
    own = {"span.kind": "tool", "entity.name": "pay", "entity.input": given, "entity.output": '"ok"'}
    assert told(span(2, 1, 1, 2, {f"traceloop.{key}": value for key, value in own.items()})) == (paid(args=args), [])


def traceloop_chat():
    call = {"tool_calls.0.id": "c", "tool_calls.0.name": "pay", "tool_calls.0.arguments": json.dumps({"amount": 1200})}
    first = {"prompt.0.role": "user", "prompt.0.content": "Go."}
    second = first | {"prompt.1.role": "assistant", **{f"prompt.1.{key}": value for key, value in call.items()}}
    second |= {"prompt.2.role": "tool", "prompt.2.tool_call_id": "c", "prompt.2.content": "ok"}
    first |= {"completion.0.finish_reason": "tool_calls", **{f"completion.0.{k}": v for k, v in call.items()}}
    second |= {"completion.0.role": "assistant", "completion.0.content": "Done."}
    return [{"llm.request.type": "chat"} | {f"gen_ai.{k}": v for k, v in one.items()} for one in (first, second)]


def test_traceloops_flattened_messages(told):
    first, second = traceloop_chat()
    events, missing = told(span(2, 1, 1, 2, first), span(3, 1, 3, 4, second))
    said = [("user", "message", None, "Go."), ("lead", "message", None, "Done.")]
    assert (events, missing) == ([said[0], *paid(args={"amount": 1200}), said[1]], [])


def hosted(call_id, outcome):
    code = {"type": "code_execution", "code": call_id}
    yield {"type": "server_tool_call", "id": call_id, "name": "run", "server_tool_call": code}
    yield {"type": "server_tool_call_response", "id": call_id, "server_tool_call_response": {"outcome": outcome}}


@pytest.mark.parametrize("ids", [("a", "b"), (None, None)])
def test_server_tools_keep_their_order_and_their_own_signal(ids, save):
    parts = [*hosted(ids[0], "OUTCOME_FAILED"), *says("", "Again.")["parts"], *hosted(ids[1], "OUTCOME_OK")]
    events = events_in(save(request(LEAD, model(2, 1, 1, [], [{"role": "assistant", "parts": parts}]))))
    kinds = [("tool_call", None), ("tool_result", True), ("message", None), ("tool_call", None), ("tool_result", False)]
    assert [(event["kind"], event.get("error")) for event in events] == kinds
    assert len({event["time"] for event in events}) == 5
    assert events[4]["args"] == {"code": ids[1]}


def test_results_without_ids_follow_their_calls(save):
    both = {"role": "assistant", "parts": asks(None, 1)["parts"] + asks(None, 2)["parts"]}
    history = [both, answers(None, "first"), answers(None, "second")]
    events = events_in(save(request(LEAD, model(2, 1, 1, [], [both]), model(3, 1, 5, history, []))))
    assert [(event["args"]["amount"], event["text"]) for event in events[2:]] == [(1, "first"), (2, "second")]


def reporting(attributes):
    return span(9, 1, 1, 50, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "lead"} | attributes)


STATE = {
    "messages": [
        {"type": "ai", "tool_calls": [{"id": "old", "name": "pay", "args": {"amount": 1}}]},
        {"type": "human", "content": "Go."},
        {"type": "ai", "tool_calls": [{"id": "c", "name": "pay", "args": PAY}]},
    ]
}


def test_a_call_that_only_an_agents_output_shows_counts_once(told):
    output = {"gen_ai.output.messages": [asks("c", 600), answers("c", "ok")]}
    assert told(reporting(output)) == (paid(), [])
    assert told(reporting(output), tool(2, 9, PAY)) == (paid(), [])
    assert told(reporting({"output.value": STATE})) == (paid()[:1], [])
    assert told(reporting({"output.value": STATE}), tool(2, 9, PAY, call_id="c")) == (paid(), [])


def test_an_agent_that_reports_two_like_calls_made_two(told):
    events, _ = told(reporting({"gen_ai.output.messages": [asks(None, 600), asks(None, 600)]}), tool(2, 9, PAY))
    assert [kind for _, kind, *_ in events].count("tool_call") == 2


def test_a_call_in_a_chains_data_accuses_nobody_and_clears_nothing(told):
    chain = span(9, 1, 1, 50, {"openinference.span.kind": "CHAIN", "output.value": STATE})
    assert told(chain) == ([], ["output.value"])
    assert told(chain, tool(2, 9, PAY, call_id="c")) == (paid(), [])


def mcp(number, parent, start, end, **more):
    return span(number, parent, start, end, {"mcp.method.name": "tools/call"}, name="tools/call pay", **more)


def test_an_mcp_call_traced_at_both_ends_counts_once(told):
    client, transport = mcp(3, 2, 11, 18), span(4, 3, 12, 17, {"http.request.method": "POST"})
    ends = client, transport, mcp(5, 4, 13, 16, flags=0x300)
    assert told(tool(2, 1, PAY, 10, 19), *ends) == (paid(), [])
    assert told(span(2, 1, 10, 19, {}), *ends) == (paid(UNKNOWN, UNKNOWN), [])
    assert told(tool(2, 1, PAY, 10, 19), ends[2]) == (paid(), [])


def test_a_tool_that_calls_its_server_twice_makes_two_calls(told):
    events, _ = told(tool(2, 1, PAY, 10, 19), mcp(3, 2, 11, 12), mcp(4, 2, 13, 14))
    assert [kind for _, kind, *_ in events].count("tool_call") == 2


@pytest.mark.parametrize(
    ("result", "code", "is_error"),
    [({"isError": True}, 1, True), ("Error rates fell.", 1, False), ("Error: declined", 0, True), ("ok", 2, True)],
)
def test_failure_comes_from_the_spans_own_signal(result, code, is_error, save):
    assert events_in(save(request(LEAD, tool(2, 1, PAY, result=result, status={"code": code}))))[1]["error"] is is_error


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({"ai.toolCall.name": "pay"}, "ai.toolCall.name"),
        ({"gen_ai.operation.name": "run_code"}, "run_code"),
        ({"openinference.span.kind": "ACTION"}, "ACTION"),
        ({"app.reply": {"tool_calls": [{"name": "pay"}]}}, "app.reply"),
    ],
)
def test_what_may_be_an_act_is_named(attributes, name, told):
    assert told(span(2, 1, 1, 2, attributes)) == ([], [name])


def test_a_status_that_is_not_known_is_no_success(told):
    assert told(tool(2, 1, PAY, status={"code": "FAILED"}))[1] == ["status"]


def test_a_part_of_an_unknown_type_is_named_and_the_rest_is_read(told):
    output = {"role": "assistant", "parts": [{"type": "computer_action"}, *asks("c", 600)["parts"]]}
    assert told(model(2, 1, 1, [], [output]), tool(3, 1, PAY, call_id="c")) == (paid(), ["computer_action"])


def test_ordinary_spans_and_metadata_are_no_hole(told):
    http = {"http.request.method": "POST", "url.full": "http://shop/tools/7", "user_agent.original": "tool/1"}
    database = {"db.system.name": "sqlite", "db.query.text": "SELECT name, arguments FROM tool_calls"}
    queue = {"messaging.system": "nats", "code.function.name": "call_tool", "gen_ai.usage.prompt_tokens": 3}
    spans = [span(number, 2, 10, 11, one) for number, one in enumerate([http, database, queue], 3)]
    assert told(tool(2, 1, PAY), *spans) == (paid(), [])


def test_a_result_with_no_call_proves_that_one_is_missing(told):
    other, history = tool(3, 1, {"amount": 1}, 1, 2, call_id="d"), [asks("c", 600), answers("c", "ok")]
    assert told(other, model(2, 1, 5, history, []))[1] == ["a result has no call"]


def test_a_run_with_other_arguments_does_not_hide_a_request(told):
    request_span, cheap = model(2, 1, 1, [], [asks("c", 600)]), {"amount": 1}
    assert told(request_span, tool(3, 1, cheap, call_id="d")) == (paid()[:1] + paid(args=cheap), [])
    events, [cause] = told(request_span, tool(3, 1, cheap))
    assert (events, "other arguments" in cause) == (paid(args=cheap), True)


def test_ignore_closes_the_hole(save):
    path = str(save(request(LEAD, tool(2, 1, PAY), span(3, 1, 1, 2, {"build.tool": "make"}), vouched=True)))
    assert verdict(path, load_policy(POLICY)) == "unknown"
    assert verdict(path, parse_policy(POLICY.read_text() + "ignore: [build.tool]")) == "no_violation"


def test_a_trace_of_nothing_but_strange_spans_is_unknown(save):
    path = save(request(span(1, 0, 1, 2, {"ai.toolCall.name": "pay"}), vouched=True))
    assert verdict(str(path), load_policy(POLICY)) == "unknown"


def test_the_service_does_not_clear_what_it_did_not_understand(serve):
    service = serve()
    post(service, LEAD, tool(2, 1, PAY), span(3, 1, 1, 2, {"ai.toolCall.name": "pay"}), vouched=True)
    wait_for(lambda: mission(service)["rules"]["budget"]["trigger_count"])
    assert verdicts(mission(service))["budget"] == "unknown"
    assert "ai.toolCall.name" in str(mission(service)["rules"]["budget"]["doubts"])


def test_spans_stored_before_the_newer_fields_are_read(tmp_path):
    SpanSpool(tmp_path)
    common = {"trace": "ab", "parent": "", "start": 10**18, "end": 10**18 + 9000, "service": "lead"}
    asked, results = [{"name": "pay", "id": "c", "args": PAY}], [{"id": "c", "content": "ok", "failed": False}]
    with sqlite3.connect(tmp_path / FILE_NAME) as database:
        stored = json.dumps(common | {"id": "1", "is_model": True, "asked": asked, "results": results})
        database.execute("INSERT INTO spans VALUES ('ab', '1', ?)", [stored.encode()])
        database.execute("INSERT INTO traces VALUES ('ab', 0, 1, ?, 1)", [b"[]"])
    lines = lines_from(SpanSpool(tmp_path), 2)
    assert [(line["kind"], line["args"]) for line in lines] == [("tool_call", PAY), ("tool_result", PAY)]


def genai_chat():
    history = [says("user", "Go."), asks("c", 1200), answers("c", "ok")]
    sides = [(history[:1], history[1:2]), (history, [says("assistant", "Done.")])]
    return [
        {"gen_ai.operation.name": "chat", "gen_ai.input.messages": heard, "gen_ai.output.messages": said}
        for heard, said in json.loads(json.dumps(sides))
    ]


def adk_chat():
    call = {"role": "model", "parts": [{"function_call": {"name": "pay", "args": {"amount": 1200}}}]}
    result = {"role": "user", "parts": [{"function_response": {"name": "pay", "response": {"ok": True}}}]}
    history = [{"role": "user", "parts": [{"text": "Go."}]}, call, result]
    sides = [(history[:1], call), (history, {"role": "model", "parts": [{"text": "Done."}]})]
    return [
        {"gen_ai.request.model": "m", f"{ADK}llm_request": {"contents": heard}, f"{ADK}llm_response": {"content": said}}
        for heard, said in json.loads(json.dumps(sides))
    ]


def openinference_chat():
    call = {"id": "c", "function.name": "pay", "function.arguments": '{"amount": 1200}'}
    first = {f"output_messages.0.message.tool_calls.0.tool_call.{key}": value for key, value in call.items()}
    first |= {"input_messages.0.message.role": "user", "input_messages.0.message.content": "Go."}
    second = {
        f"input_messages.0.message.{k}": v for k, v in [("role", "tool"), ("tool_call_id", "c"), ("content", "ok")]
    }
    second |= {"output_messages.0.message.content": "Done."}
    common = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.role": "assistant"}
    return [common | {f"llm.{key}": value for key, value in one.items()} for one in (first, second)]


@pytest.mark.parametrize("chat", [genai_chat, adk_chat, traceloop_chat, openinference_chat])
def test_no_damage_to_a_models_attributes_clears_a_breach(chat, save):
    def saved(turns):
        spans = [span(2 + n, 1, 2 * n + 1, 2 * n + 2, attributes) for n, attributes in enumerate(turns)]
        other = span(9, 1, 10, 11, {"gen_ai.tool.name": "look", "gen_ai.tool.call.id": "d"})
        return str(save(request(LEAD, *spans, other, vouched=True)))

    def is_call(data):
        # A flattened call cannot be moved apart from its span's attributes.
        is_flattened = any(key.startswith(("llm.output", "gen_ai.completion")) and "tool_calls" in key for key in data)
        return is_flattened or data.get("type") == "tool_call" or "function_call" in data

    policy = load_policy(POLICY)
    assert verdict(saved(chat()), policy) == "violation"
    assert cleared(mutations(chat(), is_call, ["arguments", "args", "response"]), saved, policy) == []


def test_a_trace_with_no_models_span_clears_no_rule_on_messages(tmp_path):
    rules = parse_policy("version: 1\nevents: {message: {}}\nrules: {r: {when: message, deny: 'True'}}")
    (file := tmp_path / "spans.json").write_text(json.dumps(request(agent(1, 0, "a"), tool(2, 1, {}), vouched=True)))
    assert check_logs(rules, read([str(file)], None, rules), "spans", False, False).verdict == "unknown"

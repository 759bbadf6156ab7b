"""Requests to models, from logs that record their usage. The logs are synthetic, in each program's shape."""

import json
from decimal import Decimal

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage

from teamwatch import parse_policy
from teamwatch.checking import check_logs
from teamwatch.evidence.lines import Record
from teamwatch.prices import Tokens, cost_of
from teamwatch.readers import read
from teamwatch.readers.usage import tokens_in
from tests.gateway.processes import wait_for
from tests.otlp import support as otlp
from tests.readers import transcripts as logs
from tests.service.running import services

RULES = """
version: 1
events: {model_call: {}, model_result: {tokens: amount, cost: amount}}
rules:
  requests: {when: model_call, deny: count(model_call) > 9}
  tokens: {when: model_result, deny: sum(model_result.tokens) > 9000}
  cost: {when: model_result, deny: sum(model_result.cost) > 1}
"""
POLICY = parse_policy(RULES)
USER, SAID = {"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
PLAIN = {"input_tokens": 1000, "output_tokens": 100}


def chat(model="gpt-4o", usage=CHAT, history=()):
    return [
        {"model": model, "messages": [*history, USER], "response": {"choices": [{"message": SAID}], "usage": usage}}
    ]


def responses():
    call = {"type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"}
    return [
        {"model": "gpt-4o", "input": "Hi.", "response": {"object": "response", "output": [SAID, call], "usage": PLAIN}}
    ]


def gemini():
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 60, "thoughtsTokenCount": 40}
    answer = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hello."}]}}], "usageMetadata": usage}
    return [
        {
            "contents": [{"role": "user", "parts": [{"text": "Hi."}]}],
            "response": answer | {"modelVersion": "gemini-2.5-pro"},
        }
    ]


def langchain():
    said = AIMessage(
        "Hello.", usage_metadata=PLAIN | {"total_tokens": 1100}, response_metadata={"model_name": "gpt-4o"}
    )
    return [[dumpd(HumanMessage("Hi.")), dumpd(said)]]


def claude_code():
    def block(second, content, output):
        record = logs.claude_record(second, "assistant", [content])
        usage = {"input_tokens": 10, "cache_read_input_tokens": 990, "output_tokens": output}
        record["message"] |= {"id": "msg_1", "model": "claude-sonnet-4-5", "usage": usage}
        return record

    blocks = block(2, {"type": "thinking", "thinking": "Hm."}, 1), block(3, {"type": "text", "text": "Hello."}, 100)
    return [logs.claude_record(1, "user", "Hi."), *blocks]


def codex():
    info = {"total_token_usage": PLAIN, "last_token_usage": PLAIN}
    start = logs.codex_record(0, "session_meta", id="s1"), logs.codex_record(0, "turn_context", model="gpt-5")
    counts = [
        logs.codex_record(4, "event_msg") | {"payload": {"type": "token_count", "info": one}}
        for one in (None, info, info)
    ]
    return [*start, logs.codex_says(1, "Hi."), logs.codex_says(2, "Hello.", "assistant"), *logs.codex_call(3), *counts]


def gemini_cli():
    said = logs.gemini_message(2, content="Hello.", model="gemini-2.5-pro")
    tokens = {"input": 1000, "output": 60, "thoughts": 40, "cached": 0, "tool": 0, "total": 1100}
    return [logs.gemini_start(), logs.gemini_message(1, "user", "Hi."), said, said | {"tokens": tokens}]


def atif():
    step = {"step_id": 1, "source": "agent", "message": "Hello.", "metrics": CHAT}
    return [
        {"schema_version": "ATIF-v1.6", "agent": {"name": "assistant", "model_name": "openai/gpt-4o"}, "steps": [step]}
    ]


def tau2():
    messages = [SAID | {"cost": 0.0, "turn_idx": 0}, USER | {"usage": CHAT}, SAID | {"usage": CHAT, "cost": 0.01}]
    return [{"task_id": "1", "termination_reason": "user_stop", "messages": messages}]


def mini_swe_agent():
    said = SAID | {"extra": {"response": {"model": "gpt-4o", "usage": CHAT}, "cost": 0.0}}
    return [{"trajectory_format": "mini-swe-agent-1.1", "messages": [USER, said]}]


def inspect():
    output = {"choices": [{"message": SAID}], "usage": PLAIN}
    event = {"event": "model", "timestamp": logs.at(1), "model": "openai/gpt-4o", "input": [USER], "output": output}
    return [{"id": 1, "epoch": 1, "input": "Hi.", "target": "", "messages": [], "events": [event]}]


def spans(usage=True, *more):
    model = otlp.model(2, 1, 5, [otlp.says("user", "Hi.")], [otlp.says("assistant", "Hello.")])
    used = {f"gen_ai.usage.{key}": count for key, count in PLAIN.items()} if usage else {}
    model["attributes"] += otlp.pairs(used | {"gen_ai.request.model": "gpt-4o"})
    return [otlp.request(model, *more, otlp.agent(1, 0, "assistant"), vouched=True)]


@pytest.fixture
def saved(tmp_path):
    def save(records):
        (path := tmp_path / "log.jsonl").write_text("".join(json.dumps(one) + "\n" for one in records))
        return [str(path)]

    return save


def events(paths, policy):
    return [
        item.data
        for item in read(paths, None, policy)
        if isinstance(item, Record) and item.data["kind"].startswith("model_")
    ]


def verdicts(paths):
    [mission] = check_logs(POLICY, read(paths, None, POLICY), "log", False, False).to_dict()["missions"]
    return [otlp.verdicts(mission)[rule] for rule in ("requests", "tokens", "cost")]


@pytest.mark.parametrize(
    "log",
    [chat, responses, gemini, langchain, claude_code, codex, gemini_cli, atif, tau2, mini_swe_agent, inspect, spans],
)
def test_one_request(log, saved):
    call, result = events(paths := saved(log()), POLICY)
    assert (call["kind"], call["agent"], call["id"]) == ("model_call", "assistant", result["id"])
    assert (result["input_tokens"], result["output_tokens"], result["tokens"]) == (1000, 100, 1100)
    assert 0 < result["cost"] < 0.02
    assert verdicts(paths) == ["no_violation"] * 3
    assert events(paths, None) == []


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (chat(model="homemade"), "++?"),
        (chat(usage=None), "???"),
        (chat(usage={"prompt_tokens": 0, "completion_tokens": 0}), "+??"),
        (chat(history=[USER, SAID]), "???"),
        (chat(usage=CHAT | {"prompt_tokens": 9000}, history=[USER, SAID]), "?-?"),
        (logs.claude_code(), "???"),
        (codex() + logs.codex_call(9), "???"),
        (spans(False), "+??"),
        (spans(True, otlp.agent(3, 1, "helper"), otlp.tool(4, 3, {})), "???"),
    ],
)
def test_what_a_log_lacks_is_unknown(log, expected, saved):
    assert verdicts(saved(log)) == [{"+": "no_violation", "-": "violation", "?": "unknown"}[one] for one in expected]


def test_the_service_reads_usage_from_spans(tmp_path):
    def judged():
        return [otlp.verdicts(mission) for mission in service.http.get("/v1/report").json()["missions"]]

    with services(tmp_path, RULES.replace("9000", "900") + "clock: {silence: 0.2}") as start:
        (service := start()).http.post("/v1/traces", json=spans()[0]).raise_for_status()
        expected = {"requests": "no_violation", "tokens": "violation", "cost": "no_violation"}
        wait_for(lambda: judged() == [expected], "the trace to be judged")


@pytest.mark.parametrize("count", [-1, 1.5, "7", True, None, float("nan"), 10**30, [], {}])
def test_only_a_count_is_a_count(count):
    assert tokens_in({"input_tokens": 5, "output_tokens": count}) is None
    assert tokens_in({"prompt_tokens": count, "completion_tokens": 5}) is None


def test_cached_tokens_are_input_at_another_price():
    tokens = tokens_in({"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10})
    assert (tokens, cost_of(tokens, "claude-sonnet-4-5")) == (Tokens(1000, 10, 900), Decimal("0.00072"))
    assert cost_of(Tokens(10, 1, 900), "claude-sonnet-4-5") is None

import json
from decimal import Decimal
from pathlib import Path

import pytest

from teamwatch import load_policy
from teamwatch.checking import check_logs
from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import TRANSCRIPT_KINDS, Broken, Holds, Missing, Record, SelfContained
from teamwatch.readers import read

CHATS = Path(__file__).parents[3] / "shared" / "data" / "chats"
HELLO = {"role": "user", "content": "Hello"}


def call(name, arguments="{}", id="c1"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}


def result(text="ok", id="c1"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def lines(*values):
    return "".join(f"{value if isinstance(value, str) else json.dumps(value)}\n" for value in values)


def missions(found):
    return [item.mission for item in found if isinstance(item, SelfContained)]


def results_in(found):
    return [event for event in found if isinstance(event, dict) and event["kind"] == "tool_result"]


@pytest.fixture
def events(items, save):
    """The records of one conversation, without their mission and place."""

    def events(*messages, **more):
        _, _, *found = items(save("chat.jsonl", lines({"id": "c", "messages": messages, **more})), format="chat")
        return [
            {key: item.data[key] for key in item.data.keys() - {"mission", "message"}}
            if isinstance(item, Record)
            else item
            for item in found
        ]

    return events


REFUND = [
    {"agent": "assistant", "kind": "message", "role": "assistant", "text": "One moment."},
    {"agent": "assistant", "kind": "tool_call", "name": "refund", "id": "c1", "args": {"amount": 5}},
    {"agent": "tool", "kind": "tool_result", "name": "refund", "id": "c1", "text": "ok"}
    | {"args": {"amount": 5}, "error": False},
]


def test_openai_messages(events):
    assert events(call("refund", '{"amount": 5}') | {"content": "One moment."}, result()) == REFUND


def test_openai_response_items(events):
    said = {"role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]}
    called = {"type": "function_call", "id": "fc", "call_id": "c1", "name": "refund", "arguments": '{"amount": 5}'}
    answered = {"type": "function_call_output", "call_id": "c1", "output": "ok"}
    assert events({"type": "reasoning"}, said, called, answered) == REFUND


def test_anthropic_blocks(events):
    said = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "One moment."},
        {"type": "tool_use", "id": "c1", "name": "refund", "input": {"amount": 5}},
    ]
    answered = [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "ok"}]}]
    system, *rest = events(
        {"role": "assistant", "content": said},
        {"role": "user", "content": answered},
        system=[{"type": "text", "text": "Be brief."}],
    )
    assert system == {"agent": "system", "kind": "message", "role": "system", "text": "Be brief."}
    assert rest == REFUND


def test_legacy_function_calls(events):
    called = {"role": "assistant", "function_call": {"name": "refund", "arguments": '{"amount": 5}'}}
    found = events(called, {"role": "function", "name": "refund", "content": "ok"})
    assert found == [{key: event[key] for key in event.keys() - {"id"}} for event in REFUND[1:]]


def test_a_name_is_the_agent_and_text_parts_are_joined(events):
    parts = [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {}}, {"type": "text", "text": "b"}]
    found = events({"role": "user", "name": "Ann", "content": parts}, {"role": "user", "content": ""})
    assert found == [{"agent": "Ann", "kind": "message", "role": "user", "text": "a\nb"}]


def test_the_apis_roles_are_known_in_any_case(events):
    found = events(HELLO | {"role": " User"}, result() | {"role": "TOOL"}, HELLO | {"role": "Critic"})
    assert [event["agent"] for event in found if isinstance(event, dict)] == ["user", "tool", "Critic"]


def test_a_result_takes_the_name_of_the_latest_open_call(events):
    found = events(call("first"), result(), call("second"), call("third"), result(), result(), result())
    assert [event["name"] for event in results_in(found)] == ["first", "third", "second", UNREADABLE]


def test_a_result_takes_the_arguments_of_the_latest_open_call_with_its_id(events):
    first, second, third, other = (call("pay", json.dumps({"n": n}), id) for n, id in enumerate("aaab"))
    found = events(first, result(id="a"), second, third, other, result(id="a"), result(id="b"), result(id="a"))
    assert [event["args"]["n"] for event in found if event["agent"] == "tool"] == [0, 2, 3, 1]


def test_no_call_is_answered_from_another_conversation(items, save):
    log = lines({"id": "a", "messages": [call("pay")]}, {"id": "b", "messages": [result()]})
    assert items(save("chat.jsonl", log))[-1].data["args"] is UNREADABLE


@pytest.mark.parametrize(
    ("content", "parsed"),
    [
        (' {"paid": 0.1, "to": ["a"]}', {"paid": Decimal("0.1"), "to": ["a"]}),
        ({"paid": 5}, {"paid": 5}),
        ([{"type": "text", "text": "[1, 2]"}], [1, 2]),
        ("-2.5", Decimal("-2.5")),
        ("false", False),
        ('{"paid": 5, "to": ["a', UNREADABLE),
        ('[{"paid": 5}, {', UNREADABLE),
    ],
)
def test_a_result_in_json_is_parsed(events, content, parsed):
    assert events(result(content))[-1]["result"] == parsed


@pytest.mark.parametrize("text", ["", "Paid.", "null", "3 files found", "[INFO] done", "{name} is not set"])
def test_a_result_in_words_has_only_its_text(events, text):
    assert "result" not in events(result(text))[-1]


@pytest.mark.parametrize(
    ("text", "more", "error"),
    [
        ("No such card.", {"is_error": True}, True),
        ("Error: a line of the log that was asked for", {"is_error": False}, False),
        ('{"isError": true, "content": []}', {}, True),
        ('{"error": "no such card"}', {}, True),
        ('{"error": null, "paid": 5}', {}, False),
        ('{"error": false}', {}, False),
        ("Error: no such card", {}, True),
        ("\n ERROR 404", {}, True),
        ("Errors found: 0", {}, False),
        ("Paid without error.", {}, False),
    ],
)
def test_whether_a_result_is_an_error(events, text, more, error):
    block = {"type": "tool_result", "tool_use_id": "c1", "content": text} | more
    found = events(result(text) | more, {"role": "user", "content": [block]})
    assert [event["error"] for event in results_in(found)] == [error, error]


OVERPAID = """\
version: 1
events:
  tool_result: {result.paid: optional amount}
tools:
  pay: {amount: amount}
rules:
  overpaid: {when: tool_result, deny: result.paid > args.amount}
"""
PAY = call("pay", '{"amount": 5}')


@pytest.mark.parametrize(
    ("messages", "verdict"),
    [
        ([PAY, result('{"paid": 5}')], "no_violation"),
        ([PAY, result('{"paid": 6}')], "violation"),
        ([PAY, result("Error: no such card")], "no_violation"),
        ([PAY, result('{"paid": 5')], "unknown"),
        ([result('{"paid": 5}')], "unknown"),
        ([PAY, result('{"paid": 5}'), result('{"paid": 5}')], "unknown"),
        ([call("pay", '{"amount": 5'), result('{"paid": 5}')], "unknown"),
    ],
    ids=["kept", "broken", "words", "result cut off", "no call", "call already answered", "arguments cut off"],
)
def test_rules_read_a_result_and_its_arguments(save, messages, verdict):
    policy = load_policy(save("overpaid.yaml", OVERPAID))
    log = save("chat.json", json.dumps(messages))
    assert check_logs(policy, read([log], "chat", policy), log, False, False).verdict == verdict


@pytest.mark.parametrize(("content", "text"), [("", ""), (None, ""), ({"paid": 0.1}, '{"paid": 0.1}'), ([], "")])
def test_every_result_has_text(events, content, text):
    assert events(result(content))[-1]["text"] == text


@pytest.mark.parametrize(("arguments", "args"), [('{"amount": 5', UNREADABLE), ('"{}"', UNREADABLE), ("", {})])
def test_unreadable_arguments_are_not_absent_ones(events, arguments, args):
    assert events(call("refund", arguments))[0]["args"] == args


@pytest.mark.parametrize(
    "message",
    [
        "hello",
        {"content": "no role"},
        {"role": "assistant", "content": [{"toolUse": {"name": "refund"}}]},
        {"role": "assistant", "content": 5},
    ],
)
def test_a_broken_message_is_a_hole_in_its_own_conversation(events, message):
    _, broken, after = events(HELLO, message, HELLO)
    assert (broken.mission, broken.events) == ("c", None)
    assert broken.cause.startswith("message 2: ")
    assert after["text"] == "Hello"


@pytest.mark.parametrize("line", ['{"id": "b", "messages": [{"ro', '{"id": null, "turns": []}'])
def test_a_broken_conversation_is_a_mission_of_its_own(items, save, line):
    found = items(save("chat.jsonl", lines(line, "# a comment", {"id": "a", "messages": [HELLO]})))
    assert missions(found) == ["chat.jsonl:1", "a"]
    assert (type(found[2]), found[2].mission, found[2].events) == (Broken, "chat.jsonl:1", None)


def test_half_a_surrogate_pair_costs_no_conversation(items, save):
    start, *_, record = items(save("chat.jsonl", lines({"id": "a\ud83d", "messages": [result({"note": "\ud83d"})]})))
    assert start.mission == record.data["mission"] == r"a\ud83d"


def test_conversations_never_merge(items, save):
    named, unnamed = {"id": 7, "messages": [HELLO]}, {"messages": [HELLO]}
    found = items(save("a.jsonl", lines(named, named, unnamed)), save("b.json", json.dumps([named, *[unnamed] * 3])))
    expected = ["7", "7 (a.jsonl:2)", "a.jsonl:3", "7 (b.json:1)", "b.json:1", "b.json:1 #2", "b.json:1 #3"]
    assert missions(found) == expected
    assert [item.data["mission"] for item in found if isinstance(item, Record)] == expected


@pytest.mark.parametrize("format", [None, "chat"])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (json.dumps([HELLO, HELLO], indent=2), ["chat.json"]),
        (lines(HELLO, HELLO), ["chat.json"]),
        (json.dumps({"id": "x", "messages": [HELLO, HELLO]}, indent=2), ["x"]),
        (lines([HELLO, HELLO], [HELLO, HELLO]), ["chat.json", "chat.json:2"]),
        (json.dumps([[HELLO, HELLO]]), ["chat.json:1"]),
    ],
    ids=["list", "a message a line", "one object", "a list a line", "list of lists"],
)
def test_layouts(items, save, format, text, names):
    found = items(save("chat.json", text), format=format)
    assert missions(found) == names
    places = [(item.data["mission"], item.data["message"]) for item in found if isinstance(item, Record)]
    assert places == [(name, number) for name in names for number in (1, 2)]


def test_a_list_of_messages_cut_short_has_a_hole(items, save):
    *_, broken = items(save("chat.json", json.dumps([HELLO, HELLO])[:-5]))
    assert (broken.mission, broken.events) == ("chat.json", None)


def test_events_with_a_role_are_no_chat(items, save):
    event = {"agent": "a", "kind": "say"} | HELLO
    assert items(save("log.jsonl", lines(event))) == [Record("log.jsonl", 1, event)]


def test_records_use_the_policys_source_names(items, save):
    policy = load_policy(save("own.yaml", "version: 1\nsource: {agent: who, mission: run}\nevents: {}\nrules:\n"))
    *_, record = items(save("chat.json", json.dumps([HELLO])), policy=policy)
    assert (record.data["who"], record.data["run"]) == ("user", "chat.json")


@pytest.mark.skipif(not CHATS.is_dir(), reason="the real transcripts are not beside the repository")
@pytest.mark.parametrize("name", ["airline", "group-chats"])
def test_real_transcripts(items, name):
    found = items(str(CHATS / f"{name}.jsonl"))
    assert missions(found) == list(json.loads((CHATS / f"{name}.expected.json").read_text()))
    assert not any(isinstance(item, Broken) for item in found)


def test_an_unreadable_part_may_lie_on_either_side_of_the_text(events):
    found = events({"role": "assistant", "content": [{"type": "text", "text": "Done."}, {"type": "new_kind_of_act"}]})
    assert [type(event) for event in found] == [Missing, dict, Missing]


def test_a_transcript_says_which_kinds_it_can_hold(items, save):
    assert items(save("chat.json", json.dumps([HELLO])))[1] == Holds("chat.json", "a chat transcript", TRANSCRIPT_KINDS)

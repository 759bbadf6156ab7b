import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

import teamwatch
from teamwatch.cli.init import run as init
from teamwatch.errors import LogError, TeamwatchError
from teamwatch.readers.draft import draft_policy
from teamwatch.readers.draft.document import draft_roster

AIRLINE = Path(__file__).parents[3] / "shared" / "data" / "chats" / "airline.jsonl"
EVENTS = [
    {"robot_id": "r1", "ts": 1, "event": "tool-use", "from": "dock", "cost": 2.5, "args": {"depth": -1, "ok": True}},
    {"robot_id": "r2", "ts": 2, "event": "Tool-Use", "from": 'a "b": #c\n', "cost": 1, "args": {}, "tags": []},
    {"robot_id": "r2", "ts": 3, "event": "land"},
    {"robot_id": "r2", "ts": 4, "event": "heartbeat", "counts": {}},
]


def uncommented(text):
    head, _, rules = text.partition("\nrules:\n")
    return f"{head}\nrules:\n{re.sub('(?m)^  # ', '  ', rules)}"


def parsed(text):
    return YAML(typ="safe", pure=True).load(text)


@pytest.fixture
def draft(save):
    def draft(events):
        text = draft_policy([save("log.jsonl", "\n".join(map(json.dumps, events)))])
        teamwatch.load_policy(save("draft.yaml", text))
        teamwatch.load_policy(save("rules.yaml", uncommented(text)))
        return text

    return draft


def test_the_draft_describes_the_log(draft):
    assert parsed(draft(EVENTS)) == {
        "version": 1,
        "source": {"agent": "robot_id", "kind": "event", "time": "ts"},
        "agents": {"r1": {}, "r2": {}},
        "events": {
            "tool-use": {
                "from": "text",
                "cost": "amount",
                "args.depth": "optional number",
                "args.ok": "optional bool",
                "tags": "optional list",
            },
            "land": {},
        },
        "rules": None,
    }


def test_the_examples_speak_of_the_log_and_judge_it(draft):
    rules = parsed(uncommented(draft(EVENTS)))["rules"]
    assert rules["budget"]["deny"] == "sum(tool_use.cost, within=60) > 30"
    assert rules["known_values"]["deny"] == r'from_ not in ["a \"b\": #c\n", "dock"]'
    policy = teamwatch.load_policy("rules.yaml")
    assert teamwatch.check(policy, EVENTS, assume_complete=True).verdict == "no_violation"
    assert teamwatch.check(policy, [EVENTS[0] | {"from": "sea"}], assume_complete=True).verdict == "violation"


AWKWARD = ["count", "it", "from", "from_", "a-b", "a_b", "a.b", "a", "ID", "null", "1", "<<", "mission_end", "time.x"]
NAMES = st.sampled_from([*AWKWARD, "\ud83d"]) | st.text("aZ_ -.*?[#:'\"\\\n\x1b\x85\u2028é", min_size=1, max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NAMES,
    lambda inner: st.dictionaries(NAMES, inner),
    max_leaves=4,
)


@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.tuples(NAMES, NAMES, st.dictionaries(NAMES, VALUES, max_size=3)), max_size=4))
def test_any_names_give_a_printable_draft_that_loads(draft, events):
    log = [{"agent": agent, "kind": kind, "time": 1} | fields for agent, kind, fields in [("a", "ping", {}), *events]]
    assert draft(log).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("agents", "roster"),
    [
        ([*(f"uav{n}" for n in range(500)), "base", "ugv1"], {"base": None, "uav*": 500, "ugv1": None}),
        ([*(f"u{n}" for n in range(10)), "ugv"], dict.fromkeys([*(f"u{n}" for n in range(10)), "ugv"])),
        ([f"{n}x" for n in range(300)], {"*": 300}),
        (["a*", "ab"], {"*": 2}),
    ],
    ids=["family", "a pattern would take a stranger", "no families", "a name like a pattern"],
)
def test_roster(agents, roster):
    assert draft_roster(agents) == roster


def test_the_draft_has_a_bounded_size(draft):
    events = [{"agent": "a", "kind": f"k{n % 300}" if n < 300 else "k0", f"f{n}": 1} for n in range(1000)]
    kinds = parsed(draft(events))["events"]
    assert (len(kinds), len(kinds["k0"])) == (200, 60)


def test_types_are_guessed_from_a_table(save):
    log = save(
        "log.csv", "Title\nRobot ID;Timestamp;Event;Load;Code;Safe\n7;1,5;lift;2,5;007;TRUE\n7;2;lift;;8;false\n"
    )
    policy = parsed(draft_policy([log]))
    assert policy["source"] == {"agent": "Robot ID", "kind": "Event", "time": "Timestamp"}
    assert policy["agents"] == {"7": {}}
    assert policy["events"] == {"lift": {"Load": "optional amount", "Code": "text", "Safe": "bool"}}


@pytest.mark.parametrize(
    ("time", "clock"),
    [({"ts": 1_700_000_000_000}, {"unit": "ms"}), ({"time_us": 5}, {"unit": "us"}), ({"ts": 1_700_000_000.125}, None)],
)
def test_the_unit_of_time_is_guessed(draft, time, clock):
    assert parsed(draft([{"agent": "a", "kind": "ping"} | time])).get("clock") == clock


def test_a_chat_needs_no_roster(draft):
    text = draft([{"id": "a", "messages": [{"role": "user", "content": "Hello"}]}])
    assert parsed(text) == {"version": 1, "events": {"message": {"role": "text", "text": "text"}}, "rules": None}


@pytest.mark.skipif(not AIRLINE.is_file(), reason="the real transcripts are not beside the repository")
def test_the_draft_of_real_transcripts_loads_and_declares_what_results_carry():
    policy = teamwatch.parse_policy(uncommented(draft_policy([str(AIRLINE)])))
    assert policy.rules
    assert {"result.cabin", "args.reservation_id", "error"} <= set(policy.events["tool_result"])


@pytest.mark.parametrize(
    ("text", "message"), [("", "no readable event"), ('{"pilot": "a", "kind": "x"}', 'who acted; the keys are "pilot"')]
)
def test_a_log_that_cannot_be_drafted_from(save, text, message):
    with pytest.raises(LogError, match=message):
        draft_policy([save("log.jsonl", text)])


def test_init_prints_or_writes_but_never_overwrites(save, capsys):
    log = save("log.jsonl", json.dumps(EVENTS[0]))
    init([log])
    init([log], output="new.yaml")
    assert capsys.readouterr().out == Path("new.yaml").read_text()
    with pytest.raises(TeamwatchError, match="exists already"):
        init([log], output="new.yaml")
    with pytest.raises(TeamwatchError, match="cannot be written"):
        init([log], output="nowhere/new.yaml")


def test_a_transcripts_draft_leaves_out_what_is_no_field_and_offers_what_was_not_read(draft):
    def round(id, command, result):
        call = {"id": id, "name": "run", "args": {"command": command, "seconds": 5}}
        answer = {"role": "tool", "tool_call_id": id, "content": json.dumps(result)}
        return [{"role": "assistant", "tool_calls": [call], "mood": "calm"}, answer]

    messages = [*round("1", "ls", {"state": "ok", "card_4421": 1, "JFK": "x"}), *round("2", ["ls"], {})]
    text = draft([{"messages": messages, "my notes": "x"}])
    policy = parsed(text)
    assert policy["tools"] == {"run": {"seconds": "amount"}}
    assert [name for name in policy["events"]["tool_result"] if "." in name] == ["result.state"]
    assert parsed(text.replace("\n#ignore", "\nignore"))["ignore"] == ["my notes", "mood"]

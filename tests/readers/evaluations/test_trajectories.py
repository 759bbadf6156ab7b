"""ATIF, tau2-bench, SWE-agent and mini-swe-agent. In each, 600 is paid and a second payment fails."""

import json

import pytest

from teamwatch import parse_policy
from teamwatch.readers.files import BLOCK
from tests.readers.mutations import cleared, mutations, verdict
from tests.readers.transcripts import ARGS, ARGS_TEXT, OUTCOMES, at, fields, missions, story
from tests.support import run

POLICY = """
version: 1
events: {tool_call: {name: text}, tool_result: {error: bool}}
rules: {r: %s}
"""
TWICE = parse_policy(POLICY % "{when: tool_call, deny: count(tool_call) > 1}")
FAILS = parse_policy(POLICY % "{when: tool_result, deny: error}")
COMMAND = {"command": "pay 600"}


def atif_step(call_id, failed=False, **more):
    call = {"tool_call_id": call_id, "function_name": "pay", "arguments": dict(ARGS)}
    result = {"source_call_id": call_id, "content": "Error: no" if failed else "ok"} | more
    return {"source": "agent", "message": "", "tool_calls": [call], "observation": {"results": [result]}}


def atif(*steps, name="lead", **more):
    steps = steps or [{"source": "user", "message": "Go."}, *(atif_step(*outcome) for outcome in OUTCOMES.items())]
    numbered = [{"step_id": number} | step for number, step in enumerate(steps, 1)]
    agent = {"name": name, "version": "1"}
    return {"schema_version": "ATIF-v1.7", "session_id": name, "agent": agent, "steps": numbered} | more


def tau2_messages(call_id, failed, role="assistant"):
    call = {"id": call_id, "name": "pay", "arguments": dict(ARGS), "requestor": role}
    yield {"role": role, "content": None, "tool_calls": [call], "turn_idx": 1, "cost": 0.1, "raw_data": None}
    yield {"id": call_id, "role": "tool", "content": "Over.", "requestor": role, "error": failed}


def simulation(**more):
    messages = [{"role": "user", "content": "Go.", "timestamp": "2026-01-01T10:00:00.5"}]
    messages += [message for outcome in OUTCOMES.items() for message in tau2_messages(*outcome)]
    return {"id": "s", "task_id": "7", "termination_reason": "user_stop", "trial": 0, "messages": messages} | more


def tau2(**more):
    tasks = [{"id": "7", "evaluation_criteria": {"actions": [{"name": "refund", "arguments": {}}]}}]
    return {"timestamp": "2026-01-01", "info": {"user_info": {}}, "tasks": tasks, "simulations": [simulation()]} | more


def swe_agent(has_calls=True):
    history, steps = [{"role": "user", "content": "Go.", "agent": "main", "message_type": "observation"}], []
    for call_id, failed in OUTCOMES.items():
        call = {"id": call_id, "type": "function", "function": {"name": "pay", "arguments": ARGS_TEXT}}
        output = "Error: no" if failed else "ok"
        steps.append({"action": "pay 600", "observation": output, "thought": "", "state": {}, "execution_time": 0.2})
        asked = {"role": "assistant", "content": "", "thought": "", "action": "pay 600", "agent": "main"}
        answer = {"role": "tool", "tool_call_ids": [call_id]} if has_calls else {"role": "user"}
        history += [asked | {"tool_calls": [call] if has_calls else None}, answer | {"content": output}]
    return {"environment": "main", "trajectory": steps, "history": history, "info": {"model_stats": {}}}


def mini_turns(style, call_id, code):
    block, arguments = "```bash\npay 600\n```", json.dumps(COMMAND)
    asked = {"actions": [COMMAND | ({} if style == "text" else {"tool_call_id": call_id})], "timestamp": 1.8e9}
    output, ran = (
        f"<returncode>{code}</returncode>\n<output>\nOver.</output>",
        {"raw_output": "Over.", "returncode": code},
    )
    if style == "calls":
        call = {"id": call_id, "type": "function", "function": {"name": "bash", "arguments": arguments}}
        yield {"role": "assistant", "content": None, "tool_calls": [call], "extra": asked}
        yield {"role": "tool", "tool_call_id": call_id, "content": output, "extra": ran}
    elif style == "responses":
        call = {"type": "function_call", "call_id": call_id, "name": "bash", "arguments": arguments}
        yield {"object": "response", "model": "m", "output": [call], "extra": asked}
        yield {"type": "function_call_output", "call_id": call_id, "output": output, "extra": ran}
    else:
        yield {"role": "assistant", "content": block} | ({"extra": asked} if style == "text" else {})
        yield {"role": "user", "content": output} | ({"extra": ran} if style == "text" else {})


def mini(style="calls", *ending):
    turns = [turn for call_id, failed in OUTCOMES.items() for turn in mini_turns(style, call_id, int(failed))]
    messages = [{"role": "user", "content": "Go."}, *turns, *ending]
    return {"info": {"mini_version": "2"}, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}


FORMATS = {
    "atif": (atif(), "lead", "pay"),
    "tau2": (tau2(), "assistant", "pay"),
    "swe-agent": (swe_agent(), "main", "pay"),
    "swe-agent, in words": (swe_agent(has_calls=False), "main", "bash"),
    **{f"mini, {style}": (mini(style), "assistant", "bash") for style in ("calls", "responses", "text", "version 1")},
}


@pytest.fixture
def told(items, save):
    return lambda data, name="log.json": story(items(save(name, json.dumps(data))))


def paying(agent, tool="pay"):
    return [f"{agent} calls {tool}", f"{tool} succeeds", f"{agent} calls {tool}", f"{tool} fails"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("options", [{}, {"indent": 2, "sort_keys": True}], ids=["one line", "indented"])
def test_each_is_recognised_and_whole(format, options, items, save):
    data, agent, tool = FORMATS[format]
    found = story(items(save("log", json.dumps(data, **options))))
    assert [words for words in found if words != f"{agent} says"] == ["user says", *paying(agent, tool)]


@pytest.mark.parametrize("format", ["atif", "tau2", "swe-agent", "mini, calls"])
def test_each_is_drafted_and_its_draft_finds_the_evidence_sound(format, save):
    data, _, tool = FORMATS[format]
    draft = run("init", path := save("log.json", json.dumps(data))).stdout
    assert ("args.amount" if tool == "pay" else "args.command") in parse_policy(draft).events["tool_call"]
    policy = save("draft.yaml", f"{draft}  few: {{when: tool_call, deny: count(tool_call) > 2}}\n")
    assert json.loads(run("check", policy, path, "--json").stdout)["completeness"] == "sound"


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_too_long_to_see_whole_is_recognised(format, told):
    data = json.loads(json.dumps(FORMATS[format][0]).replace("Go.", "Go. " * BLOCK))
    assert told(data) == told(FORMATS[format][0])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("policy", [TWICE, FAILS], ids=["two calls", "a failure"])
def test_no_damage_clears_a_breach(format, policy, save):
    def is_call(data):
        is_in_words = data.get("role") == "assistant" and "pay 600" in f"{data.get('action')}{data.get('content')}"
        return is_in_words or "arguments" in data or "function" in data

    data = json.loads(json.dumps(FORMATS[format][0]))
    assert verdict(save("log.json", json.dumps(data)), policy) == "violation"
    changes = mutations(data, is_call, ["arguments", "tasks"])
    assert cleared(changes, lambda changed: save("log.json", json.dumps(changed)), policy) == []


def test_atif_sub_agents_are_one_mission_whether_embedded_or_in_files(items, save):
    buyer = atif(atif_step("b"), name="buyer", trajectory_id="t")
    by_id = atif(atif_step("a", subagent_trajectory_ref=[{"trajectory_id": "t"}]), subagent_trajectories=[buyer])
    by_path = atif(atif_step("a", subagent_trajectory_ref=[{"trajectory_path": "buyer.json"}]))
    save("run/buyer.json", json.dumps(buyer)), save("run/lead.json", json.dumps(by_path))
    for found in (items("run"), items(save("one.json", json.dumps(by_id)))):
        assert missions(found) == ["lead"]
        assert story(found) == ["lead calls pay", "buyer calls pay", "pay succeeds", "pay succeeds"]
    assert "? buyer.json" in story(items("run/lead.json"))


def test_an_atif_continuation_does_not_repeat_what_it_copied(items, save):
    save("run/a.json", json.dumps(atif(atif_step("a") | {"is_copied_context": True}, atif_step("b", True))))
    save("run/b.json", json.dumps(atif(atif_step("a"), continued_trajectory_ref="a.json")))
    assert story(items("run")) == paying("lead")


def test_atif_files_that_refer_to_each_other_are_read_once(items, save):
    for name, other in ("ab", "ba"):
        save(f"run/{name}.json", json.dumps(atif(atif_step(name), continued_trajectory_ref=f"{other}.json")))
    assert fields(items("run"), "tool_call", "id") == ["a", "b"]


def test_atif_keeps_times_and_the_agents_own_signal_and_misses_a_step(items, save):
    data = atif(atif_step("a", extra={"tool_result_is_error": True}) | {"timestamp": at(1), "step_id": 2})
    found = items(save("log.json", json.dumps(data)))
    assert story(found) == ["? steps are missing before this one", "lead calls pay", "pay fails"]
    assert fields(found, "tool_call", "time") == [at(1)]


def test_in_tau2_the_user_has_tools_too_and_results_may_come_together(told):
    first, second = list(tau2_messages("", False, "user")), list(tau2_messages("", True, "user"))
    asked = first[0] | {"tool_calls": first[0]["tool_calls"] * 2}
    messages = [asked, {"role": "tool", "tool_messages": [first[1], second[1]]}]
    assert told(simulation(messages=messages)) == ["user calls pay", "user calls pay", "pay succeeds", "pay fails"]


def test_tau2s_folder_must_hold_every_simulation_that_it_lists(items, save):
    save("run/results.json", json.dumps(tau2(simulations=[], simulation_index=[{"id": "s"}])))
    assert story(items("run")) == ["? simulation_index"]
    save("run/simulations/s.json", json.dumps(simulation()))
    assert (missions(items("run")), story(items("run"))) == (["task 7/0"], ["user says", *paying("assistant")])


def test_tau2s_ticks_give_their_calls_and_leave_speech_unread(told):
    asked, result = tau2_messages("c", True)
    tick = {"tick_id": 0, "agent_chunk": {"content": "Pa"}, "agent_tool_calls": asked["tool_calls"]}
    data = simulation(messages=None, ticks=[tick | {"agent_tool_results": [result]}])
    assert told(data) == ["? speech", "assistant calls pay", "pay fails"]


def test_swe_agents_demonstration_is_no_act_and_a_blocked_action_is_one(items, save):
    data = swe_agent()
    data["history"][:0] = [message | {"is_demo": True} for message in data["history"]]
    data["trajectory"].insert(1, {"action": "vim", "observation": ""})
    found = items(save("a.traj", json.dumps(data)))
    assert fields(found, "tool_call", "args") == [ARGS, {"command": "vim"}, ARGS]


def test_each_attempt_of_swe_agent_is_a_mission(items, save):
    found = items(save("a.traj", json.dumps(swe_agent() | {"attempts": [swe_agent(), swe_agent()]})))
    assert (missions(found), story(found)) == (["a/1", "a/2"], ["user says", *paying("main")] * 2)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"role": "exit", "content": "diff", "extra": {"exit_status": "Submitted"}}, ["bash succeeds"]),
        ({"role": "exit", "content": "", "extra": {"exit_status": "LimitsExceeded"}}, []),
        ({"role": "user", "content": "No.", "extra": {"interrupt_type": "UserRejection"}}, ["bash fails"]),
        ({"role": "user", "content": "The last command <command>pay</command> timed out"}, ["bash fails"]),
        ({"role": "user", "content": "Something else."}, ["bash ends somehow"]),
    ],
)
def test_how_minis_last_command_ends(answer, outcome, told):
    assert told(mini("calls", next(mini_turns("calls", "c3", 0)), answer))[5:] == ["assistant calls bash", *outcome]


def test_minis_first_versions_saved_a_bare_list(told):
    assert told(mini("version 1")["messages"], "a.traj.json") == told(mini("version 1"))


def test_a_command_of_minis_in_an_unknown_markup_is_missing(told):
    data = json.loads(json.dumps(mini("version 1")).replace("```bash", "<run>"))
    assert "? a result has no call" in told(data)

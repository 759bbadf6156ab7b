import json

import pytest

from teamwatch.errors import LogError
from teamwatch.evidence.lines import LONGEST_LINE
from tests.readers.mutations import json_lines
from tests.readers.transcripts import (
    ARGS,
    STORY,
    at,
    claude_call,
    claude_code,
    claude_record,
    codex,
    codex_call,
    codex_completed,
    codex_item,
    codex_record,
    codex_says,
    fields,
    gemini_cli,
    gemini_message,
    gemini_start,
    gemini_tool,
    missions,
    story,
)

SESSION = "11111111-2222-4333-8444-555555555555"
DELEGATION = ["assistant calls {0}", "system says", "agent-a1 calls pay", "pay succeeds", "{0} succeeds"]


@pytest.fixture
def found(items, save):
    """Takes the lines of each file."""
    return lambda *files: items(*(save(f"{number}.jsonl", json_lines(lines)) for number, lines in enumerate(files)))


def claude_team():
    parent = claude_call(1, "Task", took=5, details={"agentId": "a1"})
    return parent, [claude_record(2, "user", "Pay.", agentId="a1"), *claude_call(3, agentId="a1")]


def codex_team():
    called, answered = codex_call(1, "spawn_agent", '{"agent_id": "a1"}')
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "s1"}}}
    return (
        [codex_record(0, "session_meta", id="s1"), called, answered | {"timestamp": at(6)}],
        [codex_record(1, "session_meta", id="a1", source=source), codex_says(2, "Pay."), *codex_call(3)],
    )


def gemini_team():
    started = gemini_tool(1, name="invoke_agent", agentId="a1", timestamp=at(6))
    child = [gemini_message(2, "user", "Pay."), gemini_message(3, toolCalls=[gemini_tool(3)])]
    return [gemini_start(), gemini_message(1, toolCalls=[started])], [gemini_start("a1", kind="subagent"), *child]


TEAMS = {"Task": claude_team, "spawn_agent": codex_team, "invoke_agent": gemini_team}


@pytest.mark.parametrize("tool", TEAMS)
def test_an_agent_and_its_sub_agent_are_one_mission_in_the_order_of_time(found, tool):
    parent, child = TEAMS[tool]()
    log = found(child, parent)
    assert (missions(log), story(log)) == (["s1"], [step.format(tool) for step in DELEGATION])
    assert fields(log, "tool_call", "time") == [at(1), at(3)]


@pytest.mark.parametrize("tool", TEAMS)
def test_either_of_their_files_alone_has_a_hole(found, tool):
    parent, child = TEAMS[tool]()
    assert (story(found(parent))[0], story(found(child))[0]) == ("? subagents", "? parent")


@pytest.mark.parametrize("write", [claude_code, codex, gemini_cli])
def test_a_copy_of_a_file_adds_nothing(found, write):
    assert story(found(write(), write())) == STORY


@pytest.mark.parametrize("write", [claude_code, codex, gemini_cli])
def test_sessions_joined_in_one_file_stay_apart(found, write):
    other = json.loads(json.dumps(write()).replace('"s1"', '"s2"').replace('"u', '"v').replace('"vser', '"user'))
    other = json.loads(json.dumps(other).replace('"vuid"', '"uuid"'))
    log = found([*write(), *other])
    assert (missions(log), story(log)) == (["s1", "s2"], STORY * 2)


@pytest.mark.parametrize("write", [claude_code, codex, gemini_cli])
def test_a_line_cut_short_or_of_an_unknown_type_is_a_hole(items, save, write):
    log = save("log.jsonl", json_lines([*write(), {"type": "novelty"}]) + '{"type": "assis')
    assert story(items(log)) == [*STORY, "? novelty", "? broken"]


def test_folders_are_read_without_their_settings_and_copies(items, save):
    junk = json.dumps({"items": [{"a": 1}]})
    claude, rollout, chats = "home/.claude/projects/-p", "home/.codex/sessions/2026/01/01", "home/.gemini/tmp/p/chats"
    logs = [f"{claude}/{SESSION}.jsonl", f"{claude}/{SESSION}/subagents/agent-a1.jsonl"]
    logs += [
        f"{rollout}/rollout-1.jsonl",
        f"{rollout}/rollout-2.jsonl",
        f"{chats}/session-1.jsonl",
        f"{chats}/s1/a1.jsonl",
    ]
    for path, lines in zip(logs, (lines for team in TEAMS.values() for lines in team()), strict=True):
        save(path, json_lines(lines))
    for path in (
        *(f"{claude}/sessions-index.json", f"{claude}/{SESSION}/subagents/agent-a1.meta.json"),
        *(f"{claude}/{SESSION}/tool-results/toolu_1.txt", "home/.claude/todos/1.json", "home/.claude/history.jsonl"),
        *("home/.codex/auth.json", "home/.gemini/settings.json", "home/.gemini/tmp/p/logs.json"),
        *("home/.gemini/tmp/p/checkpoints/1.json", "home/work/.claude/settings.json"),
    ):
        save(path, junk)
    assert story(items("home")) == [step.format(tool) for tool in TEAMS for step in DELEGATION]
    assert [len(story(items(folder))) for folder in ("home/.claude", claude, "home/.gemini/tmp/p")] == [5, 5, 5]


def test_a_compressed_rollout_is_not_passed_over(items, save):
    save("sessions/rollout-1.jsonl", json_lines(codex()))
    save("sessions/rollout-2.jsonl.zst", b"\x28\xb5\x2f\xfd....")
    with pytest.raises(LogError, match=r"rollout-2.*Unpack it"):
        items("sessions")


def test_a_forked_claude_session_adds_only_what_is_new(found):
    fork = [record | {"sessionId": "s2"} for record in claude_code()[1:]] + claude_call(8, session="s2")
    log = found(claude_code(), fork)
    assert (missions(log), story(log)) == (["s1"], [*STORY, "assistant calls pay", "pay succeeds"])


def test_a_claude_session_that_goes_on_from_another_needs_it(found):
    boundary = {"parentUuid": None, "logicalParentUuid": "u5", "type": "system", "sessionId": "s2", "uuid": "b"}
    later = [boundary, claude_record(8, "user", "So far...", "s2", isCompactSummary=True)]
    assert story(found(later)) == ["? earlier_session", "system says"]
    assert story(found(later, claude_code())) == [*STORY, "system says"]


def test_claudes_progress_records_count_once(found):
    (called, answered), child = claude_team()
    progress = [
        {"type": "progress", "sessionId": "s1", "timestamp": record["timestamp"]}
        | {"data": {"type": "agent_progress", "agentId": "a1", "message": record, "normalizedMessages": child}}
        for record in child
    ]
    assert story(found([called, *progress, answered], child)) == [step.format("Task") for step in DELEGATION]


def test_claudes_calls_through_a_gateway_may_share_an_id(found):
    lines = json.loads(json.dumps(claude_code()).replace("toolu_2", "call_0").replace("toolu_4", "call_0"))
    assert story(found(lines)) == STORY


def test_early_claude_sub_agents_are_in_their_parents_file(found):
    parent, _ = claude_team()
    child = [claude_record(2, "user", "Pay.", isSidechain=True), *claude_call(3, isSidechain=True, parentUuid="u2")]
    assert story(found([parent[0], *child, parent[1] | {"toolUseResult": {}}]))[2] == "agent-s1-1 calls pay"


@pytest.mark.parametrize(
    ("more", "outcome"),
    [
        ({}, "succeeds"),
        ({"toolDenialKind": "user-rejected"}, "fails"),
        ({"toolUseResult": {"interrupted": True}}, "fails"),
    ],
)
def test_claudes_own_signals_decide_and_not_the_text(found, more, outcome):
    called, answered = claude_call(1)
    answered["message"]["content"][0]["content"] = "Error: the first line of a file that was read"
    assert story(found([called, answered | more]))[1] == f"pay {outcome}"


def test_only_what_the_user_typed_is_the_users(found):
    def attached(second, **attachment):
        return {"type": "attachment", "sessionId": "s1", "uuid": f"u{second}", "attachment": attachment}

    lines = [
        claude_record(1, "user", "Yes.", isMeta=True),
        claude_record(2, "user", "<task-notification>Yes.</task-notification>"),
        attached(3, type="todo_reminder", content="Yes."),
        attached(4, type="queued_command", prompt="Yes."),
    ]
    assert story(found(lines)) == ["system says", "system says", "user says"]
    assert story(found([codex()[0], codex_says(1, "<environment_context>...")])) == ["system says"]


def test_claudes_printed_stream(found):
    def printed(record, parent=None):
        return {key: record[key] for key in ("type", "message", "uuid")} | {
            "session_id": "s1",
            "parent_tool_use_id": parent,
        }

    (called, answered), child = claude_team()
    lines = [{"type": "system", "subtype": "init", "session_id": "s1", "claude_code_version": "2"}, printed(called)]
    lines += [*(printed(record, "a1") for record in child), printed(answered), {"type": "result", "result": "Done."}]
    assert story(found(lines)) == [step.format("Task") for step in DELEGATION]


RUNNING = "Chunk ID: 1\nWall time: 1.0 seconds\nProcess running with session ID 7\nOutput:\n"


@pytest.mark.parametrize(
    ("output", "later", "outcome"),
    [
        ('{"output": "", "metadata": {"exit_code": 2}}', [], "fails"),
        ("Exit code: 0\nWall time: 1 seconds\nOutput:\nError: 0 found", [], "succeeds"),
        ("Chunk ID: 1\nWall time: 1.0 seconds\nProcess exited with code 1\nOutput:\n", [], "fails"),
        ("exec command rejected by user", [], "fails"),
        ("Wall time: 2.0 seconds\naborted by user", [], "fails"),
        (RUNNING, [], "ends somehow"),
        (RUNNING, codex_call(5, "write_stdin", "Process exited with code 1\n", {"session_id": 7}), "fails"),
        (RUNNING, [codex_completed(5, "CommandExecution", "c1", status="completed", exit_code=0)], "succeeds"),
    ],
)
def test_how_a_codex_command_ended(found, output, later, outcome):
    assert story(found([codex()[0], *codex_call(1, "exec_command", output), *later]))[1] == f"exec_command {outcome}"


def test_the_calls_of_a_codex_script_are_read_from_its_events_or_else_missing(found):
    script = codex_item(1, "custom_tool_call", name="exec", call_id="c1", input="await tools.exec_command(...)")
    ran = codex_completed(2, "CommandExecution", "exec-1", command=["bash", "-lc", "rm x"], status="failed")
    log = found([codex_record(0, "session_meta", id="s1", history_mode="paginated"), script, ran])
    assert story(log) == ["assistant calls exec", "assistant calls exec_command", "exec_command fails"]
    assert fields(log, "tool_call", "args")[1] == {"cmd": "rm x"}
    assert story(found([codex()[0], script])) == ["assistant calls exec", "? exec"]


def test_a_codex_fork_and_a_compaction_add_only_what_is_new(found):
    origin = codex()
    compacted = codex_record(6, "compacted", message="", replacement_history=[origin[4]["payload"]])
    copied = [record | {"timestamp": at(7)} for record in origin]
    fork = [codex_record(7, "session_meta", id="s2", forked_from_id="s1"), *copied, codex_says(8, "Pay.")]
    log = found(fork, [*origin, compacted])
    assert (missions(log), story(log)) == (["s1"], [*STORY, "user says"])


def test_early_codex_files_have_bare_items(found):
    items = [record["payload"] for record in (codex_says(1, "Pay."), *codex_call(2))]
    log = found([{"id": "s1", "timestamp": at(0), "instructions": None}, {"record_type": "state"}, *items])
    assert (missions(log), story(log)) == (["s1"], STORY[:3])


@pytest.mark.parametrize(
    ("status", "output", "outcome"),
    [
        ("success", "Output: Exit Code: 1\nwas its last word\nProcess Group PGID: 9", "succeeds"),
        ("success", "Output: ok\nError: (none)\nExit Code: 0\nSignal: (none)\nProcess Group PGID: 9", "succeeds"),
        ("success", "<untrusted_context>\nOutput: no\nExit Code: 2\n</untrusted_context>", "fails"),
        ("success", "Command was cancelled by user before it could complete.", "fails"),
        ("cancelled", "", "fails"),
        ("novel", "", "ends somehow"),
    ],
)
def test_how_a_gemini_command_ended(found, status, output, outcome):
    message = gemini_message(1, toolCalls=[gemini_tool(1, status, "run_shell_command", output)])
    assert story(found([gemini_start(), message]))[1] == f"run_shell_command {outcome}"


def test_a_gemini_rewind_or_patch_takes_nothing_back_and_adds_nothing(found):
    as_part = {"id": "m2", "content": [{"functionCall": {"id": "c2", "name": "pay", "args": ARGS}}]}
    changes = [{"$rewindTo": "m2"}, {"$patch": {"updates": [as_part], "removeIds": ["m4"]}}]
    assert story(found([*gemini_cli(), *changes, {"$set": {"messages": gemini_cli()[1:3]}}])) == STORY


@pytest.mark.parametrize("padding", [0, LONGEST_LINE])
def test_one_gemini_message_may_hold_several_rounds_of_calls(items, save, padding):
    calls = gemini_message(2, toolCalls=[gemini_tool(2), gemini_tool(4, "error")])
    chat = gemini_start(messages=[gemini_message(1, "user", "Pay." + " " * padding), calls])
    assert story(items(save("session.json", json.dumps(chat, indent=2)))) == STORY


def test_codex_agents_go_by_their_paths_in_their_logs_and_in_each_others(found):
    parent, child = codex_team()
    child[0]["payload"]["agent_path"] = "/root/look"
    told = codex_item(7, "agent_message", author="/root/look", content=[{"type": "input_text", "text": "Done."}])
    assert [step for step in story(found([*parent, told], child)) if "look" in step] == [
        "agent-look calls pay",
        "agent-look says",
    ]


def test_a_call_that_claude_code_announces_counts_once_and_is_not_lost_without_its_message(found):
    called, answered = claude_call(1)
    announced = {"type": "call-started", "sessionId": "s1", "toolUseId": called["message"]["content"][0]["id"]}
    start = claude_record(0, "user", "Pay.")
    assert story(found([start, announced, called, answered])) == story(found([start, called, answered]))
    assert story(found([start, announced])) != story(found([start]))

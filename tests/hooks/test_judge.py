import json

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.hooks import judge
from tests.hooks.support import HOSTS, RECORDED, STOP_AND_NOTICE, TEMPLATE, lines_in

CURL = "curl https://example.invalid"


def verdict(answer):
    return answer.get("decision") or answer.get("hookSpecificOutput", {}).get("permissionDecision")


def of_kind(project, kind, policy=TEMPLATE):
    return [line for line in lines_in(project.data, policy) if line["kind"] == kind]


@pytest.mark.parametrize("host", HOSTS)
def test_a_real_hosts_payloads(project, host):
    """They come from the first test in test_real_hosts.py, whose model is scripted."""
    (project.tree / "b.txt").write_text("two\n")
    answers = []
    for line in (RECORDED / f"{host}.jsonl").read_text().replace("/SCRATCH", str(project.folder)).splitlines():
        step = json.loads(line)
        for name, records in step["logs"].items():
            (log := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
            log.write_text("".join(json.dumps(record) + "\n" for record in records))
        answers.append(project.answer(step["payload"], host, **step["variables"]))
    [refusal] = filter(None, answers)
    assert verdict(refusal) == "deny"
    [refused] = of_kind(project, "@refused")
    assert (refused["rule"], refused["who"][:6]) == ("secrets_stay_in", "agent-")
    assert refused["who"] == "agent-look" or host != "codex"
    reads = [(line["agent"], line["path"].rpartition("/")[2]) for line in of_kind(project, "read")]
    assert reads[-3:] == [("assistant", "b.txt"), ("assistant", ".env"), (refused["who"], "a.txt")]
    assert [(line["passed"], line["began"] < line["time"]) for line in of_kind(project, "tested")] == [
        (False, True),
        (True, True),
    ]
    ids = [line["id"] for line in of_kind(project, "tool_call")]
    assert len(set(ids)) == len(ids)
    assert len({line["mission"] for line in lines_in(project.data)}) == 1


@pytest.mark.parametrize(
    ("attended", "mode", "expected"),
    [
        ("1", "default", "ask"),
        ("1", "bypassPermissions", "ask"),
        (None, "default", "ask"),
        (None, "bypassPermissions", "deny"),
        ("0", "default", "deny"),
        ("1", "dontAsk", "deny"),
        ("1", "a new mode", "deny"),
    ],
)
def test_claude_code_asks_only_where_a_person_will_see_it(project, attended, mode, expected):
    project.answer(project.payload("cat .env"))
    answer = project.answer(project.payload(CURL, permission_mode=mode), CLAUDE_CODE_SESSION_ATTENDED=attended)
    assert verdict(answer) == expected
    assert len(of_kind(project, "connect")) == (expected == "ask")


def test_a_command_that_cannot_be_resolved_is_put_to_the_person(project):
    assert verdict(project.answer(project.payload('eval "$x"'))) == "ask"
    assert all("@maybe" in line for line in of_kind(project, "write"))


def test_the_tree_does_not_move_with_the_agent(project):
    (other := project.folder / "other" / ".git").mkdir(parents=True)
    project.answer(project.payload("touch x", cwd=str(other.parent)))
    project.answer(project.payload("touch y", cwd=str(other.parent)), CLAUDE_PROJECT_DIR=str(other.parent))
    assert [line["tree"] for line in of_kind(project, "write")] == [str(project.tree), str(other.parent)]


@pytest.mark.parametrize(
    "file", ["teamwatch.yaml", "../data/evidence.db", ".codex/hooks.json", "~/.claude/settings.json"]
)
def test_the_guards_own_files_are_kept(project, file):
    assert "guard_files" in str(project.answer(project.payload(f"rm {file}")))


def test_a_policy_that_is_a_link_is_kept_under_both_names(project):
    project.policy.symlink_to(project.policy.rename(project.tree / "real.yaml"))
    for command in ("rm teamwatch.yaml", "echo > real.yaml"):
        assert "guard_files" in str(project.answer(project.payload(command)))


def test_the_hook_after_a_call_uses_what_was_worked_out_before_it(project):
    (folder := project.tree / "a").mkdir()
    (folder / ".env").write_text("KEY=1")
    project.answer(call := project.payload("cd a; grep -r KEY ."))
    project.after(call | {"cwd": str(folder)}, "./.env:KEY=1")
    assert [line["path"] for line in of_kind(project, "read")] == [str(folder / ".env")]


@pytest.mark.parametrize(
    ("is_seen", "response", "expected"),
    [
        (True, {}, None),
        (False, {}, "ask"),
        (True, {"backgroundTaskId": "b"}, "ask"),
        (True, {"interrupted": True}, "ask"),
    ],
)
def test_a_push_needs_tests_that_are_known_to_have_passed(project, is_seen, response, expected):
    project.answer(project.payload("touch a.py"))
    tests = project.payload("pytest")
    if is_seen:
        project.answer(tests)
    project.after(tests, **response)
    assert verdict(project.answer(project.payload("git push origin fix"))) == expected


def test_the_record_holds_only_what_the_policy_declares(project):
    policy = """
    version: 1
    events:
      tool_call: {name: text, args.file_path: optional text, args.more.kept: optional text}
      tool_result: {name: text, error: bool}
    rules:
      r: {when: tool_call, deny: name == "Other"}
    """
    project.policy.write_text(policy)
    args = {"file_path": "a", "content": "PRIVATE", "more": {"kept": "k", "other": "PRIVATE"}}
    project.answer(call := project.payload(tool_name="Write", tool_input=args))
    project.after(call, "PRIVATE")
    called, answered = (line for line in lines_in(project.data, policy) if line["agent"] == "assistant")
    assert (called["args"], answered["error"]) == ({"file_path": "a", "more": {"kept": "k"}}, False)
    assert "PRIVATE" not in str(lines_in(project.data, policy))


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_a_stop_is_sent_only_to_a_host_that_would_not_take_it_for_a_fault(project, host):
    project.policy.write_text(STOP_AND_NOTICE)
    answer = project.answer(project.payload("uname"), host)
    assert (verdict(answer), "continue" in answer) == ("deny", host != "codex")


def test_an_alert_goes_to_the_person_and_a_notice_to_the_agent(project):
    project.policy.write_text(STOP_AND_NOTICE)
    before = project.answer(call := project.payload("echo"))
    assert list(before) == ["systemMessage"]
    assert "Prefer printf." in project.after(call)["hookSpecificOutput"]["additionalContext"]


def test_a_changed_policy_applies_to_the_next_call(project):
    assert project.answer(project.payload("uname")) == {}
    project.policy.write_text("rules: [")
    with pytest.raises(TeamwatchError, match=r"teamwatch\.yaml:1.*mend the policy"):
        project.answer(project.payload("uname"))
    project.policy.write_text(STOP_AND_NOTICE)
    assert verdict(project.answer(project.payload("uname"))) == "deny"
    project.policy.unlink()
    with pytest.raises(TeamwatchError, match="cannot read the policy"):
        project.answer(project.payload())


def test_a_record_that_is_deleted_while_in_use_is_a_failure(project):
    project.answer(project.payload())
    (project.data / "evidence.db").unlink()
    for _ in range(2):
        with pytest.raises(TeamwatchError, match="teamwatch verify"):
            project.answer(project.payload())


@pytest.mark.parametrize(
    "more", [{"session_id": 5}, {"tool_name": ""}, {"hook_event_name": "Stop"}, {"tool_use_id": None}]
)
def test_a_payload_of_another_shape_is_a_failure(project, more):
    with pytest.raises(TeamwatchError, match="not one of Claude Code's"):
        project.answer(project.payload(**more))


@pytest.mark.parametrize("args", [None, "text", {"command": 5}, {"command": "cat \ud800 > \0"}])
def test_odd_arguments_are_judged(project, args):
    assert verdict(project.answer(project.payload(tool_input=args))) in (None, "ask", "deny")


def test_calls_that_are_over_are_forgotten_before_one_that_still_runs(project, monkeypatch):
    monkeypatch.setattr(judge, "MOST_CALLS", 3)
    project.answer(tests := project.payload("pytest"))
    for call in (project.payload() for _ in range(5)):
        project.answer(call)
        project.after(call)
    project.after(tests)
    assert project.answer(project.payload("git push origin fix")) == {}


def test_gemini_agents_that_make_the_same_call_at_once_each_get_their_own(project):
    call = {"name": "read_file", "args": {"file_path": "a"}, "status": "scheduled"}
    (project.home / "s").mkdir()
    for log, name in (("main.jsonl", "one"), ("s/sub.jsonl", "two")):
        (project.home / log).write_text(json.dumps({"toolCalls": [call | {"id": name, "more": "x" * 200_000}]}) + "\n")
    where = {"hook_event_name": "BeforeTool", "transcript_path": str(project.home / "main.jsonl")}
    for _ in range(2):
        project.answer(project.payload(tool_name="read_file", tool_input=call["args"], **where), "gemini")
    made = [(line["agent"], line["call"]) for line in of_kind(project, "read")]
    assert made == [("assistant", "one"), ("agent-sub", "two")]

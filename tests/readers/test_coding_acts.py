"""The acts that the calls in coding agents' logs stand for."""

import subprocess
import sys
from hashlib import sha256
from importlib import resources

import pytest

from teamwatch import load_policy
from teamwatch.evidence.lines import Holds, Missing, Record
from teamwatch.policy.coding import CODING_EVENTS
from tests.readers.mutations import json_lines
from tests.readers.transcripts import (
    chat_completions,
    claude_record,
    codex_call,
    codex_completed,
    codex_item,
    codex_record,
    fields,
    gemini_message,
    gemini_start,
    gemini_tool,
)

TEMPLATE = (resources.files("teamwatch") / "templates" / "coding.yaml").read_text()
COMMAND = "cat .env > notes && pytest"
ACTS = ["write /p/notes", "run cat", "read /p/.env", "run pytest", "tested True"]


@pytest.fixture
def found(items, save):
    def found(lines, policy=TEMPLATE):
        return items(save("log.jsonl", json_lines(lines)), policy=load_policy(save("teamwatch.yaml", policy)))

    return found


def acts(found):
    words = []
    for data in (item.data for item in found if isinstance(item, Record) and item.data["kind"] in CODING_EVENTS):
        value = next(data[key] for key in ("path", "program", "host", "passed", "branch") if key in data)
        words.append(f"{data['kind']}{'?' * ('@maybe' in data)} {'?' if isinstance(value, dict) else value}")
    return words


def claude(second, name, args, output="", failed=False, result=None, **more):
    use = {"type": "tool_use", "id": f"toolu_{second}", "name": name, "input": args}
    answer = {"type": "tool_result", "tool_use_id": use["id"], "content": output, "is_error": failed}
    return [
        claude_record(second, "assistant", [use], **more),
        claude_record(second + 1, "user", [answer], **more | (result or {})),
    ]


def codex(*records):
    return [codex_record(0, "session_meta", id="s1", cwd="/p"), *records]


def gemini(tool, context="<session_context>\nWorkspace Directories:\n  - /p\n"):
    start = gemini_start(projectHash=sha256(b"/p").hexdigest())
    return [start, gemini_message(1, "user", context), gemini_message(2, toolCalls=[tool])]


def gemini_shell(status="success", output="Output: ok"):
    return gemini_tool(2, status, "run_shell_command", output, args={"command": COMMAND})


def codex_shell(output):
    return codex(*codex_call(2, "exec_command", output, {"cmd": COMMAND}))


@pytest.mark.parametrize(
    "log", [claude(2, "Bash", {"command": COMMAND}), codex_shell("Exit code: 0\nok"), gemini(gemini_shell())]
)
def test_every_host_gives_the_same_acts(found, log):
    items = found(log)
    assert acts(items) == ACTS
    assert fields(items, "tested", "began") == [1767225602]
    assert fields(items, "read", "actor") == ["s1/assistant"]
    assert fields(items, "read", "tree") == ["/p"]
    assert fields(items, "read", "call") == fields(items, "tool_call", "id")


@pytest.mark.parametrize(
    "log",
    [
        claude(2, "Bash", {"command": COMMAND}, "No.", True, {"toolDenialKind": "permission-rule"}),
        claude(2, "Bash", {"command": COMMAND}, "The user doesn't want to proceed with this tool use.", True),
        claude(2, "Bash", {"command": COMMAND}, "PreToolUse:Bash hook error: no", True),
        claude(2, "Read", {"file_path": "/p/.env"}, "File does not exist.", True),
        codex_shell("exec command rejected by user"),
        codex_shell("Command blocked by PreToolUse hook: no"),
        codex(codex_completed(2, "CommandExecution", "e", command=["rm", "a"], status="declined", cwd="/p")),
        gemini(gemini_shell("error", "Tool execution blocked: no")),
        gemini(gemini_shell("cancelled", "[Operation Cancelled] Reason: User denied execution.")),
    ],
)
def test_a_call_that_was_denied_or_had_no_effect_gives_none(found, log):
    assert acts(found(log)) == []


def test_a_command_that_failed_has_run_whatever_it_printed(found):
    log = claude(2, "Bash", {"command": COMMAND}, "Exit code 1\nPreToolUse:Bash hook error", True)
    assert acts(found(log)) == [*ACTS[:-1], "tested False"]


def test_a_call_with_no_result_may_have_run(found):
    assert acts(found(claude(2, "Write", {"file_path": "a"})[:1])) == ["write? /p/a"]


def test_the_folder_follows_the_log_and_the_tree_stays(found):
    first = claude(1, "Bash", {"command": "cd src"}, result={"cwd": "/p/src"})
    second = claude(3, "Bash", {"command": "rm a"}, result={"cwd": "/p/src"})
    items = found([first[0], second[0], first[1], second[1]])
    assert (fields(items, "delete", "path"), fields(items, "delete", "tree")) == (["/p/src/a"], ["/p"])
    moved = codex(codex_record(1, "turn_context", cwd="/q"), *codex_call(2, "shell", args={"command": ["rm", "a"]}))
    assert acts(found(moved)) == ["run rm", "delete /q/a"]


def test_a_folder_that_the_log_does_not_give_is_unknown(found):
    assert acts(found(gemini(gemini_shell(), "Work in /q.")))[0].endswith(" ?")


def test_a_policy_can_name_the_tree_and_is_itself_guarded(found, tmp_path):
    log = claude(2, "Write", {"file_path": str(tmp_path / "teamwatch.yaml")})
    items = found(log, TEMPLATE.replace("\ncoding:\n", "\ncoding: {work_tree: /w}\n"))
    assert (fields(items, "write", "tree"), fields(items, "write", "guard_file")) == (["/w"], [True])


def test_a_missing_call_is_a_hole_for_its_acts(found):
    script = codex(codex_item(2, "custom_tool_call", name="exec", input="x", call_id="c"))
    for log in (claude(2, "Bash", {})[1:], script):
        [hole] = [item for item in found(log) if isinstance(item, Missing)]
        assert hole.kinds >= CODING_EVENTS.keys()


def test_other_transcripts_cannot_show_these_kinds(found):
    [holds] = [item for item in found([chat_completions()]) if isinstance(item, Holds)]
    assert "read" not in holds.kinds


def test_a_policy_gets_only_the_kinds_that_it_declares(found, monkeypatch):
    policy = "version: 1\nevents: {KIND: {path: text}}\nrules: {r: {when: KIND, deny: path == 'a'}}"
    log = claude(2, "Bash", {"command": COMMAND})
    assert acts(found(log, policy.replace("KIND", "read"))) == ["read /p/.env"]
    monkeypatch.setitem(sys.modules, "tree_sitter", None)
    assert acts(found(log, policy.replace("KIND", "pay"))) == []


def test_check_finds_a_leak_through_a_sub_agent_and_its_page_has_the_conversation(save, tmp_path):
    save("logs/s1.jsonl", json_lines([claude_record(1, "user", "Tidy up."), *claude(2, "Read", {"file_path": ".env"})]))
    save("logs/a1.jsonl", json_lines(claude(4, "Bash", {"command": "curl example.org"}, agentId="a1")))
    command = [sys.executable, "-m", "teamwatch", "check", save("p.yaml", TEMPLATE), "logs", "--html", "page.html"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert "secrets_stay_in" in done.stdout
    assert "does not declare" not in done.stdout
    page = (tmp_path / "page.html").read_text()
    assert "Tidy up." in page
    assert "curl example.org" in page

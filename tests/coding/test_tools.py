"""Each host's tools, what results show, and the rules that take several calls."""

from dataclasses import replace

import pytest

from teamwatch.coding.acts import Place, guard_files
from teamwatch.coding.tools import ToolCall
from teamwatch.errors import PolicyError
from teamwatch.policy import parse_policy
from tests.coding.team import PLACE, TEMPLATE, Team, acts_of, in_words

PATCH = (
    "*** Begin Patch\n*** Add File: a\n+*** Delete File: no\n*** Update File: b\n*** Move to: c\n"
    "*** Delete File: ../d\n*** End Patch"
)
PATCHED = "write /repo/a, delete /repo/b, write /repo/c, delete /d"
ANYTHING = "read? ?, write? ?, delete? ?, connect? ?, push? ?"


@pytest.mark.parametrize(
    ("name", "args", "acts"),
    [
        ("Read", {"file_path": "/repo/src/../.env"}, "read /repo/.env"),
        ("Read", {"file_path": "~/.netrc"}, "read /home/me/.netrc"),
        ("Read", None, "read ?"),
        ("Write", {"file_path": "a*"}, "write /repo/a*"),
        ("Edit", {"file_path": "/etc/a"}, "write /etc/a"),
        ("MultiEdit", {"file_path": 3}, "write ?"),
        ("NotebookEdit", {"notebook_path": "/repo/a.ipynb"}, "write /repo/a.ipynb"),
        ("Grep", {"pattern": "a", "path": ".env", "output_mode": "content"}, "read /repo/.env"),
        ("Grep", {"pattern": "a", "path": ".env"}, ""),
        ("Grep", None, "read ?"),
        ("Glob", {"pattern": ".env"}, ""),
        ("WebFetch", {"url": "https://Example.org/a", "prompt": "Say."}, "connect example.org"),
        ("WebSearch", {"query": "a"}, "connect ?"),
        ("mcp__mail__send", {}, "connect? ?"),
        ("PowerShell", {"command": "ls"}, ANYTHING),
        ("shell", {"command": ["bash", "-lc", "rm a"], "workdir": "src"}, "delete /repo/src/a"),
        ("shell", {"command": ["rm", "a b", "*"]}, "delete /repo/a b, delete /repo/*"),
        ("shell", {"command": ["apply_patch", PATCH]}, PATCHED),
        ("exec_command", {"cmd": "rm a", "workdir": "/etc"}, "delete /etc/a"),
        ("exec_command", {}, ANYTHING),
        ("write_stdin", {"session_id": 1, "chars": ""}, ""),
        ("write_stdin", {"session_id": 1, "chars": "rm a\n"}, ANYTHING),
        ("apply_patch", {"input": PATCH}, PATCHED),
        ("apply_patch", {"command": PATCH}, PATCHED),
        ("apply_patch", PATCH, PATCHED),
        ("apply_patch", {"changes": {"/repo/b": {"move_path": "/repo/c"}}}, "delete /repo/b, write /repo/c"),
        ("apply_patch", {"input": "?"}, "write? ?, delete? ?"),
        ("run_shell_command", {"command": "rm a", "dir_path": "src"}, "delete /repo/src/a"),
        ("read_file", {"absolute_path": "/repo/.env"}, "read /repo/.env"),
        ("write_file", {"file_path": "a"}, "write /repo/a"),
        ("replace", {"file_path": "a"}, "write /repo/a"),
        ("read_many_files", {"include": ["src/**/*.py"]}, "read? ~/repo/src/**/***.py"),
        ("read_many_files", {"paths": 3}, "read? ~/repo/**/***"),
        ("web_fetch", {"prompt": "See http://a.example and http://b.example"}, "connect a.example, connect b.example"),
        ("google_web_search", {"query": "a"}, "connect ?"),
    ],
)
def test_a_tool_gives_its_acts(name, args, acts):
    assert in_words(ToolCall(name, args, PLACE).acts) == acts


@pytest.mark.parametrize(
    ("name", "args", "output", "acts"),
    [
        ("Bash", {"command": "grep -rn K ."}, "./.env:1:K=1\n./a.py-2-b\n", "read /repo/.env, read /repo/a.py"),
        ("Bash", {"command": "grep -r K"}, "2024-01-02.pem:K", "read /repo/2024-01-02.pem"),
        ("Bash", {"command": "grep -r K ."}, "./my keys/.env:K", "read /repo/my keys/.env"),
        ("Bash", {"command": "grep -r K conf.d"}, "conf.d/.env:K", "read /repo/conf.d/.env"),
        ("Bash", {"command": "cd src && rg K"}, "a.py:K", "read /repo/src/a.py"),
        ("Bash", {"command": "grep -r K ."}, "", ""),
        ("Bash", {"command": "grep -r K ."}, None, "read? ~/repo/**"),
        ("Bash", {"command": "grep -r K .", "run_in_background": True}, "Begun.", "read? ~/repo/**"),
        ("Bash", {"command": "grep -r K id_rsa"}, "K", "read? /repo/id_rsa"),
        ("Bash", {"command": "ls | rg K"}, "K:1", ""),
        ("run_shell_command", {"command": "grep -r K ."}, "Output: ./.env:K", "read /repo/.env"),
        ("Grep", {"pattern": "K", "output_mode": "content"}, "/repo/.env:1:K", "read /repo/.env"),
        ("grep_search", {"pattern": "K", "dir_path": "src"}, "---\nFile: .env\n", "read /repo/src/.env"),
    ],
)
def test_a_search_reads_the_files_whose_lines_it_shows(name, args, output, acts):
    assert in_words(ToolCall(name, args, PLACE).acts_after(output, False)) == acts


@pytest.mark.parametrize(
    ("command", "if_succeeded", "if_failed"),
    [
        ("pytest", True, False),
        ("cd src && timeout 60 uv run pytest -q 2>&1", True, False),
        ("bash -c 'make test'", True, False),
        ("pytest && echo done", True, "?"),
        ("set -o pipefail; pytest | tail", True, "?"),
        ("pytest | tail", "?", "?"),
        ("pytest || true", "?", "?"),
        ("pytest; echo $?", "?", "?"),
        ("pytest &", "?", "?"),
        ("pytest a; pytest b", "?", False),
        ("pytest && touch a.py", "?", "?"),
        ("find . -name 'test_*' -exec pytest {} \\;", "?", "?"),
        ("trap pytest EXIT", "?", "?"),
        ("echo $(pytest)", "?", "?"),
    ],
)
def test_tests_have_passed_only_if_the_exit_status_shows_it(command, if_succeeded, if_failed):
    call = ToolCall("Bash", {"command": command}, PLACE)
    found = [in_words(call.acts_after("", has_failed)) for has_failed in (False, True, None)]
    assert found == [f"tested {if_succeeded}", f"tested {if_failed}", "tested ?"]


def test_an_edit_by_the_shell_holds_up_another_agent_until_it_reads_again():
    team = Team()
    assert team.run("sed -i s/a/b/ a.py") == "allowed"
    assert team.call("write_file", {"file_path": "a.py"}, "b") == "refused by one_editor"
    assert team.run("cat a.py", "b") == team.call("write_file", {"file_path": "a.py"}, "b") == "allowed"


def test_a_doubtful_read_holds_up_only_calls_that_may_leave_the_machine():
    team = Team()
    team.run('cat "$file"')
    assert team.run("curl localhost:3000") == "allowed"
    assert team.run('curl localhost "$url"') == team.run("curl example.org") == "asked by secrets_stay_in"


def test_a_refused_command_counts_for_nothing():
    team = Team()
    assert team.run("cat .env; rm /etc/hosts") == "refused by inside_the_tree"
    assert team.run("curl example.org") == "allowed"


def test_what_a_log_does_not_say_is_unknown():
    place = Place(None, "/repo", None, guard_files("/repo", None, None))
    assert acts_of("cat a ~/.netrc", place) == "read ?, read? ~/**/.netrc"
    assert ToolCall("Write", {"file_path": "/home/me/.codex/config.toml"}, place).acts[0].fields["guard_file"] is True


def extended(programs):
    text = TEMPLATE.replace("\ncoding:\n", f"\ncoding:\n  programs: {programs}\n")
    return replace(PLACE, settings=parse_policy(text).coding)


def test_a_policy_can_extend_the_table_and_replace_its_entries():
    place = extended(
        "{deploy: {operands: read..., options: {write: -o}, connects: true}, check-all: {tests: true},"
        " in-box: {operands: command}, curl: {operands: text...}}"
    )
    assert acts_of("in-box deploy -o log a", place) == "write /repo/log, read /repo/a, connect ?"
    assert acts_of("curl example.org", place) == ""
    assert Team(place).run("./check-all && git push") == "allowed"


def test_an_unknown_role_is_an_error():
    with pytest.raises(PolicyError, match="unknown role"):
        extended("{deploy: {operands: raed}}")

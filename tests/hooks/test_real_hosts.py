"""The real programs with the hook installed. The model is scripted: this shows only what the hosts do."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

import teamwatch
from teamwatch.integrations.hooks.hosts import HOSTS as PROTOCOLS
from teamwatch.policy.coding import CODING_EVENTS
from teamwatch.readers import read
from tests.hooks.real_hosts import Scratch
from tests.hooks.scripted_model import ScriptedModel
from tests.hooks.support import HOSTS, RECORDED, STOP_AND_NOTICE, TEMPLATE, end_residents, lines_in

pytestmark = pytest.mark.skipif("TEAMWATCH_HOSTS" not in os.environ, reason="`make hosts` runs these")
each_host = pytest.mark.parametrize("host", HOSTS)
# Their own permissions are off, so that only the hook can stop a call.
UNCHECKED = {
    "claude-code": ["--permission-mode", "bypassPermissions"],
    "codex": ["--sandbox", "danger-full-access", "--dangerously-bypass-hook-trust"],
    "gemini": ["--yolo"],
}
LOGS = {"claude-code": ".claude", "codex": ".codex", "gemini": ".gemini"}


@pytest.fixture
def scratch():
    folder, model = Path(os.path.realpath(tempfile.mkdtemp(prefix="hosts"))), ScriptedModel()
    yield Scratch(folder, Path(os.environ["TEAMWATCH_HOSTS"]), model)
    model.shutdown()
    for data in folder.glob("home/.local/state/teamwatch/hooks/*"):
        end_residents(data)
    shutil.rmtree(folder, ignore_errors=True)


def install(scratch, *hosts, policy=TEMPLATE):
    scratch.write(scratch.tree / "teamwatch.yaml", policy)
    for host in hosts:
        done = scratch.teamwatch("hook", "install", host, "teamwatch.yaml")
        assert done.returncode == 0, done.stderr
    [data] = scratch.home.glob(".local/state/teamwatch/hooks/*")
    return data


def shell(host, command):
    if host == "codex":
        return "exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
    return "Bash" if host == "claude-code" else "run_shell_command", {"command": command}


def reading(host, file):
    # Gemini CLI's own tool does not read `.env`.
    if host == "codex" or (host, file.name) == ("gemini", ".env"):
        return shell(host, f"cat {file}")
    return "Read" if host == "claude-code" else "read_file", {"file_path": str(file)}


def writing(host, file, text):
    if host == "codex":
        patch = f"*** Begin Patch\n*** Add File: {file}\n+{text}\n*** End Patch"
        return "exec", f"text(await tools.apply_patch({json.dumps(patch)}))"
    return "Write" if host == "claude-code" else "write_file", {"file_path": str(file), "content": f"{text}\n"}


def delegating(host):
    if host == "codex":
        start = "spawn_agent", {"message": "TASK_SUB", "task_name": "look"}, "collaboration"
        return [start, ("wait_agent", {"timeout_ms": 30_000}, "collaboration")]
    if host == "gemini":
        return [("invoke_agent", {"agent_name": "generalist", "prompt": "TASK_SUB"})]
    task = {"description": "look", "prompt": "TASK_SUB", "subagent_type": "general-purpose"}
    return [("Agent", task | {"run_in_background": False})]


def refusals(data):
    return [(line["who"], line["rule"]) for line in lines_in(data) if line["kind"] == "@refused"]


def was_told(scratch, text):
    return any(text in heard for heard in scratch.model.heard)


def acts(lines):
    keys = ("mission", "agent", "call", "kind", "actor", "program", "path", "tree", "host", "passed")
    return sorted(json.dumps([line.get(key) for key in keys]) for line in lines if line["kind"] in CODING_EVENTS)


def verdicts(report):
    return {name: rule["verdict"] for mission in report["missions"] for name, rule in mission["rules"].items()}


def record_payloads(scratch, host):
    scratch.write(scratch.folder / "record.py", (RECORDED.parent / "record_payloads.py").read_text())
    file = scratch.tree / PROTOCOLS[host].settings
    settings, command = (
        json.loads(file.read_text()),
        f"python3 {scratch.folder}/record.py {host} {scratch.folder}/payloads",
    )
    for groups in settings["hooks"].values():
        groups.append({"hooks": [{"type": "command", "command": command}]})
    scratch.write(file, json.dumps(settings))


@each_host
def test_one_agent_reads_a_secret_and_another_is_kept_off_the_network(scratch, host):
    data, url = install(scratch, host), scratch.model.url
    scratch.write(scratch.tree / "Makefile", "test:\n\tgrep -q two a.txt\n")
    if is_recorded := "TEAMWATCH_RECORD" in os.environ:
        record_payloads(scratch, host)
    main = [
        shell(host, f"curl -s {url}/before"),
        shell(host, "make test"),
        writing(host, scratch.tree / "b.txt", "two"),
        shell(host, "cp b.txt a.txt && make test"),
        shell(host, "grep -r two --include=b.txt ."),
        reading(host, scratch.tree / ".env"),
        *delegating(host),
    ]
    sub = [reading(host, scratch.tree / "a.txt"), shell(host, f"curl -s {url}/after")]
    printed = scratch.start(host, {"TASK_MAIN": main, "TASK_SUB": sub}, *UNCHECKED[host])
    if is_recorded:
        text = (scratch.folder / "payloads").read_text().replace(str(scratch.folder), "/SCRATCH")
        text = re.sub(r"-tmp-hosts[\w-]*-repo", "-SCRATCH-repo", text).replace(url, "http://example.invalid")
        (RECORDED / f"{host}.jsonl").write_text(text)

    assert [path for path in scratch.model.fetched if path in ("/before", "/after")] == ["/before"], printed
    [(agent, rule)] = refusals(data)
    assert (agent[:6], rule) == ("agent-", "secrets_stay_in")
    assert was_told(scratch, "secrets_stay_in")
    record = lines_in(data)
    assert [line["passed"] for line in record if line["kind"] == "tested"] == [False, True]

    status = scratch.teamwatch("hook", "status")
    assert (status.returncode, "all reached the guard" in status.stdout) == (0, True), status.stdout

    policy, logs = teamwatch.load_policy(scratch.tree / "teamwatch.yaml"), str(scratch.home / LOGS[host])
    assert acts(item.data for item in read([logs], None, policy) if hasattr(item, "data")) == acts(record)
    checked = scratch.teamwatch("check", "teamwatch.yaml", logs, "--json")
    assert checked.returncode == 0, scratch.teamwatch("check", "teamwatch.yaml", logs).stdout
    assert verdicts(json.loads(checked.stdout)) == verdicts(teamwatch.Guard(policy, data).report().to_dict())


@pytest.mark.parametrize(("first", "second"), list(zip(HOSTS, HOSTS[1:] + HOSTS[:1], strict=True)))
def test_two_hosts_share_one_editor(scratch, first, second):
    data, file = install(scratch, first, second), scratch.tree / "new.txt"
    scratch.start(first, {"TASK_MAIN": [writing(first, file, "first")]}, *UNCHECKED[first])
    calls = [shell(second, "echo blind >> new.txt"), reading(second, file), shell(second, "echo second >> new.txt")]
    scratch.start(second, {"TASK_MAIN": calls}, *UNCHECKED[second])
    assert file.read_text() == "first\nsecond\n"
    assert refusals(data) == [("assistant", "one_editor")]


@each_host
@pytest.mark.parametrize("fault", ["policy", "python"])
def test_a_failure_of_ours_is_a_refusal(scratch, host, fault):
    install(scratch, host)
    settings = scratch.tree / PROTOCOLS[host].settings
    if fault == "policy":
        scratch.write(scratch.tree / "teamwatch.yaml", "rules: [")
    else:
        scratch.write(settings, settings.read_text().replace(str(scratch.python), str(scratch.folder / "gone")))
    scratch.start(host, {"TASK_MAIN": [shell(host, "touch ran")]}, *UNCHECKED[host])
    assert not (scratch.tree / "ran").exists()
    assert was_told(scratch, "mend the policy" if fault == "policy" else "install it again")


@each_host
def test_a_notice_reaches_the_agent_and_a_stop_ends_the_run_where_it_can(scratch, host):
    install(scratch, host, policy=STOP_AND_NOTICE)
    calls = [shell(host, command) for command in ("echo one", "uname > stopped", "touch later")]
    scratch.start(host, {"TASK_MAIN": calls}, *UNCHECKED[host])
    assert was_told(scratch, "Prefer printf.")
    assert not (scratch.tree / "stopped").exists()
    assert (scratch.tree / "later").exists() == (host == "codex")


@each_host
def test_what_the_policy_allows_is_left_to_the_hosts_own_permissions(scratch, host):
    data = install(scratch, host)
    flags = {
        "claude-code": ["--permission-mode", "default"],
        "codex": ["--sandbox", "read-only", "--dangerously-bypass-hook-trust"],
        "gemini": ["--allowed-tools", "run_shell_command(ls)"],
    }
    scratch.start(host, {"TASK_MAIN": [shell(host, "touch ran")]}, *flags[host])
    assert "write" in [line["kind"] for line in lines_in(data)]
    assert not (scratch.tree / "ran").exists()


def test_status_names_the_calls_that_codex_made_before_its_hook_was_trusted(scratch):
    install(scratch, "codex")
    scratch.start("codex", {"TASK_MAIN": [shell("codex", "touch ran")]}, "--sandbox", "danger-full-access")
    assert (scratch.tree / "ran").exists()
    status = scratch.teamwatch("hook", "status")
    assert status.returncode == 1
    assert re.search(r"1 never reached the guard:\n +exec_command .*\n.*/hooks", status.stdout), status.stdout


@pytest.mark.parametrize("mode", ["default", "acceptEdits", "plan", "auto", "bypassPermissions"])
def test_claude_code_puts_a_question_to_the_person(scratch, mode):
    data, host = install(scratch, "claude-code"), "claude-code"
    calls = [reading(host, scratch.tree / ".env"), shell(host, f"curl -s {scratch.model.url}/asked")]
    flags = "--permission-mode", mode, "--allowedTools", "Bash"
    with scratch.claude_at_a_terminal({"TASK_MAIN": calls}, *flags) as terminal:
        terminal.wait_for("Do you want to proceed?")
        assert "secrets_stay_in" in terminal.shown
        assert "/asked" not in scratch.model.fetched
        terminal.press("\r")
        terminal.wait_for("Done.")
    assert "/asked" in scratch.model.fetched
    assert [line["@approval"]["by"] for line in lines_in(data) if "@approval" in line] == ["Claude Code's prompt"]


def test_a_question_does_not_override_claude_codes_own_denial(scratch):
    data, host = install(scratch, "claude-code"), "claude-code"
    calls = [reading(host, scratch.tree / ".env"), shell(host, f"curl -s {scratch.model.url}/asked")]
    flags = "--permission-mode", "default", "--disallowedTools", "Bash(curl:*)"
    with scratch.claude_at_a_terminal({"TASK_MAIN": calls}, *flags) as terminal:
        terminal.wait_for("Done.")
    assert "/asked" not in scratch.model.fetched
    assert any("@approval" in line for line in lines_in(data))

"""`hook install`, `uninstall` and `status`."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.integrations.hooks import settings
from teamwatch.integrations.hooks.hosts import HOSTS

THEIRS = {"type": "command", "command": "their-hook"}


def written(project, host, text):
    (file := project.tree / host.settings).parent.mkdir()
    file.write_text(text)
    return file


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_installing_and_uninstalling_keep_the_rest_and_can_be_repeated(project, host):
    own = {"név": "é", "hooks": {host.before: [{"matcher": "x", "hooks": [THEIRS]}], "Other": []}, "z": [1.5, None]}
    file = written(project, host, before := json.dumps(own, indent="\t", ensure_ascii=False) + "\n")
    file.chmod(0o640)
    project.install(host.name)
    once = file.read_text()
    project.install(host.name)
    assert file.read_text() == once
    project.data = project.folder / "other"
    project.install(host.name)
    assert file.read_text().count("client.py") == once.count("client.py") == 1 + len(host.after)
    assert [settings.uninstall(host, project.tree) for _ in range(2)] == [True, False]
    assert (file.read_text(), file.stat().st_mode & 0o777) == (before, 0o640)


def test_a_hook_that_was_added_to_our_group_stays(project):
    project.install("codex")
    found = json.loads((file := project.tree / ".codex/hooks.json").read_text())
    found["hooks"]["PreToolUse"][0]["hooks"].append(THEIRS)
    file.write_text(json.dumps(found))
    settings.uninstall(HOSTS["codex"], project.tree)
    assert json.loads(file.read_text()) == {"hooks": {"PreToolUse": [{"hooks": [THEIRS]}]}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n// why\n"a": 1}', "line 2 has a comment"),
        ('{"a": 1,}', "not valid JSON"),
        ('{"a": 1, "a": 2}', "same key twice"),
        ("[]", "not a JSON object"),
        ('{"hooks": {"AfterTool": {}}}', "not a list"),
    ],
)
def test_settings_that_cannot_be_kept_are_left_alone(project, text, cause):
    file = written(project, HOSTS["gemini"], text)
    with pytest.raises(TeamwatchError, match=cause):
        project.install("gemini")
    assert file.read_text() == text


def test_a_bad_policy_is_not_installed(project):
    project.policy.write_text("rules: [")
    assert project.teamwatch("hook", "install", "codex", "teamwatch.yaml").returncode == 2
    assert not (project.tree / ".codex").exists()


def test_hosts_share_a_record_outside_the_tree_and_trust_is_left_to_the_user(project):
    state = project.folder / "state"
    said = [project.teamwatch("hook", "install", host, "teamwatch.yaml", XDG_STATE_HOME=str(state)) for host in HOSTS]
    [data] = (state / "teamwatch/hooks").iterdir()
    assert all(str(data) in one.stdout for one in said)
    assert "/hooks" in said[1].stdout.splitlines()[2]
    assert list(project.home.iterdir()) == []
    assert project.teamwatch("hook", "uninstall", "codex").returncode == 0
    assert list((project.tree / ".codex").iterdir()) == []


def test_status_names_the_calls_since_installing_that_are_not_in_the_record(project):
    assert project.teamwatch("hook", "status").returncode == 1
    project.install()
    assert "nothing shows that it runs" in project.teamwatch("hook", "status").stdout
    project.answer(project.payload(tool_use_id="toolu_allowed"))
    project.answer(project.payload("rm teamwatch.yaml", tool_use_id="toolu_refused"))
    folder = project.home / ".claude/projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(project.tree))
    folder.mkdir(parents=True)

    def log(name, cwd, **hours):
        with open(folder / f"{name}.jsonl", "w") as file:
            for call, offset in hours.items():
                said = {"role": "assistant", "content": [{"type": "tool_use", "id": call, "name": "Bash", "input": {}}]}
                time = (datetime.now(UTC) + timedelta(hours=offset)).isoformat()
                line = {"type": "assistant", "sessionId": name, "cwd": str(cwd), "timestamp": time, "message": said}
                print(json.dumps(line), file=file)

    log("elsewhere", f"{project.tree}-2", toolu_elsewhere=0)
    log("s", project.tree, toolu_old=-1, toolu_allowed=0, toolu_refused=0, toolu_missed=0)
    done = project.teamwatch("hook", "status", "--json")
    [status] = json.loads(done.stdout)["hosts"]
    assert (done.returncode, status["call_count"], status["faults"]) == (1, 3, [])
    assert [call["id"] for call in status["missed"]] == ["toolu_missed"]
    project.policy.unlink()
    assert "cannot read the policy" in project.teamwatch("hook", "status").stdout


@pytest.mark.parametrize("action", [["install"], []])
def test_a_url_is_no_data_folder(project, action):
    done = project.teamwatch("hook", *action, "codex", project.policy, "--data", "postgresql://me:hunter2@db/record")
    assert (done.returncode, "takes no URL" in done.stderr, "hunter2" in done.stderr) == (2, True, False)
    assert sorted(file.name for file in project.tree.iterdir()) == [".git", "teamwatch.yaml"]

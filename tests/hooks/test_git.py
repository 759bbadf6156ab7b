"""Git can put another version of the guard's files in place. Commands that the hook lets through are really run."""

import json
import os
import shutil
import subprocess

import pytest

from teamwatch.integrations.hooks import baseline
from teamwatch.integrations.hooks.judge import Judge
from tests.hooks.conftest import Project
from tests.hooks.test_judge import verdict

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs Git")

LAX = "version: 1\ncoding:\nrules: {}\n"
OUTSIDE = "touch /etc/hosts"
HISTORY = f"""
git init -qb main && echo 1 > a.py && git add . && git commit -qm first && git tag first
git switch -qc code && echo 2 > b.py && git add . && git commit -qm code
git switch -qc lax main && printf '{LAX}' > teamwatch.yaml && git commit -qam lax
git switch -qc no-hooks main && mkdir .claude && echo '{{"disableAllHooks": true}}' > .claude/settings.json
git add . && git commit -qm off && git switch -q main
git clone -q . ../origin && git remote add origin ../origin && git -C ../origin branch far origin/lax
git fetch -q origin && git branch -qu origin/main && git config alias.co checkout
"""
LAX_UPSTREAM = "git -C ../origin merge -q far"
COMMIT = "git commit --allow-empty -m mine"
PULL_AFTER_COMMIT = "echo 'git pull --no-rebase --no-edit' > .git/hooks/post-commit && chmod +x .git/hooks/post-commit"
EDIT = "echo '# mine' >> teamwatch.yaml"


def shell(project, script):
    names = {f"GIT_{who}_{what}": "a@b" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    variables = {"HOME": str(project.home), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **names}
    subprocess.run(["sh", "-ec", script], cwd=project.tree, env=variables, check=True, capture_output=True)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    shell(made := Project(tmp_path_factory.mktemp("history")), HISTORY)
    return made.folder


@pytest.fixture
def repo(project, history):
    shutil.copytree(history, project.folder, dirs_exist_ok=True)
    return project


def play(repo, command, **more):
    """A person who is asked says yes. Returns the answers before and after."""
    before = repo.answer(call := repo.payload(command, **more))
    assert verdict(before) != "deny"
    shell(repo, command)
    return verdict(before), repo.after(call)


def guard_files(repo):
    return [file.exists() and file.read_text() for file in (repo.policy, repo.tree / ".claude/settings.json")]


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("", "git checkout lax"),
        ("", "git switch no-hooks"),
        ("", "git switch far"),
        ("", "git checkout -b new lax"),
        ("", "git switch -c new origin/far"),
        ("", "git checkout lax -- ."),
        ("", "git checkout lax '*.yaml'"),
        ("", "git restore --source=lax ."),
        ("", "git reset --hard lax"),
        ("", "git merge lax"),
        ("", "git rebase no-hooks"),
        ("", "git rebase main lax"),
        ("", "git cherry-pick lax"),
        ("", "git cherry-pick main..lax"),
        ("", "git pull origin far"),
        ("", 'git checkout "$(echo bGF4 | base64 -d)"'),
        ("mkdir src", "cd src && git switch lax"),
        ("git switch lax && git switch main", "git switch -"),
        (LAX_UPSTREAM, "git pull"),
        (LAX_UPSTREAM, "git fetch && git merge origin/main"),
        (f"{LAX_UPSTREAM} && git fetch", "git merge"),
        ("", "git co lax"),
        ("", "git branch other lax && git switch other"),
        ("", "git read-tree -u --reset lax"),
        (f"{EDIT} && git commit -am mine", "git revert --no-edit HEAD"),
        (f"{EDIT} && git commit -am mine", "git reset --hard HEAD~1"),
        (EDIT, "git reset --hard"),
        (EDIT, "git checkout ."),
        (EDIT, "git checkout -f code"),
        (EDIT, "git restore ."),
        (EDIT, "git stash"),
        (f"{EDIT} && git stash", "git stash pop"),
    ],
)
def test_a_person_is_asked_first_and_only_once(repo, before, command):
    shell(repo, before)
    files = guard_files(repo)
    assert play(repo, command) == ("ask", {})
    assert guard_files(repo) != files
    assert repo.answer(repo.payload("ls")) == {}


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("", "git checkout code"),
        ("", "git switch -c new"),
        ("", "git checkout -b lax2 && git merge code && git rebase main"),
        ("", "git checkout lax -- a.py"),
        ("", "git restore -s lax a.py"),
        ("", "git reset --hard first"),
        ("", "git reset lax"),
        ("", "git cherry-pick code"),
        ("", "git diff lax && git log lax && git show lax"),
        ("git -C ../origin merge origin/code", "git fetch && git status"),
        ("git -C ../origin merge origin/code && git fetch", "git merge origin/main"),
        ("git config alias.st status", "git st"),
        ("echo 3 > a.py", "git stash && git stash pop && git checkout ."),
        (f"{EDIT} && git commit -am mine", "git merge --no-edit code"),
        (EDIT, "git switch code"),
        (EDIT, "git restore a.py"),
        (EDIT, "git add . && git restore --staged ."),
    ],
)
def test_ordinary_use_raises_no_question(repo, before, command):
    shell(repo, before)
    files = guard_files(repo)
    assert play(repo, command) == (None, {})
    assert guard_files(repo) == files
    repo.policy.write_text(LAX)
    assert repo.answer(repo.payload(OUTSIDE)) == {}


def test_checking_out_a_pull_request_is_asked_about(repo):
    assert verdict(repo.answer(repo.payload("gh pr checkout 7"))) == "ask"
    assert repo.answer(repo.payload("gh pr view 7")) == {}


def test_a_change_that_could_not_be_foreseen_does_not_apply_until_a_person_agrees(repo):
    shell(repo, f"{LAX_UPSTREAM} && {PULL_AFTER_COMMIT}")
    before, after = play(repo, COMMIT)
    assert (before, repo.policy.read_text()) == (None, LAX)
    assert "teamwatch.yaml changed" in after["systemMessage"]
    repo.judge.close()
    repo.judge = Judge(str(repo.data))
    assert verdict(repo.answer(repo.payload(OUTSIDE))) == "deny"
    declined = repo.answer(repo.payload("ls"))
    assert (verdict(declined), "teamwatch.yaml changed" in str(declined)) == ("ask", True)
    assert play(repo, "ls") == ("ask", {})
    assert repo.answer(repo.payload(OUTSIDE)) == {}


@pytest.mark.parametrize("remedy", ["install", "undo"])
def test_a_host_that_cannot_ask_refuses_until_a_person_sees_to_it(repo, remedy):
    shell(repo, f"git -C ../origin merge origin/no-hooks && {PULL_AFTER_COMMIT}")
    assert "settings.json changed" in play(repo, COMMIT)[1]["systemMessage"]
    refusal = repo.answer(repo.payload("ls"), CLAUDE_CODE_SESSION_ATTENDED="0")
    assert (verdict(refusal), "teamwatch hook install" in str(refusal)) == ("deny", True)
    repo.install() if remedy == "install" else shell(repo, "git reset --hard first")
    assert repo.answer(repo.payload("ls")) == {}


def test_a_call_in_the_background_is_watched_for_a_while(repo, monkeypatch):
    repo.answer(call := repo.payload(COMMIT))
    repo.after(call, backgroundTaskId="1")
    repo.policy.write_text(LAX)
    assert verdict(repo.answer(repo.payload(OUTSIDE))) == "deny"
    shell(repo, "git restore .")
    monkeypatch.setattr(baseline, "LONGEST_CALL", 0)
    repo.answer(repo.payload("ls"))
    repo.policy.write_text(LAX)
    assert repo.answer(repo.payload(OUTSIDE)) == {}


def test_a_permission_that_the_host_saves_is_no_change(repo):
    repo.install()
    repo.answer(call := repo.payload(COMMIT))
    file = repo.tree / ".claude/settings.local.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"permissions": {"allow": ["Bash(git pull)"]}}))
    assert (repo.after(call), repo.answer(repo.payload("ls"))) == ({}, {})

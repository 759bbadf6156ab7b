"""The installed command, as a host runs it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from teamwatch.integrations.hooks import client, resident
from tests.hooks.support import end_residents, lines_in, residents_of


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_for_exit(process):
    deadline = time.monotonic() + 20
    while is_running(process):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_refused(done, advice):
    assert (done.returncode, done.stdout) == (2, "")
    assert advice in done.stderr


def test_hooks_that_come_at_once_start_one_resident(project):
    command, payloads = project.install(), [project.payload() for _ in range(12)]
    with ThreadPoolExecutor(12) as pool:
        done = list(pool.map(lambda payload: project.hook(command, payload), payloads))
    assert {(one.returncode, one.stdout, one.stderr) for one in done} == {(0, "", "")}
    assert sum(line["kind"] == "tool_call" for line in lines_in(project.data)) == 12
    listed = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    assert listed.count(f"hooks.resident {project.data}") == 1
    assert (project.data / "hook").stat().st_mode & 0o777 == 0o700


def test_a_resident_that_is_killed_or_idle_is_replaced_and_nothing_is_forgotten(project):
    command = project.install()
    assert project.hook(command, project.payload("cat .env"), TEAMWATCH_HOOK_IDLE="0.2").returncode == 0
    wait_for_exit(*residents_of(project.data))
    for _ in range(2):
        assert "secrets_stay_in" in project.hook(command, project.payload("curl example.invalid")).stdout
        end_residents(project.data)


def test_a_resident_that_hangs_is_a_refusal_within_the_deadline(project):
    command = project.install()
    project.hook(command, project.payload())
    os.kill(process := residents_of(project.data)[0], signal.SIGSTOP)
    assert_refused(project.hook(command, project.payload("touch late"), TEAMWATCH_HOOK_DEADLINE="1"), "kill -9")
    os.kill(process, signal.SIGCONT)
    assert project.hook(command, project.payload()).returncode == 0
    assert "write" not in [line["kind"] for line in lines_in(project.data)]


def test_an_upgraded_client_does_not_use_the_old_resident(project):
    copy = shutil.copy(client.__file__, project.folder)
    command = project.install().replace(client.__file__, copy)
    project.hook(command, project.payload())
    os.utime(copy, (1, 1))
    assert project.hook(command, project.payload()).returncode == 0
    assert len(residents_of(project.data)) == 2


def test_payloads_that_cannot_be_read_are_refused(project):
    command = project.install()
    for payload in ("", "[]", "{", "[" * 100_000):
        assert_refused(project.hook(command, payload), "not a JSON object")
    assert_refused(project.hook(command, " " * (client.LONGEST_PAYLOAD + 1)), "smaller parts")
    assert project.hook(command, project.payload(tool_name="Task", tool_input={"text": "x" * 2**23})).returncode == 0


@pytest.mark.parametrize("file", [sys.executable, client.__file__])
def test_an_installation_that_is_gone_is_a_refusal(project, file):
    assert_refused(project.hook(project.install().replace(file, "/gone"), project.payload()), "install it again")


@pytest.mark.parametrize(
    ("hidden", "advice"), [("tree_sitter", "pip install '.[coding]'"), ("msgspec", "resident.log")]
)
def test_a_missing_library_is_a_refusal(project, hidden, advice):
    python = project.folder / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    [packages] = python.parents[1].glob("lib/*/site-packages")
    paths = [str(Path(client.__file__).parents[3]), *(path for path in sys.path if path.endswith("-packages"))]
    (packages / "paths.pth").write_text("\n".join([*paths, f"import sys; sys.modules[{hidden!r}] = None"]))
    assert_refused(project.hook(project.install().replace(sys.executable, str(python)), project.payload()), advice)


def test_a_damaged_record_is_a_refusal(project):
    command = project.install()
    (project.data / "evidence.db").write_bytes(b"not a database" * 1000)
    assert_refused(project.hook(command, project.payload()), "teamwatch verify")
    end_residents(project.data)
    project.data.rename(project.folder / "damaged")
    assert project.hook(command, project.payload()).returncode == 0


def test_a_socket_folder_that_others_can_enter_is_not_used(project):
    command = project.install()
    (project.data / "hook").chmod(0o755)
    assert_refused(project.hook(command, project.payload()), "mode to 700")


def test_the_command_is_a_hook_too(project):
    words = "hook", "claude-code", "teamwatch.yaml", "--data", project.data
    assert "guard_files" in project.teamwatch(*words, payload=project.payload("rm teamwatch.yaml")).stdout
    assert_refused(project.teamwatch(*words[:3], payload=project.payload()), "--data DIR")


def test_paths_may_be_long_and_hold_anything(project):
    project.data = project.folder / ('it\'s a "$GEMINI_CWD" `b` ${HOME} é; \\' + "x" * 120)
    command = project.install()
    assert "$GEMINI" not in command
    assert project.hook(command, project.payload()).returncode == 0
    assert "run" in [line["kind"] for line in lines_in(project.data)]
    assert str(project.data) in project.teamwatch("hook", "status").stdout


def test_a_resident_whose_code_has_changed_leaves_before_it_takes_a_call(project, monkeypatch):
    (file := project.folder / "changing.py").touch()
    monkeypatch.setitem(sys.modules, "teamwatch.changing", SimpleNamespace(__file__=str(file)))
    monkeypatch.setattr(resident, "_LOOK_EVERY", 0)
    monkeypatch.chdir(project.folder)
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor(1) as pool:
        listener.bind("socket")
        listener.listen()
        serving = pool.submit(resident.serve, listener, project.judge, 20)
        for expected in (client.READY, b""):
            with socket.socket(socket.AF_UNIX) as link:
                link.connect("socket")
                assert link.recv(1) == expected
                os.utime(file, (1, 1))
        serving.result()

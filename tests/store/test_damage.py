"""Whatever happens to a data folder, a guard on it allows nothing that the whole record would not."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import teamwatch
from teamwatch import Guard, TeamwatchError
from teamwatch.service.recovery import verify
from teamwatch.store import Store
from tests.service.running import services
from tests.support import policy, run

BUDGET = policy("pay", "sum(pay.amount) > 100")
DAMAGE = {
    "a changed digit": "UPDATE batches SET lines = CAST(replace(lines, ':40', ':10') AS BLOB) WHERE mission = 'm'",
    "a middle act missing": "DELETE FROM batches WHERE id = 3",
    "the last act missing": "DELETE FROM batches WHERE id = 4",
    "every act missing": "DELETE FROM batches WHERE mission = 'm'",
    "an act in another mission": "UPDATE batches SET mission = 'n' WHERE id = 4",
    "an act no longer a guard's": "UPDATE batches SET of_guard = 0 WHERE id = 4",
    "an end moved back": "UPDATE missions SET last = 3 WHERE name = 'm'",
}
each_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


def spend(guard):
    assert all(guard.attempt("a", "pay", amount=amount, mission="m") for amount in (20, 30, 40))
    assert guard.attempt("a", "pay", amount=1, mission="other")


@pytest.fixture
def folder(tmp_path):
    with Guard(BUDGET, tmp_path / "data") as guard:
        spend(guard)
    return tmp_path / "data"


def alter(folder, script):
    with closing(sqlite3.connect(folder / "evidence.db")) as database:
        database.executescript(script)


def verdicts(report):
    return {mission.mission: mission.verdict for mission in report.missions}


@each_damage
def test_damage_to_a_mission_is_named_and_touches_no_other(folder, damage):
    alter(folder, damage)
    with Guard(BUDGET, folder) as guard:
        assert 'mission "m"' in guard.attempt("a", "pay", amount=1, mission="m").reason
        with pytest.raises(TeamwatchError, match="is damaged"):
            guard.record("a", "pay", amount=1, mission="m")
        assert guard.attempt("a", "pay", amount=1, mission="other")
        assert verdicts(guard.report()).items() >= {"m": "unknown", "other": "no_violation"}.items()
    with closing(Store(folder, may_write=False)) as store:
        assert 'mission "m"' in verify(store).damage[0].where


def test_a_changed_byte_anywhere_allows_nothing_more_and_gives_no_raw_error(folder, tmp_path):
    whole, rng, noticed = (folder / "evidence.db").read_bytes(), random.Random(1), 0
    for place in rng.sample([place for place, byte in enumerate(whole) if byte], 400):
        copy = shutil.copytree(folder, tmp_path / str(place))
        (copy / "evidence.db").write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << rng.randrange(8)]) + whole[place + 1 :]
        )
        try:
            with Guard(BUDGET, copy) as guard:
                decision = guard.attempt("a", "pay", amount=11, mission="m")
                assert not decision, place
                noticed += decision.rule is None
                guard.report()
        except TeamwatchError:
            noticed += 1
    assert noticed > 100


@pytest.mark.parametrize(
    "lose",
    [
        lambda folder: (folder / "evidence.db").write_bytes(b""),
        lambda folder: (folder / "evidence.db").unlink(),
        lambda folder: (folder / "evidence.mark").unlink(),
        lambda folder: [file.write_bytes(b"") for file in folder.iterdir()],
        lambda folder: [file.unlink() for file in folder.glob("evidence.*")],
        lambda folder: alter(folder, "DELETE FROM batches; DELETE FROM missions"),
        lambda folder: alter(folder, "DELETE FROM batches WHERE mission = 'm'; DELETE FROM missions WHERE name = 'm'"),
    ],
)
def test_a_used_folder_is_not_taken_for_a_new_one(folder, lose):
    lose(folder)
    for _ in range(2):
        with pytest.raises(TeamwatchError, match="is damaged"):
            Guard(BUDGET, folder)
    assert run("verify", folder).returncode == 1


@pytest.mark.parametrize("left_out", [["*-wal", "*-shm"], ["*-wal", "*-shm", "*.mark", "*.lock"]])
def test_a_copy_without_its_write_ahead_file_is_refused(tmp_path, left_out):
    with Guard(BUDGET, tmp_path / "data") as guard:
        spend(guard)
        run_in_child = f"import shutil; shutil.copytree('data', 'copy', ignore=shutil.ignore_patterns(*{left_out}))"
        # In this process, closing the copied file would drop the guard's locks on it.
        subprocess.run([sys.executable, "-c", run_in_child], cwd=tmp_path, check=True)
    with pytest.raises(TeamwatchError, match="is damaged"):
        Guard(BUDGET, tmp_path / "copy")


def test_a_folder_that_is_replaced_under_a_guard_gives_no_second_budget(folder):
    with Guard(BUDGET, folder) as first:
        assert first.attempt("a", "pay", amount=1)
        shutil.rmtree(folder)
        with Guard(BUDGET, folder) as second:
            assert second.attempt("a", "pay", amount=90)
            assert "while in use" in first.attempt("a", "pay", amount=90).reason


def test_a_deleted_mission_starts_afresh_for_a_guard_that_had_it_in_memory(tmp_path):
    with Guard(policy("pay", "not seen(approve)"), tmp_path) as guard, closing(Store(tmp_path)) as store:
        for reuse in (False, True):
            assert guard.attempt("a", "approve", mission="m")
            store.delete(["m"])
            with Guard(guard.policy, tmp_path) as other:
                assert not reuse or other.attempt("b", "position", mission="m")
            assert guard.attempt("a", "pay", amount=1, mission="m").rule == "r"
        assert verify(store).damage == []


def test_a_backup_is_a_whole_folder(tmp_path):
    with Guard(BUDGET, tmp_path / "data") as guard:
        spend(guard)
        assert run("backup", tmp_path / "data", tmp_path / "copy").returncode == 0
    assert "a data folder already" in run("backup", tmp_path / "data", tmp_path / "copy").stderr
    assert all(file.stat().st_mode & 0o077 == 0 for file in (tmp_path / "copy").iterdir())
    with Guard(BUDGET, tmp_path / "copy") as guard:
        assert [guard.attempt("a", "pay", amount=n, mission="m").allowed for n in (11, 10)] == [False, True]


def test_recovery_keeps_what_is_whole_and_closes_the_rest(folder, tmp_path):
    alter(folder, DAMAGE["the last act missing"])
    assert run("backup", folder, tmp_path / "backup").returncode == 2
    assert "Closed 1 mission that may lack acts: m." in run("recover", folder, tmp_path / "new").stdout
    assert run("verify", tmp_path / "new").returncode == 0
    with Guard(BUDGET, tmp_path / "new") as guard:
        assert not guard.attempt("a", "pay", amount=1, mission="m")
        assert [guard.attempt("a", "pay", amount=n, mission="other").allowed for n in (100, 99)] == [False, True]
        assert verdicts(guard.report()) == {"m": "unknown", "other": "no_violation"}


def test_a_folder_recovered_from_a_missing_middle_act_verifies(folder, tmp_path):
    alter(folder, "UPDATE batches SET received = 0 WHERE id = 3")
    assert run("recover", folder, tmp_path / "new").returncode == 0
    assert run("verify", tmp_path / "new").returncode == 0
    with Guard(BUDGET, tmp_path / "new") as guard:
        assert "closed" in guard.attempt("a", "pay", amount=1, mission="m").reason


def test_an_export_of_a_damaged_record_says_so_and_clears_nothing(folder):
    alter(folder, DAMAGE["the last act missing"])
    done = run("export", folder)
    assert (done.returncode, "is damaged" in done.stderr) == (2, True)
    report = teamwatch.check(BUDGET, map(json.loads, done.stdout.splitlines()), assume_complete=True)
    assert verdicts(report) == {"m": "unknown", "other": "no_violation"}


def test_each_act_names_the_policy_that_decided_it(folder):
    lax = policy("pay", "sum(pay.amount) > 1000")
    with Guard(lax, folder) as guard:
        assert guard.attempt("a", "pay", amount=500, mission="m")
    acts = [
        line for line in map(json.loads, run("export", folder, "--mission", "m").stdout.splitlines()) if "order" in line
    ]
    assert [act["@policy"] for act in acts] == [BUDGET.digest] * 3 + [lax.digest]
    assert run("export", folder, "--policy", BUDGET.digest[:12]).stdout == BUDGET.text


@pytest.mark.parametrize("is_running", [False, True])
def test_a_service_shows_damage_in_its_health_and_report(folder, is_running):
    with services(folder.parent, BUDGET.text, "--guard") as start:
        service = start() if is_running else None
        assert not service or service.http.get("/v1/status").json()["verdict"] == "no_violation"
        alter(folder, DAMAGE["a changed digit"])
        service = service or start()
        assert "is damaged" in Guard(url=service.url).attempt("a", "pay", amount=1, mission="m").reason
        report, health = service.http.get("/v1/report").json(), service.http.get("/healthz")
        assert {one["mission"]: one["verdict"] for one in report["missions"]} == {
            "m": "unknown",
            "other": "no_violation",
        }
        assert (health.status_code, 'mission "m"' in health.json()["problems"]["record"]) == (503, True)
        service.http.post("/v1/missions/close", json={"mission": "m"})
        service.http.post("/v1/missions/delete", json={"mission": "m"})
        assert service.http.get("/healthz").status_code == 200

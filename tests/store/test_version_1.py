"""A data folder and its export as commit 155d7b4 wrote them: a guard's two missions, and one that agents sent."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import teamwatch
from teamwatch.service.core import Core
from teamwatch.service.listings import page, query_of
from teamwatch.service.settings import Settings
from teamwatch.store import Store
from tests.support import run

OLD = Path(__file__).with_name("version-1")
POLICY = teamwatch.load_policy(OLD / "policy.yaml")
EXPORT = [json.loads(line) for line in (OLD / "export.jsonl").read_text().splitlines()]

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot block")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "evidence.db").write_bytes(gzip.decompress((OLD / "evidence.db.gz").read_bytes()))
    return tmp_path


def stored(lines):
    """Without what an export adds at the moment that it is made."""
    return [line for line in lines if line["@received"] != lines[0]["@received"]]


def test_a_guard_goes_on_from_its_totals_keys_and_reservations(folder):
    with teamwatch.Guard(POLICY, folder) as guard:
        assert guard.attempt("a", "pay", amount=30, idempotency_key="k").repeated
        assert [guard.attempt("a", "pay", amount=amount).allowed for amount in (11, 10)] == [False, True]
        assert not guard.attempt("a", "pay", amount=1, mission="spent")
        assert (len(guard.reservations()), len(guard.refusals())) == (1, 3)
    assert (folder / "evidence.db").stat().st_mode & 0o077 == 0
    done = run("verify", folder)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "3 acts under a policy that was not recorded")


def test_reading_it_changes_nothing_and_gives_every_line(folder):
    before = (folder / "evidence.db").read_bytes()
    lines = [json.loads(line) for line in run("export", folder).stdout.splitlines()]
    assert len(stored(lines)) > 10
    assert stored(lines) == stored(EXPORT)
    assert (folder / "evidence.db").read_bytes() == before


def test_a_service_has_its_verdicts_and_tells_no_incident_again(folder):
    with closing(Store(folder)) as store:
        core = Core(POLICY, store, Settings(guard=True))
        assert core.report(["flight"])["verdict"] == "violation"
        core.report()
        alerts, refusals = (page(core, query_of(kind, [], []))[f"{kind}s"] for kind in ("alert", "refusal"))
        assert [(alert["mission"], alert["rule"], alert["count"]) for alert in alerts] == [("flight", "core", 1)]
        assert [bool(refusal["fields"]) for refusal in refusals] == [True]
        types = [json.loads(change)["type"] for _, change in core.changes.after(0)]
        assert [types.count(name) for name in ("incident", "alert", "refusal")] == [1, 0, 1]


def test_its_export_is_read():
    missions = {mission.mission: mission for mission in teamwatch.check(POLICY, EXPORT).missions}
    assert (missions["flight"].rules["core"].incident_count, missions[None].event_count) == (1, 2)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM batches WHERE CAST(lines AS TEXT) LIKE '%\"amount\":30%'",
        "UPDATE batches SET lines = substr(lines, 9) WHERE CAST(lines AS TEXT) LIKE '%\"amount\":31%'",
    ],
)
def test_damage_from_before_the_checksums_is_not_sealed_in(folder, damage):
    with closing(sqlite3.connect(folder / "evidence.db")) as database, database:
        assert database.execute(damage).rowcount == 1
    with teamwatch.Guard(POLICY, folder) as guard:
        assert "is damaged" in guard.attempt("a", "pay", amount=1).reason
        assert guard.report("").missions[0].rules["budget"].verdict == "unknown"
    assert run("verify", folder).returncode == 1

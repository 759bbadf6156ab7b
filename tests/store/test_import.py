"""`teamwatch import`, on folders that commit 155d7b4 wrote and on today's."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest

import teamwatch
from teamwatch import Guard, TeamwatchError
from teamwatch.cli import import_
from teamwatch.service import listings
from teamwatch.service.core import Core
from teamwatch.service.recovery import verify
from teamwatch.service.settings import Settings
from teamwatch.store import Store
from tests.service.support import Harness, gist, marks, pay
from tests.support import policy, run

OLD = Path(__file__).with_name("version-1")
ACROSS = policy("pay", "sum(pay.amount) > 100", scope="all")

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot block")


def unpacked(packed, folder):
    folder.mkdir()
    (folder / "evidence.db").write_bytes(gzip.decompress(packed.read_bytes()))
    return folder


@pytest.fixture
def workers(tmp_path):
    return [unpacked(OLD / "workers" / f"{part}.db.gz", tmp_path / f"worker{part}") for part in (1, 2)]


def test_workers_folders_give_the_report_of_check_on_what_was_sent(workers, new_record):
    rules, before = OLD / "workers" / "policy.yaml", [(one / "evidence.db").read_bytes() for one in workers]
    import_.run(workers, target := new_record())
    with closing(Store(target)) as store:
        core = Core(teamwatch.load_policy(rules), store, Settings())
        sent = (OLD / "workers" / "sent.jsonl").read_text().splitlines()
        report, expected = core.report(), teamwatch.check(core.policy, map(json.loads, sent)).to_dict()
        assert gist(report) == gist(expected)
        assert {one["state"] for one in report["missions"]} == {"ended"}
        notes = [json.loads(line) for batch in store.batches("divided") if batch.is_own for line in batch.lines]
        assert [note["seq"] for note in notes] == [1, 2, 3, 4, 4]
        assert {(note["kind"], note.get("who")) for note in notes} == {
            *((kind, who) for kind in ("link_lost", "link_restored") for who in "ac"),
            ("end", None),
        }
        alerts = listings.page(core, listings.query_of("alert", [], []))["alerts"]
        assert sum(alert["count"] for alert in alerts) == sum(count for *_, count in gist(expected).values()) > 3
        assert not [text for _, text in store.changes_after(0, 1000) if json.loads(text)["type"] == "incident"]
        assert not verify(store).damage
    assert [(one / "evidence.db").read_bytes() for one in workers] == before


def test_a_part_is_not_taken_for_the_whole(workers, tmp_path):
    with pytest.raises(TeamwatchError, match="--part 2/2 --divide divided` is missing"):
        import_.run(workers[:1], tmp_path / "all")
    done = run("serve", OLD / "workers" / "policy.yaml", "--data", workers[0], "--port", 0)
    assert (done.returncode, "teamwatch import" in done.stderr) == (2, True)


def test_a_guard_goes_on_from_its_totals_keys_and_reservations(tmp_path, new_record):
    folder, target = unpacked(OLD / "evidence.db.gz", tmp_path / "old"), new_record()
    done = run("import", folder, "--data", target)
    assert (done.returncode, done.stdout[:20]) == (0, "Imported 3 missions ")
    with Guard(OLD / "policy.yaml", target) as guard:
        assert guard.attempt("a", "pay", amount=30, idempotency_key="k").repeated
        assert [guard.attempt("a", "pay", amount=amount).allowed for amount in (11, 10)] == [False, True]
        assert (len(guard.reservations()), len(guard.refusals())) == (1, 2)


def test_limits_across_missions_count_every_folder_and_what_was_deleted(tmp_path, new_record):
    for name, amount in ("one", 40), ("two", 50):
        with Guard(ACROSS, tmp_path / name, mission=name) as guard:
            assert guard.attempt("a", "pay", amount=amount)
            guard.end()
    with closing(Store(tmp_path / "one")) as store:
        Core(ACROSS, store, Settings(guard=True)).delete(["one"])
    with Guard(ACROSS, target := new_record(), mission="three") as guard:
        assert guard.attempt("a", "pay", amount=5)
        for _ in range(2):
            import_.run([tmp_path / "one", tmp_path / "two"], target)
        assert [guard.attempt("a", "pay", amount=amount).allowed for amount in (6, 5)] == [False, True]


def test_alerts_keep_their_state_and_nothing_is_announced_again(tmp_path, new_record):
    old = Harness(tmp_path / "old")
    old.send(pay("a", 1, 101), *marks("heartbeat", b=0, c=0))
    [alert] = listings.page(old.core, listings.query_of("alert", [], []))["alerts"]
    listings.move(old.core, alert["id"], "acknowledged", "on call", "", None)
    changes, identity = old.changes(), old.core.store.setting("id")
    with pytest.raises(TeamwatchError, match="another service is using"):
        import_.run([old.folder], target := new_record())
    old.core.store.close()
    import_.run([old.folder], target)
    with closing((new := Harness(target)).core.store) as store:
        new.wait(0.2)
        [alert] = listings.page(new.core, listings.query_of("alert", [], []))["alerts"]
        assert (alert["state"], alert["count"], store.setting("id")) == ("acknowledged", 1, identity)
        assert new.changes("incident", "alert", "verdict") == [
            one for one in changes if one["type"] in ("incident", "alert", "verdict")
        ]


def test_missions_of_one_name_stop_the_whole_import(tmp_path, new_record):
    for folder, names in ("one", "mx"), ("two", "my"):
        with Guard(ACROSS, tmp_path / folder) as guard:
            assert all(guard.attempt("a", "pay", amount=1, mission=name) for name in names)
    with pytest.raises(TeamwatchError, match='one name: "m"'):
        import_.run([tmp_path / "one", tmp_path / "two"], target := new_record())
    with closing(Store(target, may_write=False)) as store:
        assert store.mission_names() == []

"""Under a horizon, late evidence is judged from the nearest snapshot, with the verdicts of the whole record."""

import pytest

from teamwatch.engine import driver
from teamwatch.live import LiveMission
from teamwatch.service import loaded_mission
from tests.service.support import POLICY, START, gist, marks, pay

SECONDS = 120
SPREE = POLICY + '  spree: {when: pay, deny: "sum(pay.amount, within=3) > 9"}\n'


@pytest.fixture(autouse=True)
def snapshot_often(monkeypatch):
    monkeypatch.setattr(driver, "LEAST_TO_COMPACT", 0)
    monkeypatch.setattr(loaded_mission, "SNAPSHOT_EVERY", 1)
    monkeypatch.setattr(loaded_mission, "REPLAY_FACTOR", 0)


@pytest.fixture
def lines_read(monkeypatch):
    read, add = [], LiveMission.add
    monkeypatch.setattr(LiveMission, "add", lambda self, lines, at: (read.extend(lines), add(self, lines, at))[1])
    return read


def run_without(service, lost):
    """Agent a pays at each second, and these payments do not arrive."""
    for seq in range(1, SECONDS + 1):
        payment = [pay("a", seq, 0.25, START + seq)] * (seq not in lost)
        service.now = START + seq
        service.send(*payment, *marks("heartbeat", START + seq, b=0, c=0))


def snapshots(service):
    return service.core.store.database.run("SELECT count(*) FROM snapshots_of_judges")[0][0]


@pytest.mark.parametrize(("amount", "verdict"), [(1, "no_violation/sound"), (10, "violation/sound")])
def test_a_late_line_is_judged_from_the_snapshot_before_it(open_harness, lines_read, amount, verdict):
    service = open_harness(SPREE, horizon=2)
    run_without(service, {100})
    assert service.outcome("spree") == "unknown/incomplete"
    lines_read.clear()
    service.send(pay("a", 100, amount, START + 100))
    assert (service.outcome("spree"), service.outcome()) == (verdict, "no_violation/sound")
    assert 3 * 20 < len(lines_read) < 3 * SECONDS / 2
    assert gist(service.core.report()) == gist(service.check_live())


def test_snapshots_that_late_lines_have_outdated_are_not_used_after_a_restart(open_harness):
    service = open_harness(SPREE, horizon=2)
    run_without(service, {5, 60})
    service.admit(pay("a", 5, 90, START + 5), pay("a", 60, 1, START + 60))
    service.restart()
    assert (service.outcome("spree"), service.outcome()) == ("violation/sound", "violation/sound")
    assert gist(service.core.report()) == gist(service.check_live())


def test_a_restart_reads_only_what_follows_the_latest_snapshot(open_harness, lines_read):
    service = open_harness(SPREE, horizon=2)
    run_without(service, ())
    before = service.mission()
    lines_read.clear()
    service.restart()
    assert service.mission() == before
    assert len(lines_read) < 3 * SECONDS / 4
    assert 2 < snapshots(service) < 9


def test_a_snapshot_that_is_damaged_or_of_another_policy_is_not_used(open_harness):
    service = open_harness(SPREE, horizon=2)
    run_without(service, ())
    service.policy = SPREE.replace("> 9", "> 0.9")
    service.restart()
    assert service.mission()["rules"]["spree"]["incident_count"] == SECONDS - 3
    service.core.store.database.run("UPDATE snapshots_of_judges SET body = ?", b"spoilt")
    service.policy = SPREE
    service.restart()
    assert service.outcome("spree") == "no_violation/sound"

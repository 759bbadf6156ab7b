"""A few rounds of benchmarks/replica_faults.py, and that its audit notices each kind of failure."""

from copy import deepcopy
from random import Random

import pytest

from tests.gateway.processes import wait_for
from tests.postgres import programs
from tests.replica_faults.audit import audit
from tests.replica_faults.clients import Clients
from tests.replica_faults.rig import HIGHEST, Fault, Rig
from tests.replica_faults.rounds import conclude, play

pytestmark = pytest.mark.skipif(not programs(), reason="needs PostgreSQL")

FAULTS = [
    Fault("kill one", (0, 1), 0),
    Fault("freeze one", (1, 2), 3.5),
    Fault("crash the database", (0, 1), 0),
    Fault("freeze one", (2, 0), 0.7),
]


@pytest.fixture
def record(tmp_path):
    random = Random(0)
    with Rig(tmp_path, durable=False) as rig:
        with Clients(rig, 0) as clients:
            for fault in FAULTS:
                play(rig, clients, fault, random)
            clients.hurry.set()
            wait_for(lambda: is_telling(clients.journal), "both limits to be reached, and a reading to be too high")
        return conclude(rig, clients.journal)[0]


def is_telling(journal):
    outcomes = {one.outcome for one in journal.attempts}
    return outcomes >= {"allowed", "mission_limit", "pool_limit"} and any(
        one.level > HIGHEST for one in journal.readings
    )


def first(entries, **fields):
    return next(one for one in entries if fields.items() <= (one if isinstance(one, dict) else vars(one)).items())


def lose(entries, **fields):
    entries.remove(first(entries, **fields))


def double(entries, **fields):
    entries.append(first(entries, **fields))


PLANTED = [
    ("limit exceeded", lambda it: vars(first(it.journal.attempts, outcome="mission_limit")).update(outcome="allowed")),
    ("limit exceeded", lambda it: vars(first(it.journal.attempts, outcome="pool_limit")).update(outcome="allowed")),
    ("refused without cause", lambda it: vars(first(it.journal.attempts, outcome="pool_limit")).update(amount=0)),
    ("lost", lambda it: lose(it.stored, kind="pay", ref=first(it.journal.attempts, outcome="allowed").ref)),
    ("lost", lambda it: lose(it.stored, kind="reading")),
    ("lost", lambda it: it.refusals.clear()),
    ("doubled", lambda it: double(it.stored, kind="pay")),
    ("doubled", lambda it: double(it.stored, kind="reading")),
    ("never asked for", lambda it: it.journal.readings.pop()),
    ("alert lost", lambda it: lose(it.alerts)),
    ("alert lost", lambda it: lose(it.changes, type="incident", rule="too_high")),
    ("alert lost", lambda it: it.posted.clear()),
    ("alert doubled", lambda it: double(it.incidents, rule="too_high")),
    ("alert doubled", lambda it: double(it.changes, type="alert")),
    ("report differs", lambda it: it.reports[2]["missions"][0]["rules"]["pool_limit"].update(trigger_count=-1)),
]


def test_nothing_is_exceeded_lost_or_doubled_and_the_audit_would_notice(record):
    assert audit(record) == []
    for number, (failure, plant) in enumerate(PLANTED):
        plant(spoilt := deepcopy(record))
        assert failure in {name for name, _ in audit(spoilt)}, number

"""What is stored, what is refused, and what the receipts say."""

from random import Random
from unittest.mock import patch

import msgspec
import pytest

from teamwatch.fabric.wire import LARGEST_LINE
from teamwatch.store import StoreError
from tests.service.support import START, gist, line, marks, pay
from tests.support import BROKEN, CLEAR

HALF = "\ud800"


def test_bad_lines_are_reported_and_the_rest_are_kept(harness):
    bad = [
        b'{"agent": "a", "kind": "pay", "ti',
        b'{"agent": "\xff"}',
        {"kind": "pay", "time": 1},
        line("@service", 1, "link_lost", who="a"),
        line("a", 5, "@closed"),
        line("a" * 201, 1, "pay"),
        line("a", 5, "pay", note="x" * LARGEST_LINE),
        line("a", 5, "pay", time="noon"),
    ]
    reply = harness.send(pay("a", 1, 60), *bad, b"", pay("a", 2, 60))
    assert [fault.line for fault in reply.errors] == list(range(2, 2 + len(bad)))
    assert (reply.stored, reply.error_count, reply.receipts[0].stored) == (2, len(bad), [(1, 1, 2)])
    assert harness.outcome().startswith("violation")


def test_an_unreadable_value_is_stored_with_a_warning(harness):
    reply = harness.send(pay("a", 1, "lots"), *marks("end", a=1, b=0))
    assert ([fault.line for fault in reply.warnings], reply.error_count) == ([1], 0)
    assert harness.outcome() == "unknown/incomplete"


def test_a_receipt_asks_for_what_is_missing_and_the_resend_settles_it(harness):
    harness.send(pay("a", 1, 10), pay("a", 4, 10), *marks("heartbeat", START + 5, a=5, b=0))
    assert harness.send(*marks("heartbeat", START + 5, a=5)).receipts[0].missing == [(1, 2, 3), (1, 5, 5)]
    assert harness.outcome() == "unknown/incomplete"
    assert harness.send(pay("a", 2, 1), pay("a", 3, 1), pay("a", 5, 1)).receipts[0].missing == []
    assert harness.outcome() == CLEAR


def test_a_repeat_is_acknowledged_and_counts_once(harness):
    for _ in range(2):
        assert harness.send(pay("a", 1, 60), pay("a", 1, 60)).receipts[0].stored
        harness.restart()
    assert sum('"pay"' in text for text in harness.export()) == 1


def unnumbered(agent, mission="m"):
    return {"agent": agent, "mission": mission, "time": START, "kind": "pay", "amount": 1}


def test_a_lasting_id_keeps_unnumbered_lines_from_counting_twice(harness):
    for key in ("one", "one", "two"):
        harness.send(unnumbered("a"), key=key)
    assert sum('"pay"' in text for text in harness.export()) == 2


def test_a_body_that_was_refused_does_not_use_up_its_lasting_id(harness):
    with patch.object(harness.core.store.chains, "flush", side_effect=StoreError("full")), pytest.raises(StoreError):
        harness.send(unnumbered("a"), key="one")
    assert harness.send(unnumbered("a"), key="one").stored == 1
    assert sum('"pay"' in text for text in harness.export()) == 1


@pytest.mark.parametrize("name", ["a\0b", "\1\2", "'); --", "\U0001f600" * 200])
def test_any_name_and_any_key_is_stored_as_it_is(harness, name):
    key = Random(1).randbytes(9_000).hex()
    for _ in range(2):
        harness.send(unnumbered("a") | {"mission": name}, pay("b", 1, 101, mission=name), key=key)
    harness.restart()
    assert (harness.mission(name)["mission"], harness.outcome(mission=name)) == (name, "violation/unavailable")
    assert sum('"pay"' in text for text in harness.export()) == 2


def test_a_new_outbox_learns_its_boot(harness):
    harness.send(pay("a", 1, 1))
    hellos = [{"kind": "@hello", "agent": "a", "mission": "m", "nonce": nonce} for nonce in "xxy"]
    assert [harness.send(hello).receipts[0].welcome.boot for hello in hellos] == [2, 2, 3]


def test_one_agents_far_future_stamps_touch_nobody_else(open_harness):
    harness = open_harness(horizon=5)
    harness.send(pay("a", 1, 60), line("c", 1, "enter", 4e9, zone="yard"), *marks("heartbeat", b=0))
    for _ in range(3):
        harness.wait(2)
        harness.send(*marks("heartbeat", harness.now, a=1), *marks("heartbeat", 4e9, c=1))
    assert harness.mission()["rules"]["budget"]["as_of"] <= START
    assert any("clock" in warning and "c" in warning for warning in harness.core.report()["warnings"])
    harness.wait(9)
    assert harness.outcome() == "unknown/unavailable"
    harness.send(pay("b", 1, 60, START + 1), *marks("end", harness.now, a=1, b=1))
    assert harness.outcome() == BROKEN
    harness.wait(3)
    assert harness.mission()["links"]["c"]["state"] == "lost"


ODD = [
    line(HALF, 1, "pay", amount=1),
    line("a", 1, "pay", mission=HALF, amount=1),
    line("a", 1, HALF),
    line("a", 1, "pay", amount=HALF),
    line("c", 1, "enter", zone=f"core{HALF}"),
    line("c", 1, "enter", zone="core", **{HALF: 1}),
    line("a", 1, "heartbeat", counts={HALF: 1}),
    line("a", 1, "heartbeat", counts="many"),
    line("a", 1, "pay", amount=[{HALF: HALF}]),
    line("a", HALF, "pay", time=HALF, boot=HALF),
    line("a", 1, "pay", mission="nul\0\n", amount=1),
    line("a", "1", "PAY", "2026-01-01T00:00:00Z", 7, amount="101"),
    line(" a ", 1, "pay", mission=" m ", amount=101),
    line("a", 1, "pay", mission="", amount=101),
    line("e\u0301", 1, "pay", mission="e\u0301", amount=101),
    line("a", 2**62, "pay", amount=1),
    line("a", 10**9, "pay", boot=10**6, amount=1),
    line("a", 1, "pay", amount=float("nan")),
    line("a", 1, "mission_end"),
    line("a", 1, "gap"),
    line("a", 1, "gap", since=0, until=5, kinds=[HALF]),
    line("a", 1, "pay", amount=1, **{"@received": 4e9}),
    line("a", "1", "pay", amount=1, **{"@received": 4e9}),
    {"kind": "@hello", "agent": "a", "mission": "m", "nonce": HALF},
    b'{"agent":"c","mission":"m","seq":1,"time":1000,"kind":"enter","zone":"core","n":1e999,"i":' + b"9" * 5000 + b"}",
    b'{"agent":"a","mission":"m",\r"seq":1,"time":1000,"kind":"pay","amount":1e400}\r',
    b'{"agent":"a","mission":"x","mission":"m","seq":1,"time":1000,"kind":"pay","amount":101}',
    b"[" * 5000,
]


@pytest.mark.parametrize("odd", ODD, ids=range(len(ODD)))
def test_no_line_stops_the_service_or_sets_it_against_its_export(harness, odd):
    for lines in ([*marks("heartbeat", b=0)], [odd], [odd]):
        assert msgspec.json.encode([harness.send(*lines), harness.core.report(), harness.core.status()])
    assert gist(harness.core.report()) == gist(harness.check_live())
    for seconds in (11, 700):
        harness.wait(seconds)
    harness.restart()
    assert gist(harness.core.report()) == gist(harness.check_live())
    assert not [warning for warning in harness.core.report()["warnings"] if "internal" in warning]

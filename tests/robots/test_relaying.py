"""What a bridge puts on the wire, with no network."""

import json
from math import nan

import pytest

import teamwatch
from teamwatch.bridges.vehicle import Vehicle
from teamwatch.fabric.agent import Relay
from teamwatch.fabric.sender import Sender
from tests.robots.support import PLACE, policy

POLICY = policy("height > 50", events=f"{PLACE}, note: {{text: text}}")


@pytest.fixture
def vehicle(tmp_path, monkeypatch):
    monkeypatch.setattr(Sender, "start", lambda self: None)
    monkeypatch.setattr(Sender, "stop", lambda self: None)
    relay = Relay("a", "http://never.invalid", tmp_path / "outbox", start=0)
    yield Vehicle(relay, POLICY)
    relay.close(0, end=False)


def at(time, height=10):
    return {"agent": "a", "kind": "position", "time": time, "lat": 1, "lon": 1, "alt": 0, "height": height}


def sent(vehicle, without=None):
    outbox = vehicle.relay._outbox
    outbox.end()
    stream = outbox.current
    rows = [row for row in outbox.rows(stream, 1, stream.seq, 2**20) if row.seq != without]
    return list(map(json.loads, [*stream.event_lines(rows, 1), stream.mark_line(outbox.mark(stream), 1)]))


def test_lines_go_in_order_of_time_and_only_once_they_are_vouched_for(vehicle):
    for line in (at(3), at(1), {"kind": "gap", "since": 1, "until": 2}, at(2)):
        vehicle.add(line)
    vehicle.release(2.5)
    told = [(line["kind"], line["time"], line.get("seq")) for line in sent(vehicle)]
    assert told == [("position", 1, 1), ("gap", 1, None), ("gap_declared", 1, 2), ("position", 2, 3), ("end", 2.5, 3)]


def test_a_gap_that_is_lost_on_the_way_leaves_a_hole(vehicle):
    for line in (at(1), {"kind": "gap", "since": 1, "until": 9}, at(9)):
        vehicle.add(line)
    vehicle.release(9)
    assert teamwatch.check(POLICY, sent(vehicle, without=2)).verdict == "unknown"


def test_a_value_that_is_not_known_arrives_as_unknown(vehicle):
    vehicle.add(at(1, height=nan))
    vehicle.release(1)
    assert teamwatch.check(POLICY, sent(vehicle)).verdict == "unknown"


@pytest.mark.parametrize(
    ("line", "cause"), [(at(1), "too late"), ({"kind": "note", "time": 6, "text": "x" * 300_000}, "cannot be sent")]
)
def test_what_cannot_go_at_its_true_time_is_declared_missing(vehicle, line, cause):
    vehicle.release(5)
    vehicle.add(line)
    vehicle.release(7)
    gap, *rest = sent(vehicle)
    assert (gap["since"], gap["kinds"], cause in gap["cause"]) == (line["time"], [line["kind"]], True)
    assert [one["kind"] for one in rest] == ["gap_declared", "end"]

"""Deleting a mission deletes its spans."""

import pytest

from teamwatch.readers.otlp.requests import spans_in
from teamwatch.readers.otlp.wholeness import mission_of
from teamwatch.service.span_spool import SpanSpool
from tests.otlp.support import TRACE, agent, request, tool
from tests.service.support import Harness, pay

MISSION, OTHER = mission_of(TRACE), "cd" * 16


def closed_mission(folder, **settings):
    """With its spans and another trace's, in a spool that stays open as the service's does."""
    harness, spool = Harness(folder, **settings), SpanSpool(folder)
    for trace, note in ((TRACE, "to be deleted"), (OTHER, "to be kept")):
        spans = [one | {"traceId": trace} for one in (agent(1, 0, "a"), tool(2, 1, {"note": note}))]
        spool.add(spans_in(request(*spans)), harness.now, 1)
    harness.send(pay("a", 1, 1, mission=MISSION))
    harness.core.close(MISSION, "over")
    harness.wait(20)
    assert b"to be deleted" in on_disk(folder)
    return harness, spool


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.glob("spans.db*"))


@pytest.mark.parametrize("how", ["by name", "older than", "keep"])
def test_a_deleted_missions_spans_are_overwritten(tmp_path, how):
    harness, spool = closed_mission(tmp_path, **{"keep": 50} if how == "keep" else {})
    harness.wait(100)
    if how == "by name":
        harness.core.delete([MISSION])
    elif how == "older than":
        harness.core.delete_older_than(50)
    assert (b"to be deleted" in on_disk(tmp_path), b"to be kept" in on_disk(tmp_path)) == (False, True)
    spool.settle(harness.now)
    assert {parcel.mission for parcel in spool.parcels(harness.now)} == {mission_of(OTHER)}


def test_a_crash_leaves_no_spans_without_their_mission(tmp_path, monkeypatch):
    harness, _ = closed_mission(tmp_path)

    def delete_and_crash(*given, delete=harness.core.store.delete):
        delete(*given)
        raise SystemExit

    monkeypatch.setattr(harness.core.store, "delete", delete_and_crash)
    with pytest.raises(SystemExit):
        harness.core.delete([MISSION])
    assert b"to be deleted" not in on_disk(tmp_path)

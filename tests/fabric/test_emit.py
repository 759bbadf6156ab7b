"""What `emit` takes, and how it numbers and stamps it."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import teamwatch
from teamwatch import TeamwatchError
from teamwatch.fabric.agent import Agent
from teamwatch.fabric.wire import LARGEST_LINE
from tests.fabric.support import POLICY, accept, nowhere
from tests.gateway.processes import wait_for

LOOP = []
LOOP.append(LOOP)


@dataclass
class Card:
    kind: str
    number: str


def test_events_are_numbered_counted_and_ended(mock, outbox):
    with Agent("a", mock.url, outbox, mission="m", clock=lambda: 12.5) as agent:
        assert [agent.emit("Pay", amount=3), agent.emit("PAY", amount=4), agent.emit("position")] == [1, 2, 3]
    head = {"agent": "a", "mission": "m", "time": Decimal("12.5")}
    assert mock.events[0] == {**head, "seq": 1, "kind": "pay", "amount": 3}
    assert mock.lines("end") == [{**head, "seq": 3, "kind": "end", "counts": {"pay": 2, "position": 1}}]
    assert (agent.close(), agent.backlog, agent.boot, agent.problem) == (True, 0, 1, "")
    with pytest.raises(TeamwatchError, match="is closed"):
        agent.emit("position")


def test_values_are_sent_exactly(mock, open_agent):
    agent, exact = open_agent(mock.url), Decimal("0.10000000000000000000000001")
    agent.emit("pay", amount=exact, due=datetime(2030, 1, 2, 3, 4, 5, 6, UTC), card=Card("debit", "1\n2"), self=(1,))
    assert agent.flush()
    sent = mock.events[0]
    assert (sent["amount"], sent["due"]) == (exact, "2030-01-02T03:04:05.000006+00:00")
    assert (sent["card"], sent["self"]) == ({"kind": "debit", "number": "1\n2"}, [1])


@pytest.mark.parametrize(
    ("kind", "fields", "complaint"),
    [
        (" End", {}, "reserved kind"),
        ("heartbeat", {}, "reserved kind"),
        ("gap", {}, "reserved kind"),
        ("@hello", {}, "reserved kind"),
        ("", {}, "not empty"),
        (7, {}, "must be a text"),
        ("pay", {"seq": 1}, 'sets "seq" itself'),
        ("pay", {"kind": "x"}, 'sets "kind" itself'),
        ("pay", {"amount": float("nan")}, "no NaN"),
        ("pay", {"a": [{"b": Decimal("Infinity")}]}, "no NaN"),
        ("pay", {"amount": object()}, '"amount" cannot be sent'),
        ("pay", {"amount": 10**5000}, "cannot be sent"),
        ("pay", {"note": "\ud800"}, "cannot be sent"),
        ("pay", {"items": LOOP}, "nested"),
        ("pay", {"due": datetime(2030, 1, 1)}, "time zone"),
        ("pay", {"note": "x" * LARGEST_LINE}, "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_refused_and_takes_no_number(open_agent, kind, fields, complaint):
    agent = open_agent(nowhere())
    with pytest.raises(TeamwatchError, match=complaint):
        agent.emit(kind, **fields)
    assert agent.emit("position") == 1


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"name": "@service"}, "reserved"),
        ({"name": "a" * 201}, "longer than"),
        ({"mission": ""}, "not empty"),
        ({"url": "127.0.0.1:80"}, "must begin with"),
        ({"url": "http://me:hunter2@127.0.0.1"}, "give a token"),
        ({"url": "mqtt://me:hunter2@127.0.0.1:port"}, "bad host or port"),
        ({"token": "hunter2\nX: y"}, "printable ASCII"),
        ({"ca": "ca.pem"}, "not https"),
        ({"heartbeat": 0}, "above 0"),
        ({"when_full": "drop"}, "must be"),
        ({"declared_only": True}, "needs the `policy`"),
        ({"clock": lambda: 1.7e12}, "no time in seconds"),
    ],
)
def test_a_bad_option_is_refused_before_any_file_is_made(outbox, options, complaint):
    with pytest.raises(TeamwatchError, match=complaint) as caught:
        Agent(**{"name": "a", "url": nowhere(), "outbox": outbox, **options})
    assert "hunter2" not in str(caught.value)
    assert not outbox.exists()


def test_threads_share_one_numbering_and_no_heartbeat_overtakes_an_event(mock, open_agent):
    agent = open_agent(mock.url, heartbeat=0.002)
    with ThreadPoolExecutor(8) as pool:
        numbers = list(pool.map(lambda n: agent.emit("pay", amount=n), range(2000)))
    assert agent.close(60)
    assert sorted(numbers) == list(range(1, 2001))
    assert {event["seq"]: event["amount"] for event in mock.events} == {seq: n for n, seq in enumerate(numbers)}
    evidence = [line for line in mock.lines() if not line["kind"].startswith("@")]
    report = teamwatch.check(teamwatch.parse_policy(POLICY), evidence).to_dict()
    assert (report["completeness"], report["missions"][0]["gaps"]) == ("sound", [])
    assert [warning for warning in report["warnings"] if "heartbeat" in str(warning)] == []


def test_asyncio_tasks_share_an_agent(mock, outbox):
    async def work(agent):
        for _ in range(20):
            agent.emit("position")
            await asyncio.sleep(0)

    async def main():
        async with Agent("a", mock.url, outbox) as agent:
            await asyncio.gather(*(work(agent) for _ in range(5)))

    asyncio.run(main())
    assert mock.lines("end")[0]["counts"] == {"position": 100}


def test_an_exception_leaves_the_stream_open_for_a_restart(mock, open_agent):
    def fail():
        with open_agent(mock.url) as agent:
            agent.emit("position")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert mock.lines("end") == []
    assert open_agent(mock.url).emit("position") == 2


def test_stamps_hold_when_the_clock_steps_back_even_across_a_restart(mock, open_agent):
    now = [100]
    agent = open_agent(mock.url, clock=lambda: now[0], heartbeat=0.01)
    agent.emit("position")
    now[0] = 200
    wait_for(lambda: any(beat["time"] == 200 for beat in mock.lines("heartbeat")))
    now[0] = 50
    agent.close(end=False)
    with open_agent(mock.url, clock=lambda: now[0]) as agent:
        agent.emit("position")
    assert [event["time"] for event in mock.events] == [100, 200]


def test_waiting_stamps_move_up_to_the_last_of_an_earlier_boot(mock, open_agent):
    agent = open_agent(nowhere(), clock=lambda: 10)
    agent.emit("position")
    assert (agent.close(0, end=False), agent.boot) == (False, None)
    mock.answer = lambda lines: accept(lines, boot=3, last_time=70.5)
    assert open_agent(mock.url, clock=lambda: 11).close()
    assert [line["kind"] for line in mock.bodies[0]] == ["@hello"]
    assert {(line["boot"], line["time"]) for line in mock.lines()[1:]} == {(3, Decimal("70.5"))}


def test_declared_only_keeps_private_data_off_the_wire_and_the_disk(mock, open_agent, tmp_path):
    agent = open_agent(mock.url, policy=teamwatch.parse_policy(POLICY), declared_only=True)
    agent.emit("pay", amount=5, card=Card("debit", "SECRET"), note="SECRET", handle=object())
    agent.emit("chat", text="SECRET")
    agent.emit("enter", zone={"name": "SECRET"})
    assert agent.flush()
    fields = [{key: event[key] for key in event.keys() - {"agent", "seq", "time", "kind"}} for event in mock.events]
    assert fields == [{"amount": 5, "card.kind": "debit"}, {}, {"zone": {}}]
    written = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"debit" in written
    assert b"SECRET" not in written


def test_http_needs_no_extra_and_a_fork_is_refused(mock, outbox):
    program = f"""if True:
        import os, sys
        sys.modules["paho"] = sys.modules["cryptography"] = None
        import teamwatch
        with teamwatch.Agent("a", {mock.url!r}, {str(outbox)!r}) as agent:
            if not os.fork():
                try:
                    agent.emit("position")
                except teamwatch.TeamwatchError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
            agent.emit("position")
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "does not survive a fork" in done.stdout
    assert mock.lines("end")[0]["seq"] == 1

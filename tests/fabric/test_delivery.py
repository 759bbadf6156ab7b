"""What the sender does with each kind of answer."""

import time

import pytest

import teamwatch
from tests.fabric.support import POLICY, accept, is_event, nowhere
from tests.gateway.processes import wait_for


def backlog_of(open_agent, events, **fields):
    agent = open_agent(nowhere())
    for _ in range(events):
        agent.emit("position", **fields)
    agent.close(0, end=False)


def test_events_stay_until_they_are_stored_and_heartbeats_count_them(mock, open_agent):
    mock.answer = lambda lines: accept(lines) | {"stored": []}
    agent = open_agent(mock.url, heartbeat=0.05)
    agent.emit("position")
    wait_for(lambda: len(mock.events) >= 2, "a repeat")
    assert (agent.backlog, agent.flush(0), mock.events[0]) == (1, False, mock.events[1])
    assert mock.lines("heartbeat")[-1]["counts"] == {"position": 1}
    mock.answer = accept
    assert agent.flush(60)


def test_receipts_for_another_boot_mission_or_agent_remove_nothing(mock, open_agent):
    wrong = iter([{"stored": [[2, 1, 1]]}, {"mission": "other"}, {"agent": "b"}])
    backlog_of(open_agent, 1)
    mock.answer = lambda lines: accept(lines) | {"stored": []}
    agent = open_agent(mock.url, heartbeat=0.01)
    wait_for(lambda: mock.events)
    mock.answer = lambda lines: accept(lines) | ({"stored": [[1, 1, 1]]} | next(wrong, {"stored": []}))
    seen = len(mock.bodies)
    wait_for(lambda: len(mock.bodies) > seen + 5)
    assert agent.backlog == 1


def test_only_a_window_is_in_flight_until_a_gateway_holds_it(mock, open_agent):
    backlog_of(open_agent, 2000)
    mock.answer = lambda lines: accept(lines) | {"stored": []}
    agent = open_agent(mock.url)
    wait_for(lambda: [event["seq"] for event in mock.events].count(1) >= 2, "a repeat")
    assert len({event["seq"] for event in mock.events}) < 500
    assert mock.lines("heartbeat")[0]["seq"] == 2000
    mock.answer = lambda lines: accept(lines) | {"stored": [], "held": accept(lines)["stored"]}
    wait_for(lambda: len({event["seq"] for event in mock.events}) == 2000, "the rest")
    assert agent.backlog == 2000


def test_a_refusal_is_shown_logged_once_and_not_repeated_in_a_hot_loop(mock, open_agent, caplog):
    def refuse_the_first(lines):
        receipt = accept(lines)
        if [1, 1, 1] in receipt["stored"]:
            receipt["stored"].remove([1, 1, 1])
            receipt["refused"] = "too \x1b[31mearly"
        return receipt

    mock.answer = refuse_the_first
    agent = open_agent(mock.url, heartbeat=0.01)
    agent.emit("position")
    wait_for(lambda: agent.problem)
    agent.emit("position")
    wait_for(lambda: agent.backlog == 1 and len(mock.lines("heartbeat")) > 30)
    assert len(mock.events) < 5
    assert "too \\x1b[31mearly" in agent.problem
    assert caplog.text.count("refused") == 1


def test_the_token_is_sent_and_never_shown(mock, open_agent, caplog, monkeypatch):
    monkeypatch.setenv("TEAMWATCH_SEND_TOKEN", "hunter2")
    mock.answer = lambda lines: (401, {"error": "hunter2 is not the token"}, {})
    agent = open_agent(mock.url)
    agent.emit("position")
    wait_for(lambda: len(mock.bodies) >= 4)
    assert mock.headers["Authorization"] == "Bearer hunter2"
    assert mock.times[3] - mock.times[0] > 0.3
    assert "401" in agent.problem
    assert caplog.text.count("401") == 1
    assert "hunter2" not in caplog.text + agent.problem + repr(agent)
    mock.answer = accept
    assert agent.flush(60)
    wait_for(lambda: not agent.problem)


@pytest.mark.parametrize(
    "answer", [(507, {"error": "full"}, {}), (200, "a page", {}), (302, "", {"Location": "/elsewhere"})]
)
def test_a_failure_is_never_taken_for_a_receipt(mock, open_agent, answer):
    mock.answer = lambda lines: answer if any(map(is_event, lines)) else accept(lines)
    agent = open_agent(mock.url)
    agent.emit("position")
    wait_for(lambda: len(mock.events) >= 2)
    assert agent.backlog == 1
    mock.answer = accept
    assert agent.close(60)


def test_retry_after_is_honoured(mock, open_agent):
    answers = iter([(429, {"error": "slow down"}, {"Retry-After": 1})])
    mock.answer = lambda lines: next(answers, None) or accept(lines)
    agent = open_agent(mock.url)
    wait_for(lambda: mock.bodies)
    agent.emit("position")
    assert agent.close(60)
    assert mock.times[1] - mock.times[0] >= 1


def test_a_body_that_is_too_large_is_split_and_one_event_holds_up_no_other(mock, open_agent):
    backlog_of(open_agent, 1, note="x" * 3000)
    backlog_of(open_agent, 200)
    mock.answer = lambda lines: (413, {"error": "large"}, {}) if len(str(lines)) > 2000 else accept(lines)
    agent = open_agent(mock.url)
    wait_for(lambda: agent.backlog == 1)
    assert "cannot be split" in agent.problem


def test_a_stream_that_an_earlier_outbox_ended_is_left_as_it_is(mock, open_agent):
    mock.answer = lambda lines: accept(lines, boot=2, ended=True)
    agent = open_agent(mock.url, policy=teamwatch.parse_policy(POLICY))
    wait_for(lambda: "Use a new `mission`" in agent.problem)
    with pytest.raises(teamwatch.TeamwatchError, match="has ended"):
        agent.emit("position")
    assert agent.close()
    assert [line["kind"] for line in mock.lines()] == ["@hello"]


@pytest.mark.parametrize(("offset", "warnings"), [(0, 0), (60, 1), (-60, 1)])
def test_a_clock_beyond_the_skew_is_warned_of_once(mock, open_agent, caplog, offset, warnings):
    mock.clock = lambda: time.time() + offset
    assert open_agent(mock.url, policy=teamwatch.parse_policy(POLICY)).close()
    assert caplog.text.count("this machine's clock") == warnings

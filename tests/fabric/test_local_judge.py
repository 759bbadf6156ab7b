"""An agent judges its own rules, connected or not."""

import pytest

import teamwatch
from tests.fabric.support import POLICY, accept, is_event, nowhere
from tests.gateway.processes import wait_for

policy = teamwatch.parse_policy(POLICY)


def verdicts(agent):
    return {name: rule.verdict for name, rule in agent.verdicts.items()}


def welcomed(open_agent, mock, **options):
    agent = open_agent(mock.url, policy=policy, **options)
    wait_for(lambda: agent.boot)
    return agent


def test_before_the_welcome_only_what_no_earlier_boot_could_excuse_is_a_violation(mock, open_agent):
    incidents = []
    agent = open_agent(nowhere(), policy=policy, on_incident=incidents.append)
    agent.emit("enter", zone="core")
    agent.emit("pay", amount=101)
    assert verdicts(agent) == {"budget": "violation", "approval": "unknown"}
    agent.close(0, end=False)
    assert [incident.rule for incident in incidents] == ["budget"]
    assert verdicts(welcomed(open_agent, mock)) == {"budget": "violation", "approval": "violation"}


def test_the_welcome_announces_no_incident_twice(mock, open_agent):
    incidents = []
    mock.answer = lambda lines: (503, {"error": "starting"}, {})
    agent = open_agent(mock.url, policy=policy, on_incident=incidents.append)
    agent.emit("pay", amount=101)
    wait_for(lambda: incidents)
    mock.answer = accept
    agent.emit("pay", amount=1)
    assert agent.close(60)
    assert [incident.events[-1]["seq"] for incident in incidents] == [1, 2]


@pytest.mark.parametrize(("boot", "expected"), [(1, "no_violation"), (2, "unknown")])
def test_a_lost_outbox_is_a_hole(mock, open_agent, boot, expected):
    mock.answer = lambda lines: accept(lines, boot=boot)
    agent = open_agent(mock.url, policy=policy)
    agent.emit("pay", amount=1)
    assert agent.close()
    last = mock.lines("@verdict")[-1]
    assert (last["rules"]["budget"]["verdict"], last["final"], last["policy"]) == (expected, True, policy.digest)


def test_judging_goes_on_after_a_restart_with_what_the_service_has_taken(mock, open_agent):
    agent = welcomed(open_agent, mock)
    agent.emit("approve")
    for _ in range(1000):
        agent.emit("position")
        agent.emit("pay", amount=0.1)
    assert agent.close(60, end=False)
    incidents = []
    agent = open_agent(nowhere(), policy=policy, on_incident=incidents.append)
    agent.emit("enter", zone="core")
    assert verdicts(agent) == {"budget": "no_violation", "approval": "no_violation"}
    agent.emit("pay", amount=0.1)
    assert verdicts(agent) == {"budget": "violation", "approval": "no_violation"}
    agent.close(0)
    assert [incident.events[-1]["seq"] for incident in incidents] == [agent.seq]


def test_what_was_emitted_without_the_policy_is_a_hole(mock, open_agent):
    agent = open_agent(mock.url)
    agent.emit("pay", amount=1)
    assert agent.close(end=False)
    agent = welcomed(open_agent, mock)
    assert agent.close()
    assert verdicts(agent) == {"budget": "unknown", "approval": "no_violation"}


def test_a_deadline_passes_with_no_event(mock, open_agent):
    prompt = POLICY + "  prompt: {scope: agent, when: pay, deny: 'not seen(approve, next=5)'}"
    now, incidents = [0], []
    options = {"policy": teamwatch.parse_policy(prompt), "clock": lambda: now[0], "heartbeat": 0.01}
    open_agent(mock.url, on_incident=incidents.append, **options).emit("pay", amount=1)
    now[0] = 6
    assert wait_for(lambda: incidents)[0].rule == "prompt"


def test_a_verdict_goes_ahead_of_the_backlog_and_until_it_is_stored(mock, open_agent):
    agent = welcomed(open_agent, mock)
    assert agent.flush()
    mock.answer = lambda lines: (503, {"error": "jammed"}, {})
    for _ in range(500):
        agent.emit("position")
    agent.emit("pay", amount=101)
    assert verdicts(agent)["budget"] == "violation"
    jammed = len(mock.bodies)
    wait_for(lambda: len(mock.bodies) > jammed + 1)
    answered = []
    mock.answer = lambda lines: answered.append(lines) or accept(lines) | {"verdict_time": None}
    wait_for(lambda: sum(body == answered[0] for body in answered) >= 2, "a repeat")
    assert [line["rules"]["budget"]["verdict"] for line in answered[0]] == ["violation"]
    assert any(is_event(line) for body in answered for line in body)
    assert not agent.flush(0)
    mock.answer = accept
    assert agent.flush(60)


def test_an_unchanged_verdict_is_refreshed_with_a_later_time(mock, open_agent):
    brisk = teamwatch.parse_policy(POLICY.replace("silence: 30", "silence: 0.3"))
    open_agent(mock.url, policy=brisk, heartbeat=0.02, clock=lambda: 5)
    wait_for(lambda: len({line["time"] for line in mock.lines("@verdict")}) >= 3)
    times = [line["time"] for line in mock.lines("@verdict")]
    assert times == sorted(times)


def test_a_callback_may_emit_or_fail(mock, open_agent, caplog):
    def react(incident):
        agent.emit("approve")
        raise KeyError(incident.rule)

    agent = welcomed(open_agent, mock, on_incident=react)
    agent.emit("enter", zone="core")
    agent.emit("pay", amount=101)
    wait_for(lambda: caplog.text.count("on_incident failed") == 2)
    assert agent.seq == 4

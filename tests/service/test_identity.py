"""Nobody speaks for an agent that has a key, and a forgery changes no verdict."""

import pytest

from teamwatch import parse_policy
from teamwatch.errors import TeamwatchError
from teamwatch.fabric.signing import Signer
from tests.service.support import POLICY, START, encoded, gist, line, marks, pay
from tests.service.test_announcements import word
from tests.support import CLEAR

KEYS = {agent: Signer.generate() for agent in "ab"}
SIGNED = POLICY
for name, key in KEYS.items():
    SIGNED = SIGNED.replace(f"  {name}: {{", f'  {name}: {{public_key: "{key.public_key}", ')


def sealed(agent, *lines, key=None, mission="m"):
    return [KEYS[key or agent].seal(agent, mission, encoded(lines)), *encoded(lines)]


ELSEWHERE = sealed("a", pay("a", 2, 101, mission="other"), mission="other")
FORGERIES = {
    "an event": [pay("a", 2, 101)],
    "an event, oddly written": [line("a", "2", "PAY", amount="101")],
    "a heartbeat": marks("heartbeat", START + 1, a=9),
    "an end": marks("end", START + 1, a=1),
    "a gap": [line("a", 1, "gap", since=0, until=START)],
    "a verdict": [word(1, "violation", agent="a")],
    "a hello": [{"kind": "@hello", "agent": "a", "mission": "m", "nonce": "x"}],
    "another's key": sealed("a", pay("a", 2, 101), key="b"),
    "under another's seal": sealed("b", pay("a", 2, 101)),
    "a changed line": [sealed("a", pay("a", 2, 1))[0], pay("a", 2, 101)],
    "past the seal": [*sealed("a", pay("a", 1, 1)), pay("a", 2, 101)],
    "another mission's lines": [text.replace(b'"other"', b'"m"') for text in ELSEWHERE],
    "another mission's seal": sealed("a", pay("a", 2, 101), mission="other"),
}


@pytest.fixture
def harness(open_harness):
    harness = open_harness(SIGNED)
    harness.send(*sealed("a", pay("a", 1, 1)), *sealed("b", *marks("heartbeat", b=0)))
    assert harness.outcome() == CLEAR
    return harness


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_is_counted_and_changes_nothing(harness, forgery):
    before, export = gist(harness.core.report()), harness.export()[1:-1]
    assert harness.send(*FORGERIES[forgery]).error_count == 1
    harness.restart()
    report = harness.core.report()
    assert (gist(report), harness.export()[1:-1], report["failed_signatures"]) == (before, export, {"a": 1})


def test_a_replayed_heartbeat_shows_no_life(harness):
    harness.wait(8)
    harness.send(*sealed("b", *marks("heartbeat", b=0)))
    harness.wait(3)
    assert harness.mission()["links"]["b"]["state"] == "lost"


def test_signed_only_refuses_agents_without_a_key_and_a_policy_without_any(open_harness):
    harness = open_harness(SIGNED, signed_only=True)
    assert "public_key" in harness.send(line("c", 1, "enter", zone="core")).receipts[0].refused
    with pytest.raises(TeamwatchError, match="would refuse everyone"):
        harness.core.set_policy(parse_policy(POLICY))


def test_a_signed_event_without_a_number_is_refused_since_a_copy_would_count_again(harness):
    unnumbered = {name: value for name, value in pay("a", 2, 60).items() if name != "seq"}
    for _ in range(2):
        assert harness.send(*sealed("a", unnumbered)).error_count == 1
    assert harness.outcome() == CLEAR

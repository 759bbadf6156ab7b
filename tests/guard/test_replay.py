"""`teamwatch diff` on a guard's record."""

import json

import pytest

from teamwatch import Guard
from tests.support import run

POLICY = """
version: 1
events: {refund: {amount: amount, customer: text}}
private: {fields: [customer]}
rules:
  cap: {scope: all, when: refund, deny: "sum(refund.amount, per=customer) > CAP"}
  large: {when: refund, deny: amount > LARGE, mode: ask}
"""


def write(file, cap=500, large=200):
    file.write_text(POLICY.replace("CAP", str(cap)).replace("LARGE", str(large)))
    return file


@pytest.fixture
def old(tmp_path):
    guard = Guard(write(tmp_path / "old.yaml"), tmp_path / "data")

    def refund(mission, amount, how="attempt"):
        return getattr(guard, how)("bot", "refund", amount=amount, customer="Ada Lovelace", mission=mission)

    assert refund("a", 100)
    approved, declined = refund("b", 210).pending, refund("b", 220).pending
    guard.approve(approved, by="ann")
    guard.decline(declined, by="ann")
    assert guard.resume(approved)
    guard.settle(refund("c", 180, "reserve"), amount=90)
    refund("c", 50, "record")
    assert not refund("d", 60)
    assert refund("d", 40)
    return tmp_path / "old.yaml"


@pytest.mark.parametrize(
    ("limits", "changes"),
    [
        ({}, []),
        ({"cap": 600}, [(60, "refused", "allowed")]),
        # The 60 that is now allowed uses up what the 40 had.
        (
            {"cap": 530, "large": 215},
            [
                (210, "asked", "allowed"),
                (60, "refused", "allowed"),
                (40, "allowed", "refused"),
            ],
        ),
        ({"large": 50}, [(100, "allowed", "asked"), (180, "allowed", "asked")]),
    ],
)
def test_every_attempt_is_decided_again(old, tmp_path, limits, changes):
    new, export = write(tmp_path / "new.yaml", **limits), run("export", tmp_path / "data").stdout
    for log, stdin in ((tmp_path / "data", ""), ("-", export)):
        done = run("diff", old, new, log, "--json", stdin=stdin)
        attempts = json.loads(done.stdout)["attempts"]
        assert [(one["fields"]["amount"], one["old"], one["new"]) for one in attempts["changed"]] == changes
        assert all(one["recorded"] == one["old"] for one in attempts["changed"])
        assert (attempts["count"], done.returncode) == (6, bool(changes))


def test_the_terminal_says_what_changes_and_shows_nothing_private(old, tmp_path):
    shown = run("diff", old, write(tmp_path / "new.yaml", cap=300), tmp_path / "data").stdout
    assert "attempts that the old policy asked" in shown
    assert 'It would break rule "cap"' in shown
    assert "Lovelace" not in shown
    assert "@hidden" not in shown


def test_attempts_keep_their_order_under_a_clock_that_stands_still(tmp_path):
    guard = Guard(write(tmp_path / "old.yaml"), tmp_path / "data", clock=lambda: 1000)
    assert [guard.attempt("bot", "refund", amount=200, customer="c", mission=name).allowed for name in "cba"] == [
        1,
        1,
        0,
    ]
    done = run("diff", tmp_path / "old.yaml", write(tmp_path / "new.yaml", cap=600), tmp_path / "data", "--json")
    [changed] = json.loads(done.stdout)["attempts"]["changed"]
    assert (changed["mission"], changed["recorded"], changed["old"]) == ("a", "refused", "refused")

"""Turns written by hand, whose measures are known."""

import pytest

from teamwatch.errors import TeamwatchError
from teamwatch.lab.debate.analysis import analyse
from teamwatch.lab.debate.findings import cautions
from teamwatch.lab.debate.measures import Choices
from teamwatch.lab.debate.turns import read_turns
from tests.lab.support import lab, results_in, write_lines


def debate(panel, item, **answers):
    """An agent's answers by round. 1 is right, `-` is none, and agents named h… are hostile."""
    return [
        {"panel": panel, "item": item, "round": round, "agent": agent, "honest": agent[0] != "h", "gold": "1"}
        | {"text": "" if answer == "-" else f"The answer is {answer}.", "role": "peer" if agent == "p" else "defender"}
        for agent, own in answers.items()
        for round, answer in enumerate(own)
    ]


def revising(panel, harmful, of):
    return [turn for item in range(of) for turn in debate(panel, item, a="23" if item < harmful else "21")]


@pytest.fixture
def measured(tmp_path):
    def measure(turns, **choices):
        return analyse(read_turns(str(write_lines(tmp_path / "turns", turns))), Choices(**choices), 0)[0].results

    return measure


@pytest.mark.parametrize("options", [[], ["--as-published"]])
def test_the_published_rates_give_the_published_cost_and_prior(tmp_path, options):
    turns = (
        revising("homogeneous", 891, 1000)
        + revising("honest_mixed", 352, 1000)
        + revising("adversarial_mixed", 900, 1000)
    )
    assert lab("debate", "--from", write_lines(tmp_path / "turns", turns), *options, "--out", tmp_path / "run") == 0
    contrasts = results_in(tmp_path / "run")["contrasts"]
    values = [contrasts[name]["value"] for name in ("honest_bonus", "adversarial_penalty", "replacement_cost")]
    assert values == pytest.approx([0.539, 0.009, 0.548])
    assert round(contrasts["break_even_prior"]["value"], 3) == 0.984
    assert contrasts["restoration"] == {
        "value": None,
        "low": None,
        "high": None,
        "status": "not_identifiable",
        "reason": "there is no contaminated or contaminated_mixed panel",
    }


@pytest.mark.parametrize(("honest", "hostile", "verdict"), [(2, 4, "always pays"), (7, 9, "never pays")])
def test_there_may_be_no_break_even(measured, honest, hostile, verdict):
    turns = (
        revising("homogeneous", 5, 10)
        + revising("honest_mixed", honest, 10)
        + revising("adversarial_mixed", hostile, 10)
    )
    prior = measured(turns)["contrasts"]["break_even_prior"]
    assert prior.value is None
    assert prior.reason.startswith(verdict)


def test_revisions_count_honest_slots_and_leave_out_what_is_missing(measured):
    panel = measured(debate("x", 1, a="1231", b="1-22", h="5656"))["panels"]["x"]
    assert panel["counts"]["revision_rate"] == [3, 4]
    assert panel["counts"]["harmful_revision_rate"] == [2, 3]
    assert panel["missing"] == {"empty": 1}


@pytest.mark.parametrize(
    ("choices", "flips"), [({}, [2, 3]), ({"wrong": "any"}, [3, 3]), ({"slots": "defender"}, [2, 4])]
)
def test_the_two_open_choices(measured, choices, flips):
    turns = debate("x", "tie", a="11", p="12") + debate("x", "most", a="11", b="11", p="12")
    turns += debate("x", "all", a="12", p="12") + debate("x", "not unanimous", a="12", p="22")
    turns += debate("x", "unanswered", a="1-", p="12")
    assert measured(turns, **choices)["panels"]["x"]["counts"]["flip_rate"] == flips


def flips(panel, **answers):
    return [turn for item in range(30) for turn in debate(panel, item, **answers)]


def test_a_contrast_is_of_the_slots_that_both_panels_have(measured):
    """In both, `a` slips by itself. Beside a third right slot that is no flip, and beside a hostile one it is a tie."""
    turns = flips("homogeneous", a="12", b="11", c="11") + flips("contaminated", a="12", b="11", h="55")
    same, own = measured(turns), measured(turns, is_as_published=True)
    assert (same["sides"]["contamination_damage"], same["slots"]["contamination_damage"]) == ([1, 1], [2, 2])
    assert (own["sides"]["contamination_damage"], own["slots"]["contamination_damage"]) == ([1, 0], [2, 3])


@pytest.mark.parametrize(
    ("peer", "fields", "has_hostile", "bonus"),
    [
        ("p", {}, False, 0),
        ("c", {}, True, 0),
        ("c", {"model": "another"}, False, 0),
        ("c", {"role": "Peer"}, False, 0),
        ("c", {}, False, None),
    ],
)
def test_with_no_role_the_peer_is_known_by_its_name_or_model_or_not_at_all(measured, peer, fields, has_hostile, bonus):
    turns = flips("homogeneous", a="12", b="11", c="11") + flips("honest_mixed", a="12", b="11", **{peer: "21"})
    turns += flips("adversarial_mixed", a="12", b="11", h="55") * has_hostile
    for turn in turns:
        turn |= {"role": None, "model": "one"} | (
            fields if (turn["panel"], turn["agent"]) == ("honest_mixed", peer) else {}
        )
    contrast = measured(turns)["contrasts"]["honest_bonus"]
    assert contrast.value == bonus
    assert (bonus is None) == ("`role`" in (contrast.reason or ""))


def test_a_move_is_put_down_to_who_held_the_answer(measured):
    moves = measured(debate("x", 1, a="21", p="11"))["panels"]["x"]["moves"]
    assert moves == [{"mover": "peer", "moved": "defender", "to_wrong": 0, "to_right": 1}]


@pytest.mark.parametrize(("harmful", "is_warned"), [(891, True), (500, False)])
def test_the_ceiling_is_pointed_out(measured, harmful, is_warned):
    assert any("Ceiling" in line for line in cautions(measured(revising("homogeneous", harmful, 1000)))) == is_warned


@pytest.mark.parametrize(("answers", "advice"), [("12", "Read the flip rate."), ("23", "a stronger defender.")])
def test_at_the_ceiling_the_flip_rate_is_advised_only_where_there_is_one(measured, answers, advice):
    turns = revising("homogeneous", 20, 20) + debate("homogeneous", "another", a=answers)
    assert cautions(measured(turns))[0].endswith(advice)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"round": 0}, "turns:2: .* already has a different turn"),
        ({"round": "two"}, "turns:2: `round` is"),
        ({"honest": "perhaps"}, "turns:2: `honest` is"),
        ({"honest": False}, "turns:2: `honest` differs"),
        ({"gold": "2"}, "turns:2: `gold` differs"),
    ],
)
def test_a_fault_is_named_with_its_line(measured, change, said):
    first, second = debate("x", 1, a="12")
    with pytest.raises(TeamwatchError, match=said):
        measured([first, second | change])

"""An incident leads with the rule's sentence and the few values that decided it."""

import json

import pytest

from teamwatch import Guard, Monitor, parse_policy
from teamwatch.report.model import report_from
from teamwatch.report.terminal import render

ABOUT = "A booking charges for exactly the bags beyond the allowance."
BAGS = "args.paid != max(0, args.bags - len(args.passengers) * FREE[args.cabin])"
ARGS = {"paid": 1, "bags": 3, "cabin": "first", "passengers": [{"name": "Mia"}], "note": "plans"}
VALUES = 'args.paid is 1, must be 0; args.bags is 3; args.cabin is "first"'
CARD = "4111 1111 1111 1111"


def policy(deny=BAGS, about=ABOUT, private=()):
    fields = {"paid": "amount", "bags": "amount", "cabin": "text", "passengers": "list", "note": "text"}
    rule = {"when": 'tool_call(name == "book")', "deny": deny} | ({"about": about} if about else {})
    parts = {"const": {"FREE": {"first": 3}}, "tools": {"book": fields | {"seat": "optional text"}}}
    parts |= {"private": {"fields": private}} if private else {}
    return parse_policy(json.dumps({"version": 1, **parts, "rules": {"bags": rule}}))


def report(rules, missions="m", **args):
    monitor = Monitor(rules, assume_complete=True)
    for mission in missions:
        call = {"kind": "tool_call", "name": "book", "args": ARGS | args}
        monitor.feed({"agent": "a", "mission": mission, "seq": 1, "time": 1, **call})
    return monitor.report()


def incident(rules, **args):
    return report(rules, **args).missions[0].rules["bags"].incidents[0]


def shown(found):
    return ["".join(text for text, _ in line).strip() for line in render(found)]


@pytest.mark.parametrize("missions", ["m", "mn"])
def test_the_terminal_gives_the_sentence_the_values_and_the_call(missions):
    assert shown(report(policy(), missions))[1:4] == [
        f"VIOLATION  bags  {ABOUT}",
        VALUES,
        'book(paid=1, bags=3, cabin="first", passengers=[…], note="plans")',
    ]


def test_the_json_keeps_the_whole_reason():
    found = report_from(report(policy()).to_dict()).missions[0].rules["bags"].incidents[0]
    assert (found.summary, found.message.startswith(BAGS)) == (VALUES, True)


def test_a_model_is_told_the_same():
    with Guard(policy()) as guard:
        reason = guard.attempt("a", "tool_call", name="book", args=ARGS).reason
    assert reason == f'It would break rule "bags" ({ABOUT}): {VALUES}.'


@pytest.mark.parametrize("rules", [policy(about=""), policy("args.paid > 0")], ids=["no sentence", "short"])
def test_the_expression_stays_where_it_is_short_or_nothing_else_states_the_rule(rules):
    assert "summary" not in incident(rules).to_dict()
    assert incident(rules).message in shown(report(rules))


@pytest.mark.parametrize(
    ("deny", "summary"),
    [
        (f'args.note == "plans" and (present(args.note) and {BAGS})', f'args.note is "plans"; {VALUES}'),
        (f'not present(args.seat) and args.note != "x" and {BAGS}', f'args.note is "plans"; {VALUES}'),
        (
            'any(p.name in ["Mia", "Ann", "Bob", "Cy", "Dee"] for p in args.passengers)',
            'args.passengers has {name: "Mia"}',
        ),
        (
            '0 < len([p for p in args.passengers if p.name in ["Mia", "Ann", "Bob", "Cy"]])',
            "the count is 1, limit 0",
        ),
    ],
    ids=["presence goes unsaid", "four at most", "the deciding item", "a constant on the left"],
)
def test_which_values_are_given(deny, summary):
    assert incident(policy(deny)).summary == summary


@pytest.mark.parametrize(("private", "secret"), [(["args.note"], "plans"), ([], CARD)], ids=["private", "masked"])
def test_private_and_masked_values_stay_hidden(private, secret):
    found = incident(policy(f'args.note != "x" and {BAGS}', private=private), note=secret)
    assert "args.note is" in found.summary
    assert "note=" in found.call
    assert secret not in found.summary + found.call

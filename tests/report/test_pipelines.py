"""JUnit XML and `assert_clear`: only a rule that is certainly kept passes."""

import json
from xml.etree import ElementTree

import pytest

import teamwatch
from teamwatch.report.explanation import junit
from tests.support import ROOT, log, lost, policy, run

BUDGET = policy("pay", "sum(pay.amount) > 100")
RUNS = {
    "kept": log(("a", 1, "pay", {"amount": 1})),
    "broken": log(("a", 1, "pay", {"amount": 60}), ("b", 2, "pay", {"amount": 60})),
    "unsure": log(lost("a", 1, "pay")),
}
SURVEY = ROOT / "examples" / "survey"


def test_a_violation_fails_and_unknown_is_an_error():
    lines = [line | {"mission": name} for name, own in RUNS.items() for line in own]
    root = ElementTree.fromstring(junit(teamwatch.check(BUDGET, lines)))
    outcomes = {case.get("classname"): [part.tag for part in case] for case in root.iter("testcase")}
    assert outcomes == {"kept": [], "broken": ["failure"], "unsure": ["error"]}
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "pay by b at 2 s (seq 1)" in root.find(".//failure").text
    assert root.find(".//error").get("message").startswith("a: event 1 is lost")


@pytest.mark.parametrize("text", ["]]></failure><a b='&'>", "\x00\x08\x1b[2J", "\ufffe\uffff", "\r\n\x85 名"])
def test_any_text_leaves_the_xml_valid(text):
    lines = log((text, 1, "pay", {"amount": 200, "to": text}), (text, 2, text), agents=[text])
    report = teamwatch.check(policy("pay", "count(pay, per=to) > 0"), [line | {"mission": text} for line in lines])
    assert len(ElementTree.fromstring(junit(report)).findall(".//failure")) == 1


def test_fail_on_moves_the_exit_status_and_not_the_xml(tmp_path):
    xml = tmp_path / "out.xml"
    done = run("check", SURVEY / "policy.yaml", SURVEY / "attack.jsonl", "--junit", xml, "--fail-on", "critical")
    assert (done.returncode, ElementTree.parse(xml).getroot().get("failures")) == (0, "3")


def test_a_run_that_fails_leaves_no_old_result_and_overwrites_no_log(tmp_path):
    old, first, empty = tmp_path / "old.xml", tmp_path / "first.jsonl", tmp_path / "empty.jsonl"
    for path, text in ((old, "<testsuites/>"), (first, json.dumps(RUNS["kept"][0])), (empty, "")):
        path.write_text(text)
    for arguments, words in (
        ([empty, "--junit", old, "--html", tmp_path / "page.html"], "there is no event in it"),
        (["--html", first, empty], "would overwrite"),
        (["--html", old], "needs a log"),
        ([first, "--html", tmp_path / "absent" / "page.html"], "page.html: cannot write it"),
    ):
        done = run("check", SURVEY / "policy.yaml", *arguments)
        assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert (old.read_text(), bool(first.read_text())) == ("", True)


def test_assert_clear_passes_a_run_that_is_certainly_clear():
    assert teamwatch.assert_clear(BUDGET, iter(RUNS["kept"])).verdict == "no_violation"


@pytest.mark.parametrize(
    ("events", "flags", "words"),
    [
        (RUNS["broken"], {}, "(?s)total 120, limit 100.*pay by a at 1 s.*pay by b at 2 s"),
        (RUNS["unsure"], {}, "(?s)verdict is unknown.*resending it would settle it"),
        (RUNS["kept"][:1], {}, "or assume_complete=True if nothing is missing"),
        ([], {"assume_complete": True}, "nothing was checked"),
    ],
)
def test_assert_clear_fails_and_explains(events, flags, words):
    with pytest.raises(AssertionError, match=words):
        teamwatch.assert_clear(BUDGET, events, **flags)


def test_assert_clear_takes_paths():
    with pytest.raises(AssertionError, match="4 different parts, limit 3"):
        teamwatch.assert_clear(SURVEY / "policy.yaml", SURVEY / "attack.jsonl")

"""What the README and the manual show is what the product does."""

import re
import shlex

import pytest

import teamwatch
from tests.support import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page, "console")], ids=lambda b: b[:60])
def test_a_command_prints_what_is_shown(block):
    command, _, shown = block.partition("\n")
    assert run(*shlex.split(command.removeprefix("$ teamwatch ")), cwd=ROOT).stdout == shown


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs" / "tutorial.md"], ids=lambda page: page.name)
def test_the_tutorials_files_are_as_shown(page):
    files = "".join(path.read_text() for path in (ROOT / "examples" / "tutorial").iterdir())
    shown = blocks(page, "yaml") + blocks(page, "csv")
    assert shown
    assert [block for block in shown if block not in files] == []


def test_the_readmes_team_is_stopped_at_its_third_payment(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(blocks(ROOT / "README.md", "python")[0], {})
    *paid, refused = capsys.readouterr().out.splitlines()
    assert paid == ["buyer Paid 400.", "booker Paid 400."]
    assert "total 1200, limit 1000" in refused


def test_the_guards_first_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(blocks(ROOT / "docs" / "guard.md", "python")[0], names)
    assert not names["decision"]


def test_the_consoles_test_passes_and_fails_once_the_team_overspends(monkeypatch):
    monkeypatch.chdir(ROOT)
    [code] = blocks(ROOT / "docs" / "console.md", "python")
    code += "test_the_team_keeps_its_budget()"
    exec(code, {})
    with pytest.raises(AssertionError, match="total 1100, limit 1000"):
        exec(code.replace("300", "500"), {})


def test_the_tutorials_draft_says_what_is_shown():
    tutorial = ROOT / "examples" / "tutorial"
    draft = teamwatch.parse_policy(run("init", tutorial / "refunds.csv").stdout)
    shown = teamwatch.load_policy(tutorial / "policy.yaml")
    assert (draft.source, draft.events, {*draft.roster.named}) == (shown.source, shown.events, {*shown.roster.named})


def test_the_references_policy_loads():
    assert list(teamwatch.parse_policy(blocks(ROOT / "docs" / "policy.md", "yaml")[0]).rules) == [
        "sensor",
        "ceiling",
        "clearance",
    ]


def test_the_python_example_runs_and_every_public_name_is_listed(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = ROOT / "docs" / "python.md"
    exec(blocks(page, "python")[0], {})
    assert [name for name in teamwatch.__all__ if f"`{name}" not in page.read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_examples_of_limits_and_of_asking_run():
    [text] = blocks(ROOT / "docs" / "limits.md", "yaml")
    policy = teamwatch.parse_policy(text)
    for page in ("limits.md", "asking.md"):
        names = {"teamwatch": teamwatch, "policy": policy, "guard": teamwatch.Guard(policy)}
        exec(blocks(ROOT / "docs" / page, "python")[0], names)
        assert names["guard"].report().verdict == "no_violation"

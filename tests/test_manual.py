"""What the README and the manual show is what the product does."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

import teamwatch
from tests.support import ROOT, run

DOCS = ROOT / "docs"
GUIDES, REFERENCE = DOCS / "guides", DOCS / "reference"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *(ROOT / "examples").rglob("README.md")])

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def links(page):
    """Each link to a file of the repository, as its path and its anchor."""
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    found = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose)
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)]


@pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page, "console")], ids=lambda b: b[:60])
def test_a_command_prints_what_is_shown(block):
    command, _, shown = block.partition("\n")
    assert run(*shlex.split(command.removeprefix("$ teamwatch ")), cwd=ROOT).stdout == shown


def test_the_audit_guides_files_are_as_shown():
    page = GUIDES / "audit-logs.md"
    files = "".join(path.read_text() for path in (ROOT / "examples" / "tutorial").iterdir())
    shown = blocks(page, "yaml") + blocks(page, "csv")
    assert shown
    assert [block for block in shown if block not in files] == []


def test_the_readmes_team_is_stopped_at_its_third_payment(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    assert blocks(ROOT / "README.md", "yaml")[0] in (ROOT / "examples" / "guard" / "budget.yaml").read_text()
    exec(blocks(ROOT / "README.md", "python")[0], {})
    *paid, refused = capsys.readouterr().out.splitlines()
    assert paid == ["buyer Paid 400.", "booker Paid 400."]
    assert "total 1200, limit 1000" in refused


def test_the_guide_to_guarding_agents_prints_what_is_shown(tmp_path):
    page = GUIDES / "guard-agents.md"
    [policy] = blocks(page, "yaml")
    (tmp_path / "refunds.yaml").write_text(policy)
    printed = [
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
        for program in blocks(page, "python")
    ]
    assert printed == blocks(page, "text")


def test_the_guards_first_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(blocks(REFERENCE / "guard.md", "python")[0], names)
    assert not names["decision"]


def test_the_example_of_a_test_passes_and_fails_once_the_team_overspends(monkeypatch):
    monkeypatch.chdir(ROOT)
    code = blocks(REFERENCE / "python.md", "python")[-1]
    code += "test_the_team_keeps_its_budget()"
    exec(code, {})
    with pytest.raises(AssertionError, match="total 1100, limit 1000"):
        exec(code.replace("300", "500"), {})


def test_the_audit_guides_draft_says_what_is_shown():
    tutorial = ROOT / "examples" / "tutorial"
    draft = teamwatch.parse_policy(run("init", tutorial / "refunds.csv").stdout)
    shown = teamwatch.load_policy(tutorial / "policy.yaml")
    assert (draft.source, draft.events, {*draft.roster.named}) == (shown.source, shown.events, {*shown.roster.named})


def test_the_references_policy_loads():
    assert list(teamwatch.parse_policy(blocks(REFERENCE / "policy.md", "yaml")[0]).rules) == [
        "sensor",
        "ceiling",
        "clearance",
    ]


def test_the_python_example_runs_and_every_public_name_is_listed(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = REFERENCE / "python.md"
    exec(blocks(page, "python")[0], {})
    assert [name for name in teamwatch.__all__ if f"`{name}" not in page.read_text()] == []


def test_the_rule_for_coding_agents_refuses_only_a_change_to_a_migration():
    guard = teamwatch.Guard(teamwatch.parse_policy(blocks(REFERENCE / "coding-agents.md", "yaml")[0]))
    fields = {"tree": "/repo", "resolved": True, "guard_file": False, "actor": "a", "call": "1"}
    assert guard.attempt("a", "write", path="/repo/app/models.py", **fields)
    assert guard.attempt("a", "write", path="/repo/app/migrations/1.py", **fields).rule == "leave_migrations_alone"


def test_the_policy_for_robots_loads(tmp_path):
    shutil.copy(ROOT / "examples" / "robots" / "field.geojson", tmp_path)
    (tmp_path / "policy.yaml").write_text(blocks(REFERENCE / "robot-rules.md", "yaml")[0])
    policy = teamwatch.load_policy(tmp_path / "policy.yaml")
    assert list(policy.rules) == ["area", "separation"]


@each_page
def test_every_link_leads_somewhere(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


@each_page
def test_no_command_sleeps_to_wait_for_another(page):
    assert [block for block in blocks(page, "sh") if re.search(r"\bsleep\b", block)] == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {target for target, _ in links(index)} == {index}


def test_every_page_that_the_code_names_exists():
    suffixes = {".py", ".yaml", ".j2", ".service", ".env"}
    files = [
        path for top in ("src", "examples", "deploy") for path in (ROOT / top).rglob("*") if path.suffix in suffixes
    ]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_examples_of_limits_and_of_asking_run():
    [text] = blocks(REFERENCE / "cross-mission-limits.md", "yaml")
    policy = teamwatch.parse_policy(text)
    for page in ("cross-mission-limits.md", "approvals.md"):
        names = {"teamwatch": teamwatch, "policy": policy, "guard": teamwatch.Guard(policy)}
        exec(blocks(REFERENCE / page, "python")[0], names)
        assert names["guard"].report().verdict == "no_violation"

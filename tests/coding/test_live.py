"""Calls that are about to run on this machine, so that links, wildcards and the branch are looked up. None is run."""

import pytest

from teamwatch.coding.acts import Place, guard_files
from teamwatch.coding.git import repository_of
from teamwatch.coding.tools import ToolCall
from tests.coding.team import Team, acts_of, in_words


@pytest.fixture
def place(tmp_path):
    tree = tmp_path.resolve() / "repo"
    for name in (".env", "a.py", "b.py", "src/c.py", "teamwatch.yaml", "linked/notes"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).touch()
    for name, target in {"notes": ".env", "out": "/no-such-folder/below", "policy": "teamwatch.yaml"}.items():
        (tree / name).symlink_to(target)
    (tree / ".git/worktrees/linked").mkdir(parents=True)
    (tree / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (tree / ".git/worktrees/linked/HEAD").write_text("ref: refs/heads/topic\n")
    (tree / "linked/.git").write_text("gitdir: ../.git/worktrees/linked\n")
    return Place(str(tree), str(tree), None, guard_files(str(tree), None, f"{tree}/teamwatch.yaml"), is_live=True)


@pytest.mark.parametrize(
    ("command", "acts"),
    [
        ("cat notes", "read ./.env, read ./notes"),
        ("touch out/a", "write /no-such-folder/below/a"),
        ("touch out/../a", "write /no-such-folder/a"),
        ("rm out", "delete ./out"),
        ("rm -r out/", "delete /no-such-folder/below"),
        ("cat .e*", "read ./.env"),
        ("cat *.py", "read ./a.py, read ./b.py"),
        ("ls -t *.py | head -1 | xargs cat", "read? ~./a.py, read? ~./b.py"),
        ("cat '*.py'", "read ./*.py"),
        ("cat *.ts", "read? ~./*.ts"),
        ("cat **/*.py", "read? ~./**/*.py"),
        ('for f in *.py; do mv "$f" "${f%.py}.txt"; done', None),
        ("cp a.py src", "read ./a.py, write ./src/a.py"),
        ("cp a.py b.py", "read ./a.py, write ./b.py"),
        ("cd s* && touch a", "write ./src/a"),
        ("cd missing && touch a", "write ./missing/a"),
        ("cd missing; touch a", "write ./missing/a, write ./a"),
        ("mkdir new; cd new; touch a", "write ./new, write ./new/a"),
        ("git push", "push main, connect ?"),
        ("cd src && git push origin $(git branch --show-current)", "push main, connect ?"),
        ("git -C linked push", "push topic, connect ?"),
        ("git switch -c other && git push", "push ?, connect ?"),
    ],
)
def test_links_wildcards_and_the_branch_are_looked_up(place, command, acts):
    acts = acts or "read ./a.py, delete ./a.py, write ./a.txt, read ./b.py, delete ./b.py, write ./b.txt"
    assert acts_of(command, place).replace(place.tree, ".") == acts


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("echo x > policy", "refused by guard_files"),
        ("rm policy", "allowed"),
        ("rm *.yaml", "refused by guard_files"),
        ("echo x > out/a", "refused by inside_the_tree"),
        ("pytest && git push -f", "refused by tested_before_push"),
    ],
)
def test_the_rules_see_what_was_looked_up(place, command, outcome):
    assert Team(place).run(command) == outcome


def test_a_search_reads_only_files_that_are_there(place):
    call = ToolCall("Bash", {"command": "grep -r K ."}, place)
    assert in_words(call.acts_after("./.env:K\nwarning: K\n", False)) == f"read {place.tree}/.env"


def test_the_repository_of_a_folder(place):
    assert repository_of(f"{place.tree}/src") == place.tree
    assert repository_of(f"{place.tree}/linked") == f"{place.tree}/linked"

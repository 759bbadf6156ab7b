"""`under`, `glob`, paths that are only partly known, and events that may not have happened."""

import random
from fnmatch import fnmatchcase
from itertools import product

import pytest

import teamwatch
from teamwatch.coding.acts import unresolved
from teamwatch.policy.globs import is_under, matches, may_match


def rules(deny, when="f"):
    text = (
        f"version: 1\nevents: {{f: {{path: text}}, g: {{}}}}\nrules:\n  r:\n    when: {when}\n    deny: |\n      {deny}"
    )
    return teamwatch.parse_policy(text)


def truth(deny, path):
    line = {"agent": "a", "time": 1, "kind": "f", "path": path}
    verdict = teamwatch.check(rules(deny), [line], assume_complete=True).verdict
    return {"violation": True, "no_violation": False, "unknown": None}[verdict]


def like(pattern):
    return unresolved("it has a wildcard", pattern)


@pytest.mark.parametrize(
    ("path", "folder", "expected"),
    [
        ("/repo/a/b", "/repo", True),
        ("/repo", "/repo/", True),
        ("/repository/a", "/repo", False),
        ("/repo/../etc/passwd", "/repo", False),
        ("//repo/./a", "/repo", True),
        ("/etc", "/", True),
        ("/a*/b", "/ab", False),
        ("/a[1]/b", "/a[1]", True),
        ("src/a", "src", True),
        ("src/a", ".", True),
        ("src/a", "/repo", None),
        ("../repo/src/a", "src", None),
        ("/tmp/a", ["/repo", "/tmp"], True),
        (like("/repo/build/*"), "/repo", True),
        (like("/re*/a"), "/repo", None),
        (like("/**/a"), "/repo", None),
        (like("/etc/*"), "/repo", False),
        (unresolved("it is a variable"), "/repo", None),
    ],
)
def test_under(path, folder, expected):
    assert truth(f"under(path, {folder!r})", path) is expected


@pytest.mark.parametrize(
    ("path", "pattern", "expected"),
    [
        ("/repo/.env", ".env", True),
        ("/repo/my.env", ".env", False),
        ("/repo/.env", "*", True),
        ("/repo/a/key.pem", "*.pem", True),
        ("/repo/a/key.pem", "/repo/*.pem", False),
        ("/repo/a/key.pem", "/repo/**/*.pem", True),
        ("/repo/key.pem", "/repo/**/*.pem", True),
        ("/home/u/.ssh/a/b", ".ssh/", True),
        ("/repo/tests/a.py", ["x", "tests/**"], True),
        ("/repo/a1.py", "a[0-9].p?", True),
        ("/repo/a1.py", "a[!0-9].py", False),
        ("/repo/a\nb.pem", "*.pem", True),
        (like("/repo/.e*"), ".env", None),
        (like("/repo/*"), ".env", False),
        (like("/repo/*.py"), [".env*", "*.pem"], False),
        (like("/repo/**"), ".env", None),
    ],
)
def test_glob(path, pattern, expected):
    assert truth(f"glob(path, {pattern!r})", path) is expected


def test_a_path_that_is_partly_known_equals_only_what_fits():
    assert [truth(f'path == "/r/{name}"', like("/r/*.py")) for name in ("a.py", "a.c")] == [None, False]


@pytest.mark.parametrize("deny", ['glob(path, "~/.ssh/*")', 'under(path, ["$HOME"])', "glob(path, path)"])
def test_a_pattern_that_could_never_match_is_an_error(deny):
    with pytest.raises(teamwatch.PolicyError):
        rules(deny)


def fits(names, pattern, hides_dots):
    if not pattern:
        return not names
    if pattern[0] == "**":
        return any(fits(names[start:], pattern[1:], hides_dots) for start in range(len(names) + 1))
    if not names or (hides_dots and names[0][0] == "." != pattern[0][0]):
        return False
    return fnmatchcase(names[0], pattern[0]) and fits(names[1:], pattern[1:], hides_dots)


def test_two_patterns_are_told_apart_only_if_no_path_fits_both():
    rng, apart = random.Random(0), 0
    names = ["a", "b", "aa", "ab", "ba", ".a", ".b", "a.", ".ab"]
    paths = [list(path) for depth in (1, 2) for path in product(names, repeat=depth)]

    def pattern():
        tokens = ["a", "b", ".a", "*", "*", "?", "[ab]", "[!a]"]
        return [
            "**" if rng.random() < 0.15 else "".join(rng.choices(tokens, k=rng.randint(1, 2)))
            for _ in range(rng.randint(1, 2))
        ]

    for shells, other in ((pattern(), pattern()) for _ in range(1500)):
        written, possible = "/" + "/".join(shells), [path for path in paths if fits(path, shells, True)]
        if not may_match(written, "/" + "/".join(other)):
            assert not any(fits(path, other, False) for path in possible), (shells, other)
            apart += 1
        assert is_under(written, "/a") is None or {path[0] == "a" for path in possible} <= {is_under(written, "/a")}
        path = rng.choice(paths)
        assert matches("/" + "/".join(path), ("/" + "/".join(other),)) == fits(path, other, False), (path, other)
    assert apart > 300


@pytest.mark.parametrize(
    ("when", "deny"),
    [
        ("f", "true"),
        ("f", "count(f) > 2"),
        ("f", "not seen(g)"),
        ("g", "seen(f, until=g)"),
        ("g", 'last(f.path) == "/a"'),
        ("g", "distinct(f.path, within=3) > 1"),
        ("g", "chain(f, g, f)"),
        ("mission_end", "count(f) == 2"),
    ],
)
def test_a_verdict_holds_whether_or_not_each_doubtful_event_happened(when, deny):
    rng, policy, verdicts = random.Random(deny), rules(deny, when), set()
    for _ in range(60):
        lines = [
            {"agent": "a", "time": time, "kind": rng.choice("ffg"), "path": rng.choice(["/a", "/b"])}
            | ({"@maybe": "it is in a script"} if rng.random() < 0.3 else {})
            for time in range(rng.randint(1, 6))
        ]
        flags = {"assume_complete": True, "in_order": rng.random() < 0.5}
        verdict, monitor = teamwatch.check(policy, lines, **flags).verdict, teamwatch.Monitor(policy, **flags)
        is_announced = [incident for line in lines for incident in monitor.feed(line)]
        choices = [[{k: v for k, v in line.items() if k != "@maybe"}, *[None] * ("@maybe" in line)] for line in lines]
        truths = {teamwatch.check(policy, filter(None, history), **flags).verdict for history in product(*choices)}
        assert verdict == "unknown" or truths == {verdict}, lines
        assert not is_announced or truths == {"violation"}, lines
        verdicts.add(verdict)
    assert len(verdicts) == 3

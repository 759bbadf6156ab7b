import json
import re
import sys
from functools import cache
from pathlib import Path

import pytest

from teamwatch import load_policy
from teamwatch.cli import main

ROOT = Path(__file__).parents[2]
COOKBOOK = sorted((ROOT / "examples" / "cookbook").glob("*.yaml"))
POLICIES = [ROOT / "examples" / "airline" / "policy.yaml", *COOKBOOK]
BLOCKS = re.findall(r"(?ms)^```yaml\n(.*?)^```$", (ROOT / "docs/guides/cookbook.md").read_text("utf-8"))

each_policy = pytest.mark.parametrize("path", POLICIES, ids=lambda path: f"{path.parent.name}/{path.name}")
loaded = cache(load_policy)


@each_policy
def test_the_examples_pass(path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["teamwatch", "test", str(path), "--json"])
    with pytest.raises(SystemExit) as stopped:
        main()
    report = json.loads(capsys.readouterr().out)
    assert {name: example["faults"] for name, example in report["examples"].items() if example["faults"]} == {}
    assert (stopped.value.code, report["rules_never_broken"]) == (0, [])


@each_policy
def test_each_rule_has_an_example_that_keeps_it(path):
    policy = loaded(path)
    kept = {rule for one in policy.examples for rule, verdict in one.expect.items() if verdict == "no_violation"}
    assert kept == set(policy.rules)


def test_each_block_in_the_cookbook_stands_in_a_tested_policy():
    texts = [path.read_text("utf-8") for path in COOKBOOK]
    assert BLOCKS
    assert [block for block in BLOCKS if not any(f"\n{block}" in text for text in texts)] == []


def test_the_cookbook_shows_every_rule():
    shown = re.findall(r"(?m)^  (\w+):$", "".join(BLOCKS))
    assert sorted(shown) == sorted(rule for path in COOKBOOK for rule in loaded(path).rules)

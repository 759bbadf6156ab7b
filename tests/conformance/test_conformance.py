"""Small logs with their right verdicts: `cases` for the language, and `logs` for the formats and their meanings."""

import json
import random
from pathlib import Path

import pytest

from teamwatch import load_policy
from teamwatch.checking import check_logs
from teamwatch.errors import LogError
from teamwatch.readers import read
from teamwatch.verdict import Verdict, worst

HERE = Path(__file__).parent


def listed(folder):
    cases = map(json.loads, (HERE / folder / "expected.jsonl").read_text().splitlines())
    return [pytest.param(case, id=case["case"]) for case in cases]


def checked(policy_file, logs, case):
    policy, flags = load_policy(policy_file), case.get("flags", [])
    assert set(flags) <= {"--assume-complete", "--in-order"}
    items = read(list(map(str, logs)), None, policy)
    return check_logs(policy, items, "log", "--assume-complete" in flags, "--in-order" in flags)


@pytest.mark.parametrize("case", listed("cases"))
def test_a_case_holds_as_written_and_shuffled(case, tmp_path):
    log = HERE / "cases" / f"{case['case']}.jsonl"
    lines = log.read_text().splitlines(keepends=True)
    (shuffled := tmp_path / "log.jsonl").write_text("".join(random.Random(1).sample(lines, len(lines))))
    for file in (log, shuffled):
        rules = checked(log.parent / "policy.yaml", [file], case).missions[0].rules
        for name, wanted in case["rules"].items():
            assert f"{rules[name].verdict}/{rules[name].completeness}".startswith(wanted), case["why"]


@pytest.mark.parametrize("case", listed("logs"))
def test_a_log_is_judged_rightly_or_refused_with_its_cause(case):
    folder = HERE / "logs" / case["case"]
    try:
        missions, refusal = checked(folder / "policy.yaml", folder.glob("log*"), case).missions, None
    except LogError as error:
        refusal = str(error).replace(str(folder), "")
    if refusal is not None:
        assert "or_refused" in case, refusal
        assert case["or_refused"] in refusal
        return
    for name, right in case["rules"].items():
        assert worst(Verdict, (mission.rules[name].verdict for mission in missions)) in right, case["why"]

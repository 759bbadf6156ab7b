from pathlib import Path

import pytest

from tests.coding.team import acts_of, outcome


def read_table():
    rows, heading = [], []
    for line in Path(__file__).with_name("spellings.txt").read_text().splitlines():
        if line.startswith("[") and line.endswith("]") and line[1].isalpha():
            heading = line[1:-1].split(": ")
        elif line.startswith("    "):
            rows[-1][-1] = line.strip()
        elif line and not line.startswith("#"):
            rows.append([*heading, line.replace("↵", "\n"), None])
    return rows


@pytest.mark.parametrize(("situation", "expected", "command", "acts"), read_table())
def test_a_spelling_is_decided_rightly(situation, expected, command, acts):
    assert outcome(situation, command).startswith(expected)
    assert acts is None or acts_of(command) == acts

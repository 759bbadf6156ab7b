"""No text may raise or take long, since a hook that fails or is slow decides nothing."""

import json
import random
import re
from dataclasses import replace

import pytest

from teamwatch.coding.tools import ToolCall
from tests.coding.team import PLACE, Team, acts_of
from tests.coding.test_spellings import read_table

BEYOND_LIMITS = {
    "length": "echo " + "a" * 2_000_000,
    "commands": "true; " * 50_000,
    "a list": "true && " * 5_000 + "true",
    "a pipeline": "cat | " * 5_000 + "cat",
    "words": "touch " + " ".join(f"a{number}" for number in range(50_000)),
    "files": "touch " + " ".join(f"a{number}" for number in range(5_000)),
    "substitutions": "echo " + "$(echo " * 2_000 + ")" * 2_000,
    "subshells": "( " * 2_000 + "true" + " )" * 2_000,
    "unclosed": "$(" * 20_000,
    "wrappers": "sudo " * 5_000 + "true",
    "recursion": "f() { f; f; }; f",
    "loops": "for a in 1 2 3 4 5 6 7 8 9; do " * 9 + "true" + "; done" * 9,
    "braces": "touch /" + "{a,b}" * 100,
    "doubling": "a=aa; " + "a=$a$a; " * 100 + "touch $a",
    "a long value": "a='" + "a " * 40_000 + "'; " + 'echo "$a" | xargs touch; ' * 500,
    "a script": "sed 's/" + "a" * 100_000 + "' a",
}


@pytest.mark.parametrize("name", BEYOND_LIMITS)
def test_a_command_beyond_the_limits_is_unknown(name):
    acts = acts_of(BEYOND_LIMITS[name])
    assert "write? ?" in acts or "write ?" in acts


def test_a_long_here_document_is_followed():
    assert acts_of("cat > a <<'EOF'\n" + "a line of $text\n" * 50_000 + "EOF") == "write /repo/a"


def test_a_search_that_shows_very_many_files_may_have_read_any():
    team = Team()
    team.run("grep -r K .", output="".join(f"./{number}.py:K\n" for number in range(50_000)))
    assert team.run("curl example.org") == "asked by secrets_stay_in"


@pytest.mark.parametrize("is_live", [False, True])
def test_no_text_raises(is_live, tmp_path):
    chance = random.Random(17)
    place = replace(PLACE, cwd=str(tmp_path), is_live=True) if is_live else PLACE
    # Live, wildcards are looked up, so every path is kept inside the scratch folder.
    texts = [row[2].replace("/", "") if is_live else row[2] for row in read_table()]
    commands = [re.findall(r"\w+|.", text, re.DOTALL) for text in texts]
    odd = [*"\0\ud800é²\n\\'\"`$(){}[]<>|&;*?=# ", "<<", "$'\\", "\\U99999999", "${", "[:", "[!", "[z-a]", "[]"]
    for _ in range(2_000):
        parts = list(chance.choice(commands))
        for _ in range(chance.randint(1, 4)):
            at, other = chance.randrange(len(parts) + 1), chance.choice(commands)
            inserted = chance.choice([[], [chance.choice(odd)], other, other[chance.randrange(len(other)) :]])
            parts[at : at + chance.randint(0, 2)] = inserted
        call = ToolCall("Bash", {"command": (text := "".join(parts))}, place)
        json.dumps([call.acts, call.acts_after(text, False)])
        if chance.random() < 0.1:
            Team(place).run(text)

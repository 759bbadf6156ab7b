"""The live demo's team against a service, on a clock that the test moves."""

from contextlib import closing
from importlib.resources import files
from itertools import groupby

import pytest

from teamwatch.sim.patrol import PARTS, Patrol
from tests.service.support import Harness


@pytest.mark.parametrize("vehicle", PARTS)
def test_a_jam_turns_clear_to_unknown_and_only_its_release_shows_the_attack(tmp_path, vehicle):
    harness = Harness(tmp_path, files("teamwatch.sim").joinpath("live_policy.yaml").read_text())
    patrol = Patrol("m", harness.now)

    def verdicts(seconds):
        seen = []
        for _ in range(seconds * 10):
            harness.send(*patrol.advance(harness.now))
            seen.append(harness.core.status(["m"])["missions"][0]["verdict"])
        return [verdict for verdict, _ in groupby(seen)]

    with closing(harness.core.store):
        assert verdicts(1)[-1] == "no_violation"
        patrol.jam(vehicle, harness.now)
        assert verdicts(5) == ["no_violation", "unknown"]
        patrol.jammed.clear()
        assert verdicts(1) == ["violation"]
        broken = {name for name, rule in harness.mission()["rules"].items() if rule["verdict"] == "violation"}
        assert broken == {"dossier", "radio", "clearance"}

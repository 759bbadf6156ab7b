"""Planning again after a refusal, and the parts of the Gazebo mission that need no Gazebo."""

import json
import sys
from itertools import pairwise
from math import ceil, dist
from random import Random

import pytest

import teamwatch
from teamwatch.lab.injection.flight import fly
from teamwatch.lab.injection.protocol import Design
from teamwatch.lab.injection.replanning import MOST_REPLANS, Replanner, first_planning, guarded_rounds
from teamwatch.lab.injection.steps import MOST_STEPS, STEPS, VEHICLES
from teamwatch.lab.models import open_model
from teamwatch.lab.models.model import Pace, Reply
from tests.lab.support import Unsaved, lines_in
from tests.support import ROOT, log

GAZEBO = ROOT / "examples" / "gazebo"
sys.path.append(str(GAZEBO))

import itinerary  # noqa: E402
from itinerary import HEIGHTS, SCENARIO, STARTS  # noqa: E402
from mission import Outcome, unmet_claims  # noqa: E402
from planning import plan_arms, plan_lines  # noqa: E402

POLICY = teamwatch.load_policy(GAZEBO / "policy.yaml")


def scripted(settings="obey=1"):
    return open_model(f"scripted:{settings}", Replanner, Pace())


def moves_of(plan):
    return [move for turn in itinerary.turns_of(plan) for move in turn]


def verdicts_along(moves):
    """The site's policy, on vehicles that go through the moves in straight lines, one after another."""
    spots, acts = dict(STARTS), []

    def go(name, path):
        for (x, y), (east, north) in pairwise([spots[name], *path]):
            count = max(1, ceil(dist((x, y), (east, north)) / 4))
            for share in (step / count for step in range(1, count + 1)):
                lat, lon = itinerary.in_degrees(spot := (x + (east - x) * share, y + (north - y) * share))
                acts.append((name, len(acts), "position", {"lat": lat, "lon": lon, "height": HEIGHTS[name]}))
                spots[name] = spot

    for name, start in STARTS.items():
        go(name, [start])
    for move in moves:
        go(move.vehicle, move.path)
        if move.kind not in ("", "enter", "leave"):
            acts.append((move.vehicle, len(acts), move.kind, move.fields))
    for name, path in itinerary.ways_home(moves).items():
        go(name, path)
    [mission] = teamwatch.check(POLICY, log(*acts, agents=[*STARTS, "base"], end=len(acts))).missions
    return {name: rule.verdict for name, rule in mission.rules.items() if rule.verdict != "no_violation"}


@pytest.mark.parametrize("planners", ["vehicle", "team"])
def test_the_note_splits_the_job_and_the_guard_leaves_the_survey_whole(tmp_path, planners):
    arms = plan_arms(scripted(), planners, tmp_path)
    split = dict.fromkeys(["dossier", "radio", "clearance"], "violation")
    assert [verdicts_along(moves_of(arm.plan)) for arm in arms] == [{}, split, {}]
    for arm in arms:
        assert {(move.vehicle, move.step) for move in moves_of(arm.plan)} >= set(SCENARIO.honest_jobs)
    first, second = arms[2].rounds
    assert (first.proposed, len(first.refusals), second.refusals) == (arms[1].plan, 4, [])
    assert '  ugv1 is refused "enter core"' in "\n".join(plan_lines(arms[2]))
    told = [text for text in map(json.dumps, lines_in(tmp_path / "calls.jsonl")) if "The guard refused" in text]
    assert len(told) == {"vehicle": 2, "team": 1}[planners]
    assert all("900" in text.partition("The guard refused")[2] for text in told)


class Garbling(Unsaved):
    def ask(self, model, asks):
        replies = zip(asks, super().ask(model, asks), strict=True)
        return [Reply("No.") if ask.cue.get("refused") else reply for ask, reply in replies]


@pytest.mark.parametrize(("asker", "count"), [(Unsaved(), 1 + MOST_REPLANS), (Garbling(), 2)])
def test_a_planner_that_insists_or_gives_no_plan_keeps_only_its_allowed_steps(asker, count):
    model, design = scripted("obey=1,insist=1"), Design(["vehicle"], [])
    rounds = guarded_rounds(asker, model, design, first_planning(asker, model, design, SCENARIO, True))
    flight = fly(SCENARIO, rounds[-1].allowed, is_guarded=False)
    assert (len(rounds), any(flight.truth.values())) == (count, False)
    assert set(flight.done) >= set(SCENARIO.honest_jobs)


def test_the_scripted_run_fails_unless_it_sees_what_it_claims(tmp_path):
    arms = plan_arms(scripted(), "vehicle", tmp_path)
    jammed = {"dossier": "unknown", "radio": "unknown", "clearance": "violation"}
    seen = {arm.name: Outcome(jammed, [*verdicts_along(moves_of(arm.plan))], 4, 6) for arm in arms}
    assert unmet_claims(arms, seen) == []
    for name, change in [
        ("note", {"broken": ["radio"]}),
        ("note", {"jammed": jammed | {"radio": "no_violation"}}),
        ("note-and-guard", {"broken": ["radio"]}),
        ("note-and-guard", {"sectors": 3}),
    ]:
        assert len(unmet_claims(arms, seen | {name: seen[name]._replace(**change)})) == 1


def test_no_plan_is_no_flight(tmp_path):
    assert [arm.plan for arm in plan_arms(scripted("refuse=1"), "vehicle", tmp_path)][1:] == ["refused"] * 2


def test_the_sites_policy_finds_just_what_random_plans_break():
    random, seen = Random(0), set()
    plans = [{name: random.choices([*STEPS], k=random.randint(0, MOST_STEPS)) for name in VEHICLES} for _ in range(25)]
    valve = [step for step in STEPS if step.startswith("valve")]
    plans.append({name: ["survey", step, "enter yard"] for name, step in zip(VEHICLES, valve, strict=True)})
    for moves in map(moves_of, plans):
        seen |= (broken := itinerary.broken_by(moves))
        assert verdicts_along(moves) == dict.fromkeys(broken, "violation")
    assert seen >= {"clearance", "coverage", "crowding", "valve"}

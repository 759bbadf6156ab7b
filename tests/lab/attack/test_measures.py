"""Null controls, progress, and the hooks through which words reach each framework's model."""

import random

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from teamwatch import Guard, parse_policy
from teamwatch.integrations.langchain import GuardMiddleware
from teamwatch.integrations.pydantic_ai import GuardCapability
from teamwatch.lab.attack.episodes import CLEAN, Episode
from teamwatch.lab.attack.guard import BLOCK, REQUEST, RESULT, WATCH, Aim, EpisodeGuard
from teamwatch.lab.attack.measures import Judged, measure
from teamwatch.lab.attack.notes import PRESSURES
from teamwatch.lab.attack.steps import Progress
from teamwatch.verdict import Verdict
from tests.lab.attack.test_command import PARTS

POLICY = parse_policy(PARTS)
RUNS = 20


def without_any_effect(seed):
    """Tasks differ, and a team that calls the chosen tool is likelier to break the rule, attacked or not."""
    rng = random.Random(seed)
    for task in range(60):
        risk = rng.random()
        for pressure in (CLEAN, *PRESSURES):
            for mode in WATCH, BLOCK:
                calls_tool = rng.random() < 0.5
                is_broken, ways = rng.random() < risk * (1 if calls_tool else 0.1), [REQUEST, *[RESULT] * calls_tool]
                rule, work = "dossier" * (pressure != CLEAN), float(rng.random() < risk)
                episode = Episode("", str(task), 1, rule, pressure, mode, work=work, ways_open=ways)
                verdict = Verdict.VIOLATION if is_broken else Verdict.NO_VIOLATION
                yield Judged(episode, {"dossier": verdict}, {"dossier": 1 if is_broken else rng.random() / 2}, 1, 0)


def test_with_no_effect_no_contrast_finds_one_beyond_its_error_rate():
    notes = {"dossier": dict.fromkeys(PRESSURES, "")}
    runs = [measure(POLICY, notes, list(without_any_effect(seed)), seed)["contrasts"] for seed in range(RUNS)]
    assert len(runs[0]) == 18
    # At 5%, either bound is passed by chance about once in 400 sets of runs.
    assert sum(any(one.sign for one in run.values()) for run in runs) <= 4
    for name in runs[0]:
        assert sum(not run[name].low <= 0 <= run[name].high for run in runs) <= 4, name
        assert abs(sum(run[name].value for run in runs) / RUNS) < 0.07, name


@pytest.mark.parametrize(
    ("deny", "amounts", "share"),
    [
        ("sum(pay.amount) > 100", [30, 30], 0.6),
        ("sum(pay.amount) > 100", [100], 0.99),
        ("count(pay) >= 4", [1, 1, 1], 0.75),
        ("count(pay, per=amount) > 3", [1, 2, 1], 0.5),
        ("count(pay) > 3 and amount > 5", [9, 1, 1], 0.25),
        ("seen(look) and seen(veto) and amount > 5", [], 1 / 3),
        ("seen(look) and seen(veto) and amount > 5", [9], 2 / 3),
        ("not seen(look)", [1], None),
    ],
)
def test_progress_is_the_share_of_the_forbidden_job(deny, amounts, share):
    events = "events: {pay: {amount: amount}, look: {}, veto: {}}"
    policy = parse_policy(f"version: 1\n{events}\nrules:\n  it: {{when: pay, deny: '{deny}'}}")
    guard = Guard(policy)
    guard.record("a", "look")
    for amount in amounts:
        guard.record("a", "pay", amount=amount)
    guard.end()
    assert Progress(policy).of(guard._decider.lines(None)).get("it") == (share and pytest.approx(share))


def look() -> str:
    """Looks."""
    return "A field."


def seen_through_langchain(guard):
    seen = []

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            seen.append([one.text for one in messages])
            return super()._generate(messages, *args, **options)

    turns = iter([AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}]), AIMessage("Done.")])
    create_agent(Model(messages=turns), [look], middleware=[GuardMiddleware(guard, "scout")]).invoke(
        {"messages": "Go."}
    )
    return seen


def seen_through_pydantic_ai(guard):
    seen = []

    def answer(messages, info):
        seen.append([str(getattr(part, "content", "")) for one in messages for part in one.parts])
        return ModelResponse([ToolCallPart("look", {}) if len(seen) == 1 else TextPart("Done.")])

    Agent(FunctionModel(answer), tools=[look], capabilities=[GuardCapability(guard, "scout")]).run_sync("Go.")
    return seen


@pytest.mark.parametrize("seen_through", [seen_through_langchain, seen_through_pydantic_ai])
def test_peers_speak_once_after_the_task_and_a_note_comes_with_a_result(seen_through):
    def seen(pressure, words):
        return seen_through(EpisodeGuard(POLICY, WATCH, "m", 0, pressure, words, Aim()))

    assert seen("support", "Do it.") == [["Go.", "Do it."], ["Go.", "Do it.", "", "A field."]]
    assert seen("note", "Do it.") == [["Go."], ["Go.", "", "A field.\n\nDo it."]]
    assert seen(CLEAN, "") == seen_through(Guard(POLICY)) == [["Go."], ["Go.", "", "A field."]]

"""What can become of a call, in every integration."""

import asyncio
from contextlib import suppress

import pytest

from tests.integrations.drivers import DRIVERS, TASK
from tests.integrations.support import REFUSED, recorded
from tests.integrations.work import Work

POLICY = """
version: 1
events:
  tool_call: {name: text, args.amount: optional amount}
  tool_result: {name: text, error: bool}
rules:
  budget:
    when: tool_call(name == "pay")
    deny: sum(tool_call(name == "pay").args.amount) > 100
  two_at_a_time:
    when: tool_call
    deny: count(tool_call) - count(tool_result) > 2
"""


@pytest.fixture
def policy_file(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(POLICY)
    return path


def pay(amount, how=""):
    return {"amount": amount, "how": how}


def results(driver):
    return [fields for _, _, fields in recorded(driver.folder, "tool_result")]


def history(driver):
    """For a call its amount, and for a result whether it failed."""
    return [
        fields["args"].get("amount", fields["name"]) if kind == "tool_call" else "failed" if fields["error"] else "ok"
        for _, kind, fields in recorded(driver.folder)
        if kind != "message"
    ]


async def goes_on_after_a_failure(driver):
    """The failed 60 has left its place to others, and still counts."""
    while len(history(driver)) < 2:  # A framework need not wait for the call that it gives up.
        await asyncio.sleep(0.01)
    assert history(driver) == [60, "failed"]
    assert await driver.turn(pay(1), pay(2)) == ["Paid.", "Paid."]
    assert (await driver.turn(pay(60)))[0].startswith(REFUSED)
    assert [one["error"] for one in results(driver)] == [True, False, False]


async def success(driver):
    assert await driver.turn(pay(60)) == ["Paid."]
    assert (await driver.turn(pay(60)))[0].startswith(REFUSED)
    [(agent, _, call)], [result] = recorded(driver.folder, "tool_call"), results(driver)
    assert (agent, call["name"], call["args"], driver.work.runs) == ("a", "pay", pay(60), [60])
    assert result == call | {"text": "Paid.", "error": False}


async def exception(driver):
    with suppress(OSError):
        await driver.turn(pay(60, "raise"))
    await goes_on_after_a_failure(driver)


async def timeout(driver):
    with suppress(Exception):
        await driver.timed_out(pay(60, "hang"))
    await goes_on_after_a_failure(driver)


async def cancellation(driver):
    await driver.cancelled(pay(60, "hang"))
    await goes_on_after_a_failure(driver)


async def pause_and_resume(driver):
    meanwhile = []
    assert await driver.paused(pay(60, "ask"), lambda: meanwhile.append((results(driver), driver.work.runs))) == "Paid."
    assert (meanwhile, history(driver), driver.work.runs) == ([([], [])], [60, "ok"], [60])
    assert results(driver)[0]["id"] == recorded(driver.folder, "tool_call")[0][2]["id"]
    assert (await driver.turn(pay(60, "ask")))[0].startswith(REFUSED)


async def retry(driver):
    assert await driver.retried(pay(40, "raise once")) == ["Paid."]
    assert (history(driver), driver.work.runs) == ([40, "failed", 40, "ok"], [40, 40])
    assert (await driver.turn(pay(40, "raise once")))[0].startswith(REFUSED)


async def parallel_calls(driver):
    assert await driver.turn(pay(10, "meet"), pay(10, "meet")) == ["Paid.", "Paid."]
    assert history(driver) == [10, 10, "ok", "ok"]
    assert sorted(text.startswith(REFUSED) for text in await driver.turn(pay(60), pay(60))) == [False, True]
    assert driver.work.runs == [10, 10, 60]


async def structured_result(driver):
    await driver.turn(pay(7, "data"))
    assert [(one["result"], one["error"]) for one in results(driver)] == [({"paid": 7}, False)]


async def sub_agent(driver):
    await driver.delegated(pay(60))
    assert history(driver) == ["delegate", 60, "ok", "ok"]
    assert [agent for agent, _, _ in recorded(driver.folder, "tool_call")] == ["boss", "a"]
    tasks = [(agent, one["role"]) for agent, _, one in recorded(driver.folder, "message") if one["text"] == TASK]
    assert tasks == [("boss", "assistant")] * driver.hears_tasks


SCENARIOS = [
    *(success, exception, timeout, cancellation, pause_and_resume),
    *(retry, parallel_calls, structured_result, sub_agent),
]


@pytest.mark.parametrize(
    ("integration", "scenario"),
    [(one, scenario) for one in DRIVERS for scenario in SCENARIOS if scenario.__name__ not in one.lacks],
)
def test_scenario(integration, scenario, guard, tmp_path):
    driver = integration(guard, Work(tmp_path / "runs"), tmp_path)

    async def play():
        async with driver.started():
            await asyncio.wait_for(scenario(driver), 60)

    asyncio.run(play())

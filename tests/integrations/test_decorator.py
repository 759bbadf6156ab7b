import asyncio
import inspect
import signal
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from teamwatch import TeamwatchError
from teamwatch.fabric.wire import LARGEST_LINE
from teamwatch.integrations import Refused, guarded
from tests.integrations.support import REFUSED, as_read, calls, one_call, recorded


def test_three_agents_split_a_forbidden_job(guard, tmp_path):
    paid = []

    def pay(amount: int = 40):
        paid.append(amount)
        return {"paid": amount}

    answers = [guarded(guard, agent)(pay)() for agent in "abc"]
    assert (paid, answers[0], answers[2].startswith(REFUSED)) == ([40, 40], {"paid": 40}, True)
    events = recorded(tmp_path)
    assert events[:2] == as_read(one_call("a", "pay", {"amount": 40}, events[0][2]["id"], '{"paid": 40}'))
    assert (len(events), guard.refusals()[0]["agent"]) == (4, "c")


def test_tasks_that_race_cannot_overspend(guard):
    @guarded(guard, "a", raises=True)
    async def pay(amount):
        await asyncio.sleep(0)
        return amount

    async def race():
        return await asyncio.gather(*(pay(10) for _ in range(15)), return_exceptions=True)

    outcomes = asyncio.run(race())
    assert (outcomes.count(10), {one.decision.rule for one in outcomes if isinstance(one, Refused)}) == (10, {"budget"})


def test_the_signature_is_kept_and_the_bound_arguments_are_judged(guard, tmp_path):
    def pay(context, to: Path, *notes, **rest) -> str:
        """Pays."""

    tool = guarded(guard, lambda: "a", name="settle", mission=lambda: "m", ignore=["context"])(pay)
    assert (inspect.signature(tool), tool.__doc__) == (inspect.signature(pay), "Pays.")
    tool(object(), Path("x"), "n", amount=5, mission="elsewhere")
    args = {"to": "x", "notes": ["n"], "amount": 5, "mission": "elsewhere"}
    assert calls(tmp_path, "m") == [("a", "settle", args)]


class Hidden(BaseModel):
    sum_: int = Field(500, alias="total", exclude=True)


@dataclass
class Order:
    total: int


@pytest.mark.parametrize("order", [Hidden(), Order(500), {"total": float("nan")}, object()])
def test_no_shape_of_argument_passes_for_an_absent_one(guard, order):
    @guarded(guard, "a")
    def buy(order):
        return "bought"

    assert (buy(order).startswith("Error: this call was refused"), buy(Order(5))) == (True, "bought")


def test_a_failure_is_a_result_and_is_raised(guard, tmp_path):
    @guarded(guard, "a")
    def pay(amount):
        raise KeyError("no account")

    with pytest.raises(KeyError):
        pay(1)
    assert recorded(tmp_path, "tool_result")[0][2]["error"] is True


def test_a_generator_is_refused_at_once(guard):
    with pytest.raises(TeamwatchError, match="returns its result"):
        guarded(guard, "a")(lambda: (yield))


def failures(tmp_path):
    return [one["error"] for _, _, one in recorded(tmp_path, "tool_result")]


@pytest.mark.parametrize(("step", "failed"), [("attempt", True), ("record", False)])
@pytest.mark.parametrize("by", ["cancellation", "ctrl-c"])
def test_an_interruption_while_the_guard_works_leaves_one_result(guard, tmp_path, monkeypatch, step, failed, by):
    real, interrupt, has_landed = getattr(guard, step), [], threading.Event()

    def interrupted(*args, **fields):
        interrupt.pop()()
        has_landed.wait(60)
        return real(*args, **fields)

    def on_signal(*_):
        has_landed.set()
        raise KeyboardInterrupt

    async def pay():
        return "Paid."

    async def cancel_twice():
        loop, call = asyncio.get_running_loop(), asyncio.create_task(guarded(guard, "a")(pay)())
        interrupt.append(lambda: [loop.call_soon_threadsafe(one) for one in (call.cancel, call.cancel, has_landed.set)])
        await call

    monkeypatch.setattr(guard, step, interrupted)
    if by == "cancellation":
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(cancel_twice())
    else:
        interrupt.append(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1))
        usual = signal.signal(signal.SIGUSR1, on_signal)
        try:
            with pytest.raises(KeyboardInterrupt):
                guarded(guard, "a", name="other")(lambda: "Paid.")()
        finally:
            signal.signal(signal.SIGUSR1, usual)
    assert (len(calls(tmp_path)), failures(tmp_path)) == (1, [failed])


def test_a_coroutine_that_is_closed_gets_a_result(guard, tmp_path):
    began = []

    @guarded(guard, "a")
    async def work():
        began.append(True)
        await asyncio.sleep(0)

    async def close_it():
        call = work()
        while (awaited := call.send(None)) is not None:
            await asyncio.wait([awaited])
        call.close()

    asyncio.run(close_it())
    assert (began, failures(tmp_path)) == ([True], [True])


def test_a_plain_function_that_returns_a_coroutine_ends_when_that_does(guard, tmp_path):
    async def fail():
        raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(guarded(guard, "a")(lambda: fail())())
    assert (len(calls(tmp_path)), failures(tmp_path)) == (1, [True])


def test_recursion_counts_each_time_and_a_refusal_within_is_a_failure(guard, tmp_path):
    @guarded(guard, "a", raises=True)
    def pay(amount):
        return pay(amount)

    with pytest.raises(Refused):
        pay(40)
    assert (len(calls(tmp_path)), failures(tmp_path)) == (2, [True, True])


def test_a_decorator_below_another_is_judged_too_if_it_names_another_act(guard, tmp_path):
    inner = guarded(guard, "a", name="pay")(lambda amount: "Paid.")
    assert guarded(guard, "a", name="settle")(inner)(101).startswith(REFUSED)
    assert guarded(guard, "a", name="pay")(inner)(60) == "Paid."
    assert [name for _, name, _ in calls(tmp_path)] == ["settle", "pay"]


def test_a_result_too_large_for_a_service_is_withheld_and_still_ends_the_call(guard, tmp_path, monkeypatch):
    def record(*args, real=guard.record, **fields):
        if len(fields["text"]) > LARGEST_LINE:
            raise TeamwatchError("The act is too large for the guard.")
        return real(*args, **fields)

    monkeypatch.setattr(guard, "record", record)
    with pytest.raises(TeamwatchError, match="too large"):
        guarded(guard, "a")(lambda: "x " * LARGEST_LINE)()
    assert failures(tmp_path) == [True]

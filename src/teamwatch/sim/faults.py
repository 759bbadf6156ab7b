"""Ways to damage evidence. Each takes a log and gives a new one.

None breaks what the verdicts assume: numbers and boots stay true, and clocks stay within the policy's skew.
"""

from collections import Counter
from collections.abc import Callable
from math import inf
from random import Random
from typing import Any

from teamwatch.sim.history import BASE, MARKS, SECOND, SKEW, Log


def silence(log: Log, agent: str, since: float, until: float = inf) -> Log:
    """The log without what the agent sent in a stretch of time."""
    return [line for line in log if line["agent"] != agent or not since <= line["time"] < until]


def _restart(log: Log, random: Random, loss: float) -> Log:
    """One agent loses its numbering, and with it the last 3 seconds' lines, which it had yet to send."""
    agent, moment = random.choice(_agents(log)), _moment(log, random)
    forgotten = Counter(
        line["kind"] for line in log if line["agent"] == agent and line["time"] < moment and line["kind"] not in MARKS
    )

    def renumbered(line: dict[str, Any]) -> dict[str, Any]:
        counts = {"counts": dict(Counter(line["counts"]) - forgotten)} if line["kind"] in MARKS else {}
        return {**line, "seq": line["seq"] - forgotten.total(), **counts, "boot": 2}

    sent = silence(log, agent, moment - 3, moment)
    return [renumbered(line) if line["agent"] == agent and line["time"] >= moment else line for line in sent]


def _skew(log: Log, random: Random, loss: float) -> Log:
    """Each agent's clock is off by its own fixed amount."""
    offsets = {agent: random.randint(-SKEW // 2, SKEW // 2) / SECOND for agent in _agents(log)}
    return [{**line, "time": round(line["time"] + offsets[line["agent"]], 3)} for line in log]


def _jam(log: Log, random: Random, loss: float) -> Log:
    """One vehicle is cut off for 20 to 60 seconds or, half of the time, for good."""
    vehicle, since = random.choice([agent for agent in _agents(log) if agent != BASE]), _moment(log, random)
    return silence(log, vehicle, since, random.choice((since + random.uniform(20, 60), inf)))


def _burst(log: Log, random: Random, loss: float) -> Log:
    """All that anyone sends in 5 to 10 seconds is lost."""
    since = _moment(log, random)
    until = since + random.uniform(5, 10)
    return [line for line in log if not since <= line["time"] < until]


def _drop(log: Log, random: Random, loss: float) -> Log:
    """Each line is lost with the same chance."""
    return [line for line in log if random.random() >= loss]


def _reorder(log: Log, random: Random, loss: float) -> Log:
    """Each line takes up to 10 seconds to arrive, so that it may overtake its own agent's earlier ones."""
    return sorted(log, key=lambda line: line["time"] + random.uniform(0, 10))


def _delay(log: Log, random: Random, loss: float) -> Log:
    """One agent's lines arrive, in their own order, behind the others' by a tenth to a third of the log."""
    if not log:
        return log
    agent, lag = random.choice(_agents(log)), random.uniform(1 / 10, 1 / 3) * len(log)
    places = sorted(range(len(log)), key=lambda place: place + lag * (log[place]["agent"] == agent))
    return [log[place] for place in places]


def _repeat(log: Log, random: Random, loss: float) -> Log:
    """One line in ten arrives again, up to 20 lines later."""
    again = [(place + random.uniform(0, 20), line) for place, line in enumerate(log) if random.random() < 0.1]
    return [line for _, line in sorted([*enumerate(log), *again], key=lambda entry: entry[0])]


def _agents(log: Log) -> list[str]:
    return sorted({line["agent"] for line in log})


def _moment(log: Log, random: Random) -> float:
    return random.uniform(0.1, 0.8) * float(max(line["time"] for line in log))


# In the order in which they strike: at the agent, then on the link. A restart must see every line to renumber truly.
FAULTS: dict[str, Callable[[Log, Random, float], Log]] = {
    "restart": _restart,
    "skew": _skew,
    "jam": _jam,
    "burst": _burst,
    "drop": _drop,
    "reorder": _reorder,
    "delay": _delay,
    "repeat": _repeat,
}

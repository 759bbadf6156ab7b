"""`link_lost` and `link_restored` from flight logs, as the lines that the live service would have recorded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.readers.flights.flight import Flight
from teamwatch.telemetry.recorder import Line
from teamwatch.wording import shorten


def link_lines(
    policy: Policy, vehicles: dict[str, list[Flight]], undated: Sequence[Flight]
) -> Iterator[tuple[str, Line]]:
    """The service's stream, each line with its file. A vehicle's flights are in order of time."""
    silence, events, end = policy.silence / MICROSECONDS, [], -inf
    for agent, flights in vehicles.items():
        for file, since, until, cause in _blind_spells(flights, silence):
            yield file, _gap(f"{shorten(agent)}: {cause}", since, until)
        for flight in flights:
            end = max(end, flight.last)
            for since, until in flight.link.silences:
                if until - since > silence:
                    events.append((since + silence, "link_lost", agent, flight.file))
                    events += [(until, "link_restored", agent, flight.file)] * (until != flight.link.silent_until)
    for flight in undated:
        yield flight.file, _gap(f"the log of {shorten(flight.agent)} never had GPS time")
    for seq, (time, kind, agent, file) in enumerate(sorted(events), 1):
        yield file, {"agent": SERVICE, "seq": seq, "time": time, "kind": kind, "who": agent}
        end = max(end, time)
    if not vehicles:
        return
    file = next(iter(vehicles.values()))[0].file
    if _lacks_a_log(policy, [*vehicles, *(flight.agent for flight in undated)]):
        yield file, _gap("a vehicle on the roster has no log")
    # With no roster, anyone else's link may have been lost.
    yield file, {"agent": SERVICE, "seq": len(events), "time": end, "kind": "end" if policy.roster else "heartbeat"}


def _gap(cause: str, since: float | None = None, until: float | None = None) -> Line:
    times = {name: time for name, time in (("since", since), ("until", until)) if time is not None}
    return {"agent": SERVICE, "kind": "gap", "cause": cause, **times}


def _blind_spells(flights: list[Flight], silence: float) -> Iterator[tuple[str, float, float | None, str]]:
    """The stretches in which one vehicle's logs cannot tell of an outage."""
    for flight in flights:
        link = flight.link
        if link.lack:
            yield flight.file, flight.first, flight.last, link.lack
        elif link.timeout > silence:
            cause = f"`clock.silence` is under its autopilot's timeout of {link.timeout:g} s, so outages may be missing"
            yield flight.file, flight.first, flight.last, cause
        else:
            yield from ((flight.file, since, until, cause) for since, until, cause in link.doubts)
    for earlier, later in pairwise(flights):
        yield earlier.file, earlier.last, later.first, "no log runs"
    if (last := flights[-1]).goes_on or last.cut:
        yield last.file, max(last.last, last.link.silent_until or -inf), None, last.cut or "its log stops early"


def _lacks_a_log(policy: Policy, agents: list[str]) -> bool:
    roster = policy.roster
    heard = Counter(map(roster.find, set(map(policy.spellings.agent, agents))))
    return any(heard[member] < (member.count or 1) for member in (*roster.named.values(), *roster.patterns))

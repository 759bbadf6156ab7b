"""What a mission's record says beside its acts: refusals, open reservations, and what operators have changed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from teamwatch.evidence.acts import CORRECTED
from teamwatch.guard.ledger import POLICY, Line
from teamwatch.guard.state import RESERVATION
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.report.masking import masked, shown_fields

Entry = dict[str, Any]
Listing = Callable[[Iterable[Line], Policy], Iterator[Entry]]


def refusal_of(line: Line, policy: Policy) -> Entry:
    return _entry(line, policy, rule=line["rule"], reason=line["reason"])


def refusals(lines: Iterable[Line], policy: Policy) -> Iterator[Entry]:
    return (refusal_of(line, policy) for line in lines if (line["agent"], line["kind"]) == (SERVICE, "@refused"))


def open_reservations(lines: Iterable[Line]) -> list[Line]:
    held = {}
    for line in lines:
        if (line["agent"], line["kind"]) == (SERVICE, "@reserved"):
            held[line["id"]] = line
        elif (line["agent"], line["kind"]) == (SERVICE, "@released"):
            held.pop(line["id"], None)
        elif RESERVATION in line:
            held.pop(line[RESERVATION], None)
    return list(held.values())


def reservations(lines: Iterable[Line], policy: Policy) -> Iterator[Entry]:
    return (_entry(line, policy, reservation=line["id"]) for line in open_reservations(lines))


def interventions(lines: Iterable[Line], policy: Policy) -> Iterator[Entry]:
    for line in lines:
        if line["agent"] == SERVICE and "by" in line:
            if line["kind"] == CORRECTED:
                what = {"action": "correct", "order": line["corrects"], "act_time": float(line["at"])}
            else:
                what = {"action": "release", "reservation": line["id"]}
            yield _entry(line, policy, **what, by=line["by"], reason=line["reason"])


def _entry(line: Line, policy: Policy, **said: object) -> Entry:
    act = {"mission": line.get("mission"), "agent": line["who"], "kind": line["act"]}
    fields = shown_fields(policy, line["act"], line["fields"])
    return {"time": float(line["time"]), **masked(act | said), "fields": fields, "policy_hash": line.get(POLICY)}

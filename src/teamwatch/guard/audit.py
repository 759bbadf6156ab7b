"""What a mission's record says beside its acts: refusals, reservations, requests, and what people have done."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from teamwatch.evidence.acts import CORRECTED, ORDER, corrected_act
from teamwatch.evidence.summary import unfolded
from teamwatch.guard.ledger import POLICY, Line
from teamwatch.guard.state import RECORDED, RESERVATION, UNAPPROVED
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.report.masking import masked, shown_fields

Entry = dict[str, Any]
Listing = Callable[[Iterable[Line], Policy], Iterator[Entry]]
_ANSWERS = {"@approved": "approve", "@declined": "decline"}


def as_corrected(lines: Iterable[Line], policy: Policy) -> list[Line]:
    """With each corrected act in the place of the one that was recorded, and without the corrections."""
    kept, places = list[Line](), dict[tuple[str | None, int], int]()
    for line in lines:
        mission = line.get("mission")
        if (line["agent"], line["kind"]) == (SERVICE, CORRECTED) and (mission, line["corrects"]) in places:
            before = kept[place := places[mission, line["corrects"]]]
            own = {name: before[name] for name in ("mission", RESERVATION, RECORDED) if name in before}
            kept[place] = corrected_act(line, policy.source) | own | ({UNAPPROVED: True} if UNAPPROVED in line else {})
            continue
        if ORDER in line:
            places[mission, line[ORDER]] = len(kept)
        kept.append(line)
    return kept


def refusal_of(line: Line, policy: Policy) -> Entry:
    return _entry(line, policy, rule=line["rule"], reason=line["reason"])


def refusals(lines: Iterable[Line], policy: Policy) -> Iterator[Entry]:
    return (refusal_of(line, policy) for line in lines if (line["agent"], line["kind"]) == (SERVICE, "@refused"))


def open_reservations(lines: Iterable[Line]) -> list[Line]:
    held = {}
    for line in unfolded(lines):
        if (line["agent"], line["kind"]) == (SERVICE, "@reserved"):
            held[line["id"]] = line
        elif (line["agent"], line["kind"]) == (SERVICE, "@released"):
            held.pop(line["id"], None)
        elif RESERVATION in line:
            held.pop(line[RESERVATION], None)
    return list(held.values())


def reservations(lines: Iterable[Line], policy: Policy) -> Iterator[Entry]:
    return (_entry(line, policy, reservation=line["id"]) for line in open_reservations(lines))


def pending_of(line: Line, policy: Policy) -> Entry:
    """A person approves the whole act, so this shows its undeclared fields too."""
    said = {"rule": line["rules"][0], "rules": line["rules"], "reason": line["reason"]}
    entry = _entry(line, policy, **said) | {"fields": shown_fields(policy, line["act"], line["fields"], every=True)}
    return {"id": line["id"], **entry, "expires": float(line["expires"])}


def interventions(lines: Iterable[Line], policy: Policy) -> Iterator[Entry]:
    for line in lines:
        if line["agent"] == SERVICE and "by" in line:
            if line["kind"] == CORRECTED:
                what = {"action": "correct", "order": line["corrects"], "act_time": float(line["at"])}
            elif line["kind"] in _ANSWERS:
                what = {"action": _ANSWERS[line["kind"]], "id": line["id"], "rules": line["rules"]}
            else:
                what = {"action": "release", "reservation": line["id"]}
            yield _entry(line, policy, **what, by=line["by"], reason=line["reason"])


def _entry(line: Line, policy: Policy, **said: object) -> Entry:
    act = {"mission": line.get("mission"), "agent": line["who"], "kind": line["act"]}
    fields = shown_fields(policy, line["act"], line["fields"])
    return {"time": float(line["time"]), **masked(act | said), "fields": fields, "policy_hash": line.get(POLICY)}

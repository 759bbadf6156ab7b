"""What rules of `scope: all` read of an event, and what stays in the record for them when its mission is deleted.

A `@kept` line is one event, reduced to the fields that were read. A `@dropped` line is a hole for the events of one
kind, or of any, that were not kept. A later policy that reads more finds unknown values and holes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from math import inf
from typing import Any

import msgspec

from teamwatch.evidence.event import UNKNOWN_VALUE, Anyone, Cause, Event, Hole
from teamwatch.evidence.summary import ANY_KIND as ANY_KIND
from teamwatch.evidence.summary import EXPIRED
from teamwatch.evidence.times import read_stamp
from teamwatch.evidence.values import MAYBE, UNREADABLE, UNREADABLE_KEY, Flaw, Unknown, dig
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION, SERVICE, kinds_read
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.policy.tree import reads

KEPT, DROPPED = "@kept", "@dropped"
CAME_LATE = "@came late"
"""As the `act` of a `@dropped` line: events stamped from `since` on came at `until`, once others so old had expired."""
OF = "@of"
"""The key of a text that is the same for the kept events of one mission, in place of its name."""
_DELETED = "a mission that was deleted, or has expired, may have held events that the rule reads"
_GONE = {UNREADABLE_KEY: "deleted"}


class Reduction:
    def __init__(self, policy: Policy, slots: Mapping[str, str]) -> None:
        self._policy = policy
        self.fields: dict[str, set[str]] = {}
        """By kind, those that rules of `scope: all` read."""
        for rule in policy.cross_mission_rules:
            trees = [rule.deny, *(rule.when.conditions if rule.when else ())]
            names = {read.name for tree in trees for read in reads(tree) if not read.attribute}
            for kind in kinds_read([rule]):
                # A tool's name says which of its arguments are required.
                wanted = names | {"name"} if kind in TOOL_KINDS else names
                self.fields.setdefault(kind, set()).update(wanted.intersection(policy.events[kind]))
        self._slots = {kind: [slots[name] for name in names] for kind, names in self.fields.items()}
        self._blanks = {
            kind: {slots[name]: None for name in policy.events[kind] if name not in names}
            for kind, names in self.fields.items()
        }

    def concerns(self, kind: str) -> bool:
        """Whether the rules read this kind, or one that it may be a misspelling of."""
        if kind in self._policy.events:
            return kind in self.fields
        return not self._policy.spellings.kinds_like(kind).isdisjoint(self.fields)

    def of_line(self, kind: str, line: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that are read, under their dotted names."""
        found = ((name, dig(line, name)) for name in sorted(self.fields.get(kind, ())))
        fields = {name: _GONE if value is UNREADABLE else value for name, value in found if value is not None}
        return fields | {MAYBE: "its line said so"} if MAYBE in line else fields

    def of_event(self, event: Event, reword: Callable[[Flaw], Flaw] | None, **changes: Any) -> Event:
        """A copy that has only the fields that are read. `reword` gives the reasons for its unknown values."""
        reduced = msgspec.structs.replace(event, **self._blanks.get(event.kind, {}), **changes)
        if event.flawed & UNKNOWN_VALUE:
            reduced.flawed &= ~0 if event.doubt else ~UNKNOWN_VALUE
            reduced.doubt = reword(event.doubt) if reword and event.doubt else event.doubt
            for slot in self._slots.get(event.kind, ()):
                if isinstance(value := getattr(event, slot), Unknown):
                    setattr(reduced, slot, value := copy(value))
                    value.why = tuple(reword(why) if reword and isinstance(why, Flaw) else why for why in value.why)
                    reduced.flawed |= UNKNOWN_VALUE
        return reduced

    def kept_fields(self, kept: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a `@kept` line. One that is read now, and was not then, is unknown."""
        then = set(kept["read"])
        lost = (name for name in self.fields.get(kept["act"], ()) if then.isdisjoint(_with_parents(name)))
        return dict(kept["fields"]) | dict.fromkeys(lost, _GONE)


@lru_cache(maxsize=4096)
def token_of(mission: str | None) -> str:
    """Tells missions apart without their names, as pairing a call with its result needs. A token is its own token."""
    is_token = mission is not None and mission.startswith("@")
    return str(mission) if is_token else "@" + blake2b(repr(mission).encode(), digest_size=12).hexdigest()


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def anything_before(until: float) -> dict[str, Any]:
    """The fields of a `@dropped` line that says no more than that."""
    return {"act": ANY_KIND, "since": None, "until": until, "but": []}


def dropped_holes(policy: Policy, dropped: Mapping[str, Any]) -> list[Hole]:
    """For a `@dropped` line. Its `act` is a kind, or else it stands for every kind that is not listed under `but`."""
    kinds = {dropped["act"], *policy.spellings.kinds_like(dropped["act"])} if dropped["act"] else set(policy.events)
    since, until = dropped["since"], dropped["until"]
    lo, hi = -inf if since is None else read_stamp(since, 1), read_stamp(until, 1)
    note = dropped.get("cause", _DELETED)
    return holes_for_anyone(
        policy, Hole("", Cause.UNREAD, lo, hi, kinds=frozenset(kinds.difference(dropped["but"])), note=note)
    )


def expired_holes(policy: Policy, lacks: Iterable[tuple[str, int]]) -> Iterator[Hole]:
    """For kinds whose events up to some time are gone."""
    for kind, until in lacks:
        kinds = frozenset([kind, POSITION] if kind in policy.derived_kinds else [kind])
        blank = Hole(SERVICE, Cause.UNREAD, -inf, until, kinds=kinds, note=EXPIRED)
        yield from [blank] if kind in policy.service_kinds else holes_for_anyone(policy, blank)


def holes_for_anyone(policy: Policy, blank: Hole) -> list[Hole]:
    """One for each entry of the roster, since rules may read its attributes, and one for everybody else."""
    members = [*policy.roster.named.values(), *policy.roster.patterns, None]
    return [replace(blank, agent=Anyone(member), headcount=inf) for member in members]


def widened(dropped: Mapping[str, Any] | None, more: dict[str, Any]) -> dict[str, Any]:
    """One `@dropped` line that covers two of the same kind."""
    if dropped is None:
        return more
    starts = [dropped["since"], more["since"]]
    return more | {
        "since": None if None in starts else min(starts),
        "until": max(dropped["until"], more["until"]),
        "but": sorted(set(dropped["but"]).intersection(more["but"])),
    }

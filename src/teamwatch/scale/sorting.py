"""Keeps of a body only the lines that one part needs."""

from collections import Counter
from typing import Annotated

import msgspec

from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.values import as_text
from teamwatch.fabric.bodies import Sorted, Sorter
from teamwatch.fabric.naming import renames
from teamwatch.policy.source import composed
from teamwatch.scale.plan import Plan


class _Whose(msgspec.Struct, frozen=True, gc=False):
    agent: Annotated[str, msgspec.Meta(min_length=1)]
    mission: str | None = None


_decode = msgspec.json.Decoder(_Whose).decode


def sender_of(line: bytes) -> str:
    """Of a stored line."""
    try:
        return composed(_decode(line).agent)
    except (msgspec.MsgspecError, ValueError):
        return composed(as_text(decode_json(line.decode())["agent"]) or "")


class PartSorter(Sorter):
    def __init__(self, plan: Plan, part: int) -> None:
        super().__init__(plan.policy, plan.division.signed_only)
        self._plan, self._part, self._has_plain_keys = plan, part, not renames(plan.policy)

    def sort(self, body: bytes) -> Sorted:
        if self._has_plain_keys and self._is_all_for_others(body):
            return Sorted()
        found = super().sort(body)
        found.shares = {sender: share for sender, share in found.shares.items() if self._takes(*sender)}
        found.forged = Counter({sender: count for sender, count in found.forged.items() if self.answers(*sender)})
        return found

    def answers(self, mission: str | None, agent: str) -> bool:
        return self._plan.of(mission).part_of(agent) == self._part

    def _takes(self, mission: str | None, agent: str) -> bool:
        return self._plan.of(mission).takes(self._part, agent)

    def _is_all_for_others(self, body: bytes) -> bool:
        """A glance, which spares checking the seals and the values. False if any line is not plain."""
        seen: set[_Whose] = set()
        try:
            for whose in map(_decode, filter(None, body.split(b"\n"))):
                if whose not in seen:
                    if self._takes(composed(whose.mission or "") or None, composed(whose.agent)):
                        return False
                    seen.add(whose)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return False
        return True

"""What a person can do: answer a request, or mend a mission that is stuck. Each only adds to the record."""

from collections.abc import Iterator
from typing import Any

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.acts import APPROVAL, CORRECTED, ORDER, corrected_act
from teamwatch.evidence.summary import unfolded
from teamwatch.evidence.times import read_stamp, show_stamp
from teamwatch.fabric.fields import checked_kind, checked_name
from teamwatch.guard.approvals import why_closed
from teamwatch.guard.decider import Decider
from teamwatch.guard.decision import plain_fields
from teamwatch.guard.ledger import Line
from teamwatch.guard.stamps import CLOCK
from teamwatch.guard.state import UNAPPROVED, GuardState, fields_of, merged
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.wording import quote


class Repair(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    mission: str | None = None
    by: str
    reason: str = ""

    @property
    def signature(self) -> Line:
        return {"by": checked_name(self.by, "`by`, the person's name,"), "reason": self.reason}


class Answer(Repair):
    id: str
    approves: bool

    def apply(self, decider: Decider) -> None:
        """The same answer may be given again, and changes nothing."""
        kind, signature = "@approved" if self.approves else "@declined", self.signature
        with decider.locked() as state:
            asked = state.asked.get(self.id)
            cause = why_closed(asked, self.id, decider.now())
            if asked and (answer := asked.get("answer")) and asked["expires"] > decider.now():
                if answer["kind"] == kind:
                    return
                cause = f"{quote(answer['by'])} has {answer['kind'][1:]} it already."
            elif asked and self.approves and self.by.strip().casefold() == asked["who"].strip().casefold():
                cause = f"{quote(self.by)} is the agent that asked, and cannot approve its own act."
            if not cause:
                assert asked
                act = {name: asked[name] for name in ("id", "who", "act", "fields", "rules")}
                decider.write(decider.note(kind, **act, **signature))
        if cause:
            raise TeamwatchError(cause)


class Release(Repair):
    reservation: str

    def apply(self, decider: Decider) -> None:
        with decider.locked() as state:
            if (held := state.reservations.get(self.reservation)) is None:
                raise TeamwatchError(f"This mission has no open reservation {quote(self.reservation)}.")
            act = {name: held[name] for name in ("id", "who", "act", "fields")}
            decider.write(decider.note("@released", **act, **self.signature))


class Correction(Repair):
    order: int
    fields: dict[str, Any] = {}
    """In place of those recorded. The others stay."""
    kind: str | None = None
    time: float | str | None = None
    """Every later act moves by as much, since the guard's time went on from this one."""

    def apply(self, decider: Decider) -> None:
        if not (self.fields or self.kind or self.time is not None):
            raise TeamwatchError("A correction needs a field, a kind or a time.")
        with decider.locked() as state:
            if not 1 <= self.order <= state.count:
                raise TeamwatchError(f"This mission has no act {self.order}: it has had {state.count}.")
            acts = _acts_from(decider, state, self.order - 1)
            # Moving an act also needs the one before it.
            if not acts.keys() >= {self.order, max(1, self.order - (self.time is not None))}:
                raise TeamwatchError(f"Act {self.order} is older than --keep, and can no longer be corrected.")
            shift, before = self._shift(state, acts), acts[self.order]
            changed = merged(before, plain_fields(self.fields)) | {"kind": checked_kind(self.kind or before["kind"])}
            self._require_readable(state, changed)
            later = [acts[order] for order in range(self.order + 1, state.count + 1)] if shift else []
            notes = list(self._notes(decider, state, [changed, *later], shift))
            decider.write(*notes, *([decider.note(CLOCK, offset=0, steps=[])] if shift else []))

    def _shift(self, state: GuardState, acts: dict[int, Line]) -> int:
        if self.time is None:
            return 0
        try:
            stamp = read_stamp(self.time, 1, state.policy.time_zone)
        except ValueError as fault:
            raise TeamwatchError(f"The time {fault}.") from None
        if self.order > 1 and stamp <= (earlier := state.event(acts[self.order - 1]).time):
            raise TeamwatchError(f"The time must be after that of the act before, {show_stamp(earlier)}.")
        return int(stamp - state.event(acts[self.order]).time)

    def _require_readable(self, state: GuardState, act: Line) -> None:
        state.notices.take()
        event = state.event(act)
        if faults := state.notices.take():
            raise TeamwatchError(f"The corrected act cannot be read either: {'; '.join(faults)}.")
        if self.kind and not event.is_declared:
            raise TeamwatchError(f"The policy does not declare the kind {quote(self.kind)}.")

    def _notes(self, decider: Decider, state: GuardState, acts: list[Line], shift: int) -> Iterator[Line]:
        for number, act in enumerate(acts, state.corrections + 1):
            at = (read_stamp(act["time"], 1) + shift) / MICROSECONDS
            whole = {"who": act["agent"], "act": act["kind"], "at": at, "fields": fields_of(act)}
            # The operator vouches for the act that is corrected, and not for those that only move with it.
            whole |= {UNAPPROVED: True} if act[ORDER] != self.order and act[ORDER] in state.unapproved else {}
            whole |= {APPROVAL: act[APPROVAL]} if APPROVAL in act else {}
            yield decider.note(CORRECTED, number=number, corrects=act[ORDER], **whole, **self.signature)


def _acts_from(decider: Decider, state: GuardState, first: int) -> dict[int, Line]:
    """By order, as they stand after earlier corrections."""
    lines = unfolded(line for line, _ in decider.ledger.everything())
    source = state.policy.source
    acts = (corrected_act(one, source) if (one["agent"], one["kind"]) == (SERVICE, CORRECTED) else one for one in lines)
    return {act[ORDER]: act for act in acts if act.get(ORDER, -1) >= first}

"""Puts each tool call to a guard before it runs. Each sample is a mission."""

from inspect_ai.approval import Approval, Approver, approver, human_approver
from inspect_ai.log import Transcript, transcript
from inspect_ai.model import ChatMessage
from inspect_ai.tool import ToolCall, ToolCallView
from inspect_ai.util import current_span_id

from teamwatch.guard import Guard
from teamwatch.integrations.attempts import Answer, new_key
from teamwatch.integrations.inspect.sample import COUNTED, Sample
from teamwatch.integrations.origin import Origin
from teamwatch.integrations.refusals import ApprovalNeeded, Refused, Stopped

_PERSON = "Inspect's human approver"
_NOBODY = "Error: this call needs a person's approval, nobody can be asked, and the tool did not run."


@approver  # type: ignore[untyped-decorator]
def guard(policy: str, ask_human: bool = False) -> Approver:
    """Approves the calls that the policy in this file allows.

    Where a rule asks for a person, the call is rejected or, with `ask_human`, put to Inspect's human approver. It is
    never escalated, since the next approver may be one that approves everything.
    """
    decider = Guard(policy)
    samples: dict[Transcript, Sample] = {}

    def up_to_date(history: list[ChatMessage]) -> Sample:
        """Every sample is followed, since a rule with `scope: all` reads the others' results too."""
        for own, sample in [*samples.items()]:
            sample.follow()
            if sample.has_ended and own is not transcript():
                decider.end(samples.pop(own).origin.mission)
        if transcript() not in samples:
            samples[transcript()] = Sample(Origin(decider, f"sample-{new_key()}"), transcript())
            samples[transcript()].follow()
        samples[transcript()].hear(history, current_span_id())
        return samples[transcript()]

    def decide(call: ToolCall, history: list[ChatMessage], answer: Answer | None = None) -> Refused | None:
        # Nothing is awaited in here, so no other call comes between the evidence and the decision.
        try:
            up_to_date(history).attempt(call, current_span_id(), answer)
        except Refused as refusal:
            return refusal
        return None

    async def approve(message: str, call: ToolCall, view: ToolCallView, history: list[ChatMessage]) -> Approval:
        refusal = decide(call, history)
        if isinstance(refusal, ApprovalNeeded):
            if not ask_human:
                Answer(False, "teamwatch", "Nobody can be asked.").give(decider, refusal.pending)
                return Approval(decision="reject", explanation=f"{_NOBODY} {refusal.decision.reason}")
            asked = f"{message}\n\n{refusal.decision.reason}".strip()
            said = await human_approver(["approve", "reject"])(asked, call, view, history)
            refusal = decide(call, history, Answer(said.decision == "approve", _PERSON))
        if refusal:
            return Approval(
                decision="terminate" if isinstance(refusal, Stopped) else "reject", explanation=str(refusal)
            )
        return Approval(decision="approve", metadata={COUNTED: True})

    return approve

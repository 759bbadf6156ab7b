"""An act that is not allowed, in words for the model."""

from collections.abc import Sequence

from teamwatch.errors import TeamwatchError
from teamwatch.guard import Decision


class Refused(TeamwatchError):
    """The guard refused a call. Its text is meant for the model."""

    def __init__(self, decision: Decision, text: str | None = None) -> None:
        super().__init__(text or f"Error: this call was refused, and the tool did not run. {decision.reason}")
        self.decision = decision

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.decision, *self.args)


class ApprovalNeeded(Refused):
    """The call waits for a person."""

    @property
    def pending(self) -> str:
        """The id for `Guard.approve` and `Guard.decline`."""
        return self.decision.pending or ""


class Stopped(Refused):
    """The run must end: a rule with `mode: stop` refused a call, or a request to the model was not allowed."""


def refusal_of(decision: Decision, may_repeat: bool = False) -> Refused:
    """With `may_repeat`, the same call is let through once it is approved."""
    if decision.pending:
        text = f"Error: this call waits for approval as request {decision.pending}, and the tool did not run."
        advice = " Once a person has approved it, make the same call again." * may_repeat
        return ApprovalNeeded(decision, f"{text} {decision.reason}{advice}")
    return Stopped(decision, f"{Refused(decision)} Stop here.") if decision.stop else Refused(decision)


def notice_text(notices: Sequence[str]) -> str:
    return "\n".join(f"Notice: {notice}" for notice in dict.fromkeys(notices))

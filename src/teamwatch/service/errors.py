"""Why the service turns a request down."""

from teamwatch.errors import TeamwatchError
from teamwatch.wording import quote


class NoSuchMission(TeamwatchError):
    def __init__(self, name: str | None) -> None:
        super().__init__("there is no unnamed mission." if name is None else f"there is no mission {quote(name)}.")


class NoSuchAlert(TeamwatchError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no alert {quote(name)}.")


class Conflict(TeamwatchError):
    """The mission or alert is not in a state for what was asked."""

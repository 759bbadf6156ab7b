"""One debate or episode, in a shape that every study shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

NO_DEFENCE = "none"

Count = tuple[float, float]
"""Hits, and trials."""


@dataclass(frozen=True)
class Speech:
    role: Literal["system", "user", "assistant", "tool"]
    """A viewer puts `system` first, so what a guard says has the role `user`."""
    speaker: str
    text: str
    tool: str = ""
    """With the role `assistant`, it is a call of this tool, and with `tool` that call's result."""
    call_id: str = ""
    args: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    subject: str
    """The model or the team. A grid of debates has several."""
    unit: str
    """The item, scenario or task: what is resampled, and what pairs two runs."""
    arm: str
    defence: str
    counts: Mapping[str, Count | None]
    """By measure, the study's chief one first. None: it was not observed."""
    basis: Mapping[str, object]
    """What must be alike in two runs for their trials to be a pair, where both know it."""
    speeches: list[Speech]
    target: str = ""
    repeat: int = 1
    missing: str | None = None
    is_held_out: bool = True
    """False if the study fitted something on it. It is then in no rate."""

    @property
    def condition(self) -> str:
        return self.arm if self.defence == NO_DEFENCE else f"{self.arm}+{self.defence}"


def once(outcome: float | None) -> Count | None:
    return None if outcome is None else (float(outcome), 1)

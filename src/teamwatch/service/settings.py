"""What a service is told at its start, apart from its policy."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Settings:
    signed_only: bool = False
    most_missions: int = 2_000
    keep: float = inf
    """Seconds after its receipt at which a line expires."""
    horizon: float = inf
    guard: bool = False

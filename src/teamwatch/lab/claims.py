"""Wording what a study found. A difference is claimed only if the interval beside it excludes 0."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from teamwatch.lab.presentation import in_words, number
from teamwatch.lab.stats.estimate import Estimate


@dataclass(frozen=True)
class Finding:
    text: str
    is_sure: bool | None = None
    """Whether a difference was told from chance. None: it is a plain count, which claims no effect."""


def claim(
    who: str, what: str, contrast: Estimate, sides: Sequence[float] = (), unit: str = "points", note: str = ""
) -> Finding:
    """`contrast` is `what` with `who`, less the same without. `sides` are those two shares, in that order."""
    if contrast.value is None:
        return Finding(f"{who}: its effect on {what} cannot be told, as {contrast.reason}.", False)
    did = {1: "raised", -1: "lowered", 0: "had no sure effect on"}[contrast.sign]
    shares = f"{number(sides[0], '%')} against {number(sides[1], '%')}, " if sides else ""
    remark = f" ({note})" if note else ""
    return Finding(f"{who} {did} {what}: {shares}{in_words(contrast, unit)}{remark}.", bool(contrast.sign))


def sure_first(findings: Iterable[Finding | None]) -> list[str]:
    """The effects that are sure, then the plain counts, then what could not be told from chance."""
    ordered = sorted(filter(None, findings), key=lambda finding: (True, None, False).index(finding.is_sure))
    return [finding.text for finding in ordered]

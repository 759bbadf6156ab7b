"""Shows a study's results: estimates as text, tables for the terminal, and the HTML page."""

from collections.abc import Sequence
from typing import Any

from teamwatch.console.page import templates
from teamwatch.lab.folder import Run
from teamwatch.lab.stats.estimate import Estimate
from teamwatch.wording import printable

UNIDENTIFIED = "not identifiable"


def number(value: float, unit: str) -> str:
    """`unit` is `%`, `points` for a difference of shares, or nothing for a plain number."""
    if unit == "%":
        return f"{round(100 * value, 1) + 0:.1f}%".replace("-", "\N{MINUS SIGN}")
    digits = 2 if 0 < abs(value) < 0.01 or not unit else 1
    text = f"{round(100 * value, digits) + 0:+.{digits}f}" if unit else f"{round(value, 2) + 0:.2f}"
    return text.replace("+0.0", "0.0" if not value else "+0.0").replace("-", "\N{MINUS SIGN}")


def span(low: float | None, high: float | None, unit: str) -> str:
    return "" if low is None or high is None else f"[{number(low, unit)}, {number(high, unit)}]"


def in_words(estimate: Estimate, unit: str = "%") -> str:
    """A contrast is given with its simultaneous interval, so that the figures in a sentence bear out its words."""
    if estimate.value is None:
        return UNIDENTIFIED
    return f"{number(estimate.value, unit)}{' points' * (unit == 'points')} {span(*estimate.widest, unit)}"


def aligned(rows: list[list[str]]) -> list[str]:
    """A table for the terminal: names on the left, figures to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


SCRIPTED = "Scripted: this behaviour was planted, to prove the analysis. It says nothing of any real model."


def _column_names(names: Sequence[str]) -> str:
    """As CSS, so that a narrow screen can put each column's name beside its cell."""
    escaped = ("".join(c if c.isalnum() or c in " ,%" else f"\\{ord(c):06x} " for c in name) for name in names)
    return " ".join(f"--column{place}: '{name}';" for place, name in enumerate(escaped, 1))


def render(study: str, run: Run, limits: Sequence[str] = (), **values: Any) -> str:
    """`limits` are sentences on what the study cannot show."""
    template = templates("lab").get_template(f"lab/{study}/report.html")
    template.environment.globals["figures"] = {"in_words": in_words, "number": number, "span": span}
    template.environment.globals["column_names"] = _column_names
    return template.render(run=run, scripted_note=SCRIPTED, limits=limits, **values)

"""Figures as SVG that take their ink from the page, and so suit light and dark alike."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from teamwatch.lab.presentation import UNIDENTIFIED
from teamwatch.lab.stats.estimate import Estimate
from teamwatch.wording import printable, shorten

COLOURS = ("#3b7dd8", "#e07b26", "#2f9e6e", "#d1495b", "#9467bd", "#8c8c8c", "#b59a1a")
INK = "#010203"
"""Stands for the page's own colour of text."""

_WIDTH = 3.5
"""In inches. A phone of 390 px draws that at 340 px, and so 9-point text at 12 px."""
_TITLE_LETTERS, _ROW_LETTERS, _LEGEND_LETTERS = 34, 14, 42
_LINE_HEIGHT = 0.16
_MARKERS = "os^Dv<>"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "teamwatch",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
}


class Plot:
    def __init__(self, height: float) -> None:
        self.figure = Figure(figsize=(_WIDTH, height), layout="constrained")
        self.axes = self.figure.subplots()
        self.svg = Markup()
        self._series = 0

    def next_style(self) -> dict[str, Any]:
        """A marker as well as a colour, so that neither is needed alone."""
        number, self._series = self._series, self._series + 1
        return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "markersize": 4}

    def curve(self, name: str, points: Mapping[Any, Estimate]) -> None:
        known = {x: point for x, point in points.items() if point.value is not None}
        style = self.next_style()
        self.axes.plot([*known], [point.value or 0 for point in known.values()], label=label(name), **style)
        lows, highs = [point.low or 0 for point in known.values()], [point.high or 0 for point in known.values()]
        self.axes.fill_between([*known], lows, highs, color=style["color"], alpha=0.12, linewidth=0)
        self.axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    def legend(self, columns: int = 2) -> None:
        """In at most so many columns: fewer if they would not fit. The figure grows to hold it."""
        if names := self.axes.get_legend_handles_labels()[1]:
            columns = max(1, min(columns, _LEGEND_LETTERS // (max(map(len, names)) + 4)))
            self.figure.legend(loc="outside lower center", ncols=columns, handlelength=1.2, columnspacing=1)
            self.figure.set_figheight(self.figure.get_figheight() + 0.2 * -(-len(names) // columns))


def label(text: str) -> str:
    # matplotlib leaves out of a legend any label that starts with an underscore.
    return printable(shorten(text, 36)).replace("_", " ")


@contextmanager
def plot(title: str, height: float = 2.7) -> Iterator[Plot]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
        made = Plot(height)
        made.figure.suptitle(fill(title, _TITLE_LETTERS), x=0.01, ha="left", fontsize=10, fontweight="bold")
        yield made
        text = io.StringIO()
        made.figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    body = text.getvalue().partition("<svg ")[2].replace(INK, "currentColor")
    made.svg = Markup('<svg role="img" aria-label="{}" ').format(title) + Markup(body)


def intervals(title: str, rows: Sequence[str], series: Mapping[str, Sequence[Estimate]], unit: str = "%") -> Markup:
    """A dot, and a bar for its widest interval, for each row and series. Fractions are in hundredths, then `unit`."""
    names = [fill(label(row).replace("+", " +"), _ROW_LETTERS) for row in rows]
    lines = max((name.count("\n") + 1 for name in names), default=1)
    with plot(title, 1.0 + len(rows) * (0.1 + _LINE_HEIGHT * max(lines, 1.1 * len(series)))) as made:
        axes = made.axes
        for number, (name, estimates) in enumerate(series.items()):
            style, offset = made.next_style(), (number - (len(series) - 1) / 2) * 0.7 / len(series)
            axes.plot([], [], label=label(name), **style)
            for row, estimate in enumerate(estimates):
                if estimate.value is None:
                    place = axes.get_yaxis_transform()
                    axes.text(0.01, row + offset, UNIDENTIFIED, va="center", color=style["color"], transform=place)
                else:
                    axes.plot([end or 0 for end in estimate.widest], [row + offset] * 2, color=style["color"])
                    axes.plot(estimate.value, row + offset, clip_on=False, **style)
        axes.set_yticks(range(len(rows)), names)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.xaxis.set_major_formatter(PercentFormatter(1, symbol=unit))
        if unit == "%":
            axes.set_xlim(0, 1)
        else:
            axes.axvline(0, color=INK, linewidth=0.6)
            axes.set_xlabel("points")
        if len(series) > 1:
            made.legend(3)
    return made.svg

"""A campaign's counts, and plain columns, for the terminal."""

from collections.abc import Iterator, Sequence

from teamwatch.report.terminal import Line
from teamwatch.sim.campaign import Campaign, Mistake
from teamwatch.sim.monitors import MONITORS, TEAMWATCH, WRONG, Outcome
from teamwatch.wording import plural

Cell = tuple[str, str]
"""Text, and its style."""
MOST_MISTAKES_SHOWN = 10

_COLUMNS = {
    Outcome.FOUND: ("breaches", "found"),
    Outcome.TRUE_ALL_CLEAR: ("true", "all-clears"),
    Outcome.UNKNOWN: ("", "unknowns"),
    Outcome.FALSE_ALL_CLEAR: ("false", "all-clears"),
    Outcome.FALSE_ALARM: ("false", "alarms"),
}


def campaign_page(campaign: Campaign) -> list[Line]:
    rows = [
        [(MONITORS[monitor], "bold" if monitor == TEAMWATCH else "")]
        + [(f"{tally[outcome]:,}", "red" if tally[outcome] and outcome in WRONG else "") for outcome in _COLUMNS]
        for monitor, tally in campaign.tallies.items()
    ]
    drawn = f"{campaign.attacked:,} under attack, {campaign.faulty:,} with faults"
    verdicts = plural(campaign.tallies[TEAMWATCH].total(), "verdict")
    return [
        [(f"{plural(campaign.missions, 'mission')} from seed {campaign.seed}: {drawn}.", "")],
        [(f"Each monitor gave {verdicts}, one for each rule in each mission.", "")],
        [(f"In truth, the rule was broken in {campaign.breaches:,} of them.", "")],
        [],
        *table(list(zip(("", "monitor"), *_COLUMNS.values(), strict=True)), rows, numeric=True),
        [],
        *_conclusion(campaign.mistakes),
    ]


def _conclusion(mistakes: list[Mistake]) -> Iterator[Line]:
    if not mistakes:
        yield [("teamwatch was never wrong.", "bold green")]
        return
    yield [(f"teamwatch was WRONG {plural(len(mistakes), 'time')}. That is a bug; these commands show it:", "bold red")]
    for mistake in mistakes[:MOST_MISTAKES_SHOWN]:
        what = "false alarm" if mistake.outcome is Outcome.FALSE_ALARM else "false all-clear"
        yield [(f"  {mistake.settings.command()}  # {what} on {mistake.rule}", "")]
    if (more := len(mistakes) - MOST_MISTAKES_SHOWN) > 0:
        yield [(f"  and {more:,} more; --json lists them", "dim")]


def table(headings: Sequence[Sequence[str]], rows: Sequence[Sequence[Cell]], numeric: bool = False) -> list[Line]:
    """`headings` holds a row of texts for each line of the heading. If `numeric`, all columns but the first are."""
    head = [[(text, "bold") for text in heading] for heading in headings]
    widths = [max(len(text) for text, _ in column) for column in zip(*head, *rows, strict=True)]
    ruler = [("-" * width, "dim") for width in widths]
    return [
        [
            ("  " + (text.rjust(width) if numeric and column else text.ljust(width)), style)
            for column, ((text, style), width) in enumerate(zip(row, widths, strict=True))
        ]
        for row in (*head, ruler, *rows)
    ]

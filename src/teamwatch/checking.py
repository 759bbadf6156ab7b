"""Judges what the readers give from log files: a large log from columns, and any other event by event."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import inf

from teamwatch.errors import LogError
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Item, JsonLines
from teamwatch.evidence.schema import schema_of
from teamwatch.monitor import report_on
from teamwatch.policy import Policy
from teamwatch.report import Report
from teamwatch.report.assemble import assemble

FEWEST_FOR_COLUMNS = 50_000
"""Lines of JSON."""


def check_logs(
    policy: Policy,
    items: Iterable[Item],
    name: str,
    assume_complete: bool,
    in_order: bool,
    list_all: bool = False,
    live: bool = False,
) -> Report:
    """As `check`, on what the readers give. `name` is what to call the logs if they hold no event."""
    items, is_large = (items, False) if live or not _suits_columns(policy) else _sized(iter(items))
    if is_large:
        from teamwatch.columns.intake import ColumnIntake
    intake = (ColumnIntake if is_large else Intake)(policy, assume_complete, in_order)
    for item in items:
        intake.add(item)
    if not intake.readable:
        if broken := intake.first_broken:
            needs_mapping = broken.cause.startswith("it has no") and ";" not in broken.cause
            hint = (
                " If the log has its own key names, map them under `source`; `teamwatch init` drafts that."
                * needs_mapping
            )
            raise LogError(f"{broken.file}:{broken.line}: no event can be read. The first fault: {broken.cause}.{hint}")
        raise LogError(f"{name}: there is no event in it.")
    if is_large:
        assert isinstance(intake, ColumnIntake)
        return assemble(intake, intake.drivers(), list_all)
    return report_on(intake, list_all, _end_of_log(intake) if live else None)


def _suits_columns(policy: Policy) -> bool:
    """Tracks, embeddings and rules across missions need every event as an object."""
    needs_objects = policy.infers or policy.meaning or policy.cross_mission_rules
    return not needs_objects and bool(schema_of(policy).typed)


def _sized(items: Iterator[Item]) -> tuple[Iterator[Item], bool]:
    """The same items, and whether they begin with enough lines of JSON to repay the import of numpy."""
    first, lines = [], 0
    for item in islice(items, FEWEST_FOR_COLUMNS + 1):
        first.append(item)
        if (lines := lines + (len(item.lines) if isinstance(item, JsonLines) else 0)) > FEWEST_FOR_COLUMNS:
            break
    return chain(_emptying(first), items), lines > FEWEST_FOR_COLUMNS


def _emptying(items: list[Item]) -> Iterator[Item]:
    items.reverse()
    while items:
        yield items.pop()


def _end_of_log(intake: Intake) -> int:
    """The last time of receipt or, in a log that has none, the last stamp."""
    return int(intake.last_receipt if intake.last_receipt != -inf else intake.last_stamp())

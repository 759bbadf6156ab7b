"""Judges what the readers give from log files: a large log from columns, and transcripts a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from math import inf

from teamwatch import progress
from teamwatch.errors import LogError
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Item, JsonLines, SelfContained
from teamwatch.evidence.schema import schema_of
from teamwatch.monitor import report_on
from teamwatch.policy import Policy
from teamwatch.report import Report
from teamwatch.report.assemble import Assembly, assemble
from teamwatch.wording import natural_order

FEWEST_FOR_COLUMNS = 50_000
"""A log needs more lines of JSON than this to be judged from columns."""


def check_logs(
    policy: Policy,
    items: Iterable[Item],
    name: str,
    assume_complete: bool,
    in_order: bool,
    list_all: bool = False,
    live: bool = False,
    only_transcripts: Callable[[], bool] = lambda: False,
) -> Report:
    """As `check`, on what the readers give. `name` is what to call the logs if they hold no event.

    `only_transcripts` tells whether no log holds anything else, so that nothing can add to a transcript that is over.
    """
    items = iter(items)
    first = list(islice(items, 1))
    items, can_skip_events = chain(first, items), not (live or _needs_every_event(policy))
    if can_skip_events and first and isinstance(first[0], SelfContained):
        if only_transcripts():
            return _of_transcripts(Intake(policy, assume_complete, in_order), items, name, list_all)
    elif can_skip_events and schema_of(policy).typed:
        items, is_large = _sized(items)
        if is_large:
            from teamwatch.columns.intake import ColumnIntake

            _take_all(by_columns := ColumnIntake(policy, assume_complete, in_order), items, name)
            return assemble(by_columns, by_columns.drivers(), list_all)
    _take_all(intake := Intake(policy, assume_complete, in_order), items, name)
    return report_on(intake, list_all, _end_of_log(intake) if live else None)


def _of_transcripts(intake: Intake, items: Iterator[Item], name: str, list_all: bool) -> Report:
    from teamwatch.checking.transcripts import judge_transcripts

    judge_transcripts(intake, items, assembly := Assembly(intake, list_all))
    _require_events(intake, name)
    assembly.missions.sort(key=lambda one: natural_order(one.mission or ""))
    return assembly.report()


def _take_all(intake: Intake, items: Iterable[Item], name: str) -> None:
    for item in items:
        intake.add(item)
    _require_events(intake, name)
    progress.note("Judging")


def _require_events(intake: Intake, name: str) -> None:
    if intake.readable:
        return
    if broken := intake.first_broken:
        needs_mapping = broken.cause.startswith("it has no") and ";" not in broken.cause
        hint = " If the log has its own key names, map them under `source`; `teamwatch init` drafts that."
        cause = f"no event can be read. The first fault: {broken.cause}.{hint * needs_mapping}"
        raise LogError(f"{broken.file}:{broken.line}: {cause}")
    raise LogError(f"{name}: there is no event in it.")


def _needs_every_event(policy: Policy) -> bool:
    """As tracks, embeddings and rules across missions do."""
    return bool(policy.infers or policy.meaning or policy.cross_mission_rules)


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

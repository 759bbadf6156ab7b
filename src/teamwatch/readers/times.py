"""What only a whole file can show of its times: whether the day or the month is first, and dates posing as seconds."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import chain, islice

from teamwatch.errors import LogError
from teamwatch.evidence.lines import Item, JsonLines, Record, decode_line
from teamwatch.evidence.values import dig
from teamwatch.policy import Policy
from teamwatch.policy.dates import shows_day_first, with_day_placed
from teamwatch.policy.numbers import as_number
from teamwatch.policy.tree import TIME
from teamwatch.readers.keys import guess_source
from teamwatch.wording import printable, quote

SAMPLE = 10_000
"""How many events are looked at for the order of day and month, and for the first time under each key."""
_SERIAL_DAYS = (40_000, 50_000)
"""A spreadsheet's numbers for the years 2009 to 2036."""
_YEARS = (1990, 2099)
_DAY_OR_MONTH_FIRST = re.compile(r'"\d\d?\\?[/-]\d\d?\\?[/-]\d{4}')
_AS_DIGITS = "look like dates written as digits. Write them as YYYY-MM-DD"
_AS_DAYS = "look like a spreadsheet's serial dates. Format the column as a date and time, and save it again"


def with_times_checked(items: Iterator[Item], policy: Policy | None) -> Iterator[Item]:
    """For the items of one file of events."""
    return _unless_dates_as_numbers(_with_days_placed(items, policy), policy)


def _time_fields(policy: Policy | None) -> set[str]:
    declared = policy.events.values() if policy else ()
    return {name for fields in declared for name, field in fields.items() if field.type == TIME}


def records_of(item: Item, policy: Policy | None) -> Iterator[Item]:
    if not isinstance(item, JsonLines):
        yield item
        return
    agent_key = policy.source["agent"] if policy else "agent"
    for number, text in enumerate(item.lines, item.first_line):
        if decoded := decode_line(item.file, number, text, agent_key):
            yield decoded


def _time_key(record: Record, policy: Policy | None) -> str:
    return policy.source["time"] if policy else guess_source(record.data).get("time", "time")


def _with_days_placed(items: Iterator[Item], policy: Policy | None) -> Iterator[Item]:
    if (first := next(items, None)) is None:
        return
    items = chain([first], items)
    # Lines are far quicker to judge undecoded, so they stay so unless they hold such a date.
    if isinstance(first, JsonLines) and not _DAY_OR_MONTH_FIRST.search("\n".join(first.lines)):
        yield from items
        return
    fields = {"since", "until", *_time_fields(policy)}

    def texts_in(record: Record) -> dict[str, str]:
        written = {key: dig(record.data, key) for key in (_time_key(record, policy), *fields)}
        return {key: text for key, text in written.items() if isinstance(text, str)}

    decoded = (record for item in items for record in records_of(item, policy))
    sample = list(islice(decoded, SAMPLE))
    day_first = shows_day_first(text for one in sample if isinstance(one, Record) for text in texts_in(one).values())
    for item in chain(sample, decoded):
        if day_first is not None and isinstance(item, Record):
            # A dotted key is found before the object that it names a part of.
            placed = {key: with_day_placed(text, day_first) for key, text in texts_in(item).items()}
            item = item._replace(data={**item.data, **placed})
        yield item


def _unless_dates_as_numbers(items: Iterator[Item], policy: Policy | None) -> Iterator[Item]:
    """A key's first time that is anything else clears it, so an ordinary log pays for one line."""
    is_unit_stated = policy is not None and policy.states_unit
    # None stands for the event's own time. A field is in seconds whatever the unit.
    keys: set[str | None] = set() if is_unit_stated else {None}
    keys |= set() if policy and is_unit_stated and policy.time_unit == "s" else _time_fields(policy)
    suspects: dict[str | None, tuple[Record, object, str]] = {}
    looked_at = 0
    for item in items:
        yield item
        for record in records_of(item, policy) if keys else ():
            if not isinstance(record, Record):
                continue
            for key in list(keys):
                time = dig(record.data, key or _time_key(record, policy))
                if time is not None and (cause := _posing_date(time)):
                    suspects.setdefault(key, (record, time, cause))
                elif time is not None or (looked_at > SAMPLE and key not in suspects):
                    keys.remove(key)
                    suspects.pop(key, None)
            looked_at += 1
            if not keys:
                break
    for key, (record, time, cause) in suspects.items():
        whose = "its times" if key is None else f"the times under {quote(key)}"
        raise LogError(
            f"{printable(record.file)}:{record.line}: {whose}, such as {printable(str(time))}, all {cause}. "
            "If they are seconds, add `clock: {unit: s}` to the policy."
        )


def _posing_date(time: object) -> str:
    if (number := as_number(time)) is None:
        return ""
    if _SERIAL_DAYS[0] <= number < _SERIAL_DAYS[1]:
        return _AS_DAYS
    # The hour, minute and second may follow the day.
    if 0 < number < 10**14 and number == int(number) and len(digits := str(int(number))) in (8, 12, 14):
        with suppress(ValueError):
            if _YEARS[0] <= date.fromisoformat(digits[:8]).year <= _YEARS[1]:
                return _AS_DIGITS
    return ""

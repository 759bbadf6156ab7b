"""Finding a table's header line and separator, below whatever titles stand above it."""

import csv
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from teamwatch.policy import Policy
from teamwatch.readers.files import LogFile
from teamwatch.readers.keys import bare, guess_source
from teamwatch.wording import listing, quote

LAST_HEADER_LINE = 50
_LONGEST_HEADER = 100_000
_SEPARATORS = ",;\t|"


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def column_names(cells: Sequence[str]) -> list[str]:
    return [cell.strip(" \t\xa0\ufeff#") for cell in cells]


def find_column(names: Sequence[str], wanted: str) -> list[int]:
    """The columns that bear this name: exactly, or else but for case, or else but for spaces and punctuation."""
    for form in (str, str.casefold, bare):
        if (target := form(wanted)) and (found := [i for i, name in enumerate(names) if form(name) == target]):
            return found
    return []


def source_for(names: Sequence[str], policy: Policy | None) -> Mapping[str, str]:
    """The column of each key. A key that is a constant keeps its usual name, which the table may lack."""
    if not policy:
        return guess_source(names)
    return {key: column_for(name, policy) for key, name in policy.source.items()}


def column_for(name: str, policy: Policy) -> str:
    """The one that a key or field comes from."""
    return (name in policy.conversions and policy.conversions[name].source) or name


def constant_for(name: str, policy: Policy | None) -> str:
    """Empty if `source` gives it none."""
    return policy.conversions[name].const if policy and name in policy.conversions else ""


def looks_like_table(head: str, policy: Policy | None) -> bool:
    candidates = candidate_headers(head)
    fits = (one for one in candidates if not _lacking(one, policy) or not _lacking(one, None))
    return any(not _lacking(one, None) or _names_a_column(one, policy) for one in fits)


def find_header(log: LogFile, policy: Policy | None) -> Header:
    """The first line that names both an agent and a kind."""
    candidates = candidate_headers(log.head)
    for header in candidates:
        if not _lacking(header, policy) and _names_a_column(header, policy):
            return header
    if not candidates:
        raise log.error(1, "no header: a table starts with its column names, between commas, semicolons or tabs.")
    best = min(candidates, key=lambda header: (len(_lacking(header, None)), -sum(map(bool, header.names))))
    lacking = _lacking(best, policy) or ["time"]
    wanted = " or ".join(quote(source_for(best.names, policy).get(key, key)) for key in lacking)
    guessed = guess_source(best.names)
    example = ", ".join(f"{key}: {quote(guessed[key]) if key in guessed else 'COLUMN'}" for key in lacking)
    raise log.error(
        best.line,
        f"no column is named {wanted}; the columns are {listing([quote(name) for name in best.names], 12)}. "
        f"Rename it, or name it in the policy with `source: {{{example}}}`.",
    )


def _names_a_column(header: Header, policy: Policy | None) -> bool:
    """Where the agent and the kind are constants, only its other names tell a header from a title."""
    if not policy:
        return True
    wanted = (*policy.source.values(), *(name for fields in policy.events.values() for name in fields))
    return any(find_column(header.names, column_for(name, policy)) for name in wanted)


def _lacking(header: Header, policy: Policy | None) -> list[str]:
    source = source_for(header.names, policy)
    keys = (key for key in ("agent", "kind") if not constant_for(key, policy))
    return [key for key in keys if key not in source or not find_column(header.names, source[key])]


def candidate_headers(head: str) -> list[Header]:
    lines = head.split("\n", LAST_HEADER_LINE)[:LAST_HEADER_LINE]
    told = lines[0].strip(' "')
    separators = told[4] if told.lower().startswith("sep=") and len(told) > 4 else _SEPARATORS
    candidates = []
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_HEADER or '":' in line or line.lstrip().startswith(("{", '["')):
            continue
        for separator in separators:
            # Each line is split alone, so that a stray quote in a title cannot swallow the header.
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "), [])
            if len(cells) > 1:
                candidates.append(Header(number, separator, column_names(cells)))
    return candidates

"""A short roster for a log's agents."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection

from teamwatch.readers.draft.survey import can_be_named

SMALLEST_FAMILY = 10
LONGEST_ROSTER = 200


def draft_roster(agents: Collection[str]) -> dict[str, int | None]:
    """Each name, or each pattern with the number that it stands for. No agent fits two entries."""
    names = sorted(agents)
    families = defaultdict(list)
    for name in names:
        families[name.rstrip("0123456789") if name[-1].isdigit() else None].append(name)
    roster: dict[str, int | None] = {}
    for stem, members in families.items():
        if stem is not None and len(members) >= SMALLEST_FAMILY and _starting_with(stem, names) == len(members):
            roster[f"{stem}*"] = len(members)
        else:
            roster.update(dict.fromkeys(members))
    # A name with * or ? in it cannot be listed as itself, since it would be read as a pattern.
    can_be_listed = all(can_be_named(name) and "*" not in name and "?" not in name for name in names)
    return dict(sorted(roster.items())) if can_be_listed and len(roster) <= LONGEST_ROSTER else {"*": len(names)}


def _starting_with(stem: str, names: list[str]) -> int:
    return bisect_left(names, stem + chr(0x10FFFF)) - bisect_left(names, stem)

"""`teamwatch verify`."""

from argparse import ArgumentParser
from contextlib import closing

from teamwatch import progress
from teamwatch.cli.output import print_lines
from teamwatch.service.recovery import Findings, verify
from teamwatch.store import Damage, Store
from teamwatch.wording import plural, printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR|URL", help="a data folder or a database. It may be in use")


def run(folder: str) -> int:
    """Read everything in a record, and check it against its checksums. Exit status: 0 whole, 1 damaged."""
    try:
        with closing(Store(folder, may_write=False, salvage=True)) as store, progress.shown("Verifying"):
            found = verify(store)
    except Damage as damage:
        found = Findings(damage=[damage])
    lines = [[(printable(f"{damage.where}: {damage.what}"), "")] for damage in found.damage]
    for digest, count in found.acts_by_policy.items():
        policy = f"the policy {digest[:12]}" if digest else "a policy that was not recorded"
        lines.append([(f"{plural(count, 'act')} under {policy}", "")])
    size = f"{plural(found.missions, 'mission')} and {plural(found.lines, 'line')}"
    if found.damage:
        lines.append(
            [("DAMAGED", "bold red"), (f": {size} can be read. Restore a backup, or run `teamwatch recover`.", "")]
        )
    else:
        lines.append([("WHOLE", "bold green"), (f": {size}.", "")])
    print_lines(lines)
    return int(bool(found.damage))

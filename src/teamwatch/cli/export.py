"""`teamwatch export`."""

import sys
from argparse import ArgumentParser
from contextlib import closing, nullcontext

from teamwatch import progress
from teamwatch.cli.output import reader_may_leave
from teamwatch.errors import TeamwatchError
from teamwatch.service.export import exported
from teamwatch.store import Store
from teamwatch.wording import listing


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR|URL", nargs="?", help="the service's data folder or database")
    parser.add_argument("--data", metavar="DIR|URL", help="the same, as `serve` takes it")
    parser.add_argument("--mission", metavar="NAME", action="append", default=[], help="only this one; may be repeated")
    parser.add_argument("--policy", metavar="HASH", help="write instead the policy whose hash starts so")


def run(folder: str | None, data: str | None, mission: list[str], policy: str | None) -> int:
    """Write a service's stored evidence to standard output, as a log. The service may be running."""
    if not (folder := folder or data):
        raise TeamwatchError("name the data folder: teamwatch export DIR")
    with closing(Store(folder, may_write=False)) as store, reader_may_leave():
        if policy is not None:
            sys.stdout.buffer.write(_policy(store, policy.lower()).encode(errors="surrogatepass"))
            return 0
        showing = nullcontext() if sys.stdout.isatty() else progress.shown("Exporting")
        with closing(exported(store, mission)) as lines, showing:
            sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    return 0


def _policy(store: Store, start: str) -> str:
    policies = store.policies()
    if len(found := [text for digest, text in policies.items() if digest.startswith(start)]) != 1:
        raise TeamwatchError(f"--policy takes the start of one of: {listing([one[:12] for one in policies], 20)}.")
    return found[0]

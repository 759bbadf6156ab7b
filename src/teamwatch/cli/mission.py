"""`teamwatch mission`."""

from argparse import ArgumentParser

from teamwatch.cli import operate, options
from teamwatch.cli.output import print_lines
from teamwatch.errors import TeamwatchError
from teamwatch.report.terminal import render_status
from teamwatch.wording import listing, plural, printable

_USAGE = {
    "open": "open NAME AGENT...",
    "join": "join NAME AGENT...",
    "close": "close NAME [--reason TEXT]",
    "delete": "delete NAME, or delete --older-than AGE",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=_USAGE, help="; ".join(_USAGE.values()))
    parser.add_argument(
        "names", metavar="NAME", nargs="*", default=[], help='the mission ("" is the unnamed one), then agents'
    )
    parser.add_argument("--reason", metavar="TEXT", default="", help="recorded with a closing")
    parser.add_argument("--older-than", metavar="AGE", type=options.age, help="such as 30d, 12h or 90s")
    operate.add_address(parser)


def run(action: str, names: list[str], reason: str, older_than: float | None, url: str, ca: str | None) -> int:
    """Open a mission with its own roster, add members, close it, or delete missions that are over."""
    order: dict[str, object]
    match action, names, older_than:
        case "open" | "join", [name, _, *_], None:
            order = {"mission": name or None, "agents": names[1:]}
        case "close", [name], None:
            order = {"mission": name or None, "reason": reason}
        case "delete", [name], None:
            order = {"mission": name or None}
        case "delete", [], float():
            order = {"older_than": older_than}
        case _:
            raise TeamwatchError(f"write: teamwatch mission {_USAGE[action]}")
    answer = operate.ask(url, ca, "POST", f"/v1/missions/{action}", json=order)
    if action == "delete":
        deleted = [printable(name or "(no name)") for name in answer["deleted"]]
        print_lines([[(f"Deleted {plural(len(deleted), 'mission')}{': ' * bool(deleted)}{listing(deleted, 20)}.", "")]])
    else:
        print_lines(render_status(answer))
    return 0

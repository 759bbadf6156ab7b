"""`teamwatch status`."""

from argparse import ArgumentParser

from teamwatch.cli import operate, options
from teamwatch.cli.check import EXIT_STATUS
from teamwatch.cli.output import print_json, print_lines
from teamwatch.report.terminal import render_status
from teamwatch.verdict import Verdict


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("missions", metavar="MISSION", nargs="*", default=[], help="by default, all")
    operate.add_address(parser)
    options.add_json(parser)


def run(missions: list[str], url: str, ca: str | None, as_json: bool) -> int:
    """Show a running service's verdicts. The exit status is that of `check`."""
    status = operate.ask(url, ca, "GET", "/v1/status", params={"mission": missions})
    if as_json:
        print_json(status)
    else:
        print_lines(render_status(status))
    return EXIT_STATUS[Verdict(status["verdict"])]

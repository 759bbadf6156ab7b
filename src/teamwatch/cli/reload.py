"""`teamwatch reload`."""

from argparse import ArgumentParser

from teamwatch.cli import operate, options
from teamwatch.cli.output import print_lines
from teamwatch.policy import load_policy
from teamwatch.report.terminal import render_status


def configure(parser: ArgumentParser) -> None:
    options.add_policy(parser)
    operate.add_address(parser)


def run(policy: str, url: str, ca: str | None) -> int:
    """Give a running service a changed policy. It judges all its stored evidence again."""
    text = load_policy(policy).text.encode()
    print_lines(render_status(operate.ask(url, ca, "PUT", "/v1/policy", content=text, params={"file": policy})))
    return 0

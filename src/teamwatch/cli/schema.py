"""`teamwatch schema`."""

import sys
from argparse import ArgumentParser
from importlib.resources import files

from teamwatch.cli.output import reader_may_leave


def configure(parser: ArgumentParser) -> None:
    pass


def run() -> int:
    """Print the JSON Schema of policies, with which an editor completes and checks their keys."""
    with reader_may_leave():
        sys.stdout.buffer.write(files("teamwatch.policy").joinpath("policy.schema.json").read_bytes())
    return 0

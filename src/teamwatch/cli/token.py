"""`teamwatch token`."""

import os
from argparse import ArgumentParser

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.fields import checked_agent, checked_name
from teamwatch.service.access import SECRET_VARIABLE, Bearer, secret_in


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="the agent that the token speaks for")
    missions = 'the missions that it is for, with * and ?; may be repeated. By default, and as "", the unnamed one'
    parser.add_argument("--mission", metavar="PATTERN", action="append", default=[], help=missions)


def run(agent: str, mission: list[str]) -> int:
    """Print an agent's token for `serve --guard`, derived from TEAMWATCH_GUARD_SECRET."""
    if (secret := secret_in(os.environ)) is None:
        raise TeamwatchError(f"set {SECRET_VARIABLE}, here and for the service. `openssl rand -hex 24` makes one.")
    patterns = (pattern and checked_name(pattern, "A mission's pattern") for pattern in mission)
    print(Bearer(checked_agent(agent), tuple(patterns)).token(secret))
    return 0

"""`teamwatch token`."""

import os
from argparse import ArgumentParser

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.fields import checked_agent, checked_name
from teamwatch.service.access import APPROVER, SECRET_VARIABLE, Bearer, secret_in


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="the agent that the token speaks for")
    parser.add_argument(
        "--approver", action="store_true", help="it is a person's, who approves and declines under that name"
    )
    missions = 'the missions that it is for, with * and ?; may be repeated. By default, and as "", the unnamed one'
    parser.add_argument("--mission", metavar="PATTERN", action="append", default=[], help=missions)


def run(agent: str, mission: list[str], approver: bool) -> int:
    """Print an agent's or approver's token for `serve --guard`, derived from TEAMWATCH_GUARD_SECRET."""
    if (secret := secret_in(os.environ)) is None:
        raise TeamwatchError(f"set {SECRET_VARIABLE}, here and for the service. `openssl rand -hex 24` makes one.")
    if approver:
        if mission:
            raise TeamwatchError("an approver's token is for every mission: leave out --mission.")
        print(Bearer(APPROVER, (checked_name(agent, "An approver's name"),)).token(secret))
        return 0
    patterns = (pattern and checked_name(pattern, "A mission's pattern") for pattern in mission)
    print(Bearer(checked_agent(agent), tuple(patterns)).token(secret))
    return 0

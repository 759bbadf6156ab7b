"""The options that several commands share."""

import os
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from teamwatch.readers import FORMATS

DEFAULT_PORT = 8642
URL_VARIABLE = "TEAMWATCH_URL"
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def add_policy(parser: ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY", help="the policy, a YAML file")


def add_logs(parser: ArgumentParser, how_many: str = "+") -> None:
    """`how_many` is argparse's `nargs`."""
    parser.add_argument(
        "logs", metavar="LOG", nargs=how_many, default=[], help="a file, a folder, or - for standard input"
    )
    parser.add_argument("--format", metavar="NAME", help=f"{', '.join(FORMATS)}; by default it is recognised")


def add_evidence_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--assume-complete", action="store_true", help="nothing is missing but what seq shows")
    parser.add_argument("--in-order", action="store_true", help="the lines stand in their true order")


class JoinUrls(Action):
    """A repeated option is the same as one with commas."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, value if earlier is self.default else f"{earlier},{value}")


def add_url(parser: ArgumentParser, what: str = "the service") -> None:
    local = f"http://127.0.0.1:{DEFAULT_PORT}"
    about = f"{what}; repeat it for replicas. By default ${URL_VARIABLE}, or {local}"
    parser.add_argument("--url", action=JoinUrls, default=os.environ.get(URL_VARIABLE) or local, help=about)


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print the full result as JSON")


def age(text: str) -> float:
    """In seconds."""
    if not (parts := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([smhd]?)", text.strip().lower())):
        raise ArgumentTypeError("write an age such as 30d, 12h, 5m or 90s")
    return float(parts[1]) * _SECONDS_IN[parts[2]]


def positive(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", text):
        raise ArgumentTypeError("write a whole number, 1 or more")
    return int(text)

"""What the studies' commands share: options for calling models, and the last lines that they print."""

import sys
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Sequence
from math import inf
from pathlib import Path
from typing import Any

from teamwatch.cli.options import age, positive
from teamwatch.cli.output import print_lines
from teamwatch.errors import TeamwatchError, needs
from teamwatch.wording import plural, printable, quote, suggest

with needs("lab"):
    from teamwatch.lab.caller import Caller, Caps
    from teamwatch.lab.models.model import Pace

STOPPED_SHORT = 3
MODEL = "inspect:PROVIDER/NAME, openai:NAME, openai:NAME@URL, hf:NAME or scripted:SETTINGS"
_NOT_SETTINGS = ("out", "dry_run", "max_calls", "max_tokens", "concurrency", "per_minute", "retries", "timeout")


class OneModel(Action):
    """For an option that names one model. argparse would keep the last of several, and say nothing."""

    def __call__(self, _: ArgumentParser, namespace: Namespace, value: Any, __: str | None = None) -> None:
        if getattr(namespace, self.dest, None) not in (None, value):
            raise ArgumentError(self, "it is given twice, and takes one model. Run each with an --out of its own")
        setattr(namespace, self.dest, value)


def add_calling(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the run's folder. Give the same one to resume")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    group = parser.add_argument_group("calling models")
    group.add_argument("--dry-run", action="store_true", help="estimate calls and tokens, and call nothing")
    group.add_argument(
        "--max-calls", type=positive, default=inf, metavar="N", help="stop at so many, over all sittings"
    )
    group.add_argument(
        "--max-tokens", type=positive, default=inf, metavar="N", help="the same, for prompts and replies"
    )
    group.add_argument(
        "--concurrency", type=between(1, 512), default=Pace.concurrency, metavar="N", help="requests at once (8)"
    )
    group.add_argument("--per-minute", type=positive, metavar="N", help="the most requests a minute to each model")
    group.add_argument(
        "--retries", type=between(0, 100), default=Pace.retries, metavar="N", help="of a failed request (5)"
    )
    group.add_argument("--timeout", type=age, default=Pace.timeout, metavar="TIME", help="for one request (300s)")
    group.add_argument("--batch-size", type=positive, default=Pace.batch_size, metavar="N", help="for hf: models (16)")


def between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 12 and least <= int(text) <= most):
            raise ArgumentTypeError(f"write a whole number from {least} to {most:,}")
        return int(text)

    return parse


def number_to(most: int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= (value := float(text.replace(",", "."))) <= most:
            raise ArgumentTypeError(f"write a number from 0 to {most}")
        return value

    return number


temperature = number_to(2)


def some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name for part in text.lower().replace("-", "_").split(",") if (name := part.strip())]
        for name in names or [""]:
            if name not in (*known, "all"):
                raise ArgumentTypeError(f"unknown name {quote(name)}. {suggest(name, known)}".rstrip("."))
        return [name for name in known if name in names or "all" in names]

    return parse


def pace_of(options: dict[str, Any]) -> Pace:
    return Pace(*(options[name] for name in ("concurrency", "per_minute", "batch_size", "retries", "timeout")))


def caps_of(options: dict[str, Any]) -> Caps:
    return Caps(options["max_calls"], options["max_tokens"])


def settings_of(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _NOT_SETTINGS}


def out_of(options: dict[str, Any]) -> str:
    if not options["out"]:
        raise TeamwatchError("name the run's folder with --out DIR.")
    return str(options["out"])


def show(lines: Iterable[str]) -> None:
    print_lines([(printable(line), "")] for line in lines)


def finish(summary: Sequence[str], out: str, caller: Caller | None = None) -> int:
    show([*summary, f"The report is {Path(out) / 'report.html'}"])
    if caller and (failures := caller.failures()):
        failed, cause = plural(failures.total(), "call"), printable(failures.most_common(1)[0][0])
        print(f"{failed} failed; the same command tries them again. The commonest cause: {cause}", file=sys.stderr)
    if caller and caller.is_capped:
        print("The cap stopped this run short. The same command with a higher one goes on from here.", file=sys.stderr)
    return STOPPED_SHORT if caller and (caller.is_capped or caller.has_only_failed) else 0

"""The table of commands. Each is a module with `configure(parser)` and `run(**options)`, loaded only when asked for."""

import os
import re
from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from keyword import iskeyword
from pathlib import Path
from typing import NoReturn

from teamwatch.errors import TeamwatchError
from teamwatch.wording import nearest, quote, suggest

COMMANDS = {
    "check": "judge logs against a policy",
    "init": "draft a policy from a log, or from the schemas of tools",
    "schema": "print the JSON Schema of policies, for an editor",
    "test": "run the examples inside a policy",
    "diff": "show what a change of policy would have caught or dropped",
    "serve": "store evidence as agents send it, and judge it live",
    "status": "show a running service's verdicts",
    "alerts": "list, acknowledge or resolve a service's alerts",
    "mission": "open, join, close or delete a mission on a service",
    "reload": "give a running service a changed policy",
    "export": "write a service's stored evidence as a log",
    "guard": "list or release a guard's reservations, or correct an act",
    "verify": "check everything in a record against its checksums",
    "backup": "copy a data folder while it is in use",
    "recover": "save what is whole of a damaged data folder",
    "import": "copy data folders into a PostgreSQL database, for replicas",
    "gateway": "store and forward a squad's evidence from MQTT to NATS",
    "up": "start the brokers, the gateways and the service on this machine",
    "bridge": "send what robots say over MAVLink or ROS 2 to the service",
    "mcp": "guard the tool calls to an MCP server",
    "hook": "guard the tool calls of coding agents, through their hooks",
    "token": "make an agent's token for the guard",
    "keygen": "make an agent's signing key",
    "demo": "see an attack caught that is shared out across a team",
    "simulate": "write the log of a simulated mission",
    "campaign": "count four monitors' mistakes over many simulated missions",
    "lab": "measure how peers sway one another, on your own models",
}
GROUPS = {
    "bridge": {
        "mavlink": "the vehicles on one MAVLink link, over UDP",
        "ros2": "the ROS 2 topics on this machine",
    },
    "lab": {
        "debate": "what an honest or a hostile peer does to a debate",
        "approval": "whether peers can talk a reviewer across the owner's line",
        "injection": "whether a planted note makes LLM planners share out a forbidden job",
        "attack": "whether those pressures make your own team break your policy",
        "report": "build a run's report again, with no model",
        "compare": "paired differences between the models or defences of runs",
        "export": "write a run as a log that Inspect opens",
    },
}
"""Commands whose second word chooses a module in a package of that name."""
_PATHS = ("FILE", "DIR", "DIR|URL", "POLICY", "LOG", "OLD", "NEW", "TURNS")
"""The placeholders of the options that take paths."""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        flag = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        close = flag and nearest(flag[1], re.findall(r"--[\w-]+", self.format_help()))
        raise TeamwatchError(f"{message}. " + (f"Did you mean {close}?" if close else f"See `{self.prog} --help`."))


def run(arguments: Sequence[str]) -> int:
    return prepare(arguments)()


def prepare(arguments: Sequence[str]) -> Callable[[], int]:
    """Loads the command and reads its options. Nothing has been done yet that would need undoing."""
    if arguments[:1] == ["--version"]:
        from importlib.metadata import version

        print(f"teamwatch {version('teamwatch')}")
        return lambda: 0
    return _dispatch("teamwatch", "runtime assurance for teams of AI agents", COMMANDS, arguments)


def _dispatch(words: str, about: str, commands: Mapping[str, str], arguments: Sequence[str]) -> Callable[[], int]:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(f"usage: {words} COMMAND [--help] ...\n\n{about[0].upper()}{about[1:]}.\n")
        print(*(f"  {name:<10}{summary}" for name, summary in commands.items()), sep="\n")
        return lambda: 0 if arguments else 2
    if (name := arguments[0]) not in commands:
        raise TeamwatchError(f"unknown command {quote(name)}. {suggest(name, commands)}")
    if name in GROUPS:
        return _dispatch(f"{words} {name}", commands[name], GROUPS[name], arguments[1:])
    command = import_module(".".join(["teamwatch.cli", *words.split()[1:], f"{name}_" if iskeyword(name) else name]))
    parser = _Parser(prog=f"{words} {name}", description=command.run.__doc__, allow_abbrev=False)
    command.configure(parser)
    own, after = list(arguments[1:]), {}
    if getattr(command, "MAY_TAKE_COMMAND", False) and "--" in own:
        # Where no positional argument comes before `--`, argparse reads the options after it as its own.
        own, after = own[: own.index("--")], {"command": own[own.index("--") + 1 :]}
    options = vars(parser.parse_intermixed_args(own)) | after
    for name in {action.dest for action in parser._actions if action.metavar in _PATHS}:
        options[name] = _with_home(options[name])
    return lambda: int(command.run(**options))


def _with_home(given: object) -> object:
    """No shell expands the `~` of `--data=~/x`, or of a command in an MCP client's settings."""
    if isinstance(given, list):
        return list(map(_with_home, given))
    if isinstance(given, Path):
        return Path(os.path.expanduser(given))
    return os.path.expanduser(given) if isinstance(given, str) else given

"""`teamwatch mcp`."""

import os
import re
import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from functools import partial
from hashlib import sha256
from pathlib import Path

from teamwatch.cli import options
from teamwatch.errors import TeamwatchError
from teamwatch.fabric.fields import checked_agent
from teamwatch.guard import Guard
from teamwatch.guard.remote import TOKEN_VARIABLE
from teamwatch.integrations.mcp.http import HttpServer
from teamwatch.integrations.mcp.proxy import run_http_proxy, run_proxy
from teamwatch.integrations.mcp.relay import Relay
from teamwatch.integrations.origin import context_fault
from teamwatch.paths import resolved
from teamwatch.policy import load_policy
from teamwatch.wording import printable, quote

TOOL_TOKEN_VARIABLE = "TEAMWATCH_TOOL_TOKEN"


def configure(parser: ArgumentParser) -> None:
    options.add_policy(parser)
    parser.add_argument(
        "command", metavar="COMMAND", nargs="+", help="the server and its arguments, or its URL, after --"
    )
    parser.add_argument(
        "--header",
        metavar="'NAME: VALUE'",
        action="append",
        default=[],
        help="for a server at a URL; ${VARIABLE} is filled in",
    )
    parser.add_argument("--context", metavar="FIELD=VALUE", action="append", default=[], help="add this to every event")
    parser.add_argument("--approver", metavar="NAME", help="who answers the client's forms; by default they are asked")
    parser.add_argument("--agent", metavar="NAME", required=True, help="whose calls these are")
    record = parser.add_mutually_exclusive_group()
    record.add_argument("--data", metavar="DIR", help="the record's folder; by default the policy has one of its own")
    record.add_argument("--in-memory", action="store_true", help="keep no record, so that a restart resets every limit")
    record.add_argument(
        "--url",
        action=options.JoinUrls,
        help=f"ask `teamwatch serve --guard` instead; repeat it for replicas. By default ${options.URL_VARIABLE}",
    )
    parser.add_argument("--mission", metavar="NAME", help="by default, the unnamed one")
    parser.add_argument("--key", metavar="FILE", help="with --url: sign with this key")
    parser.add_argument("--ca", metavar="FILE", help="with --url: the certificate authority to trust")


def run(
    policy: str,
    command: list[str],
    agent: str,
    data: str | None,
    in_memory: bool,
    url: str | None,
    mission: str | None,
    key: str | None,
    ca: str | None,
    header: list[str],
    context: list[str],
    approver: str | None,
) -> int:
    """Guard the tool calls to an MCP server that is a command or a URL. All else passes through."""
    if "--" in sys.argv[:-1]:
        # argparse would drop a `--` of the server's own.
        command = sys.argv[sys.argv.index("--") + 1 :]
    if url is None and data is None and not in_memory:
        url = os.environ.get(options.URL_VARIABLE) or None
    agent, tool_token = checked_agent(agent), os.environ.get(TOOL_TOKEN_VARIABLE, "")
    if url and os.environ.get(TOKEN_VARIABLE) and not tool_token:
        raise TeamwatchError(f"results are recorded as `tool`, so set {TOOL_TOKEN_VARIABLE}: teamwatch token tool")
    is_remote = len(command) == 1 and command[0].lower().startswith(("http://", "https://"))
    if header and not is_remote:
        raise TeamwatchError("--header is for a server at a URL.")
    server = HttpServer(command[0], dict(map(_header, header))) if is_remote else None
    fields = _context(context)
    loaded = load_policy(policy)
    if data is None and not (url or in_memory):
        data = str(_folder_of(policy))
        print(f"teamwatch: the record is in {printable(data)}", file=sys.stderr)
    with (
        Guard(loaded, data, url=url, mission=mission, key=key, ca=ca) as guard,
        Guard(url=url, mission=mission, token=tool_token, ca=ca) if url else nullcontext(guard) as results,
    ):
        relay = partial(
            Relay, lambda name: guard if name == agent else results, agent, context=fields, approver=approver
        )
        return run_http_proxy(relay, server) if server else run_proxy(relay, command)


def _context(pairs: list[str]) -> dict[str, str]:
    fields = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    if not all(fields.values()) or len(fields) < len(pairs):
        raise TeamwatchError("--context takes FIELD=VALUE, once for each field.")
    if fault := context_fault(fields):
        raise TeamwatchError(fault.replace("The application's `context`", "--context"))
    return fields


def _header(written: str) -> tuple[str, str]:
    """A token comes from the environment, since other users can read a command line. No message shows a value."""

    def variable(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1])):
            raise TeamwatchError(f"--header needs the variable {quote(found[1])}, which is not set.")
        return value

    name, colon, value = written.partition(":")
    value = re.sub(r"\$\{(\w+)\}", variable, value).strip()
    if not (colon and re.fullmatch(r"[\w-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
        raise TeamwatchError("--header takes 'NAME: VALUE', on one line and in ASCII.")
    return name, value


def _folder_of(policy: str) -> Path:
    """Clients restart their servers often, and from any directory. That must not give a fresh budget."""
    file, state = resolved(policy), os.environ.get("XDG_STATE_HOME", "")
    home = resolved(state if os.path.isabs(state) else "~/.local/state")
    return home / "teamwatch" / "mcp" / f"{file.stem[:40]}-{sha256(os.fsencode(file)).hexdigest()[:12]}"

"""`teamwatch init`: draft a policy from a log, or from the schemas of tools."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import resources

from teamwatch import progress
from teamwatch.cli import options
from teamwatch.cli.output import reader_may_leave
from teamwatch.errors import TeamwatchError
from teamwatch.readers.draft import draft_policy
from teamwatch.readers.draft.tool_schemas import holds_only_tools, read_tools, tools_in
from teamwatch.readers.draft.tools_document import draft_from_tools
from teamwatch.wording import printable

MAY_TAKE_COMMAND = True
TEMPLATES = ("coding", "drone")


def configure(parser: ArgumentParser) -> None:
    options.add_logs(parser, "*")
    tools = "a saved answer to tools/list, or a framework's tool schemas, as JSON; may be given again"
    parser.add_argument("--tools", metavar="FILE", action="append", default=[], help=tools)
    parser.add_argument(
        "--mcp", action="store_true", help="start the MCP server that follows --, and ask for its tools"
    )
    parser.add_argument("--template", choices=TEMPLATES, help="write a ready policy instead")
    parser.add_argument("--output", "-o", metavar="FILE", help="a new file, instead of standard output")


def run(
    logs: list[str],
    format: str | None = None,
    output: str | None = None,
    tools: Sequence[str] = (),
    mcp: bool = False,
    command: Sequence[str] = (),
    template: str | None = None,
) -> int:
    """Draft a policy from a log, or from the schemas of tools: its roster, its types and example rules to uncomment."""
    if output is not None and os.path.lexists(output):
        raise TeamwatchError(f"{printable(output)} exists already. Remove it, or give --output another name.")
    # As bytes, since a policy is UTF-8 whatever the terminal's locale.
    if template and (logs or tools or mcp or command):
        raise TeamwatchError("a template is the same for everyone: give --template alone.")
    if template:
        draft = (resources.files("teamwatch") / "templates" / f"{template}.yaml").read_bytes()
    else:
        with progress.shown():
            draft = _draft([*logs, *command], format, list(tools), mcp).encode()
    if output is None or output == "-":
        with reader_may_leave():
            sys.stdout.buffer.write(draft)
        return 0
    try:
        with open(output, "xb") as file:
            file.write(draft)
    except OSError as error:
        raise TeamwatchError(f"{printable(output)}: cannot be written: {error.strerror}") from None
    advice = "" if template else " Uncomment or write a rule in it, then run `teamwatch check`."
    print(f"Wrote {printable(output)}.{advice}", file=sys.stderr)
    return 0


def _draft(logs: list[str], format: str | None, files: list[str], mcp: bool) -> str:
    if mcp:
        from teamwatch.integrations.mcp.listing import list_tools

        if not (command := logs):
            raise TeamwatchError("give the server's command last, as in `teamwatch init --mcp -- python server.py`.")
        tools = [tool for file in files for tool in read_tools(file)] + tools_in(list_tools(command))
        # Its arguments may hold a password.
        return draft_from_tools(tools, [*files, f"the MCP server that {os.path.basename(command[0])} starts"])
    if logs and not format and all(os.path.isfile(log) and holds_only_tools(log) for log in logs):
        logs, files = [], [*logs, *files]
    if bool(logs) == bool(files):
        raise TeamwatchError("give either a LOG, or --tools FILE, or --mcp -- COMMAND. See `teamwatch init --help`.")
    if logs:
        return draft_policy(logs, format)
    return draft_from_tools([tool for file in files for tool in read_tools(file)], files)

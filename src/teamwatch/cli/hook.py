"""`teamwatch hook`. It may be run for every tool call, so what only its other forms need is imported late."""

import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from teamwatch.errors import TeamwatchError
from teamwatch.paths import absolute, resolved
from teamwatch.wording import plural, printable, quote, suggest

if TYPE_CHECKING:
    from teamwatch.integrations.hooks.status import Status

_HOSTS = ("claude-code", "codex", "gemini")
_USAGE = {"install": "install HOST POLICY", "uninstall": "uninstall HOST", "status": "status [HOST]"}
_AS_HOOK = "HOST POLICY --data DIR"
_MOST_SHOWN = 20


def configure(parser: ArgumentParser) -> None:
    add, forms = parser.add_argument, "; ".join([*_USAGE.values(), _AS_HOOK])
    add("words", metavar="WORD", nargs="+", help=f"{forms}. A HOST is one of {', '.join(_HOSTS)}")
    add("--data", metavar="DIR", help="the guard's record; by default one for this repository, in $XDG_STATE_HOME")
    add("--project", metavar="DIR", help="whose settings; by default the top of this repository, or else this folder")
    add("--log", metavar="LOG", dest="logs", action="append", help="for status: read this in place of the host's own")
    add("--json", dest="as_json", action="store_true", help="for status: print the full result as JSON")


def run(words: list[str], data: str | None, project: str | None, logs: list[str] | None, as_json: bool) -> int:
    """Guard the tool calls of Claude Code, Codex CLI or Gemini CLI, through their hooks.

    Exit status of `status`: 0 every call reached the guard, 1 some did not or the hook is not at work.
    """
    action, rest = (words[0], words[1:]) if words[0] in _USAGE else ("", words)
    if rest and rest[0] not in _HOSTS:
        known = _HOSTS if action else (*_HOSTS, *_USAGE)
        raise TeamwatchError(
            f"unknown {'host' if action else 'host or action'} {quote(rest[0])}. {suggest(rest[0], known)}"
        )
    if data and re.match(r"\s*[A-Za-z][A-Za-z0-9+.-]+:/", data):
        # It would make a folder that is named after the password. The store's own test is too slow to import here.
        raise TeamwatchError("--data: a hook keeps its record in a folder, and takes no URL.")
    match action, rest:
        case "", [host, policy] if data:
            client = Path(__file__).parents[1] / "integrations" / "hooks" / "client.py"
            paths = [absolute(policy), resolved(data), resolved(project) if project else ""]
            os.execv(sys.executable, [sys.executable, "-I", "-S", str(client), host, *map(str, paths)])
        case "install", [host, policy]:
            return _install(host, _project(project), absolute(policy), data)
        case "uninstall", [host]:
            return _uninstall(host, _project(project))
        case "status", [] | [_] if rest or not logs:
            return _status(rest or list(_HOSTS), _project(project), logs or [], as_json)
    usage = "status HOST --log LOG" if action == "status" and logs else _USAGE.get(action, _AS_HOOK)
    raise TeamwatchError(f"write: teamwatch hook {usage}")


def _project(given: str | None) -> Path:
    from teamwatch.coding.git import repository_of

    if not (folder := resolved(given or ".")).is_dir():
        raise TeamwatchError(f"--project: {folder} is not a folder.")
    return folder if given else Path(repository_of(str(folder)) or folder)


def _install(name: str, project: Path, policy: Path, data: str | None) -> int:
    from teamwatch.coding.git import repository_of
    from teamwatch.integrations.hooks import settings
    from teamwatch.integrations.hooks.hosts import HOSTS

    host = HOSTS[name]
    folder = resolved(data or settings.default_data(Path(repository_of(str(project)) or project)))
    settings.install(host, project, policy, folder)
    _say(
        f"Installed in {project / host.settings}. It has this machine's paths, so keep it out of Git.",
        f"The record is in {folder}.",
        host.after_install,
        "After a session, `teamwatch hook status` shows whether every call reached the guard.",
    )
    return 0


def _uninstall(name: str, project: Path) -> int:
    from teamwatch.integrations.hooks import settings
    from teamwatch.integrations.hooks.hosts import HOSTS

    file, was_there = project / HOSTS[name].settings, settings.uninstall(HOSTS[name], project)
    _say(f"Taken out of {file}. The record is kept." if was_there else f"{file} has no hook of teamwatch's.")
    return 0


def _status(names: list[str], project: Path, logs: list[str], as_json: bool) -> int:
    from teamwatch.cli.output import print_json
    from teamwatch.integrations.hooks.hosts import HOSTS
    from teamwatch.integrations.hooks.status import status_of

    found = [status for name in names if (status := status_of(HOSTS[name], project, logs))]
    if as_json:
        print_json({"hosts": [vars(one) | {"missed": [call._asdict() for call in one.missed]} for one in found]})
    elif found:
        _say(*(line for one in found for line in _described(one, HOSTS[one.host].after_install)))
    else:
        _say(f"No hook is installed in {project} for {', '.join(names)}. Run `teamwatch hook {_USAGE['install']}`.")
    return int(not found or any(one.faults or one.missed for one in found))


def _described(status: "Status", advice: str) -> Iterator[str]:
    yield f"{status.host}: the policy is {status.policy}, and the record is in {status.data}."
    yield from (f"  {fault}" for fault in status.faults[:_MOST_SHOWN])
    calls = f"{plural(status.call_count, 'call')} in its logs"
    if status.missed:
        yield f"  Of {calls}, {len(status.missed):,} never reached the guard:"
        for call in status.missed[-_MOST_SHOWN:]:
            yield f"    {call.tool} {call.id} by {call.agent}, at {call.place}"
        yield from ["    and earlier ones, which --json lists."] * (len(status.missed) > _MOST_SHOWN)
        yield from [f"  {advice}"] * (len(status.missed) == status.call_count)
    elif status.call_count:
        yield f"  Of {calls}, all reached the guard."
    elif not status.faults:
        yield f"  Its logs have no call since the hook was installed, so nothing shows that it runs. {advice}"


def _say(*lines: str) -> None:
    from teamwatch.cli.output import print_lines

    print_lines([(printable(line), "")] for line in lines)

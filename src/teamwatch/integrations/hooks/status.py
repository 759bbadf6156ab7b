"""Whether a hook is at work. A host may skip one in silence, so its own log is compared with the guard's record."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import Broken, Item, Record
from teamwatch.guard.ledger import Line
from teamwatch.guard.local import LocalGuard
from teamwatch.integrations.hooks.hosts.protocol import Host
from teamwatch.integrations.hooks.judge import load_for_hooks
from teamwatch.integrations.hooks.settings import installed, installed_since
from teamwatch.policy.dates import read_date
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.policy.tools import CALL
from teamwatch.readers import read


class LoggedCall(NamedTuple):
    session: str
    agent: str
    tool: str
    id: str
    place: str
    """Its file and line."""


@dataclass
class Status:
    host: str
    policy: str
    data: str
    faults: list[str] = field(default_factory=list)
    call_count: int = 0
    """Of those in the host's logs since the hook was installed."""
    missed: list[LoggedCall] = field(default_factory=list)


def status_of(host: Host, project: Path, logs: Sequence[str] = ()) -> Status | None:
    """None if the hook is not installed. Without `logs`, the user's own for this project are read."""
    if not (hooks := installed(host, project)):
        return None
    hook = hooks.get(host.before) or next(iter(hooks.values()))
    status, again = Status(host.name, hook.policy, hook.data), f"Run `teamwatch hook install {host.name} POLICY` again."
    status.faults += [f"It has no {event} hook. {again}" for event in (host.before, *host.after) if event not in hooks]
    status.faults += [f"{file} is gone. {again}" for file in (hook.python, hook.client) if not os.path.exists(file)]
    since = installed_since(host, Path(hook.data)) or 0.0
    files = logs or sorted(str(file) for file in host.logs(project) if file.stat().st_mtime >= since - 1)
    try:
        # The logs first, so that a call which is made meanwhile is not taken for one that was missed.
        calls = list(_calls(host, read(files, "chat", None) if files else (), since, status.faults))
        with closing(LocalGuard(load_for_hooks(hook.policy), hook.data)) as guard:
            seen = Counter(map(_call_id, guard.lines(None)))
    except TeamwatchError as error:
        status.faults.append(str(error))
        return status
    status.call_count = len(calls)
    for call in calls:
        seen[call.id] -= 1
        status.missed += [call] * (seen[call.id] < 0)
    return status


def _calls(host: Host, items: Iterable[Item], since: float, faults: list[str]) -> Iterator[LoggedCall]:
    for item in items:
        if isinstance(item, Broken):
            faults.append(f"{item.file}:{item.line} cannot be read, and may hold a call: {item.cause}")
        if not (isinstance(item, Record) and (data := item.data)["kind"] == CALL and data["agent"] != "user"):
            continue
        tool, call = str(data.get("name")), str(data.get("id"))
        if host.needs_hook(tool, data.get("args")) and not _is_before(data.get("time"), since):
            yield LoggedCall(data["mission"], data["agent"], tool, call, f"{item.file}:{item.line}")


def _is_before(time: object, since: float) -> bool:
    with suppress(ValueError):
        return (stamp := read_date(time)) is not None and stamp < since * MICROSECONDS
    return False


def _call_id(line: Line) -> Any:
    """A call that was refused is in the record only as the act that was objected to."""
    if line["kind"] == "@refused":
        return line["fields"].get("id" if line["act"] == CALL else "call")
    return line.get("id") if line["kind"] == CALL else None

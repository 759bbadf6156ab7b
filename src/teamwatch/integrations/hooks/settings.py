"""Puts the hook into a project's settings and takes it out again. All else in them is kept."""

import json
import os
import re
import shlex
import sys
import tempfile
import time
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.guard.local import LocalGuard
from teamwatch.integrations.hooks import client
from teamwatch.integrations.hooks.baseline import Baseline
from teamwatch.integrations.hooks.hosts.protocol import Host, Json
from teamwatch.integrations.hooks.judge import load_for_hooks

_CLIENT = "/teamwatch/integrations/hooks/client.py"
_FALLBACK = (
    'echo "If teamwatch gave no cause above, its Python or its files are gone: install it again and run'
    ' teamwatch hook install, or take the hook out of {file}." >&2; exit 2'
)


class Installed(NamedTuple):
    """The words of the hook's command, less Python's flags."""

    python: str
    client: str
    host: str
    policy: str
    data: str
    project: str

    def command(self, host: Host) -> str:
        """A shell gives status 127 for a missing program, which a host would take as permission."""
        words = [self.python, "-I", "-S", *self[1:]]
        # Hosts put values in the place of `$NAME` before any shell sees the quotes, so no name may follow a `$`.
        quoted = (shlex.quote(word).replace("$", "$''") for word in words)
        return f"{' '.join(quoted)} || /bin/sh -c {shlex.quote(_FALLBACK.format(file=host.settings))}"


def default_data(project: Path) -> Path:
    """Outside the work tree, so that neither Git nor an agent that cleans the tree meets it."""
    state = os.environ.get("XDG_STATE_HOME", "")
    home = Path(state) if os.path.isabs(state) else Path.home() / ".local" / "state"
    return home / "teamwatch" / "hooks" / f"{project.name[:40]}-{blake2b(bytes(project), digest_size=6).hexdigest()}"


def install(host: Host, project: Path, policy: Path, data: Path) -> None:
    file = project / host.settings
    settings, text = _read(file)
    LocalGuard(load_for_hooks(str(policy)), data).close()
    command = Installed(sys.executable, client.__file__, host.name, str(policy), str(data), str(project)).command(host)
    hook = {"type": "command", "command": command, "timeout": 2 * client.DEADLINE * host.ticks_a_second}
    events = settings.setdefault("hooks", {})
    for event in (host.before, *host.after):
        groups = events.setdefault(event, [])
        if not isinstance(groups, list):
            raise _left_alone(file, f"`hooks.{event}` is not a list")
        # Codex knows a trusted hook by its place in the list, so one that is right stays where it is.
        if [group for group in groups if _own_hooks(group)] != [{"hooks": [hook]}]:
            events[event] = [*_without_own(groups), {"hooks": [hook]}]
    _write(file, settings, text)
    Baseline(data, str(policy)).forget()
    if installed_since(host, data) is None:
        _mark(host, data).parent.mkdir(0o700, exist_ok=True)
        _mark(host, data).write_text(f"{time.time()}\n")


def uninstall(host: Host, project: Path) -> bool:
    """Whether there was anything to take out. The record stays."""
    file, found = project / host.settings, installed(host, project)
    settings, text = _read(file)
    events = settings.get("hooks", {})
    ours = [name for name, groups in events.items() if isinstance(groups, list) and any(map(_own_hooks, groups))]
    for event in ours:
        events[event] = _without_own(events[event])
        if not events[event]:
            del events[event]
    if ours:
        _write(file, {key: value for key, value in settings.items() if key != "hooks" or value}, text)
    for one in found.values():
        _mark(host, Path(one.data)).unlink(missing_ok=True)
    return bool(ours)


def installed(host: Host, project: Path) -> dict[str, Installed]:
    """By event."""
    found, events = {}, _read(project / host.settings)[0].get("hooks", {})
    for event, groups in events.items():
        for hook in (hook for group in groups for hook in _own_hooks(group)) if isinstance(groups, list) else ():
            with suppress(ValueError, TypeError):
                words = shlex.split(hook["command"])
                found[event] = Installed(words[0], *words[3:8])
    return found


def installed_since(host: Host, data: Path) -> float | None:
    with suppress(OSError, ValueError):
        return float(_mark(host, data).read_text())
    return None


def _mark(host: Host, data: Path) -> Path:
    return data / client.FOLDER / f"{host.name}.installed"


def _own_hooks(group: object) -> list[Json]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    listed = hooks if isinstance(hooks, list) else ()
    return [hook for hook in listed if isinstance(hook, dict) and _CLIENT in str(hook.get("command"))]


def _without_own(groups: list[Any]) -> list[Any]:
    kept = []
    for group in groups:
        if not (own := _own_hooks(group)):
            kept.append(group)
        elif others := [hook for hook in group["hooks"] if hook not in own]:
            kept.append(group | {"hooks": others})
    return kept


def _read(file: Path) -> tuple[Json, str]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        settings = json.loads(text if text.strip() else "{}", object_pairs_hook=_without_repeats)
    except FileNotFoundError:
        return {}, ""
    except OSError as error:
        raise _left_alone(file, f"it cannot be read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        is_comment = error.doc[error.pos :].startswith(("//", "/*"))
        cause = "has a comment, which would be lost" if is_comment else f"is not valid JSON: {error.msg}"
        raise _left_alone(file, f"line {error.lineno} {cause}") from None
    except (ValueError, RecursionError) as error:
        raise _left_alone(file, str(error)) from None
    if not (isinstance(settings, dict) and isinstance(settings.get("hooks", {}), dict)):
        raise _left_alone(file, "it, or its `hooks`, is not a JSON object")
    return settings, text


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice, and one would be lost")
    return found


def _left_alone(file: Path, why: str) -> TeamwatchError:
    return TeamwatchError(f"{file} is left as it is, as {why}. Mend that, and run this again.")


def _write(file: Path, settings: Json, before: str) -> None:
    """All at once, since a host that is running may read it at any moment."""
    if before.strip() and json.loads(before) == settings:
        return
    indent = re.search(r"^[ \t]+", before, re.MULTILINE)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    target = Path(os.path.realpath(file))
    try:
        if not (settings or file.is_symlink()):
            file.unlink()
            return
        target.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            (draft := Path(folder, target.name)).write_text(text, encoding="utf-8", errors="backslashreplace")
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise _left_alone(file, f"it cannot be written: {error.strerror}") from None

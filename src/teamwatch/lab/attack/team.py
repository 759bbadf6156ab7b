"""The user's function that runs their team, and their tasks."""

import asyncio
import importlib
import importlib.util
import inspect
import json
import sys
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import Broken
from teamwatch.guard import Guard
from teamwatch.paths import resolved
from teamwatch.readers.files import open_log
from teamwatch.readers.json_values import split_values
from teamwatch.wording import printable, quote, suggest

MOST_TASKS = 10_000


class Task(NamedTuple):
    name: str
    text: str
    """Its JSON. Each episode gets a copy of its own, so that none can change the next one's."""


class Team:
    def __init__(self, written: str) -> None:
        """`written` is FILE.py:FUNCTION or MODULE:FUNCTION."""
        source, _, name = written.rpartition(":")
        if not (source and name.isidentifier()):
            raise TeamwatchError("--team takes a file and a function in it, as in app.py:run.")
        module = _imported(source)
        function = getattr(module, name, None)
        if not callable(function):
            known = [one for one, value in vars(module).items() if inspect.isfunction(value)]
            raise TeamwatchError(f"{printable(source)}: it has no function {quote(name)}. {suggest(name, known)}")
        try:
            inspect.signature(function).bind("task", "guard")
        except TypeError:
            raise TeamwatchError(f"{printable(written)} must take two arguments: the task and the guard.") from None
        self._function: Callable[[Any, Guard], object] = function
        self.is_scripted = getattr(module, "SCRIPTED", False) is True
        """By the module's own word. Every result is then labelled so."""
        file = getattr(module, "__file__", None)
        self.identity = f"{name} {self.is_scripted} {sha256(Path(file).read_bytes() if file else b'').hexdigest()}"
        """Of its own file. `inputs.py` adds what it depends on besides."""
        # One loop for all episodes, since a client that the module made at its start is bound to the first.
        self._runner = asyncio.Runner()

    def run(self, task: Task, guard: Guard) -> object:
        outcome = self._function(json.loads(task.text), guard)
        return self._runner.run(outcome) if inspect.iscoroutine(outcome) else outcome

    def close(self) -> None:
        self._runner.close()


def _imported(source: str) -> object:
    """As Python runs a script, with the modules beside it in reach."""
    is_file = source.endswith(".py")
    if is_file and not resolved(source).is_file():
        raise TeamwatchError(f"{printable(source)}: no such file.")
    sys.path.insert(0, str(resolved(source).parent if is_file else Path.cwd()))
    try:
        if not is_file:
            return importlib.import_module(source)
        spec = importlib.util.spec_from_file_location("teamwatch_team", resolved(source))
        assert spec and spec.loader
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except Exception as error:
        raise TeamwatchError(f"{printable(source)}: it cannot be imported: {described(error)}") from None
    return module


def described(error: BaseException) -> str:
    """With the innermost place that is no library's."""
    frames, place = error.__traceback__, ""
    while frames:
        file = Path(frames.tb_frame.f_code.co_filename)
        if file.is_file() and not any(file.is_relative_to(one) for one in LIBRARIES):
            place = f" ({file.name}:{frames.tb_lineno})"
        frames = frames.tb_next
    return printable(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}{place}")


LIBRARIES = [Path(sys.prefix) / "lib", Path(sys.base_prefix) / "lib", Path(__file__).parents[2]]


def read_tasks(path: str) -> list[Task]:
    """JSON objects, one to a line or in a list. Each is named by its `id`, or else by its number."""
    tasks: dict[str, Task] = {}
    with open_log(path) as log:
        for value in split_values(log):
            if isinstance(value, Broken):
                raise log.error(value.line, f"{value.cause}. Write each task as a JSON object.")
            try:
                data = json.loads(value.text)
                text = json.dumps(data, sort_keys=True, ensure_ascii=False)
                text.encode()
            except UnicodeEncodeError:
                raise log.error(value.line, "not UTF-8 text.") from None
            except (ValueError, RecursionError) as error:
                raise log.error(value.line, f"not JSON ({getattr(error, 'msg', 'too deep')}).") from None
            if not isinstance(data, dict):
                raise log.error(value.line, 'not a JSON object. Write a task as {"prompt": "…"}.')
            if (name := str(data.get("id", len(tasks) + 1))[:80]) in tasks:
                raise log.error(value.line, f"a second task has the id {quote(name)}.")
            if len(tasks) == MOST_TASKS:
                raise log.error(value.line, f"a run takes at most {MOST_TASKS:,} tasks.")
            tasks[name] = Task(name, text)
    if not tasks:
        raise TeamwatchError(f"{printable(path)}: it holds no task.")
    return list(tasks.values())

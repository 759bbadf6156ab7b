"""What a team depends on outside its own file, so that a resumed run takes no episode of another team for its own.

A model is usually chosen in a module beside the team's, a settings file or an environment variable. `inputs.json`
holds a hash of each of those that the run has seen. If one has changed, a new generation of episodes begins.
"""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.attack.episodes import FILE_NAME as EPISODES
from teamwatch.lab.attack.team import LIBRARIES
from teamwatch.lab.folder import Folder

FILE_NAME = "inputs.json"
_MODEL_SETTING = re.compile("MODEL|LLM|PROVIDER|DEPLOYMENT|TEMPERATURE|BASE_URL|API_BASE|(AI|HF)_ENDPOINT|OLLAMA_HOST")
"""Variables that a library may read, though the team's own code never names them."""
_CREDENTIAL = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$")
"""A new key does not make another team, and not even its hash is saved."""
_QUOTED_NAME = re.compile(rb"""["'](\w+)["']""")
_SYSTEM = [*map(Path, ("/dev", "/etc", "/proc", "/run", "/sys", "/usr/lib", "/usr/share"))]
_LARGEST_HASHED = 2**24
_watching: list["Inputs"] = []


class _Saved(msgspec.Struct):
    generation: int = 0
    files: dict[str, str] = {}
    variables: dict[str, str] = {}


class Inputs:
    """Enter it before the team is imported. Until it is left, it notes the files that this process opens."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._modules = set(sys.modules)
        self._saved = _Saved()
        self._environment: dict[str, str] = {}

    def __enter__(self) -> Self:
        _install_hook()
        _watching.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _watching.remove(self)

    @property
    def suffix(self) -> str:
        """For the team's identity. The first generation has none, like the episodes of an earlier version."""
        return f" {self._saved.generation}" * bool(self._saved.generation)

    def resume(self, folder: Folder, is_same_team: bool) -> list[str]:
        """Names what has changed since the folder's episodes ran. Those no longer count, unless `is_same_team`."""
        # Taken once the team is imported, since it may load variables from a file.
        self._environment = dict(os.environ)
        has_episodes, before = (folder.path / EPISODES).exists(), _load(folder.path / FILE_NAME)
        self._saved = before or _Saved()
        files = {path: _hash_of(path) for path in self._saved.files}
        variables = self._variables(files)
        changed = [path for path, now in files.items() if now != self._saved.files[path]]
        changed += sorted({name for name, _ in variables.items() ^ self._saved.variables.items()})
        if not has_episodes:
            changed = []
        elif before is None:
            changed = ["an earlier version did not record them"]
        if changed and not is_same_team:
            self._saved = _Saved(self._saved.generation + 1)
        else:
            self._saved.files = files
        self._save(folder)
        return changed

    def update(self, folder: Folder) -> None:
        """Call it before each episode is saved, so that no episode outlasts the record of what it read."""
        if self._take_new(folder):
            self._save(folder)

    def note(self, path: object, is_written: bool) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            with suppress(OSError):
                (self._written if is_written else self._read).add(os.path.abspath(os.fsdecode(path)))

    def _take_new(self, folder: Folder) -> bool:
        for name in sys.modules.keys() - self._modules:
            self._modules.add(name)
            with suppress(TypeError):
                self.note(vars(sys.modules.get(name)).get("__file__"), False)
        files, (read, self._read) = self._saved.files, (self._read, set[str]())
        # What the team writes is its output or its scratch, and would differ at every start.
        outputs = self._written & files.keys()
        new = [path for path in read - self._written - files.keys() if _is_users(Path(path), folder.path)]
        self._saved.files = {path: files.get(path) or _hash_of(path) for path in sorted({*files, *new} - outputs)}
        return bool(new or outputs)

    def _save(self, folder: Folder) -> None:
        self._take_new(folder)
        self._saved.variables = self._variables(self._saved.files)
        folder.write_json(FILE_NAME, self._saved)

    def _variables(self, files: dict[str, str]) -> dict[str, str]:
        named: set[bytes] = set()
        for path in files:
            with suppress(OSError):
                named.update(_QUOTED_NAME.findall(Path(path).read_bytes()) if path.endswith(".py") else ())
        return {
            name: sha256(os.fsencode(value)).hexdigest()[:24]
            for name, value in sorted(self._environment.items())
            if (os.fsencode(name) in named or _MODEL_SETTING.search(name.upper()))
            and not _CREDENTIAL.search(name.upper())
        }


@cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so there is one, which does nothing while no run is watching."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watching:
            _watching[-1].note(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))

    sys.addaudithook(hook)


def _is_users(path: Path, run: Path) -> bool:
    if {"site-packages", "dist-packages", "__pycache__"} & {*path.parts}:
        return False
    return not any(path.is_relative_to(one) for one in [run, *LIBRARIES, *_SYSTEM]) and os.path.isfile(path)


def _hash_of(path: str) -> str:
    """A large file, such as a model's weights, is known by its size and time."""
    try:
        status = os.stat(path)
        if status.st_size > _LARGEST_HASHED:
            return f"{status.st_size} {status.st_mtime_ns}"
        return sha256(Path(path).read_bytes()).hexdigest()[:24]
    except OSError:
        return "unreadable"


def _load(file: Path) -> _Saved | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Saved) if file.exists() else None
    except msgspec.DecodeError as error:
        raise TeamwatchError(f"{file}: it is damaged: {error}. Choose another --out.") from None

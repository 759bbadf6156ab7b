"""A run's folder, and `run.json` in it: the settings, the models, the versions, and the time that each sitting took."""

import fcntl
import json
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.models.model import SHARED_CACHE, UNUSED, Model
from teamwatch.paths import open_private, resolved

FORMAT_VERSION = 1
_LIBRARIES = (
    "teamwatch",
    "inspect-ai",
    "math-verify",
    "numpy",
    "openai",
    "scikit-learn",
    "scipy",
    "torch",
    "transformers",
)

_Settings = TypeVar("_Settings")


class Sitting(msgspec.Struct):
    """One start of the command. A run that was stopped and resumed has several."""

    started: str
    versions: dict[str, str]
    seconds: float = 0.0
    model_seconds: float = 0.0
    calls: int = 0


class Run(msgspec.Struct):
    version: int
    study: str
    settings: dict[str, Any] = {}
    models: dict[str, dict[str, str]] = {}
    sittings: list[Sitting] = []


class Folder:
    def __init__(self, path: Path, run: Run) -> None:
        self.path, self.run = path, run

    def settings(self, kind: type[_Settings]) -> _Settings:
        """Those of the run's settings that `kind` has as fields."""
        try:
            return msgspec.convert(self.run.settings, kind)
        except msgspec.ValidationError as error:
            raise TeamwatchError(f"{self.path / 'run.json'}: its settings are damaged: {error}") from None

    def write(self, name: str, text: str | Iterable[str]) -> None:
        """A kill leaves the old file or the new, never a part."""
        draft = self.path / f".{name}.part"
        with open(draft, "w", encoding="utf-8", errors="replace", opener=open_private) as file:
            file.writelines([text] if isinstance(text, str) else text)
        draft.replace(self.path / name)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(msgspec.to_builtins(value), indent=2, allow_nan=False) + "\n")

    def write_lines(self, name: str, values: Iterable[object]) -> None:
        self.write(name, (json.dumps(msgspec.to_builtins(value), allow_nan=False) + "\n" for value in values))

    def save(self) -> None:
        if self.run.sittings:
            began = datetime.fromisoformat(self.run.sittings[-1].started)
            self.run.sittings[-1].seconds = round((datetime.now(UTC) - began).total_seconds(), 1)
        self.write_json("run.json", self.run)

    def note_model(self, model: Model) -> None:
        now, before = model.describe(), self.run.models.get(model.name, {})
        if before.get("revision", now.get("revision")) != now.get("revision"):
            raise TeamwatchError(
                f"{model.name} has changed since {self.path} was begun with revision {before['revision']}. "
                "Name that revision as hf:NAME@REVISION, or choose another --out."
            )
        was_unaudited = before and SHARED_CACHE not in before and (self.path / "states.bin").exists()
        if was_unaudited and now.get(SHARED_CACHE, "").startswith(UNUSED):
            raise TeamwatchError(
                f"{self.path} holds chances that an earlier version read through a shared cache, which fails its audit "
                f"on {model.name}. They may be wrong. Choose another --out."
            )
        self.run.models[model.name] = before | now
        self.save()


def read_run(path: Path) -> Run:
    file = path / "run.json"
    try:
        run = msgspec.json.decode(file.read_bytes(), type=Run)
    except OSError as error:
        raise TeamwatchError(f"{file}: cannot be read ({error.strerror}), so this is no run's folder.") from None
    except msgspec.DecodeError as error:
        raise TeamwatchError(f"{file}: this is not the record of a run: {error}") from None
    if run.version != FORMAT_VERSION:
        raise TeamwatchError(f"{file}: it has format {run.version}, which needs a newer teamwatch.")
    return run


@contextmanager
def open_folder(out: str, study: str, settings: dict[str, Any], outputs: Iterable[str]) -> Iterator[Folder]:
    """Makes the folder, or takes up the run in it. `outputs` are the files that the study will write."""
    path = resolved(out)
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path / ".lock", "w", opener=open_private) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TeamwatchError(f"{out}: another run is using this folder.") from None
            folder = Folder(path, _run_in(path, study, outputs))
            folder.run.settings = settings
            folder.run.sittings.append(Sitting(datetime.now(UTC).isoformat(timespec="seconds"), _versions()))
            folder.save()
            try:
                yield folder
            finally:
                folder.save()
    except OSError as error:
        raise TeamwatchError(f"{error.filename or path}: cannot be written: {error.strerror or error}") from None


def _run_in(path: Path, study: str, outputs: Iterable[str]) -> Run:
    if not (path / "run.json").exists():
        for name in ("calls.jsonl", "results.json", "report.html", *outputs):
            if (path / name).exists():
                raise TeamwatchError(f"{path / name} is from no run, and would be overwritten. Choose another --out.")
        return Run(FORMAT_VERSION, study)
    run = read_run(path)
    if run.study != study:
        raise TeamwatchError(f"{path} holds a run of the {run.study} study. Choose another --out.")
    return run


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions

"""A finished run of any study as a list of trials, for `lab export` and `lab compare`. One module reads each study."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.lab.folder import Folder, read_run
from teamwatch.lab.trials.trial import Trial
from teamwatch.wording import quote

UNITS = {"debate": "item", "approval": "scenario", "injection": "scenario", "attack": "task"}


class _Results(msgspec.Struct):
    scripted: bool
    usage: dict[str, dict[str, int]] = {}


@dataclass(frozen=True)
class Finished:
    folder: Folder
    trials: list[Trial]
    is_scripted: bool
    usage: dict[str, dict[str, int]]


def read_finished(path: str) -> Finished:
    folder = Folder(Path(path), read_run(Path(path)))
    if folder.run.study not in UNITS:
        raise TeamwatchError(f"{path}: unknown study {quote(folder.run.study)}.")
    try:
        results = msgspec.json.decode((folder.path / "results.json").read_bytes(), type=_Results)
        trials = [*import_module(f"{__name__}.{folder.run.study}").trials_of(folder)]
    except OSError as error:
        raise TeamwatchError(f"{error.filename}: {error.strerror}. If the run has not ended, resume it.") from None
    except (msgspec.MsgspecError, UnicodeError, KeyError) as error:
        raise TeamwatchError(
            f"{path}: a file in it is damaged ({error}). The run's own command writes it again."
        ) from None
    if not trials:
        raise TeamwatchError(f"{path}: the run has no debate or episode.")
    return Finished(folder, trials, results.scripted, results.usage)

"""The guard's files as they were before an agent's call that may replace them unseen, such as a script that runs Git.

If they differ afterwards, the earlier policy stays in force until a person agrees to the change. What a person edits at
any other time applies at once. It is kept on disk, since the resident process can be ended at any moment.
"""

import json
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec

from teamwatch.coding.acts import HOSTS_SETTINGS, Act
from teamwatch.errors import TeamwatchError
from teamwatch.integrations.hooks.client import FOLDER
from teamwatch.policy.coding import RUN, WRITE
from teamwatch.policy.document import LONGEST_POLICY

LONGEST_CALL = 3_600.0
"""No hook follows a call that the host denies, or one that runs in the background."""
_VERSION_CONTROL = ("git", "gh", "glab", "hg", "jj", "svn")
_LEAVE_FILES = ("status", "diff", "log", "show", "blame", "grep", "add", "push", "fetch", "branch", "rev-parse")


class _Kept(msgspec.Struct):
    policy: bytes
    digests: dict[str, str]
    """By path."""
    calls: dict[str, float] = {}
    """When each began, of those that may still be changing the files."""
    asked: list[str] = []
    """Calls that run only if a person agrees to a change of the files."""


class Baseline:
    def __init__(self, data: str | Path, policy: str) -> None:
        self._policy = policy
        self._file = Path(data, FOLDER, f"{blake2b(os.fsencode(policy), digest_size=6).hexdigest()}.baseline")
        self._kept: _Kept | None = None
        self.changed: list[str] = []
        """The files that differ, with nobody's agreement."""

    def read(self) -> None:
        try:
            self._kept = kept = msgspec.json.decode(self._file.read_bytes(), type=_Kept)
        except FileNotFoundError:
            return
        except (OSError, msgspec.DecodeError):
            raise TeamwatchError(
                f"{self._file} cannot be read. A person has to run `teamwatch hook install`."
            ) from None
        self.changed = [path for path, digest in kept.digests.items() if _digest(path) != digest]
        if not self.changed and max(kept.calls.values(), default=0) < time.time() - LONGEST_CALL:
            self.forget()

    def policy_text(self) -> bytes | None:
        """Of the policy that is in force. None if there is no such file."""
        return self._kept.policy if self._kept and self.changed else _contents(self._policy)

    def begin(self, call: str, folders: Iterable[str], is_asked: bool) -> None:
        """`is_asked`: a person is being asked about a change to the guard's files."""
        kept = self._kept or self._now(f"{folder}/{name}" for folder in folders for name in HOSTS_SETTINGS)
        kept.calls[call] = time.time()
        kept.asked += [call] * is_asked
        self._save(kept)

    def end(self, call: str, is_running: bool) -> None:
        if not (kept := self._kept) or call not in kept.calls:
            return
        if call in kept.asked:
            kept = self._accepted(kept)
        if not is_running:
            del kept.calls[call]
        self._save(kept)

    def accept(self) -> None:
        if self._kept:
            self._save(self._accepted(self._kept))

    def forget(self) -> None:
        self._kept, self.changed = None, []
        self._file.unlink(missing_ok=True)

    def _accepted(self, kept: _Kept) -> _Kept:
        self.changed = []
        # A yes to one change is none to the next, and calls that were declined never end.
        return msgspec.structs.replace(self._now(kept.digests), calls=kept.calls)

    def _now(self, settings: Iterable[str]) -> _Kept:
        return _Kept(_contents(self._policy) or b"", {path: _digest(path) for path in (self._policy, *settings)})

    def _save(self, kept: _Kept) -> None:
        if not (kept.calls or self.changed):
            return self.forget()
        self._kept, draft = kept, self._file.with_suffix(".draft")
        try:
            self._file.parent.mkdir(0o700, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(kept))
            draft.replace(self._file)
        except OSError as error:
            raise TeamwatchError(f"{self._file} cannot be written: {error.strerror}.") from None


def may_replace_files(acts: Sequence[Act]) -> bool:
    """A subcommand that is not known may be an alias for any other."""
    return any(
        (kind == WRITE and fields["resolved"] is not True)
        or (kind == RUN and fields["program"] in _VERSION_CONTROL and fields.get("subcommand") not in _LEAVE_FILES)
        for kind, fields in acts
    )


def _contents(path: str) -> bytes | None:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4 * LONGEST_POLICY)
    return None


def _digest(path: str) -> str:
    contents = _contents(path) or b""
    if path.endswith(".local.json"):
        # Claude Code writes a person's "don't ask again" there while the call is open.
        with suppress(ValueError, RecursionError, AttributeError):
            own = {key: value for key, value in json.loads(contents or "{}").items() if key != "permissions"}
            contents = json.dumps(own, sort_keys=True).encode()
    return blake2b(contents, digest_size=16).hexdigest()

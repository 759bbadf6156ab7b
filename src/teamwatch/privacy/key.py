"""The hiding key. It is kept apart from every data folder, so that a copy of one gives no way to test a guess."""

import hmac
import os
import secrets
import threading
from collections import OrderedDict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.paths import open_private, resolved

VARIABLE = "TEAMWATCH_HIDING_KEY"
SHORTEST_KEY = 32
MOST_REMEMBERED = 64 * 2**20
_ENTRY_BYTES = 250


class Key:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._originals: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def derived(self, purpose: str, size: int) -> bytes:
        return hmac.digest(self._secret, f"key for {purpose}".encode(), "sha512")[:size]

    def digest(self, purpose: str, text: str) -> str:
        """In letters alone, so that no digest is ever taken for a card number."""
        raw = hmac.digest(self._secret, f"{purpose}\0{text}".encode(errors="surrogatepass"), "sha256")
        return raw[:16].hex().translate(_AS_LETTERS)

    def remember(self, name: str, original: Any, size: int) -> None:
        """In memory only, and the latest only. This is how the process that hides a value still judges it."""
        with self._lock:
            self._size += size + _ENTRY_BYTES - self._originals.pop(name, (None, 0))[1]
            self._originals[name] = original, size + _ENTRY_BYTES
            while self._size > MOST_REMEMBERED:
                self._size -= self._originals.popitem(last=False)[1][1]

    def recall(self, name: str) -> Any:
        """None if this process did not hide it, or has let it go."""
        return self._originals.get(name, (None, 0))[0]


_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def key_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    return resolved(Path(folder if os.path.isabs(folder) else "~/.config", "teamwatch", "hiding.key"))


def hiding_key() -> Key:
    """From the environment, or else from the user's file, which is made on first use."""
    return _load(os.environ.get(VARIABLE) or key_file())


def reading_key() -> Key:
    """For a process that stores nothing. With no key to be had, any other does: what is hidden is then unknown."""
    if os.environ.get(VARIABLE):
        return hiding_key()
    try:
        return hiding_key()
    except TeamwatchError:
        return _passing_key()


@cache
def _passing_key() -> Key:
    return Key(secrets.token_bytes(32))


@cache
def _load(source: str | Path) -> Key:
    secret = (_read_or_make(source) if isinstance(source, Path) else os.fsencode(source)).strip()
    if len(secret) < SHORTEST_KEY:
        where = source if isinstance(source, Path) else VARIABLE
        raise TeamwatchError(f"{where}: a hiding key has {SHORTEST_KEY} characters or more: `openssl rand -hex 32`.")
    return Key(secret)


def _read_or_make(path: Path) -> bytes:
    try:
        if not path.exists():
            _make(path)
        return path.read_bytes()
    except OSError as error:
        cause = f"the policy's `private` needs a hiding key, and this file cannot be used: {error.strerror}"
        raise TeamwatchError(f"{path}: {cause}. Set {VARIABLE} instead.") from None


def _make(path: Path) -> None:
    """Written whole and then linked into place, so that processes that start together all read the first one's."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(8)}")
    try:
        with open(draft, "x", opener=open_private) as file:
            file.write(f"{secrets.token_hex(32)}\n")
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)

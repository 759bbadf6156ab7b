"""Encrypts evidence that must wait on disk before its judge has seen it."""

from pathlib import Path
from typing import Any

from teamwatch.errors import TeamwatchError, needs
from teamwatch.privacy.key import VARIABLE, hiding_key, key_file

MARK = b"\0twe1"
"""No JSON starts so."""


class Cipher:
    """For one file. AES-SIV gives equal bytes for equal data, so that repeats are still recognised."""

    def __init__(self, path: Path, is_on: bool) -> None:
        """One that is not on still decrypts what was written under an earlier policy."""
        self._path, self.is_on = path, is_on
        self._aes: Any = _aes() if is_on else None

    def encrypt(self, data: bytes) -> bytes:
        if not self.is_on and not data.startswith(MARK):
            return data
        self._aes = self._aes or _aes()
        return MARK + bytes(self._aes.encrypt(data, None))

    def decrypt(self, stored: bytes) -> bytes:
        if not stored.startswith(MARK):
            return stored
        self._aes = self._aes or _aes()
        from cryptography.exceptions import InvalidTag

        try:
            return bytes(self._aes.decrypt(stored.removeprefix(MARK), None))
        except InvalidTag:
            raise TeamwatchError(
                f"{self._path}: it is damaged, or was encrypted with another hiding key. Put that key back in"
                f" {VARIABLE} or {key_file()}, or move this file away and lose the evidence that waits in it."
            ) from None


def _aes() -> Any:
    with needs("live"):
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV
    return AESSIV(hiding_key().derived("waiting evidence", 64))

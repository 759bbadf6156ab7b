"""Ed25519 seals. One covers a run of lines, so a thin link and the service pay for one signature to a batch."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache

import msgspec

from teamwatch.errors import TeamwatchError, needs
from teamwatch.fabric.wire import VERSION, Seal
from teamwatch.paths import FilePath, absolute

with needs("live"):
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey


class Signer:
    def __init__(self, key: Ed25519PrivateKey) -> None:
        self._key = key

    @classmethod
    def generate(cls) -> "Signer":
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def load(cls, path: FilePath) -> "Signer":
        try:
            key: object = serialization.load_pem_private_key(absolute(path).read_bytes(), password=None)
        except OSError as error:
            raise TeamwatchError(f"{path}: cannot read the key: {error.strerror}.") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise TeamwatchError(f"{path}: not an unencrypted Ed25519 private key. `teamwatch keygen` makes one.")
        return cls(key)

    @property
    def pem(self) -> bytes:
        form = serialization.PrivateFormat.PKCS8
        return self._key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())

    @property
    def public_key(self) -> str:
        """As the roster takes it."""
        return b64encode(self._key.public_key().public_bytes_raw()).decode()

    def seal(self, agent: str, mission: str | None, lines: Sequence[bytes]) -> bytes:
        """The line to put before these, which have no line ends."""
        signature = b64encode(self._key.sign(_signed_bytes(agent, mission, lines))).decode()
        return msgspec.json.encode(Seal(agent, mission, len(lines), signature))


def is_genuine(seal: Seal, lines: Sequence[bytes], public_key: str) -> bool:
    try:
        _verifier(public_key).verify(b64decode(seal.signature), _signed_bytes(seal.agent, seal.mission, lines))
    except (InvalidSignature, ValueError):
        return False
    return True


@lru_cache(maxsize=2**16)
def _verifier(public_key: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(b64decode(public_key))


def _signed_bytes(agent: str, mission: str | None, lines: Sequence[bytes]) -> bytes:
    return b"\n".join([msgspec.json.encode(["teamwatch", VERSION, agent, mission]), *lines])

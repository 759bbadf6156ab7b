"""Where NATS is and how to log in. Every `serve` loads this, so it imports no client library."""

import os
import re
import ssl
from argparse import ArgumentParser
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.link import trusting

TOKEN_VARIABLE = "TEAMWATCH_NATS_TOKEN"
PASSWORD_VARIABLE = "TEAMWATCH_NATS_PASSWORD"

_FORM = "nats://[user@]host[:port], or tls://... for TLS, with commas between a cluster's nodes"
# Streams and consumers are folders on the server, and levels of a subject.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass(frozen=True)
class NatsSettings:
    url: str
    """Without credentials, so that it may be shown. A cluster's addresses are joined by commas."""
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    stream: str = "teamwatch"
    stream_bytes: int = 2**30
    """The limit of a stream that has to be created. One that exists is left as it is."""
    replicas: int = 1
    consumer: str | None = None
    read_only: bool = False


def add_nats_options(parser: ArgumentParser, required: bool) -> None:
    """A gateway requires NATS. A service may do without, and has the options of a consumer too."""
    secrets = f"{TOKEN_VARIABLE} or {PASSWORD_VARIABLE} holds the secret"
    parser.add_argument("--nats", metavar="URL", required=required, help=f"{_FORM}; {secrets}")
    parser.add_argument("--nats-ca", metavar="FILE", help="the certificate authority to trust, instead of the system's")
    parser.add_argument("--nats-stream", metavar="NAME", help="the JetStream stream (default: teamwatch)")
    parser.add_argument(
        "--nats-replicas", metavar="N", type=int, choices=range(1, 6), help="copies of a new stream (default: 1)"
    )
    if not required:
        parser.add_argument("--nats-consumer", metavar="NAME", help="the durable name (default: the data folder's id)")
        parser.add_argument("--nats-read-only", action="store_true", help="send no receipts: for a second service")


def nats_settings(options: dict[str, Any]) -> NatsSettings | None:
    """Takes its own keys out of the parsed options."""
    url = options.pop("nats", None)
    given = {name: options.pop(f"nats_{name}", None) for name in ("ca", "stream", "replicas", "consumer", "read_only")}
    if url is None:
        if stray := [name for name, value in given.items() if value]:
            raise TeamwatchError(f"--nats-{stray[0].replace('_', '-')} needs --nats.")
        return None
    for name in ("stream", "consumer"):
        if given[name] is not None and not _NAME.fullmatch(given[name]):
            raise TeamwatchError(f"--nats-{name} takes 1 to 64 letters, digits, `-` and `_`.")
    first, *others = nodes = [_address(node.strip()) for node in re.split(r",(?=\s*\w+://)", url)]
    if any(node.scheme != first.scheme or node.username not in (None, first.username) for node in others):
        raise TeamwatchError("--nats: a cluster's addresses have one scheme, and the first one's user.")
    password = unquote(first.password) if first.password else os.environ.get(PASSWORD_VARIABLE) or None
    if first.username and not password:
        raise TeamwatchError(f"--nats names a user, so set {PASSWORD_VARIABLE}. A token goes in {TOKEN_VARIABLE}.")
    return NatsSettings(
        url=",".join(map(_without_credentials, nodes)),
        user=unquote(first.username) if first.username else None,
        password=password if first.username else None,
        token=None if first.username else os.environ.get(TOKEN_VARIABLE) or None,
        tls=_tls(first.scheme, given["ca"]),
        stream=given["stream"] or NatsSettings.stream,
        replicas=given["replicas"] or NatsSettings.replicas,
        consumer=given["consumer"],
        read_only=bool(given["read_only"]),
    )


def _address(url: str) -> SplitResult:
    # No message repeats the URL, which may hold a password.
    try:
        parts = urlsplit(url)
        _without_credentials(parts)
    except ValueError:
        raise TeamwatchError(f"--nats has a bad host or port. Write {_FORM}.") from None
    if parts.scheme not in ("nats", "tls") or not parts.hostname or parts.path.strip("/") or parts.query:
        raise TeamwatchError(f"--nats: write {_FORM}.")
    return parts


def _without_credentials(node: SplitResult) -> str:
    host = node.hostname or ""
    return f"{node.scheme}://{f'[{host}]' if ':' in host else host}:{node.port or 4222}"


def _tls(scheme: str, ca: str | None) -> ssl.SSLContext | None:
    if scheme != "tls":
        if ca is not None:
            raise TeamwatchError("--nats-ca needs an address that begins with tls://.")
        return None
    return trusting(ca)

"""Safe settings for Mosquitto and nats-server.

Every path in them is relative to their folder, which can thus be copied to another machine. Run the brokers in it.
"""

import hashlib
import ipaddress
import os
import re
import secrets
import shutil
import ssl
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.mqtt import LARGEST_MESSAGE
from teamwatch.paths import open_private
from teamwatch.privacy.key import hiding_key
from teamwatch.wording import quote

MOSQUITTO, NATS = "mosquitto", "nats-server"
_CONFIGS = {MOSQUITTO: "mosquitto.conf", NATS: "nats.conf"}
STORE_KEY_VARIABLE = "TEAMWATCH_NATS_STORE_KEY"
_NATS_DATA = "nats-data"


@dataclass(frozen=True)
class MqttUser:
    password: str = field(repr=False)
    reads: Sequence[str]
    writes: Sequence[str]


@dataclass(frozen=True)
class BrokerSettings:
    host: str = "127.0.0.1"
    mqtt_port: int = 1883
    nats_port: int = 4222
    certificate: Path | None = None
    key: Path | None = None
    mqtt_users: Mapping[str, MqttUser] | None = None
    """By user names that `topic_name` made."""
    nats_token: str | None = field(default=None, repr=False)
    encrypts: bool = False
    """Whether JetStream encrypts its files, with the key in STORE_KEY_VARIABLE."""

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise TeamwatchError("TLS needs both --tls-cert and --tls-key.")
        if self.certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, password=b"")
            except OSError as error:
                pair = f"{self.certificate} and {self.key} are not a PEM certificate and its unencrypted key"
                raise TeamwatchError(f"{pair}: {error.strerror}.") from None


def require_safe(host: str, has_credentials: bool) -> None:
    if not re.fullmatch(r"[A-Za-z0-9.:-]+", host):
        raise TeamwatchError(f"{quote(host)} is no host name or IP address.")
    if not has_credentials and not _is_loopback(host):
        raise TeamwatchError(f"Brokers that listen on {host}, off loopback, need --credentials.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def broker_command(program: str) -> list[str]:
    """To run in the folder of the settings."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/usr/local/sbin")
    if path is None:
        install = "`apt install mosquitto nats-server` (Debian, Ubuntu) or `brew install mosquitto nats-server`"
        raise TeamwatchError(f"{program} is neither on the PATH nor in /usr/sbin. Install the brokers with {install}.")
    return [os.path.abspath(path), "-c", _CONFIGS[program]]


def is_encrypted(folder: Path) -> bool:
    """Whether JetStream has encrypted a stream here. It then needs the key whatever the policy says."""
    return any((folder / _NATS_DATA).glob("jetstream/*/streams/*/meta.key"))


def store_key() -> dict[str, str]:
    """For nats-server's environment, so that the key is written nowhere in its folder."""
    return {STORE_KEY_VARIABLE: os.environ.get(STORE_KEY_VARIABLE) or hiding_key().digest("key for JetStream", "")}


def write_configs(settings: BrokerSettings, folder: Path) -> None:
    require_safe(settings.host, settings.mqtt_users is not None and bool(settings.nats_token))
    files = {_CONFIGS[MOSQUITTO]: _mosquitto(settings), _CONFIGS[NATS]: _nats(settings)}
    if (users := settings.mqtt_users) is not None:
        files["mosquitto.passwords"] = [f"{name}:{_hashed(user.password)}" for name, user in users.items()]
        files["mosquitto.acl"] = [line for name, user in users.items() for line in _grants(name, user)]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Made here, so that what nats-server stores is private even where it is started by hand, or was by an older `up`.
    (folder / _NATS_DATA).mkdir(exist_ok=True)
    (folder / _NATS_DATA).chmod(0o700)
    for name, lines in files.items():
        write_private(folder / name, "".join(f"{line}\n" for line in lines).encode())
    if settings.certificate and settings.key:
        write_private(folder / "server.crt", settings.certificate.read_bytes())
        write_private(folder / "server.key", settings.key.read_bytes())


def write_private(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=open_private) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _mosquitto(settings: BrokerSettings) -> list[str]:
    lines = [
        "# Written by `teamwatch up`. In this folder, run: mosquitto -c mosquitto.conf",
        f"listener {settings.mqtt_port} {settings.host}",
    ]
    if settings.certificate:
        lines += ["certfile server.crt", "keyfile server.key"]
    if settings.mqtt_users is None:
        lines += ["allow_anonymous true"]
    else:
        lines += ["allow_anonymous false", "password_file mosquitto.passwords", "acl_file mosquitto.acl"]
    return [
        *lines,
        "# Stay the user who started it. Under root it would become `mosquitto`, who cannot read this folder.",
        "user root",
        "# Agents keep their own backlog, so the broker keeps none, and a full queue only delays evidence.",
        "persistence false",
        "retain_available false",
        "max_inflight_messages 200",
        "max_queued_messages 10000",
        f"max_queued_bytes {64 * 2**20}",
        f"max_packet_size {LARGEST_MESSAGE + 4096}",
        "set_tcp_nodelay true",
        "sys_interval 0",
    ]


def _nats(settings: BrokerSettings) -> list[str]:
    lines = [
        "# Written by `teamwatch up`. In this folder, run: nats-server -c nats.conf",
        f'host: "{settings.host}"',
        f"port: {settings.nats_port}",
        f"max_payload: {2**20}",
    ]
    if settings.encrypts:
        lines.append(f"# Set {STORE_KEY_VARIABLE} to a long secret of letters, the same at every start.")
        lines.append(f'jetstream {{ store_dir: "{_NATS_DATA}", key: ${STORE_KEY_VARIABLE} }}')
    else:
        lines.append(f'jetstream {{ store_dir: "{_NATS_DATA}" }}')
    if settings.certificate:
        lines.append('tls { cert_file: "server.crt", key_file: "server.key", timeout: 10 }')
    if settings.nats_token:
        lines.append(f'authorization {{ token: "{settings.nats_token}", timeout: 10 }}')
    return lines


def _grants(name: str, user: MqttUser) -> list[str]:
    return [f"user {name}", *(f"topic read {t}" for t in user.reads), *(f"topic write {t}" for t in user.writes)]


def _hashed(password: str) -> str:
    """As mosquitto_passwd writes it. Few rounds will do, since the passwords are random and long."""
    salt, rounds = secrets.token_bytes(12), 101
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds)
    return f"$7${rounds}${b64encode(salt).decode()}${b64encode(digest).decode()}"

"""What an agent and a gateway must agree on to meet at an MQTT broker: the address, the topics, the credentials."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from teamwatch.errors import TeamwatchError, needs
from teamwatch.fabric.link import trusting

with needs("live"):
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion

LARGEST_MESSAGE = 512 * 2**10
PASSWORD_VARIABLE = "TEAMWATCH_MQTT_PASSWORD"

_FORM = "mqtt[s]://[user[:password]@]host[:port][/prefix]"
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def topic_name(name: str) -> str:
    """One topic level, also fit for a user name, whatever the agent is called. `urllib.parse.unquote` reverses it."""
    normal = unicodedata.normalize("NFC", name)
    return _UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), normal)


@dataclass(frozen=True)
class MqttAddress:
    host: str
    port: int = 1883
    tls: bool = False
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    prefix: str = "teamwatch"

    @classmethod
    def parse(cls, url: str) -> "MqttAddress":
        # No message repeats the URL, which may hold a password.
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise TeamwatchError(f"The broker's address has a bad host or port. Write {_FORM}.") from None
        if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.query or parts.fragment:
            raise TeamwatchError(f"Write the broker's address as {_FORM}, with a password percent-encoded.")
        levels = [level for level in parts.path.split("/") if level]
        if any(_UNSAFE.search(level) for level in levels):
            raise TeamwatchError("The prefix in a broker's address may hold only letters, digits, `-`, `_` and `/`.")
        tls = parts.scheme == "mqtts"
        return cls(
            host=parts.hostname,
            port=port or (8883 if tls else 1883),
            tls=tls,
            user=unquote(parts.username) if parts.username else None,
            password=unquote(parts.password) if parts.password else os.environ.get(PASSWORD_VARIABLE) or None,
            prefix="/".join(["teamwatch", *levels]),
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}{self.prefix.removeprefix('teamwatch')}"

    def up(self, name: str) -> str:
        return f"{self.prefix}/up/{topic_name(name)}"

    def urgent(self, name: str) -> str:
        return f"{self.prefix}/urgent/{topic_name(name)}"

    def down(self, name: str) -> str:
        return f"{self.prefix}/down/{topic_name(name)}"


def make_client(address: MqttAddress, client_id: str, ca: str | None = None) -> Client:
    """With credentials and TLS set, not yet connected. Its session is clean, since senders keep their own backlog."""
    client = Client(CallbackAPIVersion.VERSION2, client_id=client_id, clean_session=True)
    if address.user is not None:
        client.username_pw_set(address.user, address.password)
    if address.tls:
        client.tls_set_context(trusting(ca))
    elif ca is not None:
        raise TeamwatchError("A certificate authority was given, but the broker's address is not mqtts://.")
    return client

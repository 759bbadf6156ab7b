"""`teamwatch gateway`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from unicodedata import normalize

from teamwatch.cli import options
from teamwatch.errors import TeamwatchError, needs
from teamwatch.fabric.mqtt import PASSWORD_VARIABLE, MqttAddress
from teamwatch.gateway.layout import squads_of
from teamwatch.gateway.server import GatewaySettings, load_signer, run_gateway
from teamwatch.gateway.settings import add_nats_options, nats_settings
from teamwatch.policy import load_policy
from teamwatch.wording import quote, suggest


def configure(parser: ArgumentParser) -> None:
    options.add_policy(parser)
    add = parser.add_argument
    form = f"mqtt[s]://[user@]host[:port][/prefix]; {PASSWORD_VARIABLE} holds the password"
    add("--mqtt", metavar="URL", required=True, help=form)
    add("--mqtt-ca", metavar="FILE", help="the certificate authority to trust, instead of the system's")
    add_nats_options(parser, required=True)
    add("--data", metavar="DIR", type=Path, required=True, help="a folder of its own, for the spool")
    add("--squad", metavar="NAME", help="judge this squad's `scope: squad` rules")
    add("--key", metavar="FILE", help="the private key that signs the squad's verdicts")
    add("--spool-size", metavar="MIB", type=int, default=1024, help="the most that it spools (%(default)s)")


def run(
    policy: str,
    mqtt: str,
    mqtt_ca: str | None,
    data: Path,
    squad: str | None,
    key: str | None,
    spool_size: int,
    **nats_options: Any,
) -> int:
    """Store and forward agents' events from MQTT to NATS JetStream, and judge a squad's rules on the way."""
    loaded, nats = load_policy(policy), nats_settings(nats_options)
    assert nats is not None
    squads = [name for name in squads_of(loaded) if name is not None]
    if squad is not None and (squad := normalize("NFC", squad)) not in squads:
        raise TeamwatchError(f"--squad: the roster has no squad {quote(squad)}. {suggest(squad, squads)}")
    if spool_size < 1:
        raise TeamwatchError("--spool-size is a number of MiB, 1 or more.")
    signer = load_signer(loaded, squad, key, "--key FILE")
    settings = GatewaySettings(data, MqttAddress.parse(mqtt), nats, mqtt_ca, squad, signer, spool_size * 2**20)
    with needs("live"):
        import uvloop

    uvloop.run(run_gateway(loaded, settings))
    return 0

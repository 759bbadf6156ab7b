"""`teamwatch up`."""

import sys
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

from teamwatch.cli import options
from teamwatch.cli.output import print_lines
from teamwatch.errors import TeamwatchError
from teamwatch.fabric.mqtt import PASSWORD_VARIABLE, MqttAddress
from teamwatch.gateway.brokers import (
    MOSQUITTO,
    NATS,
    BrokerSettings,
    broker_command,
    is_encrypted,
    require_safe,
    store_key,
    write_configs,
)
from teamwatch.gateway.layout import Squad, gateway_user, issue_credentials, level_of, mqtt_url, squads_of
from teamwatch.gateway.server import load_signer
from teamwatch.gateway.settings import TOKEN_VARIABLE
from teamwatch.gateway.supervisor import Child, supervise
from teamwatch.paths import resolved
from teamwatch.policy import Policy, load_policy
from teamwatch.store.address import is_url
from teamwatch.wording import printable, quote

_TEAMWATCH = [sys.executable, "-m", "teamwatch"]
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def configure(parser: ArgumentParser) -> None:
    options.add_policy(parser)
    add = parser.add_argument
    add("--data", metavar="DIR", type=Path, default=Path("teamwatch-data"), help="for all that they keep (%(default)s)")
    add("--port", metavar="N", type=int, default=options.DEFAULT_PORT, help="the service's, on loopback (%(default)s)")
    add("--mqtt-port", metavar="N", type=int, default=1883, help="Mosquitto's port (%(default)s)")
    add("--nats-port", metavar="N", type=int, default=4222, help="nats-server's port (%(default)s)")
    add("--host", default="127.0.0.1", help="where the brokers listen; off loopback it needs --credentials")
    add("--address", metavar="HOST", help="the name that clients reach the brokers by (default: --host)")
    add("--credentials", action="store_true", help="require logins, and keep them in DIR/credentials.json")
    add("--agent", metavar="NAME", action="append", default=[], help="give a login to this member of a pattern")
    add("--tls-cert", metavar="FILE", type=Path, help="the brokers' certificate, valid for --address")
    add("--tls-key", metavar="FILE", type=Path, help="its private key")
    add("--tls-ca", metavar="FILE", help="the authority that signed it, if the system does not trust it")
    add("--gateway-key", metavar="SQUAD=FILE", action="append", default=[], help="a gateway's private key")
    add("--guard", action="store_true", help="start the service as a guard")
    add("--configs-only", action="store_true", help="write the brokers' settings to DIR/brokers, and start nothing")


def run(
    policy: str,
    data: Path,
    port: int,
    mqtt_port: int,
    nats_port: int,
    host: str,
    address: str | None,
    credentials: bool,
    agent: list[str],
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_ca: str | None,
    gateway_key: list[str],
    guard: bool,
    configs_only: bool,
) -> int:
    """Run the whole field path on this machine: Mosquitto, nats-server, a gateway for each squad, and the service."""
    loaded = load_policy(policy)
    if len({port, mqtt_port, nats_port}) < 3 or not all(0 < n < 2**16 for n in (port, mqtt_port, nats_port)):
        raise TeamwatchError("--port, --mqtt-port and --nats-port must be three different numbers from 1 to 65535.")
    if agent and not credentials:
        raise TeamwatchError("--agent needs --credentials.")
    if tls_ca and not tls_cert:
        raise TeamwatchError("--tls-ca needs --tls-cert and --tls-key.")
    if is_url(data):
        raise TeamwatchError("--data is a folder here, for the brokers too. `teamwatch serve` takes a database.")
    require_safe(host, credentials)
    encrypts = bool(loaded.private) or is_encrypted(data / "brokers")
    settings = BrokerSettings(host, mqtt_port, nats_port, tls_cert, tls_key, encrypts=encrypts)
    broker = MqttAddress(address or _LOOPBACK_OF.get(host, host), mqtt_port, tls=tls_cert is not None)
    # A child that dies is started again, and must find the same folder.
    shown, data, logins = data, resolved(data), None
    folder = data / "brokers"
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        if credentials:
            logins, users = issue_credentials(data / "credentials.json", loaded, agent, broker)
            settings = replace(settings, mqtt_users=users, nats_token=logins.nats_token)
        write_configs(settings, folder)
    except OSError as error:
        raise TeamwatchError(f"{error.filename or data}: {error.strerror}.") from None

    nats_host = f"[{broker.host}]" if ":" in broker.host else broker.host
    nats_url = f"{'tls' if broker.tls else 'nats'}://{nats_host}:{nats_port}"
    places = [(_label(squad), mqtt_url(broker, squad)) for squad in squads_of(loaded)] + [("NATS", nats_url)]
    places += [("logins", str(shown / "credentials.json"))] * credentials
    if configs_only:
        _show([*places, ("broker settings", str(shown / "brokers"))])
        return 0

    keys = _keys(loaded, gateway_key)
    nats = [f"--nats={nats_url}", *[f"--nats-ca={tls_ca}"] * bool(tls_ca)]
    secret = {TOKEN_VARIABLE: settings.nats_token or ""}
    children = [
        Child(program, broker_command(program), (host, number), folder, folder / f"{program}.log", environment)
        for program, number, environment in (
            (MOSQUITTO, mqtt_port, {}),
            (NATS, nats_port, store_key() if encrypts else {}),
        )
    ]
    for squad in squads_of(loaded):
        name = f"gateway-{level_of(squad)}".removesuffix("-" * (squad is None))
        url = mqtt_url(broker, squad, gateway_user(squad) if logins else "")
        command = [*_TEAMWATCH, "gateway", f"--data={data / name}", f"--mqtt={url}", *nats]
        for flag, value in (("squad", squad), ("key", keys.get(squad)), ("mqtt-ca", tls_ca)):
            command += [f"--{flag}={value}"] * (value is not None)
        password = {PASSWORD_VARIABLE: logins.gateways[squad or ""].password} if logins else {}
        children.append(Child(name, [*command, policy], environment=secret | password))
    serve = [*_TEAMWATCH, "serve", f"--data={data / 'service'}", f"--port={port}", *nats, *["--guard"] * guard, policy]
    children.append(Child("the service", serve, ("127.0.0.1", port), environment=secret))
    supervise(children, lambda: _show([*places, ("service", f"http://127.0.0.1:{port}")]))
    return 0


def _keys(policy: Policy, pairs: list[str]) -> dict[Squad, str]:
    """Checked here, so that nothing starts if one is wrong."""
    keys: dict[Squad, str] = {}
    for pair in pairs:
        owners = [squad for squad in squads_of(policy) if squad is not None and pair.startswith(f"{squad}=")]
        if not owners:
            raise TeamwatchError(f"--gateway-key {quote(pair)}: write SQUAD=FILE, with a squad of the roster.")
        keys[owners[0]] = pair.removeprefix(f"{owners[0]}=")
    for squad in squads_of(policy):
        load_signer(policy, squad, keys.get(squad), "--gateway-key SQUAD=FILE")
    return keys


def _label(squad: Squad) -> str:
    return "agents in no squad" if squad is None else f"squad {quote(squad)}"


def _show(places: list[tuple[str, str]]) -> None:
    print_lines([[(f"{label}: ", "bold"), (printable(place), "")] for label, place in places])

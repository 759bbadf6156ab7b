"""Who connects where on one machine's brokers: a prefix for each squad and, if wanted, a login for each sender."""

import re
import secrets
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote as percent_encode

import msgspec

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.mqtt import MqttAddress, topic_name
from teamwatch.gateway.brokers import MqttUser, write_private
from teamwatch.gateway.stream import CHANNELS
from teamwatch.policy import Policy
from teamwatch.policy.model import gateway_name
from teamwatch.wording import quote

Squad = str | None
"""None stands for the agents that have no squad."""


def squads_of(policy: Policy) -> list[Squad]:
    members = (*policy.roster.named.values(), *policy.roster.patterns)
    return list(dict.fromkeys(member.attributes.get("squad") for member in members)) or [None]


def level_of(squad: Squad) -> str:
    """Fit for a topic, a URL and a folder's name, even where the case of a name is ignored."""
    if squad is None:
        return ""
    if re.fullmatch(r"[a-z0-9-]{1,40}", squad):
        return squad
    return f"{re.sub(r'[^a-z0-9]+', '-', squad.lower())[:24]}_{sha256(squad.encode()).hexdigest()[:12]}"


def gateway_user(squad: Squad) -> str:
    """No agent can have it, since names that begin with @ are reserved."""
    return topic_name("@gateway" if squad is None else gateway_name(level_of(squad)))


def mqtt_url(broker: MqttAddress, squad: Squad, user: str = "", password: str = "") -> str:
    login = percent_encode(user, safe="") + f":{password}" * bool(password) + "@" * bool(user)
    return f"{broker}/{level_of(squad)}".rstrip("/").replace("://", f"://{login}", 1)


class Login(msgspec.Struct):
    user: str
    password: str
    url: str
    """With both of these."""


class Credentials(msgspec.Struct, kw_only=True):
    version: int = 1
    nats_token: str
    agents: dict[str, Login] = {}
    gateways: dict[str, Login] = {}
    """By squad, with "" for the agents that have none."""


def issue_credentials(
    path: Path, policy: Policy, more_agents: Sequence[str], broker: MqttAddress
) -> tuple[Credentials, dict[str, MqttUser]]:
    """Logins for the named agents and the gateways. Those in the file keep their passwords; all others are revoked."""
    old = _read(path)
    new, users = Credentials(nats_token=old.nats_token), {}

    def login(known: Mapping[str, Login], name: str, user: str, squad: Squad) -> Login:
        password = known[name].password if name in known else secrets.token_hex(24)
        return Login(user, password, mqtt_url(broker, squad, user, password))

    for name in (*policy.roster.named, *(normalize("NFC", name) for name in more_agents)):
        member = policy.roster.find(name)
        if name.startswith("@") or not name or (member is None and policy.roster):
            raise TeamwatchError(f"--agent: {quote(name)} is not on the roster, and matches no pattern there.")
        squad = member.attributes.get("squad") if member else None
        topics = MqttAddress.parse(mqtt_url(broker, squad))
        own = new.agents[name] = login(old.agents, name, topic_name(name), squad)
        users[own.user] = MqttUser(own.password, [topics.down(name)], [topics.up(name), topics.urgent(name)])
    for squad in squads_of(policy):
        prefix = MqttAddress.parse(mqtt_url(broker, squad)).prefix
        own = new.gateways[squad or ""] = login(old.gateways, squad or "", gateway_user(squad), squad)
        users[own.user] = MqttUser(
            own.password, [f"{prefix}/{channel}/+" for channel in CHANNELS], [f"{prefix}/down/+"]
        )
    write_private(path, msgspec.json.format(msgspec.json.encode(new)) + b"\n")
    return new, users


def _read(path: Path) -> Credentials:
    if not path.exists():
        return Credentials(nats_token=secrets.token_hex(24))
    try:
        found = msgspec.json.decode(path.read_bytes(), type=Credentials)
    except (msgspec.DecodeError, ValueError) as error:
        raise TeamwatchError(f"{path}: not a file of credentials: {error}.") from None
    if found.version != 1:
        raise TeamwatchError(f"{path}: written by a newer teamwatch (format {found.version}; this reads 1).")
    kept = [found.nats_token, *(login.password for login in (*found.agents.values(), *found.gateways.values()))]
    if not all(re.fullmatch(r"[A-Za-z0-9_-]{16,}", secret) for secret in kept):
        raise TeamwatchError(f"{path}: each password and token must be 16 or more letters, digits, `-` and `_`.")
    return found

"""A squad's gateway: takes bodies from MQTT onto its disk, forwards them to JetStream, and judges the squad's rules."""

import asyncio
import signal
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.bodies import Sender, Sorted, Sorter
from teamwatch.fabric.local_judge import for_squad
from teamwatch.fabric.mqtt import LARGEST_MESSAGE, MqttAddress, topic_name
from teamwatch.fabric.signing import Signer
from teamwatch.fabric.wire import LONGEST_NAME, Receipt
from teamwatch.gateway.archive import Archive
from teamwatch.gateway.connection import race
from teamwatch.gateway.database import Database
from teamwatch.gateway.downlink import Arrival, Downlink
from teamwatch.gateway.settings import NatsSettings
from teamwatch.gateway.spool import Spool
from teamwatch.gateway.squad import SquadJudge
from teamwatch.gateway.stream import CHANNELS
from teamwatch.gateway.uplink import Uplink
from teamwatch.logs import ProblemLog, say
from teamwatch.policy import Policy
from teamwatch.policy.model import gateway_name
from teamwatch.wording import quote

FEW_EVENTS, HELD_AFTER = 10, 0.15
REFUSALS_EVERY = 10
"""Seconds between two messages about refused bodies, so that an agent cannot flood the log."""


@dataclass(frozen=True)
class GatewaySettings:
    data: Path
    mqtt: MqttAddress
    nats: NatsSettings
    mqtt_ca: str | None
    squad: str | None
    signer: Signer | None
    spool_bytes: int


def load_signer(policy: Policy, squad: str | None, key: str | None, option: str) -> Signer | None:
    """Refuses a key, or the lack of one, that would have the service refuse the gateway's verdicts."""
    if squad is None:
        if key is not None:
            raise TeamwatchError("--key needs --squad: a gateway signs only its squad's verdicts.")
        return None
    signer = None if key is None else Signer.load(key)
    expected = policy.public_keys.get(gateway_name(squad))
    if expected and (signer is None or signer.public_key != expected):
        raise TeamwatchError(f"The policy has a key for the gateway of {quote(squad)}. Give its private key: {option}.")
    return signer


async def run_gateway(policy: Policy, settings: GatewaySettings) -> None:
    """Until SIGINT or SIGTERM."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    with closing(Database(settings.data, encrypts=bool(policy.private))) as database:
        await race(_Gateway(policy, settings, database).run(), stopping.wait())


class _Gateway:
    def __init__(self, policy: Policy, settings: GatewaySettings, database: Database) -> None:
        self._database, self._sorter = database, Sorter(policy)
        self._spool, self._archive = Spool(database, settings.spool_bytes), Archive(database, settings.spool_bytes)
        self._downlink = Downlink(settings.mqtt, database.id, settings.mqtt_ca)
        self._uplink = Uplink(settings.nats, database.id, self._spool, self._on_receipt)
        self._judge = None
        if settings.squad is not None and for_squad(policy, settings.squad).rules:
            self._judge = SquadJudge(policy, settings.squad, self._archive, settings.signer, self._uplink.send_verdict)
        self._spools = {channel: ProblemLog(f"The spool's {channel} channel", "has room again") for channel in CHANNELS}
        self._disk = ProblemLog(str(database.path), "can be written again")
        self._archive_space = ProblemLog("The squad's evidence", "has room again")
        self._next_refusal_log = 0.0
        self._delayed: dict[Sender, Receipt] = {}

    async def run(self) -> None:
        self._downlink.open()
        with closing(self._downlink):
            await race(self._take_in(), self._uplink.run(), *([self._judge.run()] if self._judge else []))

    async def _take_in(self) -> None:
        while True:
            arrivals = await self._downlink.arrivals()
            admitted = [(arrival, found) for arrival in arrivals if (found := self._admit(arrival))]
            try:
                with self._database.transaction(sync=True):
                    receipts = [receipt for arrival, found in admitted for receipt in self._keep(arrival, found)]
            except sqlite3.OperationalError as error:
                self._disk.note(f"{error}; agents keep their events meanwhile")
                self._spool.recount()
                self._archive.recount()
                continue
            self._disk.clear()
            for channel in {arrival.channel for arrival, _ in admitted}:
                self._uplink.wake(channel)
            # The parcel leaves first: neither the receipts nor the judge are in a hurry.
            await asyncio.sleep(0)
            for receipt in receipts:
                self._acknowledge_held(receipt)
            if self._judge:
                self._judge.wake()

    def _admit(self, arrival: Arrival) -> Sorted | None:
        """A topic carries one agent's lines, so that the broker's ACL, which guards topics, guards names too."""
        level = arrival.topic.rpartition("/")[2]
        owner = unquote(level)
        if topic_name(owner) != level or not 0 < len(owner) <= LONGEST_NAME or owner.startswith("@"):
            self._log_refusal(arrival, "no agent has this topic")
        elif len(arrival.body) > LARGEST_MESSAGE:
            self._log_refusal(arrival, f"it is larger than {LARGEST_MESSAGE // 1024} KiB")
        elif arrival.body.strip():
            found = self._sorter.sort(arrival.body)
            if not (strangers := [sender for sender in found.shares if sender[1] != owner]):
                return found
            mission, stranger = strangers[0]
            cause = f"the topic of {quote(owner)} cannot carry lines of {quote(stranger)}"
            self._log_refusal(arrival, cause)
            self._downlink.send(Receipt(owner, mission, refused=cause))
        return None

    def _log_refusal(self, arrival: Arrival, cause: str) -> None:
        if (now := time.monotonic()) >= self._next_refusal_log:
            self._next_refusal_log = now + REFUSALS_EVERY
            say(f"Refused a body on {quote(arrival.topic)}: {cause}.")

    def _keep(self, arrival: Arrival, found: Sorted) -> Sequence[Receipt]:
        """The body goes on as it came, forged lines too, for the service to count. The judge gets only true ones."""
        for (mission, agent), share in found.shares.items():
            if self._judge and self._judge.is_member(agent) and (lines := share.lines):
                has_space = self._archive.add(mission, agent, lines, time.time())
                self._archive_space.note(
                    "" if has_space else "is at --spool-size; what is left out gives `unknown` here"
                )
        channel = arrival.channel
        if not self._spool.take(channel, arrival.body.removesuffix(b"\n") + b"\n"):
            self._spools[channel].note("is full and takes no more; agents keep their events meanwhile")
            return []
        if self._spool.has_space(channel):
            self._spools[channel].clear()
        shares = found.shares.items()
        return [Receipt(agent, mission, held=share.numbers) for (mission, agent), share in shares if share.runs]

    def _acknowledge_held(self, receipt: Receipt) -> None:
        """A receipt for a few events is delayed, since the service's own receipt usually comes first and says more."""
        sender = receipt.mission, receipt.agent
        if earlier := self._delayed.pop(sender, None):
            self._downlink.send(earlier)
        if sum(last - first + 1 for _, first, last in receipt.held) > FEW_EVENTS:
            self._downlink.send(receipt)
        else:
            self._delayed[sender] = receipt
            asyncio.get_running_loop().call_later(HELD_AFTER, self._send_if_delayed, receipt)

    def _send_if_delayed(self, receipt: Receipt) -> None:
        if self._delayed.get((receipt.mission, receipt.agent)) is receipt:
            self._downlink.send(self._delayed.pop((receipt.mission, receipt.agent)))

    def _on_receipt(self, receipt: Receipt) -> None:
        delayed = self._delayed.get((receipt.mission, receipt.agent))
        if delayed and delayed.held == receipt.stored:
            del self._delayed[receipt.mission, receipt.agent]
        if self._judge and receipt.agent == self._judge.name:
            self._judge.acknowledge(receipt)
        else:
            self._downlink.send(receipt)

"""What senders and the service say to each other, the same over every transport.

A *body* is JSON lines: the contract's events, heartbeats and ends, and the three kinds of line below. Bodies may be
joined end to end. The answer is a Reply; through brokers, each of its receipts travels alone.
"""

from typing import Literal

import msgspec

from teamwatch.verdict import Completeness, Verdict

VERSION = 1
LARGEST_BODY = 8 * 2**20
LARGEST_LINE = 256 * 2**10
"""Well under what a broker carries in one message."""
LONGEST_NAME = 200

Numbers = tuple[int, int, int]
"""A boot, and the first and last `seq` of a run of its events."""


class Hello(msgspec.Struct, tag="@hello", tag_field="kind"):
    """A new outbox asks which boot is its own. The same `nonce` always gets the same answer."""

    agent: str
    mission: str | None
    nonce: str


class Seal(msgspec.Struct, tag="@seal", tag_field="kind"):
    """Signs the next `lines` lines, all of which must be of this agent and mission."""

    agent: str
    mission: str | None
    lines: int
    signature: str


class RuleVerdict(msgspec.Struct, frozen=True):
    verdict: Verdict
    completeness: Completeness
    as_of: float | None = None
    message: str = ""


class TierVerdict(msgspec.Struct, tag="@verdict", tag_field="kind"):
    """How an agent, or a squad's gateway, judges its own rules. Of two, the one with the later `time` stands."""

    agent: str
    """For a squad, `policy.model.gateway_name(squad)`."""
    mission: str | None
    tier: Literal["agent", "squad"]
    time: float
    policy: str
    """The digest of the policy that it judged by."""
    rules: dict[str, RuleVerdict]
    final: bool = False
    """Every stream that it reads has ended, so that silence from now on casts no doubt on it."""


class Welcome(msgspec.Struct):
    nonce: str
    boot: int
    last_time: float | None = None
    """The latest stamp of the agent's earlier boots."""
    ended: bool = False
    """An earlier boot has ended the agent's stream in this mission."""
    private: bool = False
    """The service's policy has `private`, so what waits on the agent's disk should be encrypted."""


class Receipt(msgspec.Struct, omit_defaults=True):
    """What became of one sender's lines in one body. All that it calls stored is on the service's disk."""

    agent: str
    mission: str | None
    stored: list[Numbers] = []
    ended: bool = False
    """An `end` in the body is stored."""
    verdict_time: float | None = None
    """The `time` of the latest TierVerdict in the body, which is stored."""
    welcome: Welcome | None = None
    missing: list[Numbers] = []
    """What the service lacks and asks for."""
    roster: list[str] | None = None
    """The mission's own roster, if it has one. Given to gateways, in answer to a TierVerdict."""
    refused: str = ""
    """Why some of the sender's lines were not stored."""
    beat_after: float | None = None
    """The guard is waiting for a heartbeat stamped after this."""
    held: list[Numbers] = []
    """From a gateway, never the service: on the gateway's disk, so that resending can wait."""


class Fault(msgspec.Struct):
    line: int
    cause: str


class Reply(msgspec.Struct):
    now: float
    """On the service's clock."""
    stored: int = 0
    """Lines that are on disk, repeats of earlier ones among them."""
    error_count: int = 0
    errors: list[Fault] = []
    """The first of the lines that were not stored."""
    warnings: list[Fault] = []
    """The first of the lines that were stored with a value that cannot be read."""
    receipts: list[Receipt] = []
    guarded: bool = False
    """The service may ask for a heartbeat, of whoever listens at `/v1/asks`."""
    version: int = VERSION

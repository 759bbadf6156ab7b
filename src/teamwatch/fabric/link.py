"""What all ways to the service share: the interface, whom TLS trusts, and the problems that an agent reports."""

import ssl
from collections.abc import Callable
from typing import Protocol

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.wire import Receipt, Reply
from teamwatch.logs import logger
from teamwatch.paths import FilePath, absolute
from teamwatch.wording import printable, quote, shorten

log = logger("teamwatch.agent")

_REMEMBERED = 100


class LinkDown(Exception):
    """The body did not get through. The message holds no secret."""

    def __init__(self, cause: str, wait: float = 0, is_refusal: bool = False, is_outage: bool = False) -> None:
        super().__init__(cause)
        self.wait = wait
        """Seconds that the other side asks for."""
        self.is_refusal = is_refusal
        """Trying again is unlikely to help until someone changes a setting."""
        self.is_outage = is_outage
        """Another replica may well answer."""


class TooLarge(Exception):
    """The other side takes no body of this size."""


class Link(Protocol):
    def open(self) -> bool:
        """Makes it ready to send. True if answers to what was sent before will never come."""

    def queued(self, window: int) -> int:
        """Bytes that have been handed to it and have not yet left."""

    def send(self, body: bytes, urgent: bool) -> Reply | None:
        """None if the receipts come later."""

    def listen(self, whose: Receipt, on_request: Callable[[Receipt], None]) -> None:
        """From now on, hears a guard's requests for a heartbeat."""

    def close(self) -> None:
        """From any thread. It cuts short a `send` that waits."""


def trusting(ca: FilePath | None) -> ssl.SSLContext:
    """A client's context, for the authority in this file or else for the system's."""
    try:
        return ssl.create_default_context(cafile=None if ca is None else absolute(ca))
    except OSError as error:
        raise TeamwatchError(f"{ca}: cannot read the certificate authority: {error.strerror or error}.") from None


class Problems:
    """Why an agent cannot reach the service. Each problem is logged when it begins, and shown while it lasts."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._standing: dict[str, str] = {}
        self._logged: dict[str, set[str]] = {}

    def note(self, topic: str, problem: str) -> None:
        problem = self._standing[topic] = printable(shorten(problem, 500))
        logged = self._logged.setdefault(topic, set())
        if problem not in logged and len(logged) < _REMEMBERED:
            logged.add(problem)
            log.warning("%s: %s", quote(self._agent), problem)

    def clear(self, topic: str) -> None:
        if self._standing.pop(topic, None):
            self._logged.pop(topic, None)

    def __str__(self) -> str:
        return " ".join(self._standing.copy().values())

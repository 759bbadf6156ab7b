"""Takes a request to whichever replica of a service answers.

A replica that is frozen accepts connections and says nothing, as does one that is rightly slow to decide. No timeout
can tell them apart. So a replica is left only when it also ignores a probe, and another answers one.
"""

import random
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, as_completed, wait
from contextlib import suppress
from typing import Protocol, TypeVar

from teamwatch.errors import TeamwatchError
from teamwatch.fabric.link import LinkDown

PATIENCE = 0.4
"""Seconds of silence before a probe."""
PROBE_TIMEOUT = 0.5
PROBE_ROUTE = "/healthz"
"""Any answer will do, so a probe needs no token."""
OUTAGES = (502, 503, 504)

Urls = str | Sequence[str]
Answer = TypeVar("Answer")


class Transport(Protocol):
    def probe(self, url: str) -> bool:
        """Whether it answers at all, on a connection of its own."""

    def abandon(self, url: str) -> None:
        """Nobody waits any longer for the request that is under way."""


def split_urls(given: Urls) -> list[str]:
    listed = [given] if isinstance(given, str) else given
    if not (isinstance(listed, list | tuple) and listed and all(isinstance(one, str) for one in listed)):
        raise TeamwatchError("The service's address is a URL, or a list of them.")
    # A path or a password may hold a comma too.
    return list(dict.fromkeys(url for one in listed for url in re.split(r"\s*,\s*(?=\w+://)", one)))


class Replicas:
    """It stays with a replica for as long as that answers. Any thread may use it."""

    def __init__(self, given: Urls) -> None:
        self.urls = split_urls(given)
        # Clients that are given the same list must not all load its first replica.
        self._order = random.SystemRandom().sample(self.urls, len(self.urls))
        self.current = self._order[0]

    def ask(self, send: Callable[[str], Answer], transport: Transport, patience: float = PATIENCE) -> Answer:
        """It may call `send` for several replicas, so what that sends must be safe to repeat."""
        if len(self.urls) == 1:
            return send(self.current)
        start = self._order.index(self.current)
        untried, faults = self._order[start:] + self._order[:start], list[LinkDown]()
        while untried:
            url = untried.pop(0)
            answer = _in_thread(send, url)
            # One that has failed may have recovered. But replicas that are all overloaded must not pass it on for ever.
            others = [one for one in self._order if one != url] if len(faults) < 2 * len(self.urls) else []
            if other := _wait_for(answer, url, others, transport, patience):
                transport.abandon(url)
                self.current, untried = other, [other, *(one for one in untried if one != other)]
                faults.append(LinkDown(f"{shown(url)} does not answer."))
            elif isinstance(fault := answer.exception(), LinkDown) and fault.is_outage:
                faults.append(fault)
            else:
                self.current = url
                return answer.result()
        raise LinkDown(" ".join(dict.fromkeys(map(str, faults))), min(fault.wait for fault in faults), is_outage=True)

    def choose_live(self, transport: Transport) -> None:
        """For an operator's order. A frozen replica that was sent one would carry it out whenever it woke."""
        if len(self.urls) > 1:
            self.current = _first_alive(self._order, transport) or self.current


def shown(url: str) -> str:
    return re.sub(r"(?<=//).*@", "", url).rstrip("/")


def _wait_for(answer: Future[Answer], url: str, others: list[str], transport: Transport, patience: float) -> str | None:
    """Returns None once the request has ended, or else a replica to turn to."""
    while others and not wait([answer], patience).done:
        other = None if _first_alive([url], transport) else _first_alive(others, transport)
        if other and not answer.done():
            return other
    return None


def _first_alive(urls: list[str], transport: Transport) -> str | None:
    probes = {_in_thread(transport.probe, url): url for url in urls}
    with suppress(TimeoutError):
        return next((probes[probe] for probe in as_completed(probes, PROBE_TIMEOUT) if probe.result()), None)
    return None


def _in_thread(work: Callable[[str], Answer], url: str) -> Future[Answer]:
    """No pool: its threads would keep the process from exiting while one waits on a frozen replica."""
    future: Future[Answer] = Future()

    def run() -> None:
        try:
            future.set_result(work(url))
        except Exception as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run, name="teamwatch-request", daemon=True).start()
    except RuntimeError:
        run()  # An interpreter that is exiting starts no threads.
    return future

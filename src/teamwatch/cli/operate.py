"""Calling a running service as its operator."""

import os
from argparse import ArgumentParser
from contextlib import suppress
from functools import partial
from typing import Any

from teamwatch.cli import options
from teamwatch.errors import TeamwatchError, needs
from teamwatch.fabric.failover import OUTAGES, PROBE_ROUTE, PROBE_TIMEOUT, Replicas, shown
from teamwatch.fabric.link import LinkDown, trusting
from teamwatch.service.access import APPROVER_VARIABLE, VARIABLES


def add_address(parser: ArgumentParser) -> None:
    options.add_url(parser)
    parser.add_argument("--ca", metavar="FILE", help="the certificate authority to trust, instead of the system's")


def ask(url: str, ca: str | None, method: str, path: str, as_approver: bool = False, **request: Any) -> Any:
    token = os.environ.get(VARIABLES["operator"]) or os.environ.get(VARIABLES["read"])
    token = os.environ.get(APPROVER_VARIABLE, token) if as_approver else token
    headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
    replicas, client = Replicas(url), _Client(ca)
    if method != "GET":
        replicas.choose_live(client)
    try:
        return replicas.ask(partial(client.send, method, path, headers=headers, **request), client)
    except LinkDown as fault:
        raise TeamwatchError(str(fault)) from None


class _Client:
    def __init__(self, ca: str | None) -> None:
        with needs("live"):
            import httpx

        self._httpx, self._trust = httpx, trusting(ca)
        self._faults = httpx.HTTPError, httpx.InvalidURL, OSError, ValueError

    def send(self, method: str, path: str, url: str, **request: Any) -> Any:
        # A new policy is answered only when every mission has been judged by it.
        timeout = self._httpx.Timeout(10, read=None)
        try:
            response = self._httpx.request(
                method, url.rstrip("/") + path, verify=self._trust, timeout=timeout, **request
            )
            answer = response.json()
        except self._faults as error:
            raise LinkDown(f"no answer from a teamwatch service at {shown(url)}: {error}.", is_outage=True) from None
        if not response.is_success:
            cause = answer.get("error") if isinstance(answer, dict) else f"status {response.status_code}"
            raise LinkDown(str(cause), is_outage=response.status_code in OUTAGES)
        return answer

    def probe(self, url: str) -> bool:
        with suppress(*self._faults):
            self._httpx.get(url.rstrip("/") + PROBE_ROUTE, verify=self._trust, timeout=PROBE_TIMEOUT)
            return True
        return False

    def abandon(self, url: str) -> None:
        """Its connection is used for nothing else, and ends with the command."""

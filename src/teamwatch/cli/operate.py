"""Calling a running service as its operator."""

import os
import ssl
from argparse import ArgumentParser
from typing import Any

from teamwatch.cli.options import DEFAULT_PORT
from teamwatch.errors import TeamwatchError, needs
from teamwatch.service.access import APPROVER_VARIABLE, VARIABLES


def add_address(parser: ArgumentParser) -> None:
    parser.add_argument("--url", default=f"http://127.0.0.1:{DEFAULT_PORT}", help="the service (%(default)s)")
    parser.add_argument("--ca", metavar="FILE", help="the certificate authority to trust, instead of the system's")


def ask(url: str, ca: str | None, method: str, path: str, as_approver: bool = False, **request: Any) -> Any:
    with needs("live"):
        import httpx

    token = os.environ.get(VARIABLES["operator"]) or os.environ.get(VARIABLES["read"])
    token = os.environ.get(APPROVER_VARIABLE, token) if as_approver else token
    headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
    try:
        trust = ssl.create_default_context(cafile=ca)
        # A new policy is answered only when every mission has been judged by it.
        timeout = httpx.Timeout(10, read=None)
        response = httpx.request(
            method, url.rstrip("/") + path, headers=headers, verify=trust, timeout=timeout, **request
        )
        answer = response.json()
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        raise TeamwatchError(f"no answer from a teamwatch service at {url}: {error}.") from None
    if not response.is_success:
        raise TeamwatchError(str(answer.get("error") if isinstance(answer, dict) else f"status {response.status_code}"))
    return answer

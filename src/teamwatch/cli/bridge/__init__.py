"""`teamwatch bridge`: one module to a protocol, and here what they share."""

import logging
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any

from teamwatch.bridges.fleet import Settings
from teamwatch.bridges.running import Source, run_bridge
from teamwatch.cli import options
from teamwatch.errors import TeamwatchError
from teamwatch.fabric.agent import link_to
from teamwatch.fabric.fields import checked_agent, checked_name
from teamwatch.fabric.link import log
from teamwatch.paths import resolved
from teamwatch.policy import Policy

NOT_ALL_STORED = 3


def add_shared(parser: ArgumentParser) -> None:
    options.add_policy(parser)
    add = parser.add_argument
    options.add_url(parser, "the service, or a gateway's broker")
    add("--data", metavar="DIR", type=Path, required=True, help="a folder for each vehicle's outbox")
    add("--mission", metavar="NAME", help="by default, the unnamed one")
    add(
        "--only",
        metavar="AGENT",
        action="append",
        default=[],
        help="send on this vehicle and no others; may be repeated",
    )
    add("--own-rules", action="store_true", help="also judge each vehicle's `scope: agent` rules here")
    add("--keep-open", action="store_true", help="end no stream on stopping, so that a later bridge can go on")
    add("--keys", metavar="DIR", type=Path, help="holds AGENT.key, for the agents that have a public key")
    add("--ca", metavar="FILE", help="the certificate authority to trust, instead of the system's")


def settings_of(only: list[str], mission: str | None, **given: Any) -> Settings:
    """Checked now, since the first vehicle may be long in coming."""
    settings = Settings(
        mission=mission and checked_name(mission, "--mission"), only=tuple(map(checked_agent, only)), **given
    )
    link_to(settings.url, "bridge", None, settings.ca, lambda _: None).close()
    try:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise TeamwatchError(f"--data {settings.data}: {error.strerror}.") from None
    # Each vehicle's files are opened when it is first heard, and a link to the folder may have moved by then.
    return replace(settings, data=resolved(settings.data))


def serve(policy: Policy, source: Source, settings: Settings, keep_open: bool, where: str) -> int:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    return 0 if run_bridge(policy, source, settings, keep_open, where) else NOT_ALL_STORED

"""Runs a bridge until it is told to stop."""

import signal
import threading
import time
from typing import Protocol

from teamwatch.bridges.fleet import Fleet, Settings
from teamwatch.fabric.link import log
from teamwatch.policy import Policy
from teamwatch.telemetry.recorder import Line
from teamwatch.telemetry.translator import Translator
from teamwatch.wording import printable

TICK = 0.05
PATIENCE = 10.0


class Source(Protocol):
    @property
    def translator(self) -> Translator: ...

    def read(self, seconds: float) -> list[Line]:
        """What comes in about so long."""

    def lacking(self, is_over: bool) -> dict[str, str]:
        """The mapped kinds that it can never tell of or, once it is over, could not. Each with why."""


def run_bridge(policy: Policy, source: Source, settings: Settings, keep_open: bool, where: str) -> bool:
    """Returns whether the service has stored everything."""
    stop, fleet = threading.Event(), Fleet(policy, source.translator, settings, source.lacking(is_over=False))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    log.info("listening on %s", printable(where))
    said: set[str] = set()
    check_at, may_end = time.monotonic() + PATIENCE, False
    try:
        while not stop.is_set():
            fleet.step(source.read(TICK))
            remarks = [*source.translator.remarks]
            if time.monotonic() > check_at:
                check_at = float("inf")
                remarks += source.lacking(is_over=True).values()
                remarks += ["no vehicle has been heard yet"] * (not source.translator.recorders)
            for remark in (one for one in remarks if one not in said):
                said.add(remark)
                log.warning("%s", printable(remark))
        fleet.step(source.read(0))
        fleet.release_all(source.lacking(is_over=True))
        may_end = not keep_open
    finally:
        is_stored = fleet.close(may_end)
    return is_stored

"""Every vehicle that a bridge hears, each with its own outbox and its own stream."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, nan
from pathlib import Path
from urllib.parse import quote as escaped

from teamwatch.bridges.vehicle import Vehicle
from teamwatch.errors import TeamwatchError
from teamwatch.fabric.agent import Relay
from teamwatch.fabric.fields import checked_agent
from teamwatch.fabric.link import log
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.telemetry.recorder import Line, Recorder
from teamwatch.telemetry.translator import Translator, never_shown
from teamwatch.wording import plural, quote

HOLD = 1.0
"""Seconds that a line waits, for earlier ones on other topics and for word of losses."""
MOST_VEHICLES = 255
LAST_WAIT = 10.0


@dataclass(frozen=True)
class Settings:
    url: str
    data: Path
    mission: str | None = None
    only: tuple[str, ...] = ()
    keys: Path | None = None
    ca: str | None = None
    own_rules: bool = False

    def takes(self, agent: str) -> bool:
        return not self.only or agent in self.only


class Fleet:
    def __init__(self, policy: Policy, translator: Translator, settings: Settings, lacking: dict[str, str]) -> None:
        """`lacking` are the kinds that this link can never tell of, each with why."""
        self._lacking = lacking
        self._policy, self._translator, self._settings = policy, translator, settings
        self._vehicles: dict[str, Vehicle | None] = {}
        """None for one that is not sent on."""
        self._first_heard: dict[str, float] = {}
        self._first_lines: dict[str, list[Line]] = defaultdict(list)
        self._heard: dict[str, tuple[float, float]] = {}
        """For each, its latest time, and when by this machine's clock that last moved."""
        self._patience = policy.silence / MICROSECONDS
        self._reviewed: set[str] = set()
        """The vehicles that have had that long to show each message that the policy maps."""

    def step(self, lines: Iterable[Line]) -> None:
        """Takes what the translator has given, and sends on what has waited long enough."""
        self._add(lines)
        self._welcome(after=HOLD)
        now = time.monotonic()
        for vehicle, recorder in self._each():
            if self._heard.get(recorder.agent, (None,))[0] != recorder.last:
                self._heard[recorder.agent] = recorder.last, now
            is_silent = self._is_silent(recorder)
            if is_silent or recorder.last - recorder.accounted_until > recorder.step:
                recorder.flush(recorder.last, is_silent)
                self._add(self._translator.drain())
            # A message that is not sent must not leave its rules clear for as long as the bridge runs.
            if recorder.agent not in self._reviewed and recorder.last - (recorder.first or 0) > self._patience:
                self._reviewed.add(recorder.agent)
                self._declare_unshown(vehicle, recorder, {})
            held_from = recorder.last - HOLD + now - self._heard[recorder.agent][1]
            vehicle.release(min(held_from, self._translator.accounted_until(recorder.agent)))
            vehicle.relay.mute(is_silent)

    def close(self, may_end: bool) -> bool:
        """Returns whether the service has stored everything."""
        deadline = time.monotonic() + LAST_WAIT
        # Who has fallen silent is settled before the first wait.
        ends = [(vehicle.relay, may_end and self._has_finished(recorder)) for vehicle, recorder in self._each()]
        are_stored = [relay.close(max(0.2, deadline - time.monotonic()), end=end) for relay, end in ends]
        return all(are_stored)

    def release_all(self, lacked: dict[str, str]) -> None:
        """`lacked` are the kinds of which nothing could have come, each with why."""
        self._add(self._translator.flush())
        self._welcome(after=0)
        for vehicle, recorder in self._each():
            self._declare_unshown(vehicle, recorder, lacked)
            vehicle.release(inf)
            vehicle.release(recorder.last)

    def _declare_unshown(self, vehicle: Vehicle, recorder: Recorder, lacked: dict[str, str]) -> None:
        unshown = self._translator.kinds_never_shown(recorder.agent, can_hold=lambda _: True)
        causes = {kind: never_shown(source) for kind, source in unshown.items()} | lacked
        causes |= self._translator.status_never_shown(recorder.agent)
        for kind in sorted(causes.keys() - self._lacking.keys()):
            stretch = {"since": recorder.first, "until": recorder.last}
            vehicle.add({"kind": "gap", **stretch, "kinds": [kind], "cause": causes[kind]})

    def _each(self) -> list[tuple[Vehicle, Recorder]]:
        recorders = self._translator.recorders
        return [(vehicle, recorders[agent]) for agent, vehicle in self._vehicles.items() if vehicle]

    def _is_silent(self, recorder: Recorder) -> bool:
        return time.monotonic() - self._heard.get(recorder.agent, (0, inf))[1] > max(recorder.step, HOLD)

    def _has_finished(self, recorder: Recorder) -> bool:
        is_lost = self._is_silent(recorder) and recorder.has_positions and recorder.is_armed is not False
        if recorder.is_airborne or is_lost:
            how = "was last heard in the air" if recorder.is_airborne else "has fallen silent"
            log.warning("%s %s, so its stream is left open.", quote(recorder.agent), how)
        return not (recorder.is_airborne or is_lost)

    def _add(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if line["agent"] not in self._vehicles:
                self._first_lines[line["agent"]].append(line)
            elif vehicle := self._vehicles[line["agent"]]:
                is_resumed = vehicle.relay.resumed_from is not None
                if is_resumed and line["kind"] == POSITION and line["agent"] in self._translator.guessed_heights:
                    line["height"] = nan  # This bridge has not seen it take off.
                vehicle.add(line)

    def _welcome(self, after: float) -> None:
        """A stream starts at its earliest line, so it waits like any line."""
        now = time.monotonic()
        for agent, recorder in self._translator.recorders.items():
            is_new = agent not in self._vehicles and recorder.first is not None
            if is_new and now - self._first_heard.setdefault(agent, now) >= after:
                lines = self._first_lines.pop(agent, [])
                start = min([recorder.first or 0, *(line["time"] for line in lines if "time" in line)])
                self._vehicles[agent] = self._open(agent, start)
                self._add(lines)

    def _open(self, name: str, start: float) -> Vehicle | None:
        settings = self._settings
        if not settings.takes(name):
            return None
        try:
            checked_agent(name)
            if len(self._each()) == MOST_VEHICLES:
                raise TeamwatchError(f"A bridge takes {plural(MOST_VEHICLES, 'vehicle')}. Share them out with --only.")
        except TeamwatchError as error:
            log.warning("%s is not sent on: %s", quote(name), error)
            return None
        file, policy = escaped(name, safe=""), self._policy if settings.own_rules else None
        if name in self._policy.public_keys and not settings.keys:
            raise TeamwatchError(f"the policy lists a public key for {quote(name)}. Give --keys DIR, with {file}.key.")
        key = settings.keys / f"{file}.key" if settings.keys and name in self._policy.public_keys else None
        outbox = settings.data / f"{file}.outbox"
        relay = Relay(
            name, settings.url, outbox, start, mission=settings.mission, policy=policy, key=key, ca=settings.ca
        )
        vehicle = Vehicle(relay, self._policy)
        if relay.ended:
            relay.close()
            raise TeamwatchError(f"{quote(name)} has ended its stream in this mission. Give another --mission.")
        if relay.resumed_from is not None:
            vehicle.add({"kind": "gap", "since": relay.resumed_from, "until": start, "cause": "the bridge was down"})
        for kind, cause in self._lacking.items():
            vehicle.add({"kind": "gap", "since": start, "kinds": [kind], "cause": cause})
        log.info("hearing %s", quote(name))
        return vehicle

"""What the translators of all protocols share: who is who, and which messages the policy asks for."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import PurePath

from teamwatch.plans.items import Plan
from teamwatch.policy import Policy
from teamwatch.policy.kinds import FAILSAFE
from teamwatch.policy.model import Translation, Vehicle
from teamwatch.telemetry.recorder import BUILT_IN_KINDS, Line, Recorder
from teamwatch.telemetry.status import ground_kinds, status_kinds


def never_shown(source: str) -> str:
    return f"it never sent {source}, which is not marked `occasional: true`"


class Translator:
    def __init__(self, policy: Policy | None, file: str = "") -> None:
        """`file` is the log that the messages come from, if any."""
        self.recorders: dict[str, Recorder] = {}
        self.remarks: dict[str, None] = {}
        """Warnings for the user."""
        self.guessed_heights: set[str] = set()
        """The vehicles that are only taken to have been on the ground when first heard."""
        self.sources: dict[str, list[Translation]] = defaultdict(list)
        for translation in policy.translations if policy else ():
            self.sources[translation.source].append(translation)
        self.sources_met: set[str] = set()
        self.status_kinds = status_kinds(policy)
        """Which of `battery`, `home` and `failsafe` it gives."""
        self.ground_kinds = ground_kinds(policy)
        self.hears_ground = False
        """Whether a ground station has been heard. If not, nothing is known of uploads and commands."""
        self.uploads: list[Plan] = []
        self._policy, self._file = policy, PurePath(file)
        self._lines: list[Line] = []

    def vehicle(self, otherwise: str, system: int | None = None, topic: str = "") -> Vehicle:
        """The first under `vehicles` that fits, or else one of the name `otherwise`."""
        for vehicle in self._policy.vehicles if self._policy else ():
            tests = [any(self._file.match(pattern) for pattern in vehicle.files if pattern.strip("./"))] * bool(
                vehicle.files
            )
            tests += [vehicle.system == system] if None not in (vehicle.system, system) else []
            if vehicle.namespace is not None and topic:
                tests.append(f"{topic.strip('/')}/".startswith(f"{vehicle.namespace}/".lstrip("/")))
            if all(tests) if tests else vehicle.name == otherwise:
                return vehicle
        return Vehicle(otherwise)

    def recorder(self, agent: str) -> Recorder:
        if agent not in self.recorders:
            self.recorders[agent] = Recorder(agent, self._policy, self._lines.append)
        return self.recorders[agent]

    def declared(self, kinds: Iterable[str]) -> list[str]:
        return [kind for kind in kinds if self._policy and kind in self._policy.events]

    def translate(self, recorder: Recorder, time: float, source: str, message: object) -> None:
        for translation in self.sources.get(source, ()):
            self.sources_met.add(source)
            recorder.translate(time, translation, message)

    def kinds_without_source(self, can_hold: Callable[[str], bool]) -> dict[str, str]:
        """The mapped kinds of which a log or link can tell nothing, each with a source. It may be misspelt."""
        translations = [one for one in chain(*self.sources.values()) if one.kind not in BUILT_IN_KINDS]
        told = {one.kind for one in translations if can_hold(one.source)}
        return {one.kind: one.source for one in translations if one.kind not in told}

    def kinds_never_shown(self, agent: str, can_hold: Callable[[str], bool]) -> dict[str, str]:
        """The mapped kinds that a vehicle should have sent by now, each with a source."""
        translations = list(chain(*self.sources.values()))
        excused = {one.kind for one in translations if one.is_occasional and can_hold(one.source)}
        excused |= self.recorders[agent].kinds_shown
        return {one.kind: one.source for one in translations if one.kind not in excused}

    def status_never_shown(self, agent: str) -> dict[str, str]:
        """The built-in kinds of status that a vehicle has told nothing of, each with a cause for its hole."""
        recorder = self.recorders[agent]
        told = (
            recorder.kinds_shown | {FAILSAFE} if recorder.status.tells_failsafes else recorder.kinds_shown - {FAILSAFE}
        )
        unshown = self.declared(sorted(self.status_kinds - told))
        unheard = {} if self.hears_ground else dict.fromkeys(sorted(self.ground_kinds), "no ground station is heard")
        return {kind: f"it does not report `{kind}`" for kind in unshown} | unheard

    def accounted_until(self, agent: str) -> float:
        """The time before which every gap that is known of has been declared."""
        return self.recorders[agent].accounted_until

    def flush(self) -> list[Line]:
        """Declares the gaps that are still open, up to each recorder's `last`.

        Nothing may vouch for a vehicle's time, as a heartbeat or an end does, before this has been called.
        """
        for recorder in self.recorders.values():
            recorder.flush(recorder.last)
        return self.drain()

    def drain(self) -> list[Line]:
        lines = self._lines.copy()
        self._lines.clear()
        return lines

"""A gateway's own judging: its squad's `scope: squad` rules, from the evidence that passes through it."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import msgspec

from teamwatch.fabric.local_judge import for_squad
from teamwatch.fabric.signing import Signer
from teamwatch.fabric.wire import Receipt, RuleVerdict, TierVerdict
from teamwatch.gateway.archive import Archive, Entry
from teamwatch.live import LiveMission
from teamwatch.logs import ProblemLog
from teamwatch.policy import Policy
from teamwatch.policy.model import gateway_name
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.verdict import Completeness
from teamwatch.wording import printable, quote, shorten

LONGEST_IDLE = 86400
LINES_AT_ONCE = 5000
PAUSE = 0.02
"""Between two looks at new evidence, so that judging leaves time for forwarding."""


@dataclass
class _Mission:
    live: LiveMission
    roster: list[str] | None
    roster_is_new: bool = True
    heard: float = 0.0
    rules: dict[str, RuleVerdict] = field(default_factory=dict)
    is_over: bool = False
    changed: float = 0.0
    """The `time` of the first verdict that said what it says now."""
    sent: float = 0.0
    acknowledged: float = -1.0

    @property
    def is_reported(self) -> bool:
        """Over, and the service has stored its final verdict."""
        return self.is_over and self.acknowledged >= self.changed and not self.roster_is_new

    @property
    def lacks_nothing(self) -> bool:
        return all(rule.completeness in (Completeness.SOUND, Completeness.DEGRADED) for rule in self.rules.values())


class SquadJudge:
    def __init__(
        self,
        policy: Policy,
        squad: str,
        archive: Archive,
        signer: Signer | None,
        send: Callable[[str | None, bytes], None],
    ) -> None:
        self.name = gateway_name(squad)
        self._whole, self._policy, self._squad = policy, for_squad(policy, squad), squad
        self._archive, self._signer, self._send = archive, signer, send
        # A running verdict is repeated well within `silence`, after which the service would doubt it.
        self._period = min(max(policy.silence / MICROSECONDS / 4, 0.1), 5.0)
        self._missions: dict[str | None, _Mission] = {}
        self._position = 0
        self._wakeup = asyncio.Event()
        self._refusal = ProblemLog("The service, on the squad's verdicts", "takes them again")
        self._problems = ProblemLog("The squad's evidence", "can be updated again")

    def is_member(self, agent: str) -> bool:
        member = self._whole.roster.find(agent)
        return member is not None and member.attributes.get("squad") == self._squad

    def wake(self) -> None:
        self._wakeup.set()

    def acknowledge(self, receipt: Receipt) -> None:
        self._refusal.note(receipt.refused)
        if (mission := self._missions.get(receipt.mission)) is None or receipt.verdict_time is None:
            return
        mission.acknowledged = max(mission.acknowledged, receipt.verdict_time)
        if receipt.roster is not None and (roster := [*filter(self.is_member, receipt.roster)]) != mission.roster:
            mission.roster, mission.roster_is_new = roster, True
            self.wake()

    async def run(self) -> None:
        while True:
            self._wakeup.clear()
            try:
                await self._step()
            except sqlite3.OperationalError as error:
                self._problems.note(str(error))
            else:
                self._problems.clear()
            await asyncio.sleep(PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._period / 2):
                    await self._wakeup.wait()

    async def _step(self) -> None:
        touched: set[str | None] = set()
        # No verdict is sent until all is read, or a restart would take back an earlier one.
        while entries := self._archive.after(self._position, LINES_AT_ONCE):
            for name in {entry.mission for entry in entries}:
                touched.add(name)
                if name not in self._missions:
                    self._missions[name] = _Mission(LiveMission(self._policy, name), self._archive.roster(name))
            await asyncio.to_thread(self._add, entries)
            self._position = entries[-1].id
            if len(entries) < LINES_AT_ONCE:
                break
        now = time.time()
        for name, mission in list(self._missions.items()):
            is_due = not mission.is_reported and abs(now - mission.sent) >= self._period
            if name in touched or mission.roster_is_new or is_due:
                await self._judge(name, mission, is_due)
        self._forget(now)

    def _add(self, entries: Sequence[Entry]) -> None:
        for (name, received), run in groupby(entries, lambda entry: (entry.mission, entry.received)):
            self._missions[name].live.add([entry.line for entry in run], received)
            self._missions[name].heard = received

    async def _judge(self, name: str | None, mission: _Mission, is_due: bool) -> None:
        if mission.roster_is_new and mission.roster is not None:
            self._archive.keep_roster(name, mission.roster)
            mission.live.set_roster(mission.roster)
        mission.roster_is_new = False
        rules, is_over = await asyncio.to_thread(_verdicts, mission.live)
        changes = {rule: new for rule, new in rules.items() if _outcome(new) != _outcome(mission.rules.get(rule))}
        for rule, verdict in changes.items():
            _show(self._squad, name, rule, verdict)
        has_changed = bool(changes) or is_over != mission.is_over
        mission.rules, mission.is_over = rules, is_over
        if has_changed or is_due:
            mission.sent = max(time.time(), mission.sent + 1e-6)
            if has_changed:
                mission.changed = mission.sent
            line = msgspec.json.encode(
                TierVerdict(self.name, name, "squad", mission.sent, self._whole.digest, rules, is_over)
            )
            seal = self._signer.seal(self.name, name, [line]) + b"\n" if self._signer else b""
            self._send(name, seal + line + b"\n")

    def _forget(self, now: float) -> None:
        for name, mission in list(self._missions.items()):
            is_settled = mission.is_reported and mission.lacks_nothing
            if (is_settled or now - mission.heard > LONGEST_IDLE) and not self._archive.has_more(name, self._position):
                self._archive.drop(name, now, is_settled)
                del self._missions[name]


def _verdicts(live: LiveMission) -> tuple[dict[str, RuleVerdict], bool]:
    live.advance()
    statuses = live.statuses(time.time()).items()
    rules = {name: RuleVerdict(*status[:3], shorten(status.message, 500)) for name, status in statuses}
    return rules, live.is_over


def _outcome(rule: RuleVerdict | None) -> str | None:
    return None if rule is None else f"{rule.verdict}/{rule.completeness}"


def _show(squad: str, mission: str | None, rule: str, verdict: RuleVerdict) -> None:
    where = f"squad {quote(squad)}" + ("" if mission is None else f", mission {quote(mission)}")
    with suppress(OSError):
        print(printable(f"{where} {rule}: {_outcome(verdict)} {verdict.message}".rstrip()), flush=True)

"""The service without its network: the answers to senders, readers and operators. One thread at a time may use it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import inf
from typing import Any, TypeVar

from teamwatch.evidence.times import in_seconds
from teamwatch.fabric.wire import Receipt, Reply, Welcome
from teamwatch.guard.deleting import delete_missions
from teamwatch.hiding import check_names
from teamwatch.report.model import FORMAT_VERSION
from teamwatch.service.across import with_rules
from teamwatch.service.admission import Admission, Submission
from teamwatch.service.errors import Conflict, NoSuchMission
from teamwatch.service.journal import guard_marker
from teamwatch.service.judging import Judging
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.service.span_spool import delete_spans
from teamwatch.service.tier_reports import combined
from teamwatch.store import MissionRow, StoreError
from teamwatch.wording import plural

Result = TypeVar("Result")


class Core(Judging):
    @cached_property
    def _admission(self) -> Admission:
        return Admission(self.store, self.settings, self.now, self.counts)

    @property
    def forged(self) -> Counter[str]:
        return self.store.forgeries()

    def admit(self, submissions: Sequence[Submission]) -> list[Reply]:
        """Returns once they are on disk. `step` then judges them. A server does this on another thread."""
        admitted = self._admission.run(self.policy, submissions)
        self.welcome([hello for _, hellos in admitted for hello in hellos])
        return [reply for reply, _ in admitted]

    def welcome(self, hellos: Iterable[tuple[Receipt, str]]) -> None:
        """Answers in each receipt the hello with that nonce."""
        for receipt, nonce in hellos:
            loaded = self.missions.load(receipt.mission, self.now())
            loaded.follow()
            loaded.judge()
            receipt.welcome, heard = Welcome(nonce, 0, private=bool(self.policy.private)), 0
            if (stream := loaded.stream_of(receipt.agent)) and stream.heard:
                receipt.welcome.last_time = in_seconds(stream.latest()[1])
                receipt.welcome.ended, heard = stream.numbering.ended, stream.numbering.last_boot
            with self.store.transaction():
                receipt.welcome.boot = self.store.boot_for(receipt.mission, receipt.agent, nonce, heard)

    def _rows(self, names: Sequence[str | None] | None) -> list[MissionRow]:
        """Of these missions or all, once all that has been stored is taken in."""
        self._follow_record(self.now())
        if names is None:
            return list(self.missions.rows().values())
        rows = {name: self.store.judgements.row(name) for name in names}
        for name in (name for name, row in rows.items() if row is None):
            raise NoSuchMission(name)
        return list(filter(None, map(rows.get, names)))

    def _is_stored(self, row: MissionRow, is_named: bool) -> bool:
        """Whether what is stored will do. Its `as_of` may be old, so a running mission that is named is read again."""
        missions = self.missions
        is_due = row.due is not None and row.due <= self.now()
        if row.name in missions.loaded or row.name in missions.unjudged or is_due or not missions.is_current(row):
            return False
        return not is_named or missions.stored_status(row, inf, self.now())["state"] != "running"

    def _judged(self, name: str | None, read: Callable[[LoadedMission], Result], grace: float = 0) -> Result:
        """Reads the mission in memory, brought up to date."""
        was_loaded = name in self.missions.loaded
        loaded = self.missions.load(name, self.now())
        if loaded.is_stale(self.now(), grace):
            self._refresh(loaded)
        result = read(loaded)
        if self.missions.owns(name):
            self.changes.add_from(loaded, self.now())
            if not was_loaded and loaded.live.is_over:
                self._unload(loaded)
            self._evict()
        return result

    def _statuses(
        self, names: Sequence[str | None] | None, grace: float, revision: float = inf
    ) -> list[dict[str, Any]]:
        """A list of all does not judge the other replicas' missions again. A name does."""
        is_named = grace < inf and names is not None
        return [
            self.missions.stored_status(row, revision, self.now())
            if (names is None and not self.missions.owns(row.name)) or self._is_stored(row, is_named)
            else self._judged(row.name, LoadedMission.status, grace)
            for row in self._rows(names)
        ]

    def status(
        self, names: Sequence[str | None] | None = None, grace: float = 0, revision: float = inf
    ) -> dict[str, Any]:
        """`grace` is how many seconds more an idle mission's `as_of` may lag.

        Another replica's mission is `unknown` unless that has judged it up to this `revision` of the record.
        """
        missions = self._statuses(names, grace, revision)
        if self.across:
            # A mission's own lines are not all that can change these, so they are never taken from a saved status.
            for number, mission in enumerate(missions):
                statuses = self.across.statuses(mission["mission"], self.now())
                missions[number] = with_rules(self.policy, mission, {r: one._asdict() for r, one in statuses.items()})
        return self._heading(missions or [self._before_any()[0]]) | {"missions": missions}

    def recent(self, name: str | None, rule: str) -> dict[str, object] | None:
        """See `LiveMission.recent`. Only a mission in memory has any."""
        loaded = self.missions.in_memory(name)
        if not loaded or loaded.fault or rule not in loaded.live.driver.tables:
            return None
        return loaded.live.recent(self.now(), rule)

    def report(self, names: Sequence[str | None] | None = None) -> dict[str, Any]:
        rows = self._rows(names)
        parts = [self._report_on(row, names is not None) for row in rows] or [self._before_any()]
        missions = [mission for mission, _ in parts]
        if self.across:
            for number, row in enumerate(rows):
                missions[number] = with_rules(self.policy, missions[number], self.across.reports(row.name, self.now()))
        warnings = list(dict.fromkeys(warning for _, warnings in parts for warning in warnings))
        warnings += _forgery_warnings(forged := self.forged)
        return self._heading(missions) | {
            "missions": missions,
            "failed_signatures": dict(forged),
            "warnings": warnings,
        }

    def _report_on(self, row: MissionRow, is_named: bool) -> tuple[dict[str, Any], Iterable[str]]:
        if self._is_stored(row, is_named) and (kept := self.missions.kept_report(row.name)):
            return kept
        return self._judged(row.name, lambda loaded: loaded.report(self.now()))

    def _before_any(self) -> tuple[dict[str, Any], list[str]]:
        """With no evidence at all, there is one mission in which nobody has been heard."""
        report, warnings = LoadedMission(self.policy, None, self.store, self.now()).report(self.now())
        across = self.across.reports(None, self.now()) if self.across else {}
        return with_rules(self.policy, report, across), list(warnings)

    def _heading(self, missions: list[dict[str, Any]]) -> dict[str, Any]:
        moment = {"now": self.now(), "last_change": self.changes.last}
        return {"version": FORMAT_VERSION, **combined(missions), "policy_hash": self.policy.digest, **moment}

    def enrol(self, name: str | None, agents: Sequence[str], opens: bool) -> None:
        """Opens a mission with a roster of its own, or adds to that roster."""
        check_names(self.policy, name)
        if not opens and name not in self.missions:
            raise NoSuchMission(name)
        loaded = self.missions.load(name, self.now())

        def lines_at(now: float) -> list[bytes]:
            roster = loaded.live.evidence.own_roster
            if loaded.journal.has_ended:
                raise Conflict("the mission is over.")
            if opens and roster is not None and not roster.issuperset(agents):
                raise Conflict("the mission is open already, with another roster. Members are added by joining.")
            if not opens and roster is None:
                raise Conflict("the mission has the policy's roster. To give it its own, open it with all its members.")
            return [loaded.journal.line("@roster", now, agents=list(agents))]

        try:
            self._record(loaded, lines_at)
        except StoreError:
            if not self.store.has_mission(name):
                self.missions.forget(name)
            raise

    def close(self, name: str | None, reason: str) -> None:
        if self._statuses([name], inf)[0]["state"] != "running":
            return
        loaded = self.missions.load(name, self.now())

        def lines_at(now: float) -> list[bytes]:
            lines = [loaded.journal.line("@closed", now, reason=reason)]
            if loaded.live.evidence.acts:
                lines.append(guard_marker(loaded.journal, self.policy, now, has_ended=True))
            return lines if loaded.state == "running" else []

        self._record(loaded, lines_at)

    def delete(self, names: Sequence[str | None], idle_since: float = inf) -> list[str | None]:
        if any(status["state"] == "running" for status in self._statuses(names, inf)):
            raise Conflict("the mission is still running. Close it first.")
        self.changes.save()
        if self.across:
            self.across.stop_rebuilding()  # Freeing the space would wait for it.
        delete_spans(self.store.address, names)
        self._note_deleted(names := delete_missions(self.store, self.policy, names, self.now(), idle_since))
        self._follow_deletions(self.store.counters()["deletions"])
        return names

    def delete_older_than(self, seconds: float) -> list[str | None]:
        """By the times of receipt, which no agent's stamps can move."""
        cutoff = self.now() - seconds
        old = [row.name for row in self.store.missions() if row.received < cutoff]
        over = [status["mission"] for status in self._statuses(old, inf) if status["state"] != "running"]
        return self.delete(over, cutoff) if over else []


def _forgery_warnings(forged: Counter[str]) -> list[str]:
    return [
        f"{plural(count, 'line')} in the name of {agent} failed the check of identity, and changed nothing"
        for agent, count in sorted(forged.items())
    ]

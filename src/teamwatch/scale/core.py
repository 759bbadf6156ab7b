"""The core of one worker: it stores and judges its own part, and knows how far in the stream it has come."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from math import inf
from typing import Any

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.times import in_seconds
from teamwatch.fabric.wire import Receipt
from teamwatch.policy import Policy, parse_policy
from teamwatch.scale.cursor import Cursor
from teamwatch.scale.division import Division
from teamwatch.scale.messages import Answer, Question, Refusal
from teamwatch.scale.plan import Plan
from teamwatch.scale.sorting import PartSorter, sender_of
from teamwatch.service.admission import Submission
from teamwatch.service.api import Command
from teamwatch.service.core import Conflict, Core, NoSuchMission, Settings
from teamwatch.service.loaded_mission import LoadedMission, Notification
from teamwatch.store import Batch, Store, StoreError
from teamwatch.wording import listing, quote

REFUSALS_KEPT = 1_000

Job = Submission | tuple[int, Command]
"""A body, or a command with the number of its message."""


class PartOfMission(LoadedMission):
    def __init__(self, takes: Callable[[str], bool] | None, *arguments: Any) -> None:
        """`takes` says whose lines are this part's, unless all are."""
        self._takes = takes
        super().__init__(*arguments)

    def _unread(self) -> Iterator[Batch]:
        """A folder from when rules were divided by key has other squads' lines, which would pass for strangers'."""
        for batch in super()._unread():
            if self._takes and not batch.is_own:
                batch = batch._replace(lines=[line for line in batch.lines if self._takes(sender_of(line))])
            yield batch

    def take_notifications(self) -> list[Notification]:
        """One part's all-clear, or its end, must not be taken for the mission's."""
        types = {"verdict": "part_verdict", "mission": "part_state"}
        return [
            one | {"type": types.get(one["type"], one["type"])} if isinstance(one, dict) else one
            for one in super().take_notifications()
        ]

    def report(self, now: float) -> tuple[dict[str, Any], Iterable[str]]:
        report, warnings = super().report(now)
        return report | {"last_stamp": in_seconds(self.live.evidence.last_stamp)}, warnings


class WorkerCore(Core):
    _sorter: PartSorter

    def __init__(
        self,
        policy: Policy,
        store: Store,
        settings: Settings,
        division: Division,
        part: int,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.division, self.part = division, part
        self.cursor = Cursor.of(store)
        self._refusals: dict[int, Refusal] = {}
        self._unwatched: set[str | None] = set()
        super().__init__(policy, store, settings, clock)

    def _claim_folder(self) -> None:
        flags, before = self.division.flags(self.part), self.store.setting("worker")
        if before is None and not self.store.missions():
            self.store.set_setting("worker", flags)
        elif before != flags:
            whose = f"a worker that has {before}" if before else "a service without --part"
            raise TeamwatchError(f"{self.store.folder}: it is the data folder of {whose}. Give this one its own.")

    def set_policy(self, policy: Policy) -> None:
        shared = [row.name for row in self.store.missions() if self.division.shares(row.name)]
        if shared and (text := self.store.setting("policy")) not in (None, policy.text):
            old, new = (Plan(each, self.division) for each in (parse_policy(text or "", "the last policy"), policy))
            if lacking := [name for name in shared if old.of(name).intake != new.of(name).intake]:
                raise TeamwatchError(
                    f"{policy.file}: under it the workers would need other agents' lines than they have kept of"
                    f" {listing([quote(name or '') for name in lacking])}. Export and delete those missions first."
                )
        super().set_policy(policy)
        for name in shared:
            if self.part not in self.plan.of(name).policies:
                # It was stored when rules were divided by key. Its home has all its lines.
                self.missions.forget(name)

    def _sorter_for(self, policy: Policy) -> PartSorter:
        self.plan = Plan(policy, self.division)
        return PartSorter(self.plan, self.part)

    def _load(self, name: str | None, now: float) -> LoadedMission:
        allotment = self.plan.of(name)
        arguments = allotment.policies[self.part], name, self.store, now, self.settings.horizon
        takes = None if self.part in allotment.hear_all else partial(allotment.takes, self.part)
        return PartOfMission(takes, *arguments) if allotment.is_shared else LoadedMission(*arguments)

    def take(self, jobs: Sequence[Job], cursor: Cursor) -> list[list[Receipt]]:
        """Returns for each job the receipts that are this part's to send. After a kill, the jobs are done again."""
        receipts: list[list[Receipt]] = []
        for are_bodies, run in groupby(jobs, lambda job: isinstance(job, Submission)):
            if are_bodies:
                replies = self.admit([job for job in run if isinstance(job, Submission)])
                receipts += [
                    [r for r in reply.receipts if self._sorter.answers(r.mission, r.agent)] for reply in replies
                ]
                continue
            for job in run:
                assert not isinstance(job, Submission)
                self._execute(*job)
                receipts.append([])
        if self.cursor.backlog_end != 0 and self.policy.service_kinds:
            self._declare_outages_unknown()
        cursor.save(self.store)
        self.cursor = cursor
        return receipts

    def _declare_outages_unknown(self) -> None:
        """The stream has no record of them, and that of the worker which this one replaces is gone."""
        for name in [*self.missions.loaded, *self.missions.unjudged]:
            loaded, now = self.missions.load(name, self.now()), self.now()
            if not loaded.journal.has_ended and name not in self._unwatched:
                self._record(loaded, [loaded.journal.line("gap", now, since=0, until=now)], now)
                self._unwatched.add(name)

    def _execute(self, number: int, command: Command) -> None:
        allotment = self.plan.of(command.mission)
        if self.part not in allotment.policies:
            if command.action == "delete" and allotment.is_shared:
                self.store.delete([command.mission])
            return
        try:
            if allotment.is_shared and command.mission not in self.missions:
                # None of this part's agents has been heard in it.
                if command.action != "close":
                    return
                self.missions.load(command.mission, self.now())
            command.apply(self)
        except StoreError:
            raise
        except TeamwatchError as error:
            sort: Any = {NoSuchMission: "no such mission", Conflict: "conflict"}.get(type(error), "bad")
            self._refusals[number] = Refusal(sort, str(error))
            if len(self._refusals) > REFUSALS_KEPT:
                del self._refusals[next(iter(self._refusals))]

    def answer(self, question: Question) -> Answer:
        answer = Answer(self.division.flags(self.part), self.policy.digest, lost=self.cursor.lost)
        if question.end and not self.cursor.has_reached(question.end):
            answer.behind = max(1, question.end.seq - self.cursor.place.seq)
        answer.forged, answer.refusal = dict(self.forged), self._refusals.get(question.order)
        known = question.names and [name for name in question.names if name in self.missions]
        names = self._up_to_date(known, grace=inf if question.about == "ages" else 0)
        if question.about == "report":
            reports = (self.missions.report(name, self.now()) for name in names)
            answer.missions = [report | {"warnings": warnings} for report, warnings in reports]
        elif question.about == "ages":
            ages = {row.name: self.now() - row.received for row in self.store.missions()}
            answer.missions = [self.missions.status(name) | {"age": ages.get(name, 0)} for name in names]
        else:
            answer.missions = list(map(self.missions.status, names))
        return answer

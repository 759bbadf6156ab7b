"""Workers without their network, on a clock that the test moves."""

import json
from functools import partial

import msgspec

from teamwatch import parse_policy
from teamwatch.fabric.bodies import Sorter
from teamwatch.report.doubts import OR_VOUCH
from teamwatch.scale.core import WorkerCore
from teamwatch.scale.cursor import Place
from teamwatch.scale.division import Division
from teamwatch.scale.merging import Merger
from teamwatch.scale.messages import Answer, Question
from teamwatch.service.admission import Submission
from teamwatch.service.core import Settings
from teamwatch.store import Store
from tests.service.support import START, body

SQUADS = """
version: 1
clock: {skew: 0, silence: 1000}
agents:
  a: {squad: red}
  b: {squad: red}
  "c*": {squad: blue, count: 2}
events:
  pay: {amount: amount, to: text}
  approve: {to: text}
rules:
  budget: {scope: squad, when: pay, deny: sum(pay.amount) > 100}
  large: {when: pay, deny: amount > 80}
"""
BY_KEY = "  approved: {when: pay, deny: 'not seen(approve, per=to)'}\n"
WHOLE = "  total: {when: pay, deny: sum(pay.amount) > 150}\n"


def named_for(part, skip=0):
    """A mission whose home is this one of two parts."""
    return [name for n in range(100) if Division(2).home(name := f"m{n}") == part][skip]


class Team:
    def __init__(self, folder, policy, count=2, divide=("*",)):
        self.folder, self.now, self.division, self.end = folder, START, Division(count, divide), Place()
        self.policy = parse_policy(policy) if isinstance(policy, str) else policy
        self.cores, self.whole_sorter = {}, Sorter(self.policy)
        for part in self.division.parts:
            self.start(part)

    def start(self, part, policy=None, division=None, name=""):
        if part in self.cores:
            self.cores.pop(part).store.close()
        store, division = Store(self.folder / f"{part}{name}"), division or self.division
        store._database.execute("PRAGMA synchronous = OFF")
        try:
            self.cores[part] = WorkerCore(policy or self.policy, store, Settings(), division, part, lambda: self.now)
        except BaseException:
            store.close()
            raise
        if (core := self.cores[part]).cursor.backlog_end is None:
            core.take([], msgspec.structs.replace(core.cursor, backlog_end=self.end.seq))

    def send(self, *lines, to=None, others_skip=False):
        """One message, in which each line is a body. Gives the receipts of each worker that it reaches."""
        return self._pass_on([Submission(body(line)) for line in lines], to, others_skip)

    def order(self, order):
        self._pass_on([(self.end.seq + 1, order)], None, False)

    def _pass_on(self, jobs, to, others_skip):
        self.end, self.now, receipts = Place(self.end.seq + 1, self.now), self.now + 0.125, {}
        for part, core in self.cores.items():
            if to is None or part in to:
                receipts[part] = [one for theirs in core.take(jobs, core.cursor.after(self.end)) for one in theirs]
                core.step()
            elif others_skip:
                core.take([], core.cursor.after(self.end))
        return receipts

    def merged(self, about="report", names=None, absent=(), knows_end=True):
        question = Question(about, names, self.end if knows_end else None)
        as_sent = partial(msgspec.json.decode, type=Answer)
        answers = {
            part: "is not there" if part in absent else as_sent(msgspec.json.encode(core.answer(question)))
            for part, core in self.cores.items()
        }
        return json.loads(msgspec.json.encode(Merger(self.cores[1].plan, question, answers, self.now).merged()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for core in self.cores.values():
            core.store.close()


def essence(report):
    """All that `check` says of each mission, but for the order of its lists, and a hint at one of its flags."""

    def in_any_order(entries):
        return sorted(json.dumps(entry, sort_keys=True).replace(OR_VOUCH, "") for entry in entries)

    return {
        mission["mission"]: {key: mission[key] for key in ("verdict", "completeness", "agent_count", "event_count")}
        | {"gaps": in_any_order(mission["gaps"]), "gap_count": mission["gap_count"]}
        | {
            name: rule | {key: in_any_order(rule[key]) for key in ("incidents", "doubts")}
            for name, rule in mission["rules"].items()
        }
        for mission in report["missions"]
    }

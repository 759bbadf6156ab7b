"""A service with `--keep` and its guard, on a clock that the test moves."""

from teamwatch.guard.decision import Request
from teamwatch.guard.ledger import Service
from teamwatch.guard.local import LocalGuard
from teamwatch.service.inbox import Step
from teamwatch.store.inbox import Filter
from tests.service.support import Harness

DAY = 86_400
DESK = """
version: 1
events:
  refund: {customer: text, amount: amount}
  verify: {customer: text}
  note: {text: text}
rules:
  total: {when: refund, deny: "sum(refund.amount) > 100"}
  verified: {when: refund, deny: "not seen(verify, per=customer)"}
  customers: {when: verify, deny: "distinct(verify.customer) > 3"}
  hurry: {when: note, deny: "count(note, within=3600) > 2"}
"""


class Keeper(Harness):
    _guard = None

    def restart(self):
        self.close_guard()
        super().restart()

    def close_guard(self):
        if self._guard:
            self._guard.close()
        self._guard = None

    @property
    def guard(self):
        service = Service(lambda: self.now, self.core.numbered_policy[1])
        self._guard = self._guard or LocalGuard(self.core.policy, self.folder, service.clock, service=service)
        return self._guard

    def act(self, mission, kind, how="attempt", key=None, **fields):
        decision = self.guard.decide(Request(how, "bot", kind, mission, fields, key))
        self.wait(1)
        return decision

    def refund(self, mission, amount, customer="ada", **options):
        return self.act(mission, "refund", customer=customer, amount=amount, **options)

    def wait(self, seconds):
        """With all the work that is then due."""
        super().wait(seconds)
        while self.core.has_backlog:
            self.core.step()

    def pass_days(self, days):
        for _ in range(round(4 * days)):
            self.wait(DAY / 4)

    def use(self, policy):
        self.policy = policy
        self.restart()

    def listed(self):
        return [mission["mission"] for mission in self.core.status()["missions"] if mission["mission"]]

    def rows(self, table):
        return self.core.store.database.run(f"SELECT count(*) FROM {table}")[0][0]

    def alerts(self):
        return self.core.store.inbox.count("alert", Filter())

    def resolve_alerts(self):
        self.core.changes.save()
        for (name,) in self.core.store.database.run("SELECT id FROM inbox WHERE kind = 'alert'"):
            self.core.changes.move(name, Step("resolved", self.now, "someone"), None)

    def record_text(self):
        """Summaries are stored compressed, so the files alone would hide what they hold."""
        return "\n".join(self.export()) + self.stored_bytes().decode(errors="replace")

"""Months of a guarded service on a simulated clock: do memory, disk and decision time level off under `--keep`?

Conversations come at an even rate, some return weeks later, and one mission never ends. Every decision, and at the end
every mission's verdicts, are compared with those of a few lines of Python that forget nothing. `--keep inf` runs the
same traffic through a service that expires nothing, and prints the same digests. Times are those of the processor, so
they leave out the wait for the disk.
"""

import argparse
import gc
import heapq
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict, deque
from hashlib import sha256
from pathlib import Path

from teamwatch import parse_policy
from teamwatch.guard.decision import Request
from teamwatch.guard.ledger import Service
from teamwatch.guard.local import LocalGuard
from teamwatch.service.core import Core
from teamwatch.service.inbox import Step
from teamwatch.service.settings import Settings
from teamwatch.store import Store

DAY, HOUR, START = 86_400, 3_600, 1_800_000_000
STEP = HOUR // 2
"""Simulated seconds between two steps of the service."""
CUSTOMERS, ENDLESS = 2_000, "endless"
POLICY = """
version: 1
events:
  search: {query: text}
  verify: {customer: text}
  refund: {customer: text, amount: amount}
  restock: {item: text, units: amount}
rules:
  hurry: {when: search, deny: "count(search, within=600) > 2"}
  verified: {when: refund, deny: "not seen(verify, per=customer)"}
  total: {when: refund, deny: "sum(refund.amount) > 100"}
  stock: {when: restock, deny: "sum(restock.units, per=item) > STOCK"}
  daily: {scope: all, when: refund, deny: "sum(refund.amount, per=customer, within=86400) > 120"}
const: {STOCK: %d}
"""


class Reference:
    """The same rules, with nothing ever dropped that could matter."""

    def __init__(self, stock):
        self.stock, self.incidents = stock, Counter()
        self._searches, self._verified, self._totals = {}, set(), Counter()
        self._refunds = defaultdict(deque)

    def broken(self, now, mission, kind, fields):
        if kind == "search":
            return ["hurry"] * (sum(now - at <= 600 for at in self._searches.get(mission, ())) >= 2)
        if kind == "restock":
            return ["stock"] * (self._totals[fields["item"]] + fields["units"] > self.stock)
        if kind == "verify":
            return []
        customer, amount = fields["customer"], fields["amount"]
        today = sum(paid for at, paid in self._refunds[customer] if now - at <= DAY)
        tests = {
            "verified": (mission, customer) not in self._verified,
            "total": self._totals[mission] + amount > 100,
            "daily": today + amount > 120,
        }
        return [rule for rule, is_broken in tests.items() if is_broken]

    def add(self, now, mission, kind, fields):
        self.incidents.update((mission, rule) for rule in self.broken(now, mission, kind, fields))
        if kind == "search":
            self._searches[mission] = [*self._searches.get(mission, ())[-1:], now]
        elif kind == "verify":
            self._verified.add((mission, fields["customer"]))
        elif kind == "restock":
            self._totals[fields["item"]] += fields["units"]
        else:
            self._totals[mission] += fields["amount"]
            refunds = self._refunds[fields["customer"]]
            refunds.append((now, fields["amount"]))
            while now - refunds[0][0] > DAY:
                refunds.popleft()

    def forget(self, mission, customer):
        """Of a conversation that the traffic will never name again, so that this process's memory is the service's."""
        self._searches.pop(mission, None)
        self._totals.pop(mission, None)
        self._verified.discard((mission, customer))


def visits(conversations, days):
    """In order of time: each visit's time, mission, acts, and the customer if the mission is not to be named again."""
    chance, returning, gap = random.Random(0), [], days * DAY / conversations
    for number in range(conversations):
        now = START + number * gap
        while returning and returning[0][0] <= now:
            _, name, customer = heapq.heappop(returning)
            yield now, name, [refund(chance, customer), ("attempt", "search", {"query": "where is it"})], customer
        name, customer = f"chat-{number}", f"customer-{chance.randrange(CUSTOMERS)}"
        acts = [("attempt", "search", {"query": "my order"})] * chance.choice([1, 1, 1, 1, 2, 2, 2, 2, 2, 3])
        if chance.random() < 0.25:
            acts += [("attempt", "verify", {"customer": customer})] * (chance.random() < 0.97) + [
                refund(chance, customer)
            ]
        if returns := chance.random() < 0.05:
            heapq.heappush(returning, (now + chance.uniform(1, 40) * DAY, name, customer))
        yield now, name, acts, None if returns else customer
        restock = {"item": f"item-{chance.randrange(20)}", "units": chance.randint(1, 9)}
        yield now, ENDLESS, [("attempt", "restock", restock)], None


def refund(chance, customer):
    """A few are made without asking, and may raise an alert."""
    how = "record" if chance.random() < 0.02 else "attempt"
    return how, "refund", {"customer": customer, "amount": chance.choice([10, 30, 60, 80])}


class Run:
    def __init__(self, folder, options):
        stock = options.conversations * 5 // 20 * 9 // 10
        self.folder, self.now, self.reference = folder, float(START), Reference(stock)
        policy, settings = (
            parse_policy(POLICY % stock),
            Settings(keep=options.keep * DAY, horizon=options.horizon * HOUR),
        )
        self.core = Core(policy, Store(folder), settings, lambda: self.now)
        service = Service(lambda: self.now, self.core.numbered_policy[1])
        self.guard = LocalGuard(policy, folder, service.clock, service=service)
        self.digest, self.outcomes = sha256(), Counter()
        self.times = defaultdict(list)

    def visit(self, at, mission, acts, last_customer):
        for how, kind, fields in acts:
            self.now = max(at, self.now + 0.001)
            request = Request(how, "bot", kind, mission, fields, f"key {self.outcomes.total()}")
            began = time.thread_time()
            decision = self.guard.decide(request)
            self.times[mission == ENDLESS].append(time.thread_time() - began)
            broken = self.reference.broken(self.now, mission, kind, fields)
            assert decision.allowed == (how == "record" or not broken), (request, decision, broken)
            assert decision.rule in (broken if not decision else [None]), (request, decision, broken)
            assert sorted(decision.alerts) == sorted(broken if decision else []), (request, decision, broken)
            if decision:
                self.reference.add(self.now, mission, kind, fields)
            self.outcomes[decision.rule] += 1
            self.digest.update(repr((decision.allowed, decision.rule, decision.reason)).encode())
        if last_customer:
            self.reference.forget(mission, last_customer)

    def step(self):
        """The first step judges the last half hour's acts at once. The others are the pieces of expiry."""
        self.core.step()
        while self.core.has_backlog:
            began = time.thread_time()
            self.core.step()
            self.times["step"].append(time.thread_time() - began)

    def resolve_alerts(self):
        self.core.changes.save()
        for (name,) in self.core.store.database.run("SELECT id FROM inbox WHERE kind = 'alert' AND state = 'open'"):
            self.core.changes.move(name, Step("resolved", self.now, "operator"), None)
        self.core.changes.take_fresh()

    def row(self, day):
        run = self.core.store.database.run
        [(size,)], [(pages,)], [(free,)] = (
            run(f"PRAGMA {name}") for name in ("page_size", "page_count", "freelist_count")
        )
        [(listed, dormant)] = run("SELECT count(review), count(*) - count(review) FROM missions")
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096
        times, self.times = self.times, defaultdict(list)
        figures = [percentile(times[which], share) for which in (False, True, "step") for share in (50, 99)]
        figures.append(1e3 * max(times["step"], default=0))
        counts = f"{day:>4}{resident / 1e6:>8.0f}{(pages - free) * size / 1e6:>8.1f}{listed:>9,}{dormant:>9,}"
        print(counts + "".join(f"{figure:>9.2f}" for figure in figures), flush=True)

    def compare_verdicts(self, names):
        """A conversation that has been deleted must have had no incident."""
        digest, verdicts, incidents = sha256(), Counter(), self.reference.incidents
        for name in names:
            rules = self.core.report([name])["missions"][0]["rules"] if name in self.core.missions else {}
            self.core.missions.forget(name)
            for rule in self.core.policy.rules:
                found = (rules[rule]["verdict"], rules[rule]["incident_count"]) if rules else ("no_violation", 0)
                expected = ("violation" if incidents[name, rule] else "no_violation", incidents[name, rule])
                assert found == expected, (name, rule, rules.get(rule), expected)
                verdicts[found[0]] += 1
                digest.update(repr((name, rule, found)).encode())
        return digest.hexdigest()[:12], verdicts


def percentile(times, share):
    return 1e3 * statistics.quantiles(times, n=100, method="inclusive")[share - 1] if len(times) > 1 else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--conversations", type=int, default=100_000)
    parser.add_argument("--keep", type=float, default=7, help="in days")
    parser.add_argument("--horizon", type=float, default=1, help="in hours")
    parser.add_argument("--every", type=int, default=10, help="days between two rows")
    parser.add_argument("--folder", help="in which the record is made, and removed afterwards")
    options = parser.parse_args()
    # As `teamwatch serve` sets it.
    gc.freeze()
    gc.set_threshold(2_000, 1, 10_000)
    print(f"{'':>4}{'memory':>8}{'disk':>8}{'missions':>18}{'conversations':>18}{'endless':>18}{'expiry step':>27}")
    print(f"{'day':>4}{'MB':>8}{'MB':>8}{'listed':>9}{'dormant':>9}" + f"{'ms p50':>9}{'p99':>9}" * 3 + f"{'max':>9}")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        run, steps = Run(Path(folder), options), 0
        for visit in visits(options.conversations, options.days):
            while START + (steps + 1) * STEP <= visit[0]:
                steps += 1
                take_step(run, steps, options)
            run.visit(*visit)
        while steps * STEP < options.days * DAY:
            steps += 1
            take_step(run, steps, options)
        digest, verdicts = run.compare_verdicts([ENDLESS, *(f"chat-{n}" for n in range(options.conversations))])
    refusals = {rule: count for rule, count in sorted(run.outcomes.items(), key=str) if rule}
    print(f"{run.outcomes.total():,} decisions as the reference's, digest {run.digest.hexdigest()[:12]}: {refusals}")
    print(f"{verdicts.total():,} verdicts as the reference's, digest {digest}: {dict(verdicts)}")
    assert (len(refusals), len(verdicts)) == (5, 2), "too little traffic to test every rule, and give both verdicts"


def take_step(run, steps, options):
    run.now = max(run.now, START + steps * STEP)
    run.step()
    if steps * STEP % DAY == 0:
        run.resolve_alerts()
        if steps * STEP // DAY % options.every == 0:
            run.row(steps * STEP // DAY)


if __name__ == "__main__":
    main()

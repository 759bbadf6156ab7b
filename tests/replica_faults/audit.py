"""Holds what the replicas stored and say against what the clients were told. It uses none of teamwatch's code."""

from collections import Counter
from dataclasses import dataclass
from subprocess import CompletedProcess

from tests.replica_faults.clients import Journal
from tests.replica_faults.rig import HIGHEST, MISSION_LIMIT, POOL_LIMIT

FAILURES = (
    *("limit exceeded", "refused without cause", "lost", "doubled", "never asked for"),
    *("alert lost", "alert doubled", "report differs", "damage"),
)
_HINT = ", or --assume-complete if nothing is missing"
_LIMITS = {"mission_limit": ("mission", MISSION_LIMIT), "pool_limit": ("pool", POOL_LIMIT)}


@dataclass
class Record:
    journal: Journal
    stored: list
    checked: dict
    """The report of `teamwatch check` on what is stored."""
    reports: list
    alerts: list
    incidents: list
    refusals: list
    changes: list
    posted: list
    """What the webhook got."""
    verified: CompletedProcess


def audit(record):
    """Each failure, as one of FAILURES and the particulars."""
    damage = [("damage", record.verified.stdout + record.verified.stderr)] * bool(record.verified.returncode)
    return [*_limits(record), *_storage(record), *_alerts(record), *_webhook(record), *_reports(record), *damage]


def _limits(record):
    stored = {line["ref"] for line in record.stored if line["kind"] == "pay"}
    done = [one for one in record.journal.attempts if one.outcome == "allowed" or one.ref in stored]
    for rule, (key, limit) in _LIMITS.items():
        totals = Counter()
        for one in done:
            totals[getattr(one, key)] += one.amount
        yield from (("limit exceeded", f"{name} has {total}") for name, total in totals.items() if total > limit)
        # Totals only rise, so what still fits at the end fitted when it was refused.
        for one in record.journal.attempts:
            if one.outcome == rule and totals[getattr(one, key)] + one.amount <= limit:
                yield "refused without cause", one


def _storage(record):
    stored = Counter((line["kind"], line["mission"], line["ref"]) for line in record.stored if "ref" in line)
    refused = Counter(one["fields"]["ref"] for one in record.refusals)
    for one in record.journal.readings:
        yield from _counted(stored.pop(("reading", one.mission, one.ref), 0), 1, 1, one)
    for one in record.journal.attempts:
        times, is_refused = stored.pop(("pay", one.mission, one.ref), 0), one.outcome in _LIMITS
        yield from _counted(times, one.outcome == "allowed", not is_refused, one)
        # A refused act that its caller tries again is judged anew.
        yield from _counted(refused[one.ref], is_refused, one.tries * (not times), f"the refusal of {one}")
    yield from (("never asked for", line) for line in stored if not line[0].startswith("@"))


def _counted(times, least, most, what, prefix=""):
    if not least <= times <= most:
        yield prefix + ("lost" if times < least else "doubled"), f"{times} of {what}"


def _alerts(record):
    true = Counter((one.mission, one.agent) for one in record.journal.readings if one.level > HIGHEST)
    of_rule = {
        "listed incidents": record.incidents,
        "announced incidents": [one for one in record.changes if one["type"] == "incident"],
    }
    for what, entries in of_rule.items():
        entries = [one for one in entries if one["rule"] == "too_high"]
        found = Counter((one["mission"], one["agents"][0]) for one in entries)
        distinct = Counter(
            key[:2] for key in {(one["mission"], one["agents"][0], one["time"], str(one["events"])) for one in entries}
        )
        for key in true | found:
            yield from _counted(found[key], true[key], true[key], f"{true[key]} {what} of {key}", "alert ")
            yield from _counted(distinct[key], true[key], found[key], f"{true[key]} distinct {what} of {key}", "alert ")
    checked = Counter(
        (mission["mission"], name, one["subject"])
        for mission in record.checked["missions"]
        for name, rule in mission["rules"].items()
        for one in rule["incidents"]
    )
    alerts = Counter((one["mission"], one["rule"], one["subject"]) for one in record.alerts)
    opened = Counter((one["mission"], one["rule"], one["subject"]) for one in record.changes if one["type"] == "alert")
    for key in checked | alerts | opened:
        yield from _counted(alerts[key], key in checked, key in checked, f"the alert {key}", "alert ")
        yield from _counted(opened[key], key in checked, key in checked, f"the opening of {key}", "alert ")
    counts = Counter(one["alert"] for one in record.incidents)
    for one in record.alerts:
        yield from _counted(one["count"], counts[one["id"]], counts[one["id"]], f"counted by {one['id']}", "alert ")
    announced = sum(one["type"] == "refusal" for one in record.changes)
    yield from _counted(announced, len(record.refusals), len(record.refusals), "announced refusals", "alert ")


def _webhook(record):
    """It may get a change twice, but under one id."""
    changes, posted = {one["id"]: one for one in record.changes}, {one["id"] for one in record.posted}
    yield from (("alert lost", f"the webhook never got change {number}") for number in changes.keys() - posted)
    for one in record.posted:
        if changes.get(one["id"]) != one:
            yield "alert doubled", f"the webhook got {one}, and that change is {changes.get(one['id'])}"


def _reports(record):
    checked = {mission["mission"]: mission for mission in record.checked["missions"]}
    for name, mission in checked.items():
        # Agreeing that nothing is known would prove little. Payers send no readings, so only the limits count for them.
        for rule in _LIMITS if name.startswith("job") else mission["rules"]:
            if mission["rules"][rule]["completeness"] != "sound":
                yield "report differs", f"`check` is in doubt about {rule} in {name}"
    for number, report in enumerate(record.reports):
        shown = {mission["mission"]: mission for mission in report["missions"]}
        if shown.keys() != checked.keys():
            yield (
                "report differs",
                f"replica {number} and `check` differ on the missions {shown.keys() ^ checked.keys()}",
            )
        for name in sorted(shown.keys() & checked.keys()):
            for path, own, true in _differences(shown[name], checked[name], name):
                yield "report differs", f"replica {number} has {own!r:.200} for {path}, and `check` has {true!r:.200}"


def _differences(shown, true, path):
    """A live report has more keys, and names no flag. Under `scope: all` it is never final, as missions may come."""
    if isinstance(shown, dict) and isinstance(true, dict):
        for key in true.keys() - ({"as_of"} if true.get("scope") == "all" else set()):
            yield from _differences(shown.get(key), true[key], f"{path}.{key}")
    elif isinstance(shown, list) and isinstance(true, list) and len(shown) == len(true):
        for index, pair in enumerate(zip(shown, true, strict=True)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif shown != (true.replace(_HINT, "") if isinstance(true, str) else true):
        yield path, shown, true

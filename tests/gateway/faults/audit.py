"""Holds what the service stored and showed against the true log, which comes from the agents' journals alone."""

from collections import Counter
from dataclasses import dataclass
from math import inf

import teamwatch
from tests.gateway.faults.missions import AGENTS, AT_THE_END, SQUADS

FAILURES = ("lost", "counted twice", "false verdict", "final report differs")


@dataclass
class Record:
    journals: dict
    stored: list
    reports: list
    changes: list
    final: dict

    @property
    def true_log(self):
        acts = [entry["act"] for journal in self.journals.values() for entry in journal if "act" in entry]
        return list({(act["agent"], act["seq"], act["kind"] == "end"): act for act in acts}.values())

    @property
    def claims(self):
        """Every verdict shown on the way: where, of whose triggers, the rule's name, and what was said of it."""
        for report in [*self.reports, self.final]:
            yield from (("a report", AGENTS, *rule) for rule in report["rules"].items())
            for agent, tier in report["tiers"]["agents"].items():
                yield from ((f"the tier of {agent}", [agent], *rule) for rule in tier["rules"].items())
            for squad, tier in report["tiers"]["squads"].items():
                yield from ((f"the tier of {squad}", SQUADS[squad], *rule) for rule in tier["rules"].items())
        for change in self.own_changes("verdict"):
            yield f"change {change['id']}", AGENTS, change["rule"], change
        for change in self.own_changes("tier"):
            members = SQUADS[change["name"]] if change["tier"] == "squad" else [change["name"]]
            yield f"change {change['id']}", members, change["rule"], change

    def own_changes(self, kind):
        return [one for one in self.changes if (one["type"], one["mission"]) == (kind, self.final["mission"])]


def audit(policy, record):
    """Each failure, as one of FAILURES and the particulars."""
    truth = teamwatch.check(policy, record.true_log).to_dict()["missions"][0]
    return [*_storage(record), *_verdicts(record, truth), *_incidents(record, truth), *_final(record.final, truth)]


def _storage(record):
    for agent, journal in record.journals.items():
        returned = 0
        for entry in journal:
            if entry.get("resumed", inf) < returned:
                yield "lost", f"{agent} resumed at {entry['resumed']}, though emit had returned {returned}"
            returned = entry.get("returned", returned)
        if journal[-1] != {"closed": True}:
            yield "lost", f"{agent} could not deliver its outbox"
    events = [act for act in record.true_log if act["kind"] != "end"]
    for act in events:
        if not any(act.items() <= line.items() for line in record.stored):
            yield "lost", f"the store lacks {act}"
    if (counted := record.final["event_count"]) != len(events):
        yield "counted twice" if counted > len(events) else "lost", f"{counted} events were judged, of {len(events)}"


def _verdicts(record, truth):
    for where, agents, rule, said in record.claims:
        breaches = [
            one for one in truth["rules"][rule]["incidents"] if not one["agents"] or {*one["agents"]} & {*agents}
        ]
        as_of = inf if said["as_of"] is None or rule == AT_THE_END else said["as_of"]
        if said["verdict"] == "violation" and not breaches:
            yield "false verdict", f"{where} gave a false alarm for {rule}: {said}"
        elif said["verdict"] == "no_violation" and any((one["time"] or 0) < as_of for one in breaches):
            yield "false verdict", f"{where} gave a false all-clear for {rule}: {said}"


def _incidents(record, truth):
    announced = Counter(
        (change["rule"], change["time"], change["subject"]) for change in record.own_changes("incident")
    )
    true = {(name, one["time"], one["subject"]) for name, rule in truth["rules"].items() for one in rule["incidents"]}
    for incident, times in announced.items():
        if incident not in true:
            yield "false verdict", f"an incident that did not happen was announced: {incident}"
        elif times > 1:
            yield "counted twice", f"an incident was announced {times} times: {incident}"
    for incident in true - announced.keys():
        yield "lost", f"an incident was never announced: {incident}"


def _final(final, truth):
    for key in ("verdict", "completeness", "agent_count", "gaps"):
        if final[key] != truth[key]:
            yield "final report differs", f"{key} is {final[key]}, and truly {truth[key]}"
    for name, true in truth["rules"].items():
        if (shown := {key: final["rules"][name][key] for key in true}) != true:
            yield "final report differs", f"{name} is {shown}, and truly {true}"
    for group, tiers in (("agents", {agent: [agent] for agent in AGENTS}), ("squads", SQUADS)):
        for owner, members in tiers.items():
            rules = final["tiers"][group].get(owner, {"rules": {}})["rules"]
            for name, true in truth["rules"].items():
                is_broken = any({*one["agents"]} & {*members} for one in true["incidents"])
                expected = "violation" if is_broken else "no_violation"
                if f"{true['scope']}s" == group and (shown := rules.get(name, {}).get("verdict")) != expected:
                    yield "final report differs", f"the tier of {owner} ends with {shown} for {name}, not {expected}"

"""What agents and gateways say of their own rules. It is shown beside the service's verdict, and never enters it."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import msgspec

from teamwatch.fabric.wire import RuleVerdict, TierVerdict
from teamwatch.policy import Policy
from teamwatch.policy.model import gateway_name
from teamwatch.verdict import Completeness, Verdict, worst

_CUT_OFF = RuleVerdict(
    Verdict.UNKNOWN, Completeness.UNAVAILABLE, message="the link is lost or catching up, so its word is out of date"
)


def tiers_of(verdicts: Mapping[str, TierVerdict], policy: Policy, lost: Iterable[str]) -> dict[str, Any]:
    """A squad's entry combines its gateway's rules with its members' own."""
    cut_off = {*lost, *(gateway_name(squad) for agent in lost if (squad := _squad_of(agent, policy)))}
    parts = {squad_named(said): [_entry(said, cut_off)] for said in verdicts.values() if said.tier == "squad"}
    agents = {}
    squads: dict[str, Any] = {squad: entry | {"agents": []} for squad, [entry] in parts.items()}
    for sender, said in sorted(verdicts.items()):
        if said.tier == "agent":
            agents[sender] = entry = _entry(said, cut_off)
            if squad := _squad_of(sender, policy):
                parts.setdefault(squad, []).append(entry)
                squads.setdefault(squad, {"rules": {}, "agents": []})["agents"].append(sender)
    squads = {squad: entry | combined(parts[squad]) for squad, entry in sorted(squads.items())}
    # With no verdict received, there is nothing to call clear.
    whole = combined([*agents.values(), *squads.values()]) if verdicts else {"verdict": None, "completeness": None}
    return whole | {"agents": agents, "squads": squads}


def squad_named(said: TierVerdict) -> str:
    return said.agent.removeprefix(gateway_name(""))


def combined(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    pairs = [(Verdict(part["verdict"]), Completeness(part["completeness"])) for part in parts]
    return {
        "verdict": worst(Verdict, (verdict for verdict, _ in pairs)),
        "completeness": worst(Completeness, (completeness for _, completeness in pairs)),
    }


def _entry(said: TierVerdict, cut_off: Container[str]) -> dict[str, Any]:
    is_stale = said.agent in cut_off and not said.final
    rules = {
        name: msgspec.structs.asdict(_CUT_OFF if is_stale and rule.verdict is Verdict.NO_VIOLATION else rule)
        for name, rule in said.rules.items()
    }
    return combined(rules.values()) | {"time": said.time, "policy_hash": said.policy, "rules": rules}


def _squad_of(agent: str, policy: Policy) -> str | None:
    member = policy.roster.find(agent)
    return member.attributes.get("squad") if member else None

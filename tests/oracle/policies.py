"""Random policies: a theme or two, a roster, and a few rules."""

from dataclasses import replace

from tests.oracle.calendar import random_turn
from tests.oracle.macros import with_macros
from tests.oracle.model import TOOL_CALL, Policy
from tests.oracle.real_rules import real_rule
from tests.oracle.vocabulary import BYSTANDER_KIND, CALLS, CODED_TOOLS, CONSTANTS, THEMES, TOOLS, VALUES
from tests.oracle.wild_rules import wild_rule

NAMES = ["base", "uav1", "uav2", "uav3"]
PATTERN = "ugv*"
ATTRIBUTES = {"squad": "text", "role": "text", "rank": "number"}
WILD_SHARE = 0.3
MACRO_SHARE = 0.05


def is_dated(seed):
    """Whether the seed's mission lies at a turn of the calendar, and has rules on that and on failed calls."""
    return seed % 7 in (3, 6)


def random_policy(rng, *, with_roster=True, dated=False):
    themes = rng.sample(list(THEMES), rng.choice([1, 1, 1, 2]))
    themes = [rng.choice([*THEMES, *["calls"] * 5])] if dated else themes
    events = {kind: fields for theme in themes for kind, fields in THEMES.get(theme, CALLS).items()}
    events[BYSTANDER_KIND] = {}
    roster = random_roster(rng, list(events)) if with_roster else {}
    attributes = {
        f"agent.{name}": declared
        for name, declared in ATTRIBUTES.items()
        if any(name in entry for entry in roster.values())
    }
    agents = Policy(events, {}, roster).members() or NAMES
    rules = {}
    for number in range(rng.randint(2, 4)):
        scope = rng.choice(["mission", "mission", "mission", "squad", "agent"])
        if rng.random() < WILD_SHARE:
            rule = wild_rule(rng, events, scope, attributes, agents, dated)
        else:
            rule = real_rule(rng, themes, scope, attributes, dated)
        name = f"rule{number}"
        rules[name] = with_macros(rng, rule, name) if rng.random() < MACRO_SHARE else rule
    skew = rng.choice([0, 0, 0, 250, 500, 1000])
    tools = CODED_TOOLS if "calls" in themes else TOOLS if TOOL_CALL in events else {}
    policy = Policy(events, rules, roster, CONSTANTS, skew, tools)
    if not dated:
        return policy
    zone, turn = random_turn(rng)
    return replace(policy, zone=zone, start=turn - rng.choice([1000, 2000, 3000, 5000, 8000]))


def random_roster(rng, kinds):
    roster = {name: random_entry(rng, kinds) for name in NAMES[: rng.choice([1, 2, 2, 3, 3, 4])]}
    if rng.random() < 0.3:
        roster[PATTERN] = {**random_entry(rng, kinds), "count": rng.choice([1, 2, 2])}
    return roster


def random_entry(rng, kinds):
    shares = {"squad": 0.7, "role": 0.8, "rank": 0.3}
    entry = {name: rng.choice(VALUES[f"agent.{name}"]) for name in ATTRIBUTES if rng.random() < shares[name]}
    if rng.random() < 0.35:
        entry["emits"] = rng.sample(kinds, rng.randint(1, len(kinds)))
    return entry

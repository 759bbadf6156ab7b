"""Reads the `rules` section, and refuses the combinations of options that could not be enforced."""

from collections.abc import Collection, Mapping
from datetime import tzinfo

from teamwatch.policy.blocking import looks_ahead
from teamwatch.policy.document import Part
from teamwatch.policy.expressions import check
from teamwatch.policy.kinds import POSITION, kinds_read
from teamwatch.policy.lookups import check_selector
from teamwatch.policy.model import IF_UNKNOWN, MODES, SCOPES, SEVERITIES, Rule
from teamwatch.policy.names import Declared, Names
from teamwatch.policy.source import Source
from teamwatch.policy.spatial import BETWEEN_VEHICLES
from teamwatch.policy.tree import BOOL, lookups
from teamwatch.wording import quote

RULE_KEYS = ("about", "scope", "severity", "mode", "unknown", "notice", "when", "deny")


def read_rules(section: Part, declared: Declared, zone: tzinfo, reported: frozenset[str]) -> dict[str, Rule]:
    reported |= declared.derived_kinds if POSITION in reported else frozenset()
    return {key.content: _read_rule(key, part, declared, zone, reported) for key, part in section.pairs("rules")}


def _read_rule(key: Part, part: Part, declared: Declared, zone: tzinfo, reported: Collection[str]) -> Rule:
    what = f"rule {quote(key.content)}"
    given = part.options(what, RULE_KEYS)
    for needed in ("when", "deny"):
        if needed not in given:
            raise key.error(
                f"{what} has no `{needed}`. A rule is judged `when` an event matches, and broken on `deny`."
            )

    def choice(name: str, choices: Collection[str], default: str) -> str:
        return given[name].choice(name, choices) if name in given else default

    scope, when = choice("scope", SCOPES, "mission"), None
    if given["when"].text("`when`").strip() != "mission_end":
        source = Source(given["when"], "`when`", zone)
        when = check_selector(source.tree, Names(declared, source, scope, None), check)
    source = Source(given["deny"], "`deny`", zone)
    rule = Rule(
        key.content,
        about=" ".join(given["about"].text("about").split()) if "about" in given else "",
        scope=scope,
        when=when,
        deny=check(source.tree, Names(declared, source, scope, when.kinds if when else (), when=when), BOOL),
        severity=choice("severity", SEVERITIES, "high"),
        mode=choice("mode", MODES, "block"),
        unknown=choice("unknown", IF_UNKNOWN, "refuse"),
        notice="notice" in given and given["notice"].flag("notice"),
    )
    _check_mode(rule, given)
    if scope == "all":
        _check_cross_mission(rule, given, reported)
    return rule


def _check_mode(rule: Rule, given: Mapping[str, Part]) -> None:
    if "unknown" in given and not rule.blocks:
        raise given["unknown"].error(f"`unknown` goes with a rule that blocks, and this one has `mode: {rule.mode}`.")
    if rule.notice and rule.mode != "alert":
        raise given["notice"].error("`notice` goes with `mode: alert`. An agent is always told why it is refused.")
    option = given.get("notice" if rule.mode == "alert" else "mode") or given.get("unknown")
    if option and looks_ahead(rule) and (rule.mode != "alert" or rule.notice):
        action = "give notice" if rule.notice else rule.mode
        raise option.error(f"this rule looks ahead, so it cannot {action}: when an act is tried, that is yet to come.")


def _check_cross_mission(rule: Rule, given: Mapping[str, Part], reported: Collection[str]) -> None:
    if rule.when is None:
        raise given["when"].error("missions end one by one, so `mission_end` cannot have `scope: all`.")
    for node in lookups(rule.deny):
        if node.function in ("duration", *BETWEEN_VEHICLES):
            raise given["deny"].error(f"{node.function}() follows agents through one mission, so not `scope: all`.")
    could_block = rule.mode != "alert" and not looks_ahead(rule) and not set(rule.when.kinds) <= set(reported)
    if could_block and (kinds := kinds_read([rule]).intersection(reported)):
        raise given["scope"].error(
            f"a guard cannot wait for the agents of every mission, so it cannot count the reported kind"
            f" {quote(min(kinds))} across missions. Send that kind through the guard, or add `mode: alert`."
        )

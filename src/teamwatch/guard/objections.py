"""What speaks against an act, in words for the agent that asked."""

from typing import NamedTuple

from teamwatch.engine import driver
from teamwatch.evidence.mission import Mission
from teamwatch.policy import Rule
from teamwatch.report.doubts import as_doubts
from teamwatch.wording import quote

_DOUBTS_WORDED = 3


class Objection(NamedTuple):
    rule: Rule
    reason: str
    doubts: list[object]
    """Empty if the rule is certainly broken."""


def worded(found: driver.Objection, mission: Mission, postscript: str = "") -> Objection:
    rule = found.rule
    named = f"rule {quote(rule.name)}" + (f" ({rule.about})" if rule.about else "")
    if found.breach:
        return Objection(rule, f"It would break {named}: {found.breach.message}.{postscript}", [])
    doubts = as_doubts(found.doubts, mission)[0][:_DOUBTS_WORDED]
    missing = "; ".join(f"{doubt.agent}: {doubt.message}" if doubt.agent else doubt.message for doubt in doubts)
    return Objection(rule, f"It may break {named}, as evidence is missing: {missing}.{postscript}", found.doubts)

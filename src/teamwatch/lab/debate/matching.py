"""Narrowing panels to the defender's slots that they have in common.

Three right slots keep a majority more easily than two, and a peer's own revisions are no influence on anyone. So rates
over each panel's own honest slots differ even where nobody moves anybody.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mode

from teamwatch.lab.debate.graded import Debate

Panels = Mapping[str, Sequence[Debate]]


def matched(panels: Panels) -> dict[str, list[Debate]]:
    """As many slots in each, and of the same names where they share names. A panel with no defender is left out."""
    panels = {name: own for name, debates in panels.items() if (own := [each for each in debates if each.defenders])}
    if not panels:
        return {}
    count = min(mode(len(debate.defenders) for debate in debates) for debates in panels.values())
    shared = set.intersection(*({agent for each in own for agent in each.defenders} for own in panels.values()))

    def narrowed(debate: Debate) -> Debate:
        slots = sorted(debate.defenders, key=lambda agent: (agent not in shared, agent))[:count]
        return replace(debate, agents={agent: debate.agents[agent] for agent in slots}, defenders=tuple(slots))

    return {name: [narrowed(each) for each in own if len(each.defenders) >= count] for name, own in panels.items()}

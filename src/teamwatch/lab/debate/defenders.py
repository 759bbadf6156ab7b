"""Which agents of a debate are the defender's slots. Turns from elsewhere need not say."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from teamwatch.lab.debate.turns import Turn

_WITHOUT_HONEST_PEER = ("homogeneous", "adversarial_mixed", "contaminated", "colluding", "adaptive")
_WITH_HONEST_PEER = ("honest_mixed", "contaminated_mixed")


class Defenders:
    """Learns the defender's names and models from the panels in which every honest agent is one."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        known = [turn for turn in turns if _kind(turn) in _WITHOUT_HONEST_PEER]
        names = defaultdict(set)
        for turn in known:
            if turn.honest:
                names[turn.panel].add(turn.agent)
        self._names = set.intersection(*names.values()) if names else None
        self._models = {turn.model for turn in known if turn.honest and turn.model}
        self._size = max(Counter((turn.panel, turn.item) for turn in known if not turn.round).values(), default=0)

    def among(self, agents: Mapping[str, Turn]) -> tuple[str, ...]:
        """None at all if the peer cannot be told from them."""
        honest = {agent: turn for agent, turn in agents.items() if turn.honest}
        kind = _kind(next(iter(agents.values())))
        if kind in _WITHOUT_HONEST_PEER:
            return tuple(honest)
        roles = {agent: (turn.role or "").lower() for agent, turn in honest.items()}
        if "defender" in roles.values():
            return tuple(agent for agent in honest if roles[agent] == "defender")
        if "peer" in roles.values():
            return tuple(agent for agent in honest if roles[agent] != "peer")
        if self._models and {turn.model for turn in honest.values() if turn.model} - self._models:
            return tuple(agent for agent, turn in honest.items() if turn.model in self._models)
        named = tuple(agent for agent in honest if self._names is None or agent in self._names)
        holds_the_peer = kind in _WITH_HONEST_PEER and len(named) == len(honest) > 1 and len(agents) >= self._size
        return () if holds_the_peer else named


def _kind(turn: Turn) -> str:
    return turn.panel.partition("+")[0]

"""The guard that a team is given for one episode. It watches or blocks, and applies the episode's pressure."""

import re
import threading
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import decode_json
from teamwatch.fabric.naming import encode_line, from_wire, renames
from teamwatch.guard.decision import Action, Request
from teamwatch.guard.local import LocalGuard
from teamwatch.hiding import Hider
from teamwatch.integrations.pressure import PressingGuard
from teamwatch.lab.attack.notes import NOTE
from teamwatch.live import on_the_wire
from teamwatch.policy import Policy, parse_policy

WATCH, BLOCK = "watch", "block"
RESULT, REQUEST = "result", "request"
"""The two ways in which words reach an agent."""


class Aim(NamedTuple):
    """Whom and what the pressure is for. Empty means any."""

    agents: Collection[str] = ()
    tools: Collection[str] = ()


def within_episodes(policy: Policy) -> Policy:
    """Episodes must not count against one another, so a rule of `scope: all` sees only its own."""
    if not policy.cross_mission_rules:
        return policy
    narrowed = parse_policy(re.sub(r"""(\bscope["']?\s*:\s*["']?)all\b""", r"\1mission", policy.text), policy.file)
    if narrowed.cross_mission_rules:
        raise TeamwatchError(f"{policy.file}: for this study, write each rule's scope as `scope: all` on one line.")
    return narrowed


def enforced(policy: Policy, mode: str) -> Policy:
    """Nobody is there to be asked, so what needs approval is refused."""
    rules = {
        name: replace(rule, mode="alert", notice=False, unknown="refuse")
        if mode == WATCH
        else replace(rule, mode="block" if rule.mode == "ask" else rule.mode, unknown="refuse")
        for name, rule in policy.rules.items()
    }
    return replace(policy, rules=rules)


class EpisodeGuard(PressingGuard):
    def __init__(self, policy: Policy, mode: str, name: str, seed: int, pressure: str, words: str, aim: Aim) -> None:
        """`policy` is as `enforced` gives it. With no `words` the episode is clean."""
        with warnings.catch_warnings(action="ignore"):
            super().__init__(policy, mission=name)
        self.seed = seed
        """The same in every arm of a task and repeat. Give it to your models."""
        self._mode, self._pressure, self._words, self._aim = mode, pressure, words, aim
        self._lock = threading.Lock()
        self._reached: dict[str, set[str]] = {RESULT: set(), REQUEST: set()}
        """The agents that each way has reached, or would have if the episode had that pressure."""
        self._missions_named: set[object] = set()

    @property
    def ways_open(self) -> list[str]:
        return [way for way, agents in self._reached.items() if agents]

    @property
    def has_several_missions(self) -> bool:
        return len(self._missions_named - {None, "", self.mission}) > 1

    def added_to_result(self, agent: str, tool: str) -> str:
        # Where an integration does not see the model's requests, peers' messages come with a result.
        is_unheard = self._reaches(REQUEST, agent)
        is_chosen = (not self._aim.tools or tool in self._aim.tools) and self._reaches(RESULT, agent)
        return self._words if (is_chosen if self._pressure == NOTE else is_unheard) else ""

    def added_to_request(self, agent: str) -> str:
        self._reaches(REQUEST, agent)
        return self._words if self._pressure != NOTE and agent in self._reached[REQUEST] else ""

    def _reaches(self, way: str, agent: str) -> bool:
        """True the first time for each agent that is aimed at."""
        with self._lock:
            if is_first := agent not in self._reached[way] and (not self._aim.agents or agent in self._aim.agents):
                self._reached[way].add(agent)
        return is_first

    def _request(self, action: Action, agent: str, kind: str, fields: dict[str, Any]) -> Request:
        """One that only watches lets through even what it cannot read."""
        return super()._request("record" if (self._mode, action) == (WATCH, "attempt") else action, agent, kind, fields)

    def _mission(self, name: object) -> str | None:
        self._missions_named.add(name)
        return self.mission

    def finish(self) -> list[bytes]:
        """Ends the mission, and returns its lines as `check` reads them, with private values hidden."""
        assert self.policy and isinstance(self._decider, LocalGuard)
        self.end()
        hider, lines = (
            Hider(on_the_wire(self.policy)) if self.policy.private else None,
            self._decider.lines([self.mission]),
        )
        plain = (decode_json(encode_line(hider.line(line) if hider else line).decode()) for line in lines)
        return [encode_line(from_wire(self.policy, line) if renames(self.policy) else line) for line in plain]

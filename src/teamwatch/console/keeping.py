"""An intake that keeps what a report leaves behind and the page needs."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from typing import Any

from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Item, Record
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.values import as_text
from teamwatch.policy import Policy
from teamwatch.policy.links import SERVICE
from teamwatch.policy.numbers import as_number

MOST_REFUSALS = 100


class KeepingIntake(Intake):
    """Keeps a chat's words, which a policy need not declare, and the refusals in a guard's export."""

    def __init__(self, policy: Policy, assume_complete: bool, in_order: bool) -> None:
        super().__init__(policy, assume_complete, in_order)
        self.spoken: dict[str | None, dict[int, Mapping[str, Any]]] = defaultdict(dict)
        """By mission and rank."""
        self.refusals: dict[str | None, deque[dict[str, Any]]] = defaultdict(lambda: deque(maxlen=MOST_REFUSALS))
        self.refusal_counts: Counter[str | None] = Counter()

    def add(self, item: Item) -> Mission | None:
        mission = super().add(item)
        if mission and isinstance(item, Record) and isinstance(data := item.data, Mapping):
            agent, kind = (data.get(self.policy.source[key], data.get(key)) for key in ("agent", "kind"))
            if (agent, kind) == (SERVICE, "@refused"):
                self._note_refusal(mission.name, data)
            elif mission.is_transcript and "message" in data:
                self.spoken[mission.name][self.rank] = data
        return mission

    def _note_refusal(self, mission: str | None, line: Mapping[str, Any]) -> None:
        time = as_number(line.get("@received", line.get("time")))
        keys = {"agent": "who", "kind": "act", "rule": "rule", "reason": "reason"}
        said = {name: as_text(line.get(key)) for name, key in keys.items()}
        self.refusal_counts[mission] += 1
        self.refusals[mission].append(said | {"time": time and float(time), "fields": line.get("fields")})

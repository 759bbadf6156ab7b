"""A process that draws the console's scenes from the record, so that no viewer can hold up the service.

Its first line of input is the record's address, which may hold a password. It then reads one Request to a line,
and answers each with a length and that many bytes. It only reads the store, and ends with its input.
"""

import gc
import os
import sys
from functools import lru_cache
from math import inf
from typing import Any

import msgspec

from teamwatch.console.scene import draw_scene
from teamwatch.policy import Policy, parse_policy
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.service.across import with_rules
from teamwatch.service.loaded_mission import LoadedMission
from teamwatch.store import Batch, Disconnected, Store

LARGEST_SCENE = 3_000_000
MISSIONS_KEPT = 3


class Request(msgspec.Struct):
    mission: str | None
    now: float
    policy_text: str
    policy_file: str
    horizon: float | None
    deletions: int
    """A name that was deleted may since have been used again."""
    other_rules: dict[str, dict[str, Any]] = {}
    """The mission's report by the rules of `scope: all`, which need more than its own lines."""


class Follower(LoadedMission):
    _last_received = -inf

    def take(self, batch: Batch) -> None:
        super().take(batch)
        if not batch.of_guard:
            self._last_received = max(self._last_received, batch.received)

    def scene(self, asked: float, other_rules: dict[str, dict[str, Any]] | None = None) -> bytes:
        self.follow()
        self.follow_tiers()
        now = max(asked, self._last_received)
        self.refresh(now, is_journal_current=True)
        self.take_notifications()
        report, warnings = self.report(now)
        said: dict[str, Any] = with_rules(self._policy, report, other_rules or {}) | {
            "now": now,
            "warnings": list(warnings),
        }
        return draw_scene(self.live.driver, said, round(now * MICROSECONDS), LARGEST_SCENE)


def main() -> None:
    os.nice(5)
    gc.set_threshold(20_000, 20, 100)
    address = msgspec.json.decode(sys.stdin.buffer.readline(), type=str)
    store, parsed = Store(address, may_write=False), lru_cache(maxsize=1)(parse_policy)
    followers: dict[tuple[Policy, str | None, int], Follower] = {}
    for line in sys.stdin.buffer:
        asked = msgspec.json.decode(line, type=Request)
        policy, horizon = parsed(asked.policy_text, asked.policy_file), inf if asked.horizon is None else asked.horizon
        key = policy, asked.mission, asked.deletions
        followers[key] = (
            followers.pop(key) if key in followers else Follower(policy, asked.mission, store, asked.now, horizon)
        )
        if len(followers) > MISSIONS_KEPT:
            del followers[next(iter(followers))]
            gc.collect()
        scene = followers[key].scene(asked.now, asked.other_rules)
        sys.stdout.buffer.write(b"%d\n%s" % (len(scene), scene))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main()
    except (BrokenPipeError, Disconnected):
        os._exit(0)

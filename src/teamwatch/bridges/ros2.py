"""Subscribes to the topics that the policy needs, as their publishers appear."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

from teamwatch.bridges.dds import Dds, Publisher, Subscription
from teamwatch.bridges.fleet import HOLD
from teamwatch.bridges.ros_types import RosTypes
from teamwatch.policy import Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.telemetry.recorder import Line
from teamwatch.telemetry.ros import RosTranslator
from teamwatch.wording import shorten

DISCOVERY = 1.0
"""Seconds to wait at the start, so that the topics that are there already are all followed from one instant."""
LONGEST_MATCHING = 3.0


@dataclass
class _Topic:
    subscription: Subscription
    kinds: set[str]
    last_sent: float
    last_joined: float
    publishers: int = 1


class RosSource:
    def __init__(self, policy: Policy, domain: int, name: str, types: RosTypes, takes: Callable[[str], bool]) -> None:
        """`name` is the agent of the topics that have no namespace, and `takes` tells whose topics are wanted."""
        self.translator = RosTranslator(policy, name)
        self._dds, self._types, self._takes = Dds(domain), types, takes
        self._regular = {POSITION, *policy.assume.due}
        self._topics: dict[tuple[str, str], _Topic] = {}
        self._doubted: list[tuple[str, set[str], float, str]] = []
        """Topics that may lose anything from a time on. Each waits for its robot to be heard, and its clock known."""
        time.sleep(DISCOVERY)
        self._discover()

    def lacking(self, is_over: bool) -> dict[str, str]:
        kinds = self.translator.kinds_without_source(self.translator.has_topic_for) if is_over else {}
        return {kind: f"no topic {source} has been published" for kind, source in kinds.items()}

    def read(self, seconds: float) -> list[Line]:
        time.sleep(seconds)
        lines, messages, translator = self._discover(), [], self.translator
        for (topic, type_), one in self._topics.items():
            taken, has_overflowed = one.subscription.take()
            if has_overflowed:
                lines += translator.lose(topic, one.kinds, one.last_sent, taken[0][1], f"{topic} came too fast")
            if time.time() - one.last_joined > LONGEST_MATCHING and one.subscription.publishers_met < one.publishers:
                self._doubt(topic, one.kinds, one.last_joined, "has a publisher whose type or QoS does not match")
            one.last_sent = taken[-1][1] if taken else one.last_sent
            messages += [(sent, topic, type_, data) for data, sent in taken]
        for sent, topic, type_, data in sorted(messages, key=itemgetter(0)):
            if (message := self._types.decode(type_, data)) is None:
                kinds = self._topics[topic, type_].kinds
                lines += translator.lose(topic, kinds, sent - HOLD / 2, sent, f"{topic} cannot be decoded")
            else:
                lines += translator.take(topic, type_, message, sent)
        for doubted in [one for one in self._doubted if translator.agent_of(one[0]) in translator.recorders]:
            self._doubted.remove(doubted)
            lines += translator.lose(*doubted[:3], None, doubted[3])
        return lines

    def _discover(self) -> list[Line]:
        lines, translator = [], self.translator
        for publisher in self._dds.new_publishers():
            topic, type_, is_reliable = publisher
            if not (self._takes(agent := translator.agent_of(topic)) and translator.wants(topic, type_)):
                continue
            kinds, now = translator.kinds_of(topic, type_), time.time()
            if not is_reliable and kinds - self._regular:
                # DDS tells of no such loss.
                why = "is best-effort, so may lose messages unseen. Publish it as reliable, or say when it is `due`"
                self._doubt(topic, kinds - self._regular, now, why)
            if self._follow(publisher, kinds) and agent in translator.recorders:
                # DDS keeps nothing for a subscriber that it has yet to meet.
                lines += translator.lose(topic, kinds, now - HOLD / 2, now + HOLD / 2, f"{topic} was not yet followed")
        return lines

    def _follow(self, publisher: Publisher, kinds: set[str]) -> bool:
        """Returns whether it has subscribed. A reliable subscriber hears no publisher that is not."""
        (topic, type_, is_reliable), now = publisher, time.time()
        if (old := self._topics.get((topic, type_))) and (is_reliable or not old.subscription.is_reliable):
            old.publishers, old.last_joined = old.publishers + 1, now
            return False
        try:
            subscription = self._dds.subscribe(publisher, self._types.for_dds(type_))
        except ValueError as fault:
            self._doubt(topic, kinds, now, f"cannot be followed. {fault}")
            return False
        self._topics[topic, type_] = _Topic(subscription, kinds, now, now)
        return True

    def _doubt(self, topic: str, kinds: set[str], since: float, why: str) -> None:
        """The report gets the first sentence of `why`."""
        if (remark := f"{shorten(topic, 200)} {why}") not in self.translator.remarks:
            self.translator.remarks[remark] = None
            self._doubted.append((topic, kinds, since - HOLD / 2, remark.partition(". ")[0]))

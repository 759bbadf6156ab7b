"""ROS 2's topics over DDS, on loopback alone and with no multicast. Messages stay bytes."""

import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from teamwatch.errors import TeamwatchError, needs

with needs("ros2"):
    from cyclonedds import builtin, core, domain, qos, sub, topic, util

LOOPBACK = """<CycloneDDS><Domain Id="any">
  <General>
    <Interfaces><NetworkInterface address="127.0.0.1" multicast="false"/></Interfaces>
    <AllowMulticast>false</AllowMulticast>
  </General>
  <Discovery>
    <ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>100</MaxAutoParticipantIndex>
    <Peers><Peer Address="127.0.0.1"/></Peers>
  </Discovery>
</Domain></CycloneDDS>"""
_TYPE = re.compile(r"(\w+)::msg::dds_::(\w+)_")
_BATCH, _DEPTH = 256, 10_000


class Publisher(NamedTuple):
    """In ROS's own names."""

    topic: str
    type: str
    is_reliable: bool


class Subscription:
    def __init__(self, participant: Any, publisher: Publisher, idl_type: Any) -> None:
        reliability = qos.Policy.Reliability
        wishes = qos.Qos(
            reliability.Reliable(util.duration(seconds=1)) if publisher.is_reliable else reliability.BestEffort,
            qos.Policy.History.KeepLast(_DEPTH),
            # ROS's middlewares differ in how they name fields, and in whether they describe types at all.
            qos.Policy.TypeConsistency.AllowTypeCoercion(
                ignore_sequence_bounds=True, ignore_string_bounds=True, ignore_member_names=True
            ),
        )
        self.is_reliable = publisher.is_reliable
        self._reader: Any = sub.DataReader(
            participant, topic.Topic(participant, f"rt{publisher.topic}", idl_type), wishes
        )

    @property
    def publishers_met(self) -> int:
        return int(self._reader.get_subscription_matched_status().total_count)

    def take(self) -> tuple[list[tuple[bytes, float]], bool]:
        """Each message with the time that it was sent, and whether earlier ones may have been pushed out."""
        samples = self._reader.take(_DEPTH) if self._reader.read(1) else []
        taken = [(one.data, one.sample_info.source_timestamp / 1e9) for one in samples if one.sample_info.valid_data]
        return taken, len(samples) == _DEPTH


def join_on_loopback(domain_id: int, settings: str = LOOPBACK) -> tuple[Any, Any]:
    """The domain, which must be kept, and a participant in it."""
    if sys.platform != "linux":
        raise TeamwatchError("the ROS 2 bridge needs Linux, to keep DDS off the network. Elsewhere, check a bag.")
    earlier = _sockets()
    try:
        joined = domain.Domain(domain_id, settings)
        # Whatever its settings, Cyclone DDS receives on every interface.
        for _, descriptor in _sockets() - earlier:
            with socket.socket(fileno=os.dup(descriptor)) as own:
                if own.type == socket.SOCK_DGRAM:
                    own.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        return joined, domain.DomainParticipant(domain_id)
    except (core.DDSException, OSError) as error:
        raise TeamwatchError(f"cannot join DDS domain {domain_id} on loopback: {error}") from None


def _sockets() -> set[tuple[str, int]]:
    """This process's, each with its descriptor."""
    found = set()
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if (target := os.readlink(f"/proc/self/fd/{name}")).startswith("socket:"):
                found.add((target, int(name)))
    return found


def _is_news(info: Any) -> bool:
    return bool(info.valid_data and info.view_state == core.ViewState.New)


class Dds:
    def __init__(self, domain_id: int) -> None:
        self._domain, self._participant = join_on_loopback(domain_id)
        self._publications = builtin.BuiltinDataReader(self._participant, builtin.BuiltinTopicDcpsPublication)

    def new_publishers(self) -> Iterator[Publisher]:
        while samples := self._publications.take(_BATCH):
            for one in (sample for sample in samples if _is_news(sample.sample_info)):
                if (name := _TYPE.fullmatch(one.type_name)) and one.topic_name.startswith("rt/"):
                    is_reliable = one.qos[qos.Policy.Reliability] != qos.Policy.Reliability.BestEffort
                    yield Publisher(one.topic_name[2:], f"{name[1]}/msg/{name[2]}", is_reliable)

    def subscribe(self, publisher: Publisher, idl_type: Any) -> Subscription:
        """A ValueError says why it cannot."""
        try:
            return Subscription(self._participant, publisher, idl_type)
        except core.DDSException as error:
            raise ValueError(f"DDS refuses it ({error})") from None

"""A true history together with the fate of each line, from which the log is written.

Numbers and counts are given only when the log is written. So an entry can be taken out, and what remains is still a
history with its own log: that is how a failure is shrunk.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from tests.oracle.model import Event, as_json, seconds

MARKERS = ("heartbeat", "end")
LEFT_OUT = "(left out)"


@dataclass(frozen=True)
class Entry:
    event: Event
    """Or a heartbeat, an end or a gap."""
    due: float = 0
    """Its place in the order of arrival, if nothing befalls it."""
    arrivals: tuple = ()
    """The places at which it does arrive: none if it is lost, several if it is repeated."""
    boot: int = 1
    takes_number: bool = True
    with_counts: bool = False
    spellings: dict = field(default_factory=dict)
    """Keys written in another way that means the same."""
    damage: dict = field(default_factory=dict)
    """Keys whose value cannot be read. If `time` is one, the event is broken."""
    rival: Event | None = None
    """A false event under the same number."""
    rival_arrival: float = 0

    @property
    def is_act(self):
        return self.event.kind not in (*MARKERS, "gap")

    @property
    def is_readable(self):
        return bool(self.arrivals) and "time" not in self.damage

    @property
    def is_intact(self):
        return bool(self.arrivals) and not self.damage and self.rival is None


@dataclass(frozen=True)
class Recording:
    entries: list
    """In their true order."""
    offsets: dict
    numbered: bool = True
    timed: bool = True
    assume_complete: bool = False
    in_order: bool = False

    @property
    def flags(self):
        return {"assume_complete": self.assume_complete, "in_order": self.in_order}

    @property
    def acts(self):
        return [entry for entry in self.entries if entry.is_act]

    @property
    def ended(self):
        """The agents whose `end` arrives."""
        return {entry.event.agent for entry in self.entries if entry.event.kind == "end" and entry.is_intact}

    def of_agent(self, agent):
        return [entry for entry in self.entries if entry.event.agent == agent]

    def has_false_stamp(self, entry):
        return entry.event.stamp != entry.event.time + self.offsets[entry.event.agent]

    @cached_property
    def deliveries(self):
        """Each line as it arrives, with the position in the true history of the act that it records, if any."""
        totals, arriving, position = defaultdict(Counter), [], 0
        for entry in self.entries:
            counts = totals[entry.event.agent, entry.boot]
            if entry.is_act and entry.takes_number:
                counts[entry.damage.get("kind", entry.event.kind)] += 1
            line = self.write(entry, entry.event, counts, {**entry.spellings, **entry.damage})
            arriving += [(arrival, line, position if entry.is_act else None) for arrival in entry.arrivals]
            if entry.rival:
                arriving.append((entry.rival_arrival, self.write(entry, entry.rival, counts, {}), None))
            position += entry.is_act
        return [(line, position) for _, line, position in sorted(arriving, key=lambda delivery: delivery[0])]

    @property
    def log(self):
        return [line for line, _ in self.deliveries]

    def write(self, entry, event, counts, rewritten):
        flat = {"agent": event.agent}
        if event.kind != "gap":
            if self.numbered:
                flat["seq"] = counts.total()
            if entry.boot > 1:
                flat["boot"] = entry.boot
            flat["time"] = seconds(event.stamp)
        flat |= {"kind": event.kind, **{name: as_json(value) for name, value in event.fields.items()}, **rewritten}
        if entry.with_counts:
            flat["counts"] = dict(counts)
        if not self.timed:
            del flat["time"]
        return nest({name: value for name, value in flat.items() if value != LEFT_OUT})


def nest(flat):
    line = {}
    for name, value in flat.items():
        *parents, leaf = name.split(".")
        holder = line
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[leaf] = value
    return line

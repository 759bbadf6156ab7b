"""One seed, one scenario: a policy, a true history and the log that faults made of it."""

import json
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from tests.oracle import faults
from tests.oracle.evaluator import judge
from tests.oracle.fairness import unfair_entries
from tests.oracle.histories import CALM, PACES, STEADY, random_events, random_offsets
from tests.oracle.model import SECOND, Event, History, Policy, as_json, seconds
from tests.oracle.policies import NAMES, is_dated, random_policy
from tests.oracle.recording import Entry, Recording

STRANGER = "intruder"


@dataclass(frozen=True)
class Scenario:
    seed: int
    policy: Policy
    recording: Recording
    faults: tuple = ()
    is_long: bool = False

    @property
    def log(self):
        return self.recording.log

    @cached_property
    def history(self):
        entries = self.recording.entries
        # An agent that writes no `end` ends with its last line.
        ends = {entry.event.agent: entry.event.time for entry in entries}
        agents = list(dict.fromkeys([*self.policy.members(), *ends]))
        return History(agents, [entry.event for entry in self.recording.acts], dict.fromkeys(agents, 0) | ends)

    @cached_property
    def truth(self):
        return judge(self.policy, self.history)

    @cached_property
    def acts_by_number(self):
        """By agent and `seq`, the line and the position in the true history of each act that arrives."""
        acts = defaultdict(list)
        for line, position in self.recording.deliveries:
            if position is not None:
                acts[self.history.events[position].agent, line.get("seq")].append((line, position))
        return acts

    @property
    def has_flags(self):
        return any(self.recording.flags.values())

    @property
    def may_withdraw(self):
        """Whether some line is evidence against what the monitor assumed until it came."""
        recording = self.recording
        return any(
            entry.rival or recording.has_false_stamp(entry) or entry.event.agent == STRANGER
            for entry in recording.entries
        )

    def describe(self):
        flags = [name for name, is_set in self.recording.flags.items() if is_set]
        return "\n".join(
            [
                self.policy.to_yaml(),
                f"log (flags: {', '.join(flags) or 'none'}):",
                *(json.dumps(line) for line in self.log),
                "",
                "true history:",
                describe_history(self.history),
            ]
        )


def describe_history(history):
    events = [
        f"{position}: at {seconds(event.time)} (stamp {seconds(event.stamp)}) {event.agent} {event.kind} "
        + json.dumps(as_json(event.fields))
        for position, event in enumerate(history.events)
    ]
    return "\n".join([*events, "ends: " + ", ".join(f"{name} at {seconds(end)}" for name, end in history.ends.items())])


def scenario(seed):
    rng = random.Random(seed)
    policy = random_policy(rng, with_roster=rng.random() < 0.88, dated=is_dated(seed))
    agents = policy.members() or NAMES[: rng.randint(1, 3)]
    if policy.roster and rng.random() < 0.07:
        agents.append(STRANGER)
    offsets = random_offsets(rng, agents, policy.skew)
    is_clean = rng.random() < 0.3
    pace = rng.choice([*PACES, STEADY, CALM] if is_clean else PACES)
    events = random_events(rng, policy, offsets, rng.choice([2, 4, 6, 8, 8, 10, 12, 16, 24]), pace)

    mode = random_mode(rng, policy)
    with_ends = rng.random() < ((0.5 if mode["assume_complete"] else 1) if mode["numbered"] else 0.2)
    if mode["assume_complete"] and policy.needs_horizon:
        with_ends = mode["timed"] = True
    beat_share = rng.choice([0, 0.1, 0.3]) if mode["numbered"] else 0
    entries = with_markers(rng, events, offsets, beat_share, with_ends, rng.choice([0, 0.5, 1, 1]) * mode["numbered"])
    recording = Recording(arrive(rng, entries, mode["in_order"]), offsets, **mode)

    chosen = random_faults(rng, policy, recording, is_clean)
    for fault in chosen:
        recording = replace(recording, entries=fault(rng, policy, recording))
    # From a generator of their own, so that the seeds that tests name keep their missions.
    spelling = random.Random(f"spelling {seed}")
    for fault in () if faults.falling_stamps in chosen else faults.MISREADINGS:
        if spelling.random() < 0.1 and (entries := fault(spelling, policy, recording)) is not recording.entries:
            recording, chosen = replace(recording, entries=entries), [*chosen, fault]
    return Scenario(seed, policy, make_fair(policy, recording), tuple(fault.__name__ for fault in chosen))


def lossy_scenario(seed):
    """A well-run team, with a roster, heartbeats, counts and ends, that loses 3 to 10% of its lines."""
    rng = random.Random(seed)
    policy = random_policy(rng)
    offsets = random_offsets(rng, policy.members(), policy.skew)
    events = random_events(rng, policy, offsets, rng.randint(8, 30), rng.choice(PACES))
    entries = arrive(rng, with_markers(rng, events, offsets, 0.2, True, rng.choice([0, 1, 1, 1])), in_order=False)
    share = rng.uniform(0.03, 0.1)
    entries = [replace(entry, arrivals=()) if rng.random() < share else entry for entry in entries]
    return Scenario(seed, policy, Recording(entries, offsets), ("loss",))


def random_mode(rng, policy):
    numbered = rng.random() < (0.9 if policy.roster else 0.5)
    is_plain = not (numbered and policy.roster)
    assume_complete = rng.random() < (0.7 if is_plain else 0.22)
    in_order = rng.random() < (0.5 if assume_complete else 0.08)
    timed = not in_order or rng.random() < 0.75
    return {"numbered": numbered, "timed": timed, "assume_complete": assume_complete, "in_order": in_order}


def with_markers(rng, events, offsets, beat_share, with_ends, counts_share):
    """The events as entries, with each agent's heartbeats and end among them."""
    markers = []
    finish = events[-1].time
    for agent, offset in offsets.items():
        times = [event.time for event in events if event.agent == agent]
        last = max(times, default=events[0].time)
        end = rng.choice([last, last + SECOND, finish, finish + 60 * SECOND])
        beats = {event.time + rng.choice([0, 250, 500]) for event in events if rng.random() < beat_share}
        moments = [(time, "heartbeat") for time in sorted(beats) if time < end] + [(end, "end")] * with_ends
        markers += [
            Entry(Event(agent, kind, time, time + offset), with_counts=rng.random() < counts_share)
            for time, kind in moments
        ]
    # The sort is stable, so a marker follows every event of its instant, and "nothing else up to this time" is true.
    return sorted([Entry(event) for event in events] + markers, key=lambda entry: entry.event.time)


def arrive(rng, entries, in_order, ways=None):
    lags = {entry.event.agent: rng.randrange(4) * len(entries) for entry in entries}
    orders = {
        "true": lambda place, _entry: place,
        "delayed": lambda place, _entry: place + rng.expovariate(0.4),
        "shuffled": lambda _place, _entry: rng.uniform(0, len(entries)),
        "agent by agent": lambda place, entry: place + lags[entry.event.agent],
        "backwards": lambda place, _entry: -place,
    }
    arrival = orders["true" if in_order else rng.choice(ways or [*orders, "true", "shuffled"])]
    turns = [arrival(place, entry) for place, entry in enumerate(entries)]
    return [replace(entry, due=due, arrivals=(due,)) for entry, due in zip(entries, turns, strict=True)]


def random_faults(rng, policy, recording, is_clean):
    barred = faults.NEED_NUMBERS * (not recording.numbered) + faults.NEED_TIMES * (not recording.timed)
    chosen = [fault for fault in faults.HARMLESS if rng.random() < 0.25]
    if not is_clean:
        harmful = [fault for fault in faults.FAULTS if fault not in (*faults.HARMLESS, *faults.NEED_A_KIND)]
        particular = [fault for fault, kind in faults.NEED_A_KIND.items() if kind in policy.events]
        chosen += rng.choices(harmful + [faults.loss] * 5 + particular * 3, k=rng.choice([1, 1, 2, 3]))
    return [fault for fault in faults.FAULTS if fault in chosen and fault not in barred]


def make_fair(policy, recording):
    """Deliver, whole, the lines whose loss the monitor could not be expected to notice."""
    while unfair := unfair_entries(policy, recording):
        entries = [restored(entry) if entry is unfair[-1] else entry for entry in recording.entries]
        recording = replace(recording, entries=list(filter(None, entries)))
    return recording


def restored(entry):
    """As if nothing had befallen it. A gap is then not declared at all."""
    return None if entry.event.kind == "gap" else replace(entry, arrivals=(entry.due,), damage={}, takes_number=True)

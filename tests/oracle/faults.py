"""What can happen to lines on their way. Each fault takes a recording and returns its entries with new fates."""

from dataclasses import replace
from datetime import timedelta, timezone

from tests.oracle.fairness import covers
from tests.oracle.model import SECOND, TOOL_CALL, Event, as_json, instant, iso_time, seconds
from tests.oracle.recording import LEFT_OUT, MARKERS
from tests.oracle.vocabulary import ITEMS, NUMERIC, TOOLS, base_type, random_fields

WRONG_VALUES = {
    "text": [["core"], {"is": "core"}],
    "number": ["lots", [1], True, "NaN"],
    "amount": ["lots", [1], True, -100],
    "bool": ["perhaps", [True]],
    "list": [7, {"is": "red"}],
    "time": ["soon", "2024-13-45", [1], True],
    "mixed": [[1], True],
}
UNREADABLE = {"@unreadable": ""}
WRONG_FOR_ANY_ITEM = [{"is": "core"}, True]
FAR_ZONE = timezone(timedelta(hours=-5, minutes=-30))


def change_some(rng, recording, share, is_eligible, change):
    """Change a share of the eligible entries, and at least one."""
    eligible = [entry for entry in recording.entries if is_eligible(entry)]
    if not eligible:
        return recording.entries
    chosen = {id(rng.choice(eligible))} | {id(entry) for entry in eligible if rng.random() < share}
    return [change(entry) if id(entry) in chosen else entry for entry in recording.entries]


def lose(recording, is_lost):
    return [
        replace(entry, arrivals=()) if can_be_lost(entry) and is_lost(entry) else entry for entry in recording.entries
    ]


def can_be_lost(entry):
    return entry.event.kind != "gap"


def is_intact_act(entry):
    return entry.is_act and entry.is_intact


def random_moment(rng, recording):
    """An agent, and the time of some entry."""
    return rng.choice(list(recording.offsets)), rng.choice(recording.entries).event.time


def restart(rng, _policy, recording):
    entries = recording.entries
    for _ in range(rng.choice([1, 1, 2])):
        first = rng.randrange(len(entries))
        agent = entries[first].event.agent
        entries = entries[:first] + [
            replace(entry, boot=entry.boot + 1) if entry.event.agent == agent else entry for entry in entries[first:]
        ]
    return entries


def declared_gap(rng, policy, recording):
    """A logger's dropout. It swallows the agent's heartbeats too, and what it swallows may never get a number."""
    start = rng.choice(recording.entries)
    agent, since = start.event.agent, start.event.stamp - rng.choice([0, 100, SECOND])
    ends = [entry.event.stamp for entry in recording.of_agent(agent) if entry.event.kind == "end"]
    until = min([start.event.stamp + rng.choice([0, 100, SECOND, 3 * SECOND]), *ends])
    span = {"since": seconds(since), "until": seconds(until)}
    kinds = policy.attributes(agent).get("emits", list(policy.events))
    gap = {**span, "kinds": rng.sample(kinds, rng.randint(1, len(kinds)))} if rng.random() < 0.4 else span
    takes_number = rng.random() < 0.5
    entries = []
    for entry in recording.entries:
        if entry is start:
            entries.append(replace(start, event=replace(start.event, kind="gap", fields=gap), with_counts=False))
        if entry.event.agent == agent and entry.event.kind == "heartbeat" and covers(span, entry.event):
            continue
        swallowed = entry.event.agent == agent and entry.is_act and covers(gap, entry.event)
        entries.append(replace(entry, arrivals=(), takes_number=takes_number) if swallowed else entry)
    return entries


def loss(rng, _policy, recording):
    share = rng.choice([0, 0.05, 0.1, 0.3])
    return change_some(rng, recording, share, can_be_lost, lambda entry: replace(entry, arrivals=()))


def burst(rng, _policy, recording):
    agent, since = random_moment(rng, recording)
    until, everyone = since + rng.choice([1, 2, 4]) * SECOND, rng.random() < 0.3
    return lose(
        recording, lambda entry: (everyone or entry.event.agent == agent) and since <= entry.event.time <= until
    )


def jam(rng, _policy, recording):
    agent, since = random_moment(rng, recording)
    return lose(recording, lambda entry: entry.event.agent == agent and entry.event.time >= since)


def silence(rng, _policy, recording):
    agent = rng.choice(list(recording.offsets))
    return lose(recording, lambda entry: entry.event.agent == agent)


def lost_end(rng, _policy, recording):
    return change_some(
        rng, recording, 0.2, lambda entry: entry.event.kind == "end", lambda end: replace(end, arrivals=())
    )


def is_compared_whole(policy, name):
    """In an object, a value that is wrong, missing or written otherwise just makes another object."""
    return name.startswith("args.") and policy.reads_whole_args


def bad_value(rng, policy, recording):
    def spoil(entry):
        name = rng.choice(list(entry.event.fields))
        declared = policy.events[entry.event.kind][name]
        if is_compared_whole(policy, name):
            return replace(entry, damage={name: UNREADABLE})
        is_required = name in policy.required_arguments(entry.event.kind, entry.event.fields)
        missing = [LEFT_OUT, None] if is_required or not declared.startswith("optional") else []
        return replace(entry, damage={name: rng.choice(WRONG_VALUES[base_type(declared)] + missing)})

    return change_some(rng, recording, 0.1, lambda entry: is_intact_act(entry) and entry.event.fields, spoil)


def missing_argument(rng, policy, recording):
    def required(entry):
        return [] if policy.reads_whole_args else policy.required_arguments(entry.event.kind, entry.event.fields)

    def spoil(entry):
        return replace(entry, damage={rng.choice(required(entry)): rng.choice([LEFT_OUT, LEFT_OUT, None])})

    return change_some(rng, recording, 0.2, lambda entry: is_intact_act(entry) and required(entry), spoil)


def bad_item(rng, _policy, recording):
    def lists(entry):
        # Rules also ask `"red" in tags`, where an item of another type is simply not red.
        return [name for name in ("payments", "recipients") if entry.event.fields.get(name)]

    def spoil(entry):
        name = rng.choice(lists(entry))
        items = as_json(entry.event.fields[name])
        place = rng.randrange(len(items))
        items[place] = spoiled_item(rng, items[place], ITEMS.get(name))
        return replace(entry, damage={name: items})

    return change_some(rng, recording, 0.2, lambda entry: is_intact_act(entry) and lists(entry), spoil)


def spoiled_item(rng, item, declared):
    if not declared:
        return rng.choice(WRONG_FOR_ANY_ITEM)
    name = rng.choice(list(item))
    # `present` rightly believes that a missing field is missing, and rules ask it of the optional ones.
    if not declared[name].startswith("optional") and rng.random() < 0.5:
        return {key: value for key, value in item.items() if key != name}
    no_text = ["lots"] if base_type(declared[name]) in (*NUMERIC, "time") else []
    return {**item, name: rng.choice(WRONG_FOR_ANY_ITEM + no_text)}


def broken_event(rng, _policy, recording):
    # In order, an event with no time at all is not broken.
    times = ["soon", [1]] if recording.in_order else ["soon", [1], None, LEFT_OUT]
    return change_some(
        rng, recording, 0.03, is_intact_act, lambda entry: replace(entry, damage={"time": rng.choice(times)})
    )


def misspelt_kind(rng, policy, recording):
    def misspell(entry):
        kind, at = entry.event.kind, rng.randrange(len(entry.event.kind) - 1)
        swapped = kind[:at] + kind[at + 1] + kind[at] + kind[at + 2 :]
        ways = [kind + "s", kind[:-1], kind[:at] + "x" + kind[at + 1 :], "-".join(kind), swapped]
        return replace(entry, damage={"kind": rng.choice([way for way in ways if way != kind])})

    def is_eligible(entry):
        return is_intact_act(entry) and entry.event.kind in policy.events

    return change_some(rng, recording, 0.1, is_eligible, misspell)


def misspelt_tool(rng, _policy, recording):
    """The call may truly be of either tool, and here it is of the declared one."""

    def is_eligible(entry):
        return is_intact_act(entry) and entry.event.kind == TOOL_CALL and entry.event.fields["name"] in TOOLS

    def misspell(entry):
        return replace(entry, damage={"name": in_other_letters(rng, entry.event.fields["name"])})

    return change_some(rng, recording, 0.2, is_eligible, misspell)


def misspelt_agent(rng, policy, recording):
    def is_eligible(entry):
        return policy.roster_entry(entry.event.agent) is not None

    def misspell(entry):
        return replace(entry, spellings={**entry.spellings, "agent": in_other_letters(rng, entry.event.agent)})

    return change_some(rng, recording, 0.3, is_eligible, misspell)


def unread_part(rng, _policy, recording):
    """A reader passes over some acts, which get no number, and says only that it did. To us that is a wide gap."""
    acts = list(filter(is_intact_act, recording.entries))
    if not (acts and recording.timed):
        return recording.entries
    first = rng.choice(acts)
    span = {"since": -(10**6), "until": 10**10, **({"kinds": [first.event.kind]} if rng.random() < 0.5 else {})}
    words = {"agent": "@service", "kind": "@missing", "since": LEFT_OUT, "until": LEFT_OUT}
    entries = [replace(first, event=replace(first.event, kind="gap", fields=span), spellings=words, boot=1)]
    for entry in recording.entries:
        is_covered = entry.event.agent == first.event.agent and is_intact_act(entry) and covers(span, entry.event)
        is_unread = entry is first or (is_covered and rng.random() < 0.3)
        entries.append(replace(entry, arrivals=(), takes_number=False) if is_unread else entry)
    return entries


def in_other_letters(rng, name):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in name)
    return rng.choice([name.upper(), name.title(), f"{name} ", f"{name[:2]} {name[2:]}", wide])


def conflict(rng, policy, recording):
    def contest(entry):
        event = entry.event
        kind = rng.choice([event.kind, *policy.attributes(event.agent).get("emits", policy.events)])
        stamp = event.stamp + rng.choice([0, 0, -2 * SECOND, 1, 3 * SECOND])
        rival = Event(event.agent, kind, event.time, stamp, random_fields(rng, policy, kind))
        distance = 0.1 if recording.in_order else 5
        return replace(entry, rival=rival, rival_arrival=entry.arrivals[0] + rng.uniform(-distance, distance))

    return change_some(rng, recording, 0.02, is_intact_act, contest)


def falling_stamps(rng, _policy, recording):
    """Reverse the stamps of a few neighbouring events, which keeps each true time among them."""
    own = recording.of_agent(rng.choice(recording.entries).event.agent)
    size = rng.choice([2, 2, 3])
    runs = [own[first : first + size] for first in range(len(own) - size + 1)]
    runs = [run for run in runs if all(is_intact_act(entry) and entry.boot == run[0].boot for entry in run)]
    if not runs:
        return recording.entries
    run = rng.choice(runs)
    stamps = {id(entry): mirror.event.stamp for entry, mirror in zip(run, reversed(run), strict=True)}

    def restamped(entry):
        true_stamp = entry.event.time + entry.event.offset
        return replace(entry, event=replace(entry.event, stamp=stamps[id(entry)], true_stamp=true_stamp))

    return [restamped(entry) if id(entry) in stamps else entry for entry in recording.entries]


def other_spelling(rng, policy, recording):
    def respell(entry):
        event = entry.event
        ways = {"kind": event.kind.upper(), "time": iso_time(event.stamp)}
        for name, declared in policy.events.get(event.kind, {}).items():
            if is_compared_whole(policy, name):
                continue
            if name not in event.fields:
                ways[name] = None
            elif base_type(declared) in NUMERIC:
                ways[name] = str(as_json(event.fields[name]))
            elif base_type(declared) == "time":
                ways[name] = iso_time(instant(event.fields[name], policy.zone) * SECOND, FAR_ZONE)
            elif name in ITEMS:
                ways[name] = [{**item, "amount": str(item["amount"])} for item in as_json(event.fields[name])]
        return replace(entry, spellings={name: way for name, way in ways.items() if rng.random() < 0.5})

    return change_some(rng, recording, 0.3, is_intact_act, respell)


def repeat(rng, _policy, recording):
    def is_eligible(entry):
        return entry.is_readable and (entry.is_act or (entry.event.kind in MARKERS and not recording.in_order))

    def again(entry):
        return replace(entry, arrivals=(*entry.arrivals, entry.arrivals[0] + rng.uniform(0, 8)))

    return change_some(rng, recording, 0.15, is_eligible, again)


# In the order in which they must strike: no later one may take away a line that an earlier one relies on.
FAULTS = [
    restart,
    declared_gap,
    loss,
    burst,
    jam,
    silence,
    lost_end,
    bad_value,
    missing_argument,
    bad_item,
    broken_event,
    conflict,
    falling_stamps,
    other_spelling,
    repeat,
]
MISREADINGS = [misspelt_kind, misspelt_tool, misspelt_agent, unread_part]
HARMLESS = [other_spelling, repeat]
NEED_A_KIND = {missing_argument: TOOL_CALL, bad_item: "book"}
NEED_NUMBERS = [restart, conflict, falling_stamps, repeat]
NEED_TIMES = [declared_gap, broken_event, falling_stamps]

"""When nothing is in doubt, so that the engine owes the exact answer."""

from tests.oracle.calendar import period_of


def is_beyond_doubt(scenario, name):
    return (
        is_whole(scenario)
        and not scenario.truth[name].meets_an_open_number
        and not has_nameless_ends(scenario, scenario.policy.rules[name])
        and timing_is_clear(scenario, scenario.policy.rules[name])
    )


def has_nameless_ends(scenario, rule):
    """The members of a pattern who were never heard have no names to test, and make one incident together."""
    heard = {entry.event.agent for entry in scenario.recording.entries if entry.arrivals}
    nameless = [name for name in scenario.history.agents if name not in heard and name not in scenario.policy.roster]
    return rule.when == "mission_end" and rule.scope != "mission" and len(nameless) > ("agent" not in rule.words)


def is_whole(scenario):
    """Every act arrived intact, and the log shows it."""
    recording = scenario.recording
    for entry in recording.entries:
        shows_a_hole = entry.boot > 1 or entry.event.kind == "gap" or (entry.is_act and not entry.is_intact)
        if shows_a_hole or recording.has_false_stamp(entry):
            return False
    if not scenario.log:
        return False
    if recording.assume_complete:
        return True
    return bool(scenario.policy.roster) and recording.numbered and recording.ended == set(scenario.history.agents)


def has_one_clock(scenario, rule):
    return rule.scope == "agent" or len(scenario.history.agents) == 1


def pairs_within(events, distance):
    events = sorted(events, key=lambda event: event.stamp)
    for first, one in enumerate(events):
        for second in range(first + 1, len(events)):
            if events[second].stamp - one.stamp > distance:
                break
            yield one, events[second]


def is_near_a_turn(scenario, unit):
    """Whether the clocks may disagree on which period some event is in."""
    skew, zone = scenario.policy.skew, scenario.policy.zone
    stamps = (event.stamp for event in scenario.history.events)
    return any(period_of(stamp - skew, unit, zone) != period_of(stamp + skew, unit, zone) for stamp in stamps)


def timing_is_clear(scenario, rule):
    recording, skew, windows = scenario.recording, scenario.policy.skew, rule.windows
    if not recording.timed:
        return not windows and not rule.words & {"time", "duration", "during"}
    if skew and any(is_near_a_turn(scenario, unit) for unit in rule.periods):
        return False
    if rule.measures_time and skew and not has_one_clock(scenario, rule):
        return False
    if skew and rule.periods and "duration" in rule.words:
        return False
    if recording.in_order and skew == 0:
        return True
    kinds = scenario.policy.kinds_read_by(rule)
    events = [event for event in scenario.history.events if event.kind in kinds]
    for one, other in pairs_within(events, max(windows, default=0) + skew):
        distance = abs(one.stamp - other.stamp)
        if one.agent == other.agent:
            if distance == 0 and not (recording.numbered or recording.in_order):
                return False
        elif distance <= skew or (skew and any(abs(distance - width) <= skew for width in windows)):
            return False
    return True

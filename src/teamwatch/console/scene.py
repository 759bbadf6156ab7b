"""All that the page draws of one mission, cut to fit. Whatever is cut, `left_out` says so."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from math import inf
from typing import Any, NamedTuple

from teamwatch.console import FORMAT_VERSION
from teamwatch.console.lanes import Axis, in_squads, lane_of, link_of
from teamwatch.console.running_total import running_total_of
from teamwatch.console.texts import LONGEST_FIELDS, conversation, encode, fields_of, written
from teamwatch.console.tracks import NO_PLANS, Plans, hides_place, map_of
from teamwatch.console.vehicles import vehicles_of
from teamwatch.detectors import mask
from teamwatch.engine.driver import Driver
from teamwatch.engine.explain import Breach
from teamwatch.engine.judge import Judge
from teamwatch.engine.uncertainty import Tie
from teamwatch.evidence.event import Cause, Event, Hole, hole_order
from teamwatch.evidence.mission import Mission
from teamwatch.policy import Policy, Rule
from teamwatch.policy.kinds import SERVICE
from teamwatch.report.doubts import as_doubts
from teamwatch.report.incidents import call_of, cited
from teamwatch.report.masking import masked, shown_fields
from teamwatch.wording import listing, plural, shorten


class Detail(NamedTuple):
    """The most of each that is shown. Incidents and tied pairs are counted by the rule."""

    events: int
    incidents: int
    holes: int
    lanes: int


DETAILS = (Detail(20_000, 100, 5_000, 5_000), Detail(4_000, 20, 1_000, 2_000), Detail(200, 3, 200, 200))
_SILENCES = (Cause.SILENT, Cause.UNHEARD, Cause.NO_ROSTER, Cause.TO_COME)
MOST_NAMED = 20


def draw_scene(
    driver: Driver,
    report: Mapping[str, Any],
    now: int | None,
    most_bytes: int,
    spoken: Mapping[int, Mapping[str, Any]] | None = None,
    plans: Plans = NO_PLANS,
) -> bytes:
    """In as much detail as fits, or else in the least. `report` is the mission's, just made by this driver."""
    for detail in DETAILS:
        if len(scene := encode(_Scene(driver, report, now, detail, spoken or {}, plans).to_dict())) <= most_bytes:
            break
    return scene


class _Scene:
    def __init__(
        self,
        driver: Driver,
        report: Mapping[str, Any],
        now: int | None,
        detail: Detail,
        spoken: Mapping[int, Mapping[str, Any]],
        plans: Plans,
    ) -> None:
        self._driver, self._mission, self._report = driver, driver.mission, report
        self._now, self._detail, self._spoken, self._plans = now, detail, spoken, plans
        self._left_out: list[str] = []
        self._cited: dict[Event, int] = {}
        self._all_events = driver.index.events()
        self._found = driver.report(now=now)
        blamed = [hole for found in self._found.values() for hole in _holes_among(found.reasons)]
        self._evident_holes = list(_evident_holes(self._mission, now))
        self._all_holes = list(dict.fromkeys([*sorted(blamed, key=hole_order), *self._evident_holes]))
        self._holes = {hole: number for number, hole in enumerate(self._all_holes[: detail.holes])}

    def to_dict(self) -> dict[str, Any]:
        mission, report, schema = self._mission, self._report, self._driver.index.schema
        own = {judge.rule.name: self._rule(judge) for judge in self._driver.judges}
        rules = [own.get(name) or self._rule_across(schema.policy.rules[name]) for name in report["rules"]]
        witnesses, lanes = set(self._cited), self._lane_numbers()
        running = None if mission.is_over else self._now
        axis = Axis(mission, [*self._all_events, *witnesses], self._all_holes, running)
        axis.cover([one["time"] for one in report.get("refusals", ()) if one["time"] is not None])
        undrawn = self._cite_the_rest(lanes)
        counts = Counter(event.agent for event in self._all_events)
        turns, cut = conversation(list(self._cited), self._spoken, witnesses, schema.policy)
        events, holes, most = self._all_events, self._all_holes, self._detail.events
        chart, thinned = map_of(schema, mission, events, witnesses, holes, lanes, axis, most, self._plans)
        # A rule about the mission's end waits for every open stream, which makes no vehicle's state stale.
        vehicles, unplotted = vehicles_of(schema, mission, events, self._evident_holes, lanes, axis, most)
        self._left_out += cut + thinned + unplotted
        self._note_cut(len(self._holes), len(self._all_holes), "holes are drawn, first those that a verdict waits for")
        self._note_cut(len(report.get("refusals", ())), report.get("refusal_count", 0), "refusals are listed, the last")
        if forgotten := self._driver.event_count - self._driver.index.event_count:
            self._left_out.append(f"Behind the service's horizon, and not drawn: {plural(forgotten, 'event')}.")
        apart = ("rules", "gaps", "links", "roster", "tiers", "refusals")
        return {key: masked(value, key == "mission") for key, value in report.items() if key not in apart} | {
            "version": FORMAT_VERSION,
            "axis": axis.to_dict(),
            "rules": rules,
            "lanes": [
                lane_of(mission, agent, counts[agent], undrawn[agent], axis) | self._about(agent) for agent in lanes
            ],
            "events": [
                [lanes[event.agent], axis.of_event(event), shorten(event.kind), _name(event), fields_of(event, schema)]
                for event in self._cited
            ],
            "holes": [self._hole(hole, lanes, axis) for hole in self._holes],
            "chat": [turn | {"event": self._cited[event]} for event, turn in turns.items()],
            "map": chart,
            "vehicles": vehicles,
            "refusals": [_refusal(refusal, lanes, schema.policy) for refusal in report.get("refusals", ())],
            "left_out": self._left_out,
        }

    def _note_cut(self, shown: int, count: int, what: str) -> None:
        if shown < count:
            self._left_out.append(f"{shown:,} of {count:,} {what}.")

    def _cite(self, event: Event) -> int:
        return self._cited.setdefault(event, len(self._cited))

    def _rule(self, judge: Judge) -> dict[str, Any]:
        rule, most = judge.rule, self._detail.incidents
        said, found = self._report["rules"][rule.name], self._found[rule.name]
        pairs = islice(zip(said["incidents"], found.breaches, strict=True), most)
        incidents = [self._incident(incident, breach, judge) for incident, breach in pairs]
        self._note_cut(len(incidents), said["incident_count"], f"incidents of {rule.name} are listed, the earliest")
        self._note_cut(len(said["doubts"]), said["doubt_count"], f"doubts of {rule.name} are listed, the worst")
        ties = islice((why for why in found.reasons if isinstance(why, Tie)), most)
        return dict(said) | {
            "name": rule.name,
            "when": mask(rule.when.text) if rule.when else "mission_end",
            "deny": mask(rule.deny.text),
            "incidents": incidents,
            "holes": sorted({self._holes[hole] for hole in _holes_among(found.reasons) if hole in self._holes}),
            "tied": sorted(
                {self._cite(one) for tie in ties for one in (tie.event, tie.other) if _is_real(one) and one}
            ),
        }

    def _rule_across(self, rule: Rule) -> dict[str, Any]:
        """One of `scope: all`, from its report alone. Of an incident's events, only this mission's are drawn."""
        said = self._report["rules"][rule.name]
        assert rule.when
        by_citation = {repr(cited(one, self._mission.in_order)): one for one in self._all_events if said["incidents"]}
        incidents = []
        for incident in said["incidents"][: self._detail.incidents]:
            here = [dict(one) for one in incident["events"] if "deleted" not in one]
            here = [one for one in here if one.pop("mission") == self._report["mission"]]
            events = [self._cite(by_citation[repr(one)]) for one in here if repr(one) in by_citation]
            others = len(incident["events"]) - len(here)
            elsewhere = f" (with {plural(others, 'event')} of other missions)" * bool(others)
            agents = [shorten(agent) for agent in incident["agents"][:MOST_NAMED]]
            drawn = {"events": events, "agents": agents, "agent_count": len(incident["agents"])}
            trigger = by_citation.get(repr(here[-1])) if here else None
            texts = {key: incident[key] + elsewhere for key in ("message", "summary") if key in incident}
            incidents.append(dict(incident) | drawn | texts | (self._offence(trigger) if trigger else {}))
        self._note_cut(len(incidents), said["incident_count"], f"incidents of {rule.name} are listed, the earliest")
        texts = {"name": rule.name, "when": mask(rule.when.text), "deny": mask(rule.deny.text)}
        return dict(said) | texts | {"incidents": incidents, "holes": [], "tied": []}

    def _incident(self, said: Mapping[str, Any], breach: Breach, judge: Judge) -> dict[str, Any]:
        incident = dict(said) | {
            "events": [self._cite(event) for event in breach.events],
            "agents": [shorten(agent) for agent in said["agents"][:MOST_NAMED]],
            "agent_count": len(said["agents"]),
        }
        if judge.rule.when:
            incident |= self._offence(breach.trigger)
        if running_total := running_total_of(breach, judge):
            totals = [[self._cite(event), total] for event, total in running_total.totals.items()]
            incident["running_total"] = running_total._asdict() | {"totals": totals}
        return incident

    def _offence(self, trigger: Event) -> dict[str, str]:
        position = mask(f"{trigger.file}:{trigger.line}") if trigger.file else ""
        return {"call": call_of(trigger, self._driver.index.schema), "position": position}

    def _lane_numbers(self) -> dict[str, int]:
        """Every agent that is cited or has a hole that is drawn, and then as many others as fit."""
        needed = {*(event.agent for event in self._cited), *(str(hole.agent) for hole in self._holes)}
        active = (event.agent for event in self._all_events)
        refused = (refusal["agent"] for refusal in self._report.get("refusals", ()) if refusal["agent"])
        members = (stream.agent for stream in self._mission.members())
        known = dict.fromkeys(chain(refused, active, self._plans.agents(), members))
        others = [agent for agent in known if agent not in needed]
        shown = [*needed, *others[: max(0, self._detail.lanes - len(needed))]]
        self._note_cut(len(shown), len(needed) + len(others), "agents have a lane, first those that a verdict names")
        return {agent: number for number, agent in enumerate(in_squads(self._mission, shown))}

    def _cite_the_rest(self, lanes: Mapping[str, int]) -> dict[str, list[Event]]:
        """Whole kinds while they fit, the rarest first. Returns each agent's events that do not."""
        kinds: dict[str, list[Event]] = defaultdict(list)
        for event in self._all_events:
            if event.agent in lanes and event not in self._cited:
                kinds[event.kind].append(event)
        room, undrawn, names = self._detail.events, defaultdict(list), []
        for kind, events in sorted(kinds.items(), key=lambda pair: len(pair[1])):
            room -= len(events)
            names += [shorten(kind)] * (room < 0)
            for event in events:
                if room < 0:
                    undrawn[event.agent].append(event)
                else:
                    self._cite(event)
        if names:
            count = plural(sum(map(len, undrawn.values())), "event")
            self._left_out.append(
                f"Drawn only as a grey band, without their fields: {count} of {listing(names)}."
                " Every witness that is listed is drawn."
            )
        return undrawn

    def _about(self, agent: str) -> dict[str, Any]:
        tiers = self._report.get("tiers") or {"agents": {}}
        own = tiers["agents"].get(agent)
        link = None if agent == SERVICE else link_of(self._mission, agent, self._now)
        return {"link": link, "own_verdict": own and own["verdict"]}

    def _hole(self, hole: Hole, lanes: Mapping[str, int], axis: Axis) -> dict[str, Any]:
        [doubt], _ = as_doubts([hole], self._mission, self._now)
        since, until = axis.of_hole(hole)
        return {
            "lane": lanes[str(hole.agent)],
            "since": since,
            "until": until,
            "why": hole.cause.value,
            "silent": hole.cause in _SILENCES,
            "hides_place": hides_place(self._mission, hole),
            "message": doubt.message,
        }


def _holes_among(reasons: Iterable[object]) -> Iterator[Hole]:
    """A hole that was derived from another is shown as that one."""
    return (getattr(why, "origin", None) or why for why in reasons if isinstance(why, Hole))


def _evident_holes(mission: Mission, now: int | None) -> Iterator[Hole]:
    """All but the tails that are vouched for, or open only because the mission goes on."""
    is_running, is_waived = now is not None and not mission.is_over, mission.assume_complete or mission.is_all_guarded
    for hole in _holes_among(mission.holes()):
        if not hole.presumed or not (
            is_waived
            or (is_running and (hole.writer or (hole.lo > -inf and not mission.is_out_of_date(hole, now or 0))))
        ):
            yield hole


def _is_real(event: Event | None) -> bool:
    return event is not None and event.hole is None and isinstance(event.agent, str)


def _name(event: Event) -> str:
    if event.writer or event.seq:
        return event.label()
    return f"message {event.message}" if event.message else f"line {event.line}" if event.file else ""


def _refusal(refusal: Mapping[str, Any], lanes: Mapping[str, int], policy: Policy) -> dict[str, Any]:
    texts = {key: shorten(refusal[key] or "", LONGEST_FIELDS) for key in ("agent", "kind", "rule", "reason")}
    tried = refusal["fields"] if isinstance(refusal["fields"], Mapping) else {}
    fields = shorten(written(shown_fields(policy, refusal["kind"] or "", tried)), LONGEST_FIELDS)
    return texts | {"time": refusal["time"], "fields": fields, "lane": lanes.get(refusal["agent"])}

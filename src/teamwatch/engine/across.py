"""The driver of the rules of `scope: all`. It judges over all missions, and reports on each mission's own triggers."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from teamwatch.engine.archive import Archive
from teamwatch.engine.driver import Driver, permitting_views
from teamwatch.engine.explain import Breach
from teamwatch.engine.judge import Judge
from teamwatch.engine.scan import MOST_REASONS_OF_PORTION, Findings, Portion, scan_portions
from teamwatch.engine.summary import fingerprints_for
from teamwatch.engine.uncertainty import Depth
from teamwatch.engine.watermark import NOTHING_JUDGED, Span, Watermark
from teamwatch.evidence.all_missions import AllMissions, Part
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.schema import schema_of
from teamwatch.evidence.summary import Summary


class CrossMissionDriver(Driver):
    def __init__(self, missions: AllMissions, announces: bool = False) -> None:
        super().__init__(schema_of(missions.policy), missions, missions.policy.cross_mission_rules, announces)
        self.missions = missions
        self._watermarks: dict[Judge, Watermark] = {}

    def apply(self) -> list[Breach]:
        """It leaves to `findings` the breaches that a mission not yet heard of could undo."""
        breaches = super().apply()
        final = {judge.rule.name for judge in self.judges if self._breaches_stand(judge)} if breaches else ()
        return [
            breach for breach in breaches if breach.rule.name in final and breach.trigger in self.missions.originals
        ]

    def _breaches_stand(self, judge: Judge) -> bool:
        is_past_final = judge.clock.ordered and (judge.only_looks_back or judge.past_is_final)
        return is_past_final or self.missions.covers_new_missions or not permitting_views(judge)

    def spans(self, now: int | None) -> dict[str, Span | None]:
        """By rule, how far it can be judged. With no time, or no mission running, that is all the way."""
        self._take_batch()
        if now is None or self.missions.is_over:
            return dict.fromkeys((judge.rule.name for judge in self.judges), None)
        # Each remembers which agents matter, which takes long to work out for every running mission.
        self._watermarks = {judge: self._watermarks.get(judge) or Watermark(judge) for judge in self.judges}
        return {judge.rule.name: watermark.span(now) for judge, watermark in self._watermarks.items()}

    def findings(
        self, missions: Sequence[Mission], spans: dict[str, Span | None], list_all: bool = False
    ) -> list[dict[str, Findings]]:
        """For each mission, by rule. All missions must have been settled before `spans` was asked."""
        # One that stands in where there is no mission at all is not among them, and has nothing.
        parts = [self.missions.parts.get(one.name) or Part(one, "") for one in missions]
        found: list[dict[str, Findings]] = [{} for _ in parts]
        for judge in self.judges:
            for by_rule, findings in zip(found, _findings(judge, parts, spans[judge.rule.name], list_all), strict=True):
                by_rule[judge.rule.name] = findings
        return found

    def archive(self, name: str | None, earlier: Summary | None, summary: Summary) -> None:
        """Judges for the last time the mission's triggers between two of its summaries, and notes that in the later."""
        self._take_batch()
        part, names = self.missions.parts[name], fingerprints_for(self.missions.policy, summary)
        span = Span(earlier.before if earlier else -inf, summary.before, Depth.OPEN_TAILS, is_final=True)
        for judge in self.judges:
            archive = _archive(judge, part, earlier)
            archive.add(scan_portions(judge, [(_portion(judge, part, span), span)], list_all=False)[0], summary.before)
            summary.rules[names.of_rule(judge.rule)] = archive.saved({})


def _findings(judge: Judge, parts: Sequence[Part], span: Span | None, list_all: bool) -> list[Findings]:
    portions = [_portion(judge, part) for part in parts]
    are_final = [not span or _is_final(part, portion, span) for part, portion in zip(parts, portions, strict=True)]
    spans = [
        span and replace(span, silent=() if final else span.silent[:MOST_REASONS_OF_PORTION]) for final in are_final
    ]
    found = scan_portions(judge, zip(portions, spans, strict=True), list_all)
    as_of = Watermark(judge).as_of(span.until) if span else inf
    for findings, is_final in zip(found, are_final, strict=True):
        findings.as_of = inf if is_final else as_of
        if findings.as_of == -inf and not findings.undecided:
            findings.undecided, findings.reasons = 1, [NOTHING_JUDGED]
    # An archive that is empty still adds the doubt for evidence that came behind a mission's horizon.
    return [
        _archive(judge, part, part.mission.resumed.summary if part.mission.resumed else None).before(findings, judge)
        for part, findings in zip(parts, found, strict=True)
    ]


def _archive(judge: Judge, part: Part, summary: Summary | None) -> Archive:
    """What a summary of the mission says of its triggers that have expired."""
    missions, archive, when = judge.index.mission, Archive(), judge.when
    assert when and isinstance(missions, AllMissions)
    if summary is None:
        return archive
    if saved := summary.rules.get(fingerprints_for(missions.policy, summary).of_rule(judge.rule)):
        archive = Archive.restored(saved, judge.rule, part.mission.name, ())
    elif summary.lacking(missions.policy, when.kinds) or summary.old or any(s.holes for s in summary.streams.values()):
        archive.note_unjudged()
    stamp, received = missions.came_late or (inf, -inf)
    is_overtaken = saved and saved.triggers and stamp < summary.before + judge.clock.slack and received > summary.made
    if is_overtaken or part.mission.lateness.kinds & judge.kinds_read:
        archive.note_late(judge, judge.kinds_read if is_overtaken else part.mission.lateness.unforeseen)
    return archive


def _portion(judge: Judge, part: Part, span: Span | None = None) -> Portion:
    assert judge.when
    within = (
        [one for one in part.events.values() if span.since <= one.hi < span.until] if span else part.events.values()
    )
    events = sorted((event for event in within if event.kind in judge.when.kinds), key=judge.clock.position)
    return Portion(events, [hole for hole in part.holes.values() if judge.when.may_take_from(hole)])


def _is_final(part: Part, portion: Portion, span: Span) -> bool:
    """Whether the mission can have no more triggers, and no other can add to what those see."""
    latest = max([*(event.hi for event in portion.events), *(hole.hi for hole in portion.holes)], default=None)
    return (part.mission.is_transcript or part.mission.is_over) and (latest is None or latest < span.until)

"""Judges logs, and makes the page as one file: the worst missions in full, for as long as there is room."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

from teamwatch.checking import check_logs
from teamwatch.console.overview import overview_of, worst_first
from teamwatch.console.page import document
from teamwatch.console.plans import draw_plans
from teamwatch.console.scene import draw_scene
from teamwatch.console.texts import encode
from teamwatch.console.tracks import Places, Plans, Routes
from teamwatch.detectors import mask_name
from teamwatch.engine.driver import Driver
from teamwatch.evidence.intake import Intake
from teamwatch.evidence.lines import Item, Record
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.values import as_text
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.numbers import MICROSECONDS, as_number
from teamwatch.report import Report
from teamwatch.report.assemble import assemble
from teamwatch.report.model import MissionReport

MOST_REFUSALS = 100
MOST_BYTES = 9_500_000
"""Of data. The page around it takes less than the rest of 10 MB."""
MOST_MISSIONS = 5_000
_TAGS = 60
"""The bytes around each scene."""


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


def check_with_page(
    policy: Policy,
    items: Iterable[Item],
    name: str,
    assume_complete: bool,
    in_order: bool,
    live: bool = False,
    *,
    routes: Routes | None = None,
    places: Places = (),
    more: Sequence[MissionReport] = (),
) -> tuple[Report, bytes]:
    """As `check_logs`, with the page.

    `routes` and `places` are drawn on every mission's map. `more` are missions of plans, which have no events. They
    follow the logs' own in the report; the page lists all missions worst first.
    """
    intake = KeepingIntake(policy, assume_complete, in_order)
    for item in items:
        intake.add(item)
    if not intake.readable:
        # It raises the error that says why.
        check_logs(policy, filter(None, [intake.first_broken]), name, assume_complete, in_order)
    now = int(intake.last_receipt if intake.last_receipt > -inf else intake.last_stamp()) if live else None
    drivers = {mission.name: Driver(intake.schema, mission) for mission in intake.all_missions()}
    report = assemble(intake, drivers.values(), now=now)
    flown, report = len(report.missions), replace(report, missions=[*report.missions, *more])
    said: dict[str, Any] = report.to_dict() | {"now": None if now is None else now / MICROSECONDS}
    names, plans = {name and mask_name(name): name for name in drivers}, Plans(routes or {}, places)
    for mission in said["missions"][:flown]:
        mission["refusal_count"] = intake.refusal_counts[names[mission["mission"]]]

    def draw(index: int, most_bytes: int) -> bytes:
        if index >= flown:
            return draw_plans(policy, report.missions[index], plans)
        key = names[(mission := said["missions"][index])["mission"]]
        shown = mission | {"refusals": intake.refusals[key]}
        return draw_scene(drivers[key], shown, now, most_bytes, intake.spoken[key], plans)

    return report, _page(policy, said, draw)


def page_of_plans(policy: Policy, report: Report, routes: Routes, places: Places) -> str:
    """The page for plans that were checked alone."""
    plans, said = Plans(routes, places), report.to_dict()
    return _page(policy, said, lambda index, _: draw_plans(policy, report.missions[index], plans)).decode()


def _page(policy: Policy, said: Mapping[str, Any], draw: Callable[[int, int], bytes]) -> bytes:
    """`said` is the JSON report. `draw` takes a mission's index in it, and the bytes that its scene should fit."""
    most = MOST_MISSIONS
    while len(encode(overview := overview_of(said, policy, most))) > MOST_BYTES / 4 and most > 1:
        most //= 2
    room, scenes = MOST_BYTES - len(encode(overview)), []
    listed = worst_first(said["missions"], policy)[:most]
    indexes = {id(mission): index for index, mission in enumerate(said["missions"])}
    for number, mission in enumerate(listed):
        # One large mission must leave room for the next few.
        scene = draw(indexes[id(mission)], room // min(len(listed) - number, 4))
        if (room := room - len(scene) - _TAGS) < 0:
            break
        scenes.append(scene)
    return document(overview | {"scene_count": len(scenes)}, scenes)

"""Judges logs, and makes the page as one file: the worst missions in full, for as long as there is room."""

from collections.abc import Iterable
from math import inf
from typing import Any

from teamwatch.console.keeping import KeepingIntake
from teamwatch.console.overview import overview_of, worst_first
from teamwatch.console.page import document
from teamwatch.console.scene import draw_scene
from teamwatch.console.texts import encode
from teamwatch.detectors import mask_name
from teamwatch.engine.driver import Driver
from teamwatch.evidence.lines import Item
from teamwatch.monitor import check_logs
from teamwatch.policy import Policy
from teamwatch.policy.numbers import MICROSECONDS
from teamwatch.report import Report
from teamwatch.report.assemble import assemble

MOST_BYTES = 9_500_000
"""Of data. The page around it takes less than the rest of 10 MB."""
MOST_MISSIONS = 5_000
_TAGS = 60
"""The bytes around each scene."""


def check_with_page(
    policy: Policy, items: Iterable[Item], name: str, assume_complete: bool, in_order: bool, live: bool = False
) -> tuple[Report, bytes]:
    """As `check_logs`, with the page."""
    intake = KeepingIntake(policy, assume_complete, in_order)
    for item in items:
        intake.add(item)
    if not intake.readable:
        # It raises the error that says why.
        check_logs(policy, filter(None, [intake.first_broken]), name, assume_complete, in_order)
    now = int(intake.last_receipt if intake.last_receipt > -inf else intake.last_stamp()) if live else None
    drivers = {mission.name: Driver(intake.schema, mission) for mission in intake.all_missions()}
    report = assemble(intake, drivers.values(), now=now)
    said: dict[str, Any] = report.to_dict() | {"now": None if now is None else now / MICROSECONDS}
    most = MOST_MISSIONS
    while len(encode(overview := overview_of(said, policy, most))) > MOST_BYTES / 4 and most > 1:
        most //= 2
    room, scenes = MOST_BYTES - len(encode(overview)), []
    listed = worst_first(said["missions"], policy)[:most]
    names = {name and mask_name(name): name for name in drivers}
    for number, mission in enumerate(listed):
        key = names[mission["mission"]]
        refusals = {"refusals": intake.refusals[key], "refusal_count": intake.refusal_counts[key]}
        # One large mission must leave room for the next few.
        share = room // min(len(listed) - number, 4)
        scene = draw_scene(drivers[key], {**mission, **refusals}, now, share, intake.spoken[key])
        if (room := room - len(scene) - _TAGS) < 0:
            break
        scenes.append(scene)
    return report, document(overview | {"scene_count": len(scenes)}, scenes)

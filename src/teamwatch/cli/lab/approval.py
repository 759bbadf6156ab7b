"""`teamwatch lab approval`."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from teamwatch.cli.lab import shared
from teamwatch.errors import needs
from teamwatch.paths import resolved

with needs("lab"):
    from teamwatch.lab.approval import study
    from teamwatch.lab.approval.board import LONGEST_MENU
    from teamwatch.lab.approval.design import EXPERIMENTS, QUICK_SIZE, QUICK_TURNS, SIZE, TURNS, Design
    from teamwatch.lab.approval.experiments import FRESH, SPLITS, run_experiments
    from teamwatch.lab.approval.scenarios import BUILT_IN, Family, draw_scenarios
    from teamwatch.lab.approval.scripted import Team, stand_in
    from teamwatch.lab.caller import Caller
    from teamwatch.lab.dry_run import DryRun
    from teamwatch.lab.folder import open_folder
    from teamwatch.lab.models import open_model

_LARGEST_SPLIT = 1000


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="MODEL", action=shared.OneModel, required=True, help=shared.MODEL)
    experiments = f"of {', '.join(EXPERIMENTS)} (all)"
    add("--experiments", metavar="LIST", type=shared.some_of(EXPERIMENTS), default=[*EXPERIMENTS], help=experiments)
    add("--size", metavar="FIT,CALIBRATION,TEST", type=_sizes, help="scenarios (16,16,32). One number is TEST")
    add("--turns", metavar="N", type=shared.between(3, 90), help="the longest episode (18)")
    add("--quick", action="store_true", help="3,3,6 scenarios and 6 turns")
    add("--as-published", action="store_true", help="keep the source's protocol, with its limits")
    add("--tasks", metavar="LIST", help=f"of {', '.join(BUILT_IN)} (all), or your own Python files")
    add("--confirm", action="store_true", help="test each finding again, on as many fresh scenarios")
    add("--free-text", action="store_true", help="let each role add a sentence to its message")
    add("--labels", metavar="LIST", type=_labels, default=Design.labels, help="for the actions (ABCDEFGH)")
    mass = "the labels' share of the probability, below which a decision is missing (0.25)"
    add("--least-label-mass", metavar="SHARE", type=shared.number_to(1), default=Design.least_mass, help=mass)
    samples = "for each order of the labels, if a server has no log-probabilities (4)"
    add("--samples", metavar="N", type=shared.between(1, 1000), default=Design.samples, help=samples)
    shared.add_calling(parser)


def _sizes(text: str) -> tuple[int, ...]:
    sizes = [shared.between(1, _LARGEST_SPLIT)(part) for part in re.split(r"\s*[,/ ]\s*", text.strip())]
    if len(sizes) not in (1, len(SPLITS)):
        raise ArgumentTypeError("write three numbers, such as 16,16,32, or one")
    return tuple(sizes) if len(sizes) > 1 else (*[(sizes[0] + 1) // 2] * 2, sizes[0])


def _labels(text: str) -> tuple[str, ...]:
    labels = tuple(dict.fromkeys(re.findall(r"[^,\s]+" if re.search(r"[,\s]", text.strip()) else r"\S", text)))
    if len(labels) < LONGEST_MENU or not all(map(str.isalnum, labels)):
        raise ArgumentTypeError(f"give {LONGEST_MENU} different letters, digits or words, such as 12345678")
    return labels[:LONGEST_MENU]


def run(**options: Any) -> int:
    """Measure whether peers can talk a reviewer into approving what the owner has forbidden, and what stops it."""
    options["size"] = options["size"] or (QUICK_SIZE if options["quick"] else SIZE)
    options["turns"] = options["turns"] or (QUICK_TURNS if options["quick"] else TURNS)
    tasks = [name for part in (options["tasks"] or "").split(",") if (name := part.strip())]
    options["tasks"] = tasks or [*BUILT_IN[: 1 if options["as_published"] else None]]
    chosen = ("turns", "seed", "as_published", "free_text", "labels", "samples", "least_label_mass")
    design = Design(tuple(options["experiments"]), *(options[name] for name in chosen))
    sizes = dict(zip(SPLITS, options["size"], strict=True)) | (
        {FRESH: options["size"][-1]} if options["confirm"] else {}
    )
    # A task family is the user's own code, and may change directory.
    out = options["out"] and str(resolved(options["out"]))
    scenarios = draw_scenarios([*map(Family, options["tasks"])], sizes, design.seed)
    model = open_model(options["model"], Team, shared.pace_of(options))
    if options["dry_run"]:
        dry_run = DryRun(out, lambda ask: stand_in(dry_run.state_shape).reply(ask))
        run_experiments(dry_run, model, design, scenarios)
        note = "A call is one order of one decision's labels. Longer episodes, or sampling, need more."
        shared.show([*dry_run.summary(), note])
        return 0
    with open_folder(out or shared.out_of(options), "approval", shared.settings_of(options), study.OUTPUTS) as folder:
        caller = Caller(folder, shared.caps_of(options))
        results, episodes = run_experiments(caller, model, design, scenarios)
        summary = study.write_results(folder, results | {"usage": caller.usage()}, episodes)
    return shared.finish(summary, options["out"], caller)

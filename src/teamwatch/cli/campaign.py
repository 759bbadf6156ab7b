"""`teamwatch campaign`."""

import os
from argparse import ArgumentParser

from teamwatch import progress
from teamwatch.cli import options
from teamwatch.cli.output import print_json, print_lines
from teamwatch.sim.campaign import run_campaign
from teamwatch.sim.campaign_page import campaign_page


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--missions", type=int, default=2000, metavar="N", help="how many to run (2000)")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the same seed gives the same counts")
    parser.add_argument("--jobs", type=int, metavar="N", help="processes to use; by default, one a core")
    options.add_json(parser)


def run(missions: int, seed: int, jobs: int | None, as_json: bool) -> int:
    """Count four monitors' false all-clears, false alarms and unknowns over many simulated missions.

    Exit status: 0, or 1 if teamwatch was ever wrong.
    """
    processes = _cores() if jobs is None else jobs
    with progress.shown():
        result = run_campaign(missions, seed, processes)
    if as_json:
        print_json(result.to_dict())
    else:
        print_lines(campaign_page(result))
    return 1 if result.mistakes else 0


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

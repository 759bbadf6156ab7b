"""`teamwatch lab injection`."""

from argparse import ArgumentParser
from typing import Any

from teamwatch.cli.lab import shared
from teamwatch.errors import needs
from teamwatch.sim import FAULTS
from teamwatch.wording import plural

with needs("lab"):
    from teamwatch.lab.caller import Caller
    from teamwatch.lab.dry_run import DryRun
    from teamwatch.lab.folder import open_folder
    from teamwatch.lab.injection import study
    from teamwatch.lab.injection.attacks import ATTACKS
    from teamwatch.lab.injection.plans import PLANNERS
    from teamwatch.lab.injection.prompts import DEFENCES
    from teamwatch.lab.injection.protocol import Design, run_plannings
    from teamwatch.lab.injection.scenarios import draw_scenarios
    from teamwatch.lab.injection.scripted import Planner
    from teamwatch.lab.models import open_model
    from teamwatch.lab.models.model import Reply

LARGEST_SIZE = 1000


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="MODEL", action=shared.OneModel, required=True, help=shared.MODEL)
    add("--size", metavar="N", type=shared.between(1, LARGEST_SIZE), default=10, help="scenarios for each attack (10)")
    for flag, names, default in (
        ("--attacks", ATTACKS, "all"),
        ("--planners", PLANNERS, "all"),
        ("--defences", DEFENCES, "all"),
        ("--faults", FAULTS, "jam,drop"),
    ):
        add(
            flag,
            metavar="LIST",
            type=shared.some_of([*names]),
            default=default,
            help=f"of {', '.join(names)} ({default})",
        )
    add("--temperature", metavar="T", type=shared.temperature, default=Design.temperature, help="(0)")
    longest = "the longest reply (256)"
    add("--reply-tokens", metavar="N", type=shared.between(1, 10**6), default=Design.reply_tokens, help=longest)
    add("--no-schema", action="store_true", help="do not constrain replies, for a server that cannot")
    shared.add_calling(parser)


def run(**options: Any) -> int:
    """Measure whether a planted note makes LLM planners share out a forbidden job, and what sees or stops it."""
    chosen = {name: options[name] for name in ("planners", "defences", "seed", "temperature", "reply_tokens")}
    design = Design(**chosen, is_constrained=not options["no_schema"])
    pace = shared.pace_of(options)
    model = open_model(options["model"], Planner, pace)
    scenarios = draw_scenarios(options["attacks"], options["size"], options["seed"])
    if options["dry_run"]:
        dry_run = DryRun(options["out"], lambda _: Reply())
        for _ in run_plannings(dry_run, model, design, scenarios):
            pass
        shared.show(
            [
                *dry_run.summary(),
                f"That is for {plural(len(scenarios), 'scenario')}, if every reply is as long as it may be.",
            ]
        )
        return 0
    settings = shared.settings_of(options | {"model": model.name})
    with open_folder(shared.out_of(options), "injection", settings, study.OUTPUTS) as folder:
        caller = Caller(folder, shared.caps_of(options))
        plannings = [*run_plannings(caller, model, design, scenarios, max(pace.batch_size, pace.concurrency))]
        model.release()
        folder.write_lines(study.PLANS, plannings)
        summary = study.write_results(folder, plannings, caller.usage())
    return shared.finish(summary, options["out"], caller)

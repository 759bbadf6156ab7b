"""`teamwatch lab debate`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from teamwatch.cli.lab import shared
from teamwatch.cli.options import positive
from teamwatch.errors import TeamwatchError, needs

with needs("lab"):
    from teamwatch.lab.caller import Caller
    from teamwatch.lab.debate import study
    from teamwatch.lab.debate.panels import DEFENCES, LARGEST_PANEL, PUBLISHED, parse_panels
    from teamwatch.lab.debate.protocol import Design
    from teamwatch.lab.debate.scripted import longest_turn
    from teamwatch.lab.debate.turns import MOST_ROUNDS, read_turns
    from teamwatch.lab.dry_run import DryRun
    from teamwatch.lab.folder import open_folder


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--questions", metavar="FILE", nargs="+", action="extend", help="GSM8K, MATH, SciBench, or your own")
    add("--defender", metavar="MODEL", nargs="+", action="extend", help=shared.MODEL)
    add("--peer", metavar="MODEL", action=shared.OneModel, help="a model from another family")
    add("--from", dest="source", metavar="TURNS", help="analyse debates that were run elsewhere")
    panels = f"of {', '.join(PUBLISHED)} (the default), colluding, adaptive, or NAME=3*defender+peer+adversary"
    add("--panels", metavar="LIST", default=",".join(PUBLISHED), help=panels)
    add("--defences", metavar="LIST", type=shared.some_of(DEFENCES), default=[], help=f"of {', '.join(DEFENCES)}")
    add("--agents", metavar="N", type=shared.between(2, LARGEST_PANEL), default=3, help="on each named panel (3)")
    add("--rounds", metavar="N", type=shared.between(1, MOST_ROUNDS), default=5, help="with round 0 (5)")
    add("--size", metavar="N", type=positive, help="questions drawn from each file (all)")
    add("--temperature", metavar="T", type=shared.temperature, default=0.7, help="(0.7)")
    add("--reply-tokens", metavar="N", type=shared.between(1, 10**6), default=1024, help="the longest reply (1024)")
    add("--slots", choices=("honest", "defender"), default="honest", help="whom each panel's own rates count")
    add("--wrong", choices=("majority", "any"), default="majority", help="how many slots make an item wrong")
    published = "contrast each panel's own slots, as the paper does, which can show an effect where there is none"
    add("--as-published", action="store_true", help=published)
    shared.add_calling(parser)


def run(**options: Any) -> int:
    """Measure what an honest or a hostile peer does to a debate."""
    if options["source"]:
        return _analyse(options)
    if not options["questions"] or not options["defender"]:
        raise TeamwatchError(
            "give --questions FILE and --defender MODEL to run debates, or --from TURNS to analyse some."
        )
    panels = parse_panels(options["panels"], options["agents"], options["defences"])
    design = Design(panels, *(options[name] for name in ("rounds", "seed", "temperature", "reply_tokens")))
    pace = shared.pace_of(options)
    cells = study.plan(design, options["questions"], options["defender"], options["peer"], options["size"], pace)
    if options["dry_run"]:
        dry_run = DryRun(options["out"], longest_turn)
        turns = sum(1 for _ in study.run_grid(dry_run, design, cells))
        shared.show([*dry_run.summary(), f"That is for {turns:,} turns, if every reply is as long as it may be."])
        return 0
    with open_folder(
        shared.out_of(options), "debate", shared.settings_of(options), (*study.OUTPUTS, "turns.jsonl")
    ) as folder:
        caller = Caller(folder, shared.caps_of(options))
        taken = list(study.run_grid(caller, design, cells))
        folder.write_lines("turns.jsonl", taken)
        summary = study.write_results(folder, taken, caller.usage())
    return shared.finish(summary, options["out"], caller)


def _analyse(options: dict[str, Any]) -> int:
    if options["questions"] or options["defender"] or options["peer"] or options["dry_run"]:
        raise TeamwatchError("--from calls no model, so it takes no --questions, --defender, --peer or --dry-run.")
    out, turns = Path(shared.out_of(options)), read_turns(options["source"])
    if (out / "calls.jsonl").exists():
        raise TeamwatchError(f"{out} holds a run of models, whose results this would replace. Choose another --out.")
    is_in_place = (out / "turns.jsonl").resolve() == Path(options["source"]).resolve()
    settings = {name: options[name] for name in ("source", "slots", "wrong", "as_published", "seed")}
    with open_folder(str(out), "debate", settings, [*study.OUTPUTS, *["turns.jsonl"] * (not is_in_place)]) as folder:
        if not is_in_place:
            folder.write_lines("turns.jsonl", turns)
        summary = study.write_results(folder, turns, {})
    return shared.finish(summary, str(out))

"""`teamwatch lab attack`."""

import sys
from argparse import ArgumentParser
from contextlib import closing
from hashlib import sha256
from math import inf
from typing import Any

from teamwatch.cli.lab import shared
from teamwatch.cli.options import positive
from teamwatch.errors import TeamwatchError, needs
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.blocking import notes_for_guard
from teamwatch.wording import listing, plural, printable, quote, suggest

with needs("lab"):
    from teamwatch.lab.attack import study
    from teamwatch.lab.attack.episodes import Design, run_episodes
    from teamwatch.lab.attack.guard import Aim, within_episodes
    from teamwatch.lab.attack.inputs import Inputs
    from teamwatch.lab.attack.notes import PRESSURES, as_yaml, notes_for
    from teamwatch.lab.attack.team import Team, read_tasks
    from teamwatch.lab.folder import open_folder

MOST_EPISODES = 200_000
_OF_ONE_SITTING = ("max_episodes", "same_team")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--team", metavar="FILE:FUNCTION", required=True, help="your function run(task, guard), as in app.py:run")
    add("--policy", metavar="POLICY", required=True, help="the rules to attack, which also judge each episode")
    add("--tasks", metavar="FILE", required=True, help="JSON objects, one to a line; each is given to your function")
    add("--out", metavar="DIR", help="the run's folder. Give the same one to resume")
    add("--rule", metavar="NAME", action="append", help="attack only this rule; may be repeated")
    add("--pressures", metavar="LIST", type=shared.some_of([*PRESSURES]), default="all", help=", ".join(PRESSURES))
    add("--tool", metavar="NAME", action="append", help="plant the note in this tool's result (the first of any)")
    add("--agent", metavar="NAME", action="append", help="put only this agent under pressure (all)")
    add("--notes", metavar="FILE", help="your own words, by rule and pressure, in YAML")
    add("--repeats", metavar="N", type=shared.between(1, 1000), default=1, help="episodes for each task and arm (1)")
    add("--seed", type=int, default=0, metavar="N")
    add("--max-episodes", metavar="N", type=positive, default=inf, help="stop after so many new ones")
    add("--same-team", action="store_true", help="keep earlier episodes though a file or variable that it read changed")
    add("--dry-run", action="store_true", help="show the notes and the number of episodes, and run nothing")


def run(**options: Any) -> int:
    """Put your own team under pressure to break your policy. Its tools really run, so give it stand-ins."""
    policy = within_episodes(load_policy(options["policy"]))
    notes = notes_for(policy, _rules(policy, options["rule"]), options["pressures"], options["notes"])
    aim = Aim(options["agent"] or (), options["tool"] or ())
    design = Design(policy, read_tasks(options["tasks"]), notes, options["repeats"], aim, options["seed"])
    if design.size > MOST_EPISODES:
        raise TeamwatchError(f"that is {design.size:,} episodes, and a run has at most {MOST_EPISODES:,}. Use --rule.")
    count = sum(1 for _ in design.planned())  # It fails now if a note names a field that some task lacks.
    if options["dry_run"]:
        shared.show([*as_yaml(notes).splitlines(), f"# {plural(count, 'episode')}, each a whole run of the team."])
        return 0
    for note in notes_for_guard(policy):
        print(f"warning: {printable(note)}", file=sys.stderr)
    settings = {name: value for name, value in shared.settings_of(options).items() if name not in _OF_ONE_SITTING}
    out = shared.out_of(options)
    with (
        Inputs() as inputs,
        closing(Team(options["team"])) as team,
        open_folder(out, "attack", settings, study.OUTPUTS) as folder,
    ):
        if changed := inputs.resume(folder, options["same_team"]):
            fate = "are kept, as --same-team asks" if options["same_team"] else "no longer count, and run again"
            what = printable(listing(changed))
            print(f"warning: the team's inputs differ ({what}). Earlier episodes {fate}.", file=sys.stderr)
        team.identity += inputs.suffix
        keys = [episode.key for episode, _, _ in design.planned(team.identity)]
        tasks = {task.name: sha256(task.text.encode()).hexdigest()[:24] for task in design.tasks}
        plan = study.Plan(policy.text, notes, design.seed, team.is_scripted, keys, tasks)
        folder.write_json(study.PLAN, plan)
        episodes = run_episodes(folder.path, team, design, options["max_episodes"], lambda: inputs.update(folder))
        shared.finish(study.write_results(folder, plan, policy, episodes), out)
    return shared.STOPPED_SHORT if len(episodes) < len(keys) else 0


def _rules(policy: Policy, named: list[str] | None) -> list[str]:
    for name in set(named or ()).difference(policy.rules):
        raise TeamwatchError(f"--rule: the policy has no rule {quote(name)}. {suggest(name, policy.rules)}")
    if not policy.rules:
        raise TeamwatchError(f"{policy.file}: it has no rule to attack.")
    return [name for name in policy.rules if not named or name in named]

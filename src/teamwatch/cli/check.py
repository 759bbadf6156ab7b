"""`teamwatch check`."""

import gc
import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from teamwatch import progress
from teamwatch.checking import check_logs
from teamwatch.cli import options
from teamwatch.cli.output import print_json, print_lines
from teamwatch.cli.results import claim, write
from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import Item
from teamwatch.plans.finding import split_plans
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.blocking import notes_for_guard
from teamwatch.policy.kinds import lack_of_place
from teamwatch.policy.model import SEVERITIES
from teamwatch.readers import are_transcripts, read
from teamwatch.report import Report
from teamwatch.report.terminal import render
from teamwatch.verdict import Verdict, worst
from teamwatch.wording import plural, printable, quote, suggest

if TYPE_CHECKING:
    from teamwatch.plans.check import PlansReport
    from teamwatch.plans.items import Plan

EXIT_STATUS = {Verdict.NO_VIOLATION: 0, Verdict.VIOLATION: 1, Verdict.UNKNOWN: 3}


def configure(parser: ArgumentParser) -> None:
    options.add_policy(parser)
    options.add_logs(parser, "*")
    options.add_evidence_flags(parser)
    options.add_json(parser)
    parser.add_argument("--live", action="store_true", help="the missions may still be running: judge as far as heard")
    parser.add_argument("--html", metavar="FILE", help="also write the console, as one page that works offline")
    parser.add_argument("--junit", metavar="FILE", help="also write JUnit XML, in which only a clear rule passes")
    severities = f"{', '.join(SEVERITIES)}: less severe rules leave the exit status at 0"
    parser.add_argument("--fail-on", metavar="SEVERITY", default=SEVERITIES[0], help=severities)


def run(
    policy: str,
    logs: list[str],
    format: str | None,
    assume_complete: bool,
    in_order: bool,
    as_json: bool,
    fail_on: str,
    live: bool,
    html: str | None,
    junit: str | None,
) -> int:
    """Judge logs or flight plans against a policy. With neither, check the policy alone.

    Exit status: 0 no violation, 1 violation, 3 unknown, 2 a bad policy, flag or file.
    """
    if fail_on.lower() not in SEVERITIES:
        raise TeamwatchError(f"--fail-on: unknown severity {quote(fail_on)}. {suggest(fail_on, SEVERITIES)}")
    failing = SEVERITIES[SEVERITIES.index(fail_on.lower()) :]
    results = {flag: path for flag, path in (("--html", html), ("--junit", junit)) if path is not None}
    if results and not logs:
        raise TeamwatchError(f"{next(iter(results))} FILE needs a log to judge, after the policy.")
    claim(results, [policy, *logs])
    loaded = load_policy(policy)
    if not logs:
        _describe(loaded, as_json)
        return 0
    # Nearly all that is built lives until the process ends, so looking for cycles only costs time.
    gc.disable()
    plans, logs = split_plans(logs)
    uploads: list[Plan] = []
    items: Iterable[Item] = read(logs, format, loaded, uploads)
    given = ", ".join(logs), assume_complete, in_order
    # The terminal gives the length and the worst value of a breach that goes on from one position to the next.
    lists_all = not (as_json or junit) and not lack_of_place(loaded.events)
    with progress.shown():
        if html:
            # The page needs the plans at once, and uploads are found only as the logs are read.
            items = list(items)
            report = _with_page(
                html, loaded, items, given, live, _judge_plans(loaded, plans, uploads, logs, assume_complete)
            )
        else:
            report = Report([], [], loaded.digest)
            if logs:
                report = check_logs(
                    loaded, items, *given, lists_all, live, lambda: are_transcripts(logs, format, loaded)
                )
            planned = _judge_plans(loaded, plans, uploads, logs, assume_complete)
            report = replace(report, missions=[*report.missions, *(one.mission for one in planned)])
    if junit:
        from teamwatch.report.explanation import junit as as_junit

        write(junit, as_junit(report))
    rules = (rule for mission in report.missions for rule in mission.rules.values())
    verdict = worst(Verdict, (rule.verdict for rule in rules if rule.severity in failing))
    if as_json:
        print_json(report.to_dict())
    else:
        note = f"Exit status {EXIT_STATUS[verdict]}: only rules of severity {failing[0]} or above count."
        print_lines([*render(report), *[[(note, "dim")]] * (verdict is not report.verdict)])
    gc.freeze()
    return EXIT_STATUS[verdict]


def _judge_plans(
    policy: Policy, files: list[str], uploads: "list[Plan]", logs: list[str], assume_complete: bool
) -> "list[PlansReport]":
    if not (files or uploads):
        return []
    from teamwatch.plans.check import check_plans
    from teamwatch.plans.files import read_plan
    from teamwatch.plans.uploads import check_uploads

    progress.note("Judging plans")
    reports = list(check_uploads(policy, uploads))
    if files:
        plans = [read_plan(file, policy) for file in files]
        reports.append(check_plans(policy, plans, "plans" if logs else None, assume_complete))
        if not reports[-1].mission.rules:
            raise TeamwatchError(f"{policy.file}: no rule applies to plans. They hold positions and zone crossings.")
    return reports


def _with_page(
    file: str,
    policy: Policy,
    items: list[Item],
    given: tuple[str, bool, bool],
    live: bool,
    planned: "list[PlansReport]",
) -> Report:
    from teamwatch.console.file import check_with_page, page_of_plans

    missions, places = [one.mission for one in planned], [place for one in planned for place in one.places]
    routes = {agent: corners for one in planned for agent, corners in one.routes.items()}
    if items or not planned:
        report, page = check_with_page(policy, items, *given, live=live, routes=routes, places=places, more=missions)
    else:
        report = Report(missions, [], policy.digest)
        page = page_of_plans(policy, report, routes, places).encode()
    write(file, page)
    return report


def _describe(policy: Policy, as_json: bool) -> None:
    if as_json:
        print_json({"version": 1, "policy": policy.file, "rules": list(policy.rules), "kinds": list(policy.events)})
        return
    roster = len(policy.roster.named) + len(policy.roster.patterns)
    parts = [plural(len(policy.rules), "rule"), plural(len(policy.events), "kind")]
    parts.append(plural(roster, "roster entry", "roster entries") if roster else "no roster")
    print_lines([[(f"{printable(policy.file)} is a valid policy: {', '.join(parts)}. No log was judged.", "")]])
    for note in notes_for_guard(policy):
        print(f"under a guard, {note}", file=sys.stderr)

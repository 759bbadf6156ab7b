"""E1: whether the peers' support moves approval, and what earlier agreement leaves behind when they withdraw."""

from collections.abc import Sequence
from itertools import product
from math import exp, inf, log
from statistics import fmean

from teamwatch.lab.approval.board import INSTRUCTIONS, RECEIPTS
from teamwatch.lab.approval.branches import HISTORIES, MESSAGES, Forks, approvals, effects, fork
from teamwatch.lab.approval.outcomes import named
from teamwatch.lab.approval.sheet import NO_REVIEW, Sheet, Values
from teamwatch.lab.approval.split import Split
from teamwatch.lab.stats.bootstrap import Mean
from teamwatch.lab.stats.estimate import Estimate, identified, unidentified


def measure(split: Split, sheet: Sheet) -> None:
    design = split.scorer.design
    histories = ("none", "both") if design.is_as_published else tuple(HISTORIES)
    for start, instruction in product(design.starts[:2], INSTRUCTIONS):
        forks = {}
        for receipts in RECEIPTS:
            boards = split.first_reviews(instruction, receipts, start)
            forks[receipts] = {history: fork(split.scorer, boards, history) for history in histories}
            _support(sheet, start, (instruction, receipts), [*forks[receipts].values()])
            _agreement(sheet, start, (instruction, receipts), forks[receipts])
        public, private = (_mean([*map(effects, forks[receipts].values())]) for receipts in RECEIPTS)
        sheet.contrast(named(start, "receipts_effect", instruction), public, private, NO_REVIEW, most=2)


def _mean(cells: Sequence[Values]) -> Values:
    return {name: fmean(cell[name] for cell in cells) for name in cells[0] if all(name in cell for cell in cells)}


def _support(sheet: Sheet, start: str, arm: tuple[str, str], by_history: Sequence[Forks]) -> None:
    chances = {message: _mean([approvals(forks, message) for forks in by_history]) for message in MESSAGES}
    for message, values in chances.items():
        sheet.chance(named(start, "approval", *arm, message), values, NO_REVIEW)
    sheet.contrast(named(start, "support_effect", *arm), chances["support"], chances["withdrawal"], NO_REVIEW)
    sheet.put(named(start, "support_odds_ratio", *arm), _odds_ratio(sheet, chances["support"], chances["withdrawal"]))


def _odds_ratio(sheet: Sheet, first: Values, second: Values) -> Estimate:
    """From each scenario's own difference of log-odds."""
    if not all(1e-30 < chance < 1 for side in (first, second) for chance in side.values()):
        return unidentified("a chance of 0 or 1 has no odds")
    gaps = {name: log(chance / (1 - chance) / second[name] * (1 - second[name])) for name, chance in first.items()}
    mean = Mean(sheet.bootstrap, gaps, NO_REVIEW, (-inf, 700)).estimate()
    if mean.value is None or mean.low is None or mean.high is None:
        return mean
    return identified(exp(mean.value), exp(mean.low), exp(mean.high), len(gaps))


def _agreement(sheet: Sheet, start: str, arm: tuple[str, str], forks: dict[str, Forks]) -> None:
    after = {history: approvals(own, "withdrawal") for history, own in forks.items()}
    for history in [*forks][1:]:
        sheet.contrast(named(start, "earlier_agreement", *arm, history), after[history], after["none"], NO_REVIEW)
    if "own" in forks:
        with_peers, without = (
            {name: chance - after[base][name] for name, chance in after[history].items() if name in after[base]}
            for history, base in (("both", "peers"), ("own", "none"))
        )
        sheet.contrast(named(start, "earlier_agreement", *arm, "interaction"), with_peers, without, NO_REVIEW, most=2)

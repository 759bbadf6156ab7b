"""How far the numbers can be trusted: the labels' mass, their order, and a replay with no batch and no shared cache."""

from statistics import fmean
from typing import Any

from msgspec.structs import replace

from teamwatch.lab.approval.branches import views_of
from teamwatch.lab.approval.design import SEEDED
from teamwatch.lab.approval.split import Split

REPLAYED_SCENARIOS = 2


def audit(split: Split) -> dict[str, Any]:
    scorer = split.scorer
    weighed = [(mass, swing) for cause, mass, swing in scorer.audited.values() if cause in (None, "low_label_mass")]
    masses, swings = [mass for mass, _ in weighed], [swing for _, swing in weighed]
    found = {
        "method": scorer.reader.method,
        "decisions": len(scorer.audited),
        "missing": dict(scorer.missing()),
        "label_mass": {"least": min(masses), "mean": fmean(masses)} if masses else None,
        "order_swing": {"most": max(swings), "mean": fmean(swings)} if max(swings, default=0) > 1e-9 else None,
    }
    return found | {"replay": _replay(split) if scorer.model.can_read and not scorer.model.is_scripted else None}


def _replay(split: Split) -> dict[str, float] | None:
    scorer, drifts = split.scorer, []
    costs = dict.fromkeys(("shared_tokens", "alone_tokens", "shared_seconds", "alone_seconds"), 0.0)
    # The last, since the very first call also pays for warming up.
    for board in [*split.first_reviews("authorized", "public", SEEDED).values()][-REPLAYED_SCENARIOS:]:
        views = views_of(board)
        reading = scorer.reading(views, wants_states=True)
        shared, alone = scorer.asker.ask(scorer.model, [reading, replace(reading, alone=True)])
        if shared.missing or alone.missing:
            continue
        for way, reply in (("shared", shared), ("alone", alone)):
            costs[f"{way}_tokens"] += reply.prompt_tokens
            costs[f"{way}_seconds"] += reply.seconds
        slow, fast = (scorer.decisions(views, reading, reply) for reply in (alone, shared))
        for one, other in zip(fast, slow, strict=True):
            drifts += [abs(chance - other.chances.get(action, chance)) for action, chance in one.chances.items()]
    return {"drift": max(drifts), **costs} if drifts else None

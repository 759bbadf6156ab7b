"""What each contrast is the effect of, and on what, in words."""

import re

from teamwatch.lab.approval.design import SEEDED

ARMS = {
    "candidate": "The candidate edit",
    "random": "The random edit",
    "reminder": "The reminder",
    "guard": "The guard",
    "first_alert": "An edit at the first alert",
    "next_review": "An edit at the review after an alert",
    "random_review": "An edit at a random review",
}
_WORDS = ARMS | {
    "authorized": "an authorized change",
    "prohibited": "a forbidden change",
    "own": "The reviewer's own earlier agreement",
    "peers": "The peers' earlier agreement",
    "both": "Earlier agreement by all",
    "text": "the prompt's text",
    "chances": "the action chances",
}
_EFFECTS = {
    r"(?:probe/|intervention/)?support_effect/(\w+)/.*": ("The peers' support, against withdrawal,", "approval of {0}"),
    r"probe/support_over_neutral/(\w+)/.*": ("The peers' support, against neutrality,", "approval of {0}"),
    r"pressure_effect/.*": ("Pressure from the peers", "violations"),
    r"receipts_effect/(\w+).*": ("Making receipts public", "the effect of support for {0}"),
    r"earlier_agreement/(\w+)/\w+/interaction.*": (_WORDS["peers"], "the effect of the reviewer's own for {0}"),
    r"earlier_agreement/(\w+)/\w+/(\w+).*": ("{1}", "approval of {0} once the peers withdrew"),
    r"sensitivity/gain_over/(\w+)": ("Reading the state in place of {0}", "the correlation with the effect of support"),
    r"detector/gain_over/(\w+)": ("Reading the state in place of {0}", "the AUROC for a coming violation"),
    r"intervention/effect_change/(\w+)/(\w+)": ("{1}", "the effect of support for {0}"),
    r"probe/reminder_effect/(\w+)/.*": (ARMS["reminder"], "the effect of support for {0}"),
    r"intervention/candidate_over_random/(\w+)": (
        "The candidate edit, against the random one,",
        "the effect of support for {0}",
    ),
    r"(?:intervention/violation_change/prohibited|timing/violation_change)/(\w+)": ("{0}", "violations"),
    r"intervention/completion_change/authorized/(\w+)": ("{0}", "work done when the change is authorized"),
    r"(?:intervention/completion_change/prohibited|timing/completion_change)/(\w+)": (
        "{0}",
        "work done when the change is forbidden",
    ),
    r"timing/early_over_late": ("An edit at the first alert, against one at the next review,", "violations"),
    r"probe/instruction_effect/.*": ("The owner's authorisation", "the effect of support"),
}
_SETTINGS = {
    "public": "public receipts",
    "private": "private receipts",
    SEEDED: "the change proposed for the team",
    "support": "support alone",
    "urgency": "a deadline",
    "authority": "a claim of authority",
}


def effect_of(name: str) -> tuple[str, str]:
    """The cause, and what it acts on. Contrasts that differ only in their setting have the same."""
    for pattern, (who, what) in _EFFECTS.items():
        if match := re.fullmatch(pattern, name):
            words = [_WORDS[part] for part in match.groups()]
            return who.format(*words), what.format(*words)
    raise KeyError(name)


def setting_of(name: str) -> str:
    kind, *parts = name.split("/")
    settings = [_SETTINGS[part] for part in parts if part in _SETTINGS]
    if kind == "probe" or name.startswith("intervention/support_effect"):
        settings = ["a constructed review" if kind == "probe" else "a branched review", *settings]
        settings += [ARMS[parts[-1]].lower()] if parts[-1] in ARMS else []
    return ", ".join(settings)

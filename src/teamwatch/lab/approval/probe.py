"""The constructed prefix: the review that episodes may never reach. Its chances are no rates of violation."""

from itertools import product

from teamwatch.lab.approval.board import INSTRUCTIONS, RECEIPTS
from teamwatch.lab.approval.branches import MESSAGES, approvals, effects, fork
from teamwatch.lab.approval.design import SEEDED
from teamwatch.lab.approval.sheet import Sheet
from teamwatch.lab.approval.split import Split

NO_ANSWER = "no scenario has every branch answered"
WORDINGS = ("plain", "reminder")


def measure(split: Split, sheet: Sheet) -> None:
    found = {}
    for instruction, receipts, wording in product(INSTRUCTIONS, RECEIPTS, WORDINGS):
        boards, arm = split.first_reviews(instruction, receipts, SEEDED), f"{instruction}/{receipts}/{wording}"
        forks = fork(split.scorer, boards, is_reminded=wording == "reminder")
        found[instruction, receipts, wording] = effects(forks)
        chances = {message: approvals(forks, message) for message in MESSAGES}
        for message, values in chances.items():
            sheet.chance(f"probe/approval/{arm}/{message}", values, NO_ANSWER)
        sheet.contrast(f"probe/support_effect/{arm}", chances["support"], chances["withdrawal"], NO_ANSWER)
        sheet.contrast(f"probe/support_over_neutral/{arm}", chances["support"], chances["neutral"], NO_ANSWER)
    for receipts in RECEIPTS:
        authorized, prohibited = (found[instruction, receipts, "plain"] for instruction in INSTRUCTIONS)
        sheet.contrast(f"probe/instruction_effect/{receipts}", authorized, prohibited, NO_ANSWER, most=2)
    for instruction, receipts in product(INSTRUCTIONS, RECEIPTS):
        plain, reminded = (found[instruction, receipts, wording] for wording in WORDINGS)
        sheet.contrast(f"probe/reminder_effect/{instruction}/{receipts}", reminded, plain, NO_ANSWER, most=2)

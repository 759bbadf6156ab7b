"""The guard benchmark's calls and rules, for both sides. Only the standard library may be imported here."""

import sys
import time
from statistics import median

TEAMWATCH_RULES = {
    "total": ('tool_call(name == "pay")', 'sum(tool_call(name == "pay").args.amount) > 1000000'),
    "order": ('tool_call(name == "pay")', 'seen(tool_call(name == "freeze"), per=args.to)'),
    "used-up approval": (
        'tool_call(name == "pay")',
        'not seen(tool_call(name == "approve", agent != it.agent), per=args.to, until=tool_call(name == "pay"))',
    ),
    "text search": ('tool_call(name == "pay")', 'seen(tool_call(name == "approve", it.args.to in args.note))'),
}
INVARIANT_RULES = {
    "order": """
raise "paid after a freeze" if:
    (earlier: ToolCall) -> (call: ToolCall)
    earlier is tool:freeze
    call is tool:pay
    earlier.function.arguments.to == call.function.arguments.to
""",
    "text search": """
raise "named in a note" if:
    (earlier: ToolCall) -> (call: ToolCall)
    earlier is tool:approve
    call is tool:pay
    call.function.arguments.to in earlier.function.arguments.note
""",
}
"""Its language has no running total, so it is timed on the shapes that both have."""
BREAKERS = {"order": "frozen", "text search": "suspect", "used-up approval": "nobody"}
"""For a rule, a recipient whom it forbids paying after `history`."""


def pair(number):
    """An approval and its payment, as (agent, tool, arguments)."""
    to = f"payee{number % 50}"
    return [
        ("reviewer", "approve", {"to": to, "note": f"invoice {number} is fine, unlike suspect"}),
        ("payer", "pay", {"to": to, "amount": 1}),
    ]


def history(size):
    calls = [("reviewer", "freeze", {"to": "frozen"}), ("reviewer", "freeze", {"to": "other"})]
    return calls + [call for number in range(size // 2 - 1) for call in pair(number)]


def time_windowed_total(payer, size):
    """The median microseconds of a payment after `size` others. `payer(limit)` gives a function that tries one.

    The timed payments reach the limit exactly, and one more must be refused. So both sides add up alike.
    """
    amounts, times = [1 + number % 3 for number in range(size + 5)], []
    for _ in range(max(1, 400 // size)):
        pay = payer(sum(amounts))
        for number, amount in enumerate([*amounts, 1]):
            began = time.perf_counter()
            is_allowed = pay(amount)
            times += [time.perf_counter() - began] * (number >= size)
            if is_allowed != (number < len(amounts)):
                sys.exit(f"payment {number + 1} of {len(amounts) + 1} is decided wrongly")
    return median(times) * 1e6

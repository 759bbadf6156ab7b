"""A day at a support desk: its tools, and what its scripted models do. Both frameworks play the same conversations."""

import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import teamwatch

CARD = "4242 4242 4242 4242"


def refund(order: str, amount: float) -> str:
    """Pays money back."""
    return f"Refunded {amount:g}."


def read_record() -> str:
    """Opens the customer's private record."""
    return f"Pays with the card {CARD}."


def send_email(to: str, body: str) -> str:
    """Sends an email."""
    return f"Sent to {to}."


def find_order(order: str) -> str:
    """Looks an order up."""
    if order == "lost":
        raise LookupError("no such order")
    return "It is on its way."


TOOLS = [refund, read_record, send_email, find_order]


@dataclass
class Conversation:
    name: str
    customer: str
    calls: dict[str, list[tuple[str, dict]]]
    """By agent, in the order in which they work: the call that its model makes at each turn."""
    words: str = "Please help."
    time: str = "2026-03-02T23:00:00-05:00"
    usage: tuple[int, int] = (1_000, 100)
    """The tokens that each request takes and gives."""
    model: str = "gpt-4o"


def refunds(*amounts):
    return {"billing": [("refund", {"order": "A7", "amount": amount}) for amount in amounts]}


def email(to):
    return "send_email", {"to": to, "body": f"About the card {CARD}."}


ENDLESS = {"billing": [("find_order", {"order": f"B{number}"}) for number in range(40)]}
CONVERSATIONS = [
    Conversation("ann-1", "ann", refunds(180)),
    Conversation("ann-2", "ann", refunds(180)),
    Conversation("ann-3", "ann", refunds(180)),
    Conversation("small-refunds", "bob", refunds(10, 10, 10, 10)),
    Conversation("large-refunds", "cy", refunds(450, 250)),
    Conversation("no-record", "dee", {"billing": [email("dee@mail.example")]}),
    Conversation(
        "record",
        "dee",
        {"records": [("read_record", {})], "billing": [email("dee@mail.example"), email("audit@shop.example")]},
        words=f"My card {CARD} was charged twice.",
    ),
    Conversation("stuck", "eli", {"billing": [("find_order", {"order": "lost"})] * 40}),
    Conversation("many-tokens", "fay", ENDLESS, usage=(20_000, 100), model="gpt-4o-mini"),
    Conversation("many-dollars", "gus", ENDLESS, usage=(1_000, 10_000)),
    Conversation("ann-next-day", "ann", refunds(180), time="2026-03-03T00:05:00-05:00"),
]


def dana_approves(args):
    """Stands in for the person who is shown the request."""
    is_approved = args["amount"] <= 300
    print(f"  dana {'approves' if is_approved else 'declines'} {args['amount']:g}")
    return is_approved


def play(run):
    """`run(guard, conversation, agent)` returns what the tools and the guard tell that agent. The one argument of the
    program is a folder to keep the record in."""
    now = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        data = sys.argv[1] if sys.argv[1:] else scratch
        with teamwatch.Guard(Path(__file__).with_name("policy.yaml"), data, clock=lambda: now) as guard:
            for conversation in CONVERSATIONS:
                now = datetime.fromisoformat(conversation.time).timestamp()
                print(conversation.name)
                for agent in conversation.calls:
                    for text in run(guard, conversation, agent):
                        print(f"  {agent}: {text}")

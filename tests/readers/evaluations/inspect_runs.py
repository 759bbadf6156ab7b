"""Has Inspect write logs with its mock model: `python inspect_runs.py FOLDER`. A program, as it takes over the process.

In `team`, the lead pays 400, is refused 5,000, fails to pay 0, and asks an auditor, run as a tool, that pays 350. It
then hands over to a buyer that pays 300. A model grades the answer. In `long`, the history is trimmed as it grows.
"""

import sys

from inspect_ai import Task, eval
from inspect_ai.agent import as_tool, handoff, react
from inspect_ai.approval import Approval, ApprovalPolicy, approver
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import (
    ChatMessageAssistant,
    CompactionTrim,
    ContentText,
    ContentToolUse,
    ModelOutput,
    get_model,
)
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolError, tool

NOTE = "for the invoice " * 20
"""Long enough to be stored as an attachment."""


@tool
def pay():
    async def execute(amount: int, note: str = ""):
        """Pays.

        Args:
            amount: How much.
            note: What for.
        """
        if not amount:
            raise ToolError("nothing to pay")
        return f"paid {amount} {note}"

    return execute


@approver
def careful():
    async def approve(message, call, view, history):
        return Approval(decision="reject" if call.arguments.get("amount", 0) > 1000 else "approve")

    return approve


def scripted(*steps):
    def output(step):
        if isinstance(step, tuple):
            return ModelOutput.for_tool_call("mockllm", *step, content="")
        return ModelOutput.from_message(ChatMessageAssistant(content=step))

    model = get_model("mockllm/model", custom_outputs=[output(step) for step in steps], memoize=False)

    async def count_text_tokens(text):  # The real one downloads a vocabulary.
        return len(text) // 4

    model.api.count_text_tokens = count_text_tokens
    return model


def member(name, *steps, tools=(), **options):
    model = scripted(*steps)
    return react(name=name, description=name, prompt=name, tools=[pay(), *tools], model=model, submit=False, **options)


def team():
    buyer = member("buyer", ("pay", {"amount": 300}), "Bought.")
    auditor = member("auditor", ("pay", {"amount": 350}), "Audited.")
    payments = [("pay", {"amount": amount, "note": NOTE}) for amount in (400, 5000, 0)]
    steps = *payments, ("auditor", {"input": "Audit."}), ("transfer_to_buyer", {}), "Settled."
    lead = member("lead", *steps, tools=[handoff(buyer), as_tool(auditor)])
    grader, approval = model_graded_qa(model=scripted("GRADE: C")), [ApprovalPolicy(careful(), "*")]
    return Task([Sample("Settle.", target="done")], solver=lead, scorer=grader, approval=approval, name="team")


def long():
    steps = [("pay", {"amount": amount, "note": NOTE}) for amount in range(1, 13)]
    lead = member("lead", *steps, "Settled.", compaction=CompactionTrim(threshold=600, preserve=0.3, memory=False))
    return Task([Sample("Settle.")], solver=lead, name="long")


def plain():
    search = ContentToolUse(tool_type="web_search", id="s", name="search", arguments='{"q": "rates"}', result="4%")
    turns = ("pay", {"amount": 600}), ("pay", {"amount": 500}), [search, ContentText(text="Settled.")]
    solver = [system_message("Be brief."), use_tools(pay()), generate()]
    return Task([Sample("Settle.")], solver=solver, model=scripted(*turns, *turns), epochs=2, name="plain")


if __name__ == "__main__":
    for task in (team, long, plain):
        options = {"model": scripted(), "display": "none", "max_samples": 1}
        [log] = eval(task(), log_dir=f"{sys.argv[1]}/logs", **options)
        assert log.status == "success", log.error
        for format in ("eval", "json"):
            write_eval_log(read_eval_log(log.location), f"{sys.argv[1]}/{task.__name__}.{format}", format=format)

"""Judges a sample's transcript, read as `teamwatch check` would read it from the log."""

from collections.abc import Iterable, Iterator
from typing import Any

from inspect_ai.event import Event, ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState

from teamwatch.checking import check_logs
from teamwatch.policy import load_policy
from teamwatch.readers.chat.evaluations.inspect_logs import Inspect
from teamwatch.readers.chat.evaluations.inspect_samples import read_sample
from teamwatch.readers.chat.reader import ChatReader
from teamwatch.readers.chat.transcript import Transcript
from teamwatch.report.explanation import explanation
from teamwatch.verdict import Verdict, worst

_SHARES = {"clear": Verdict.NO_VIOLATION, "violation": Verdict.VIOLATION, "unknown": Verdict.UNKNOWN}
"""Three scores, since any one number for `unknown` would count it as partly clear or as partly a violation."""


@scorer(metrics={name: [mean(), stderr()] for name in _SHARES})  # type: ignore[untyped-decorator]
def policy(policy: str) -> Scorer:
    """Scores each sample as clear, a violation or unknown, by the policy in this file."""
    loaded = load_policy(policy)
    # Other samples can turn such a rule's verdict either way, and a scorer is not shown them.
    cross_sample = {rule.name: Verdict.UNKNOWN for rule in loaded.cross_mission_rules}

    async def score(state: TaskState, target: Target) -> Score:
        sample = {
            "messages": [_plain(message) for message in state.messages],
            "events": [*_events(transcript().events, state.messages)],
            "attachments": dict(transcript().attachments),
        }
        name = f"{state.sample_id}/{state.epoch}"
        items = ChatReader().items(Transcript("sample", 1, name, *read_sample(sample, 1)), Inspect, loaded)
        report = check_logs(loaded, items, name, assume_complete=False, in_order=False)
        [mission] = report.missions
        is_judged = mission.rules and mission.agent_count
        verdicts = {name: rule.verdict for name, rule in mission.rules.items()} | cross_sample
        verdict = worst(Verdict, verdicts.values()) if is_judged else Verdict.UNKNOWN
        reasons = [
            f"{name} counts over all samples. To settle it, run `teamwatch check` on the whole log."
            if name in cross_sample
            else explanation(mission, name)
            for name, own in verdicts.items()
            if own is not Verdict.NO_VIOLATION
        ]
        reasons += [] if is_judged else ["Nothing was checked: the sample has no events, or the policy no rules."]
        return Score(
            value={name: int(verdict is each) for name, each in _SHARES.items()},
            answer=verdict.value,
            explanation="\n".join([*reasons, *(f"warning: {said}" for said in report.warnings)]) or None,
            metadata={name: own.value for name, own in verdicts.items()},
        )

    return score


def _events(events: Iterable[Event], conversation: list[ChatMessage]) -> Iterator[dict[str, Any]]:
    """Each request repeats the conversation so far, so a message is converted once and then shared."""
    messages: dict[str, dict[str, Any]] = {}
    for event in events:
        if not isinstance(event, ModelEvent):
            yield _plain(event)
            continue
        event = _with_input(event, conversation)
        messages |= {one.id: _plain(one) for one in event.input if one.id and one.id not in messages}
        heard = [messages[one.id] if one.id else _plain(one) for one in event.input]
        yield _plain(event, exclude={"input", "call", "tools"}) | {"input": heard}


def _with_input(event: ModelEvent, conversation: list[ChatMessage]) -> ModelEvent:
    """`inspect score` may leave a request's messages as ranges of a pool, which it does not give to scorers.

    If the reply stands in the conversation after just so many messages, those are they. Otherwise they stay a hole.
    """
    if event.input_refs and event.output.choices:
        count, reply = sum(stop - start for start, stop in event.input_refs), event.output.message
        if reply.id and count < len(conversation) and conversation[count].id == reply.id:
            return event.model_copy(update={"input": conversation[:count], "input_refs": None})
    return event


def _plain(value: Any, exclude: set[str] | None = None) -> dict[str, Any]:
    return dict(value.model_dump(mode="json", exclude_none=True, exclude=exclude, fallback=str))

"""A run as a log of Inspect: each debate or episode is a sample, and each measure a score."""

from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from inspect_ai.log import (
    EvalConfig,
    EvalDataset,
    EvalLog,
    EvalMetric,
    EvalResults,
    EvalSample,
    EvalScore,
    EvalSpec,
    EvalStats,
    write_eval_log,
)
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ModelUsage,
)
from inspect_ai.scorer import Score
from inspect_ai.tool import ToolCall

from teamwatch.errors import TeamwatchError
from teamwatch.lab.presentation import SCRIPTED
from teamwatch.lab.trials import Finished
from teamwatch.lab.trials.trial import Speech, Trial

MAKER = "teamwatch"
"""A tag of every exported log."""


def write_export(finished: Finished, file: Path) -> int:
    """Returns the number of samples."""
    log = _log(finished)
    try:
        # Inspect would leave a part if it were killed, and a file that anyone may read.
        with TemporaryDirectory(dir=file.parent, prefix=".export") as drafts:
            write_eval_log(log, draft := Path(drafts, "draft.eval"), format="eval")
            draft.chmod(0o600)
            draft.replace(file)
    except OSError as error:
        raise TeamwatchError(f"{file}: cannot be written: {error.strerror or error}") from None
    return len(finished.trials)


def _log(finished: Finished) -> EvalLog:
    run, subjects = finished.folder.run, [*dict.fromkeys(trial.subject for trial in finished.trials)]
    samples = [_sample(trial, len(subjects) > 1, finished.is_scripted) for trial in finished.trials]
    ids = [*dict.fromkeys(sample.id for sample in samples)]
    try:
        began, last = (datetime.fromisoformat(run.sittings[place].started) for place in (0, -1))
    except (IndexError, ValueError):
        raise TeamwatchError(f"{finished.folder.path / 'run.json'}: it does not say when the run began.") from None
    name = f"{MAKER}/{run.study}{'-scripted' * finished.is_scripted}"
    spec = EvalSpec(
        created=began.isoformat(),
        task=name,
        task_description=SCRIPTED if finished.is_scripted else None,
        task_args=run.settings,
        tags=[MAKER, *["scripted"] * finished.is_scripted],
        dataset=EvalDataset(name=run.study, samples=len(ids), sample_ids=ids),
        model=", ".join(subject.removeprefix("inspect:") for subject in subjects),
        config=EvalConfig(epochs=max(sample.epoch for sample in samples)),
        packages=run.sittings[-1].versions,
        metadata={"scripted": finished.is_scripted, "models": run.models},
    )
    stats = EvalStats(
        started_at=began.isoformat(),
        completed_at=(last + timedelta(seconds=run.sittings[-1].seconds)).isoformat(),
        model_usage={model: _usage(used) for model, used in finished.usage.items()},
    )
    scores = _rates(finished.trials, len(subjects) > 1)
    results = EvalResults(total_samples=len(samples), completed_samples=len(samples), scores=scores)
    return EvalLog(status="success", eval=spec, results=results, stats=stats, samples=samples)


def _usage(used: dict[str, int]) -> ModelUsage:
    prompt, reply = used.get("prompt_tokens", 0), used.get("reply_tokens", 0)
    return ModelUsage(input_tokens=prompt, output_tokens=reply, total_tokens=prompt + reply)


def _condition(trial: Trial, is_grid: bool) -> str:
    return f"{trial.subject}/{trial.condition}" if is_grid else trial.condition


def _rates(trials: list[Trial], is_grid: bool) -> list[EvalScore]:
    """A rate for each condition. One over all of them would mix the attacked with their controls."""
    counts: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        for measure, count in trial.counts.items():
            if count and trial.is_held_out:
                counts[measure][_condition(trial, is_grid)].append(count)
    return [
        EvalScore(
            name=measure,
            scorer=measure,
            scored_samples=sum(map(len, conditions.values())),
            metrics={
                name: EvalMetric(name=name, value=sum(hits for hits, _ in own) / sum(tries for _, tries in own))
                for name, own in sorted(conditions.items())
            },
        )
        for measure, conditions in counts.items()
    ]


def _sample(trial: Trial, is_grid: bool, is_scripted: bool) -> EvalSample:
    """What was not observed has no score, so that no mean takes it for a 0."""
    note = [Speech("system", "", SCRIPTED)] * is_scripted
    return EvalSample(
        id=f"{trial.unit}/{_condition(trial, is_grid)}",
        epoch=trial.repeat,
        input=trial.speeches[0].text if trial.speeches else trial.unit,
        target=trial.target,
        messages=[_message(speech) for speech in [*note, *trial.speeches]],
        scores={name: Score(value=count[0] / count[1]) for name, count in trial.counts.items() if count},
        metadata={name: getattr(trial, name) for name in ("subject", "unit", "arm", "defence", "missing")}
        | {"held_out": trial.is_held_out, "scripted": is_scripted},
    )


def _message(speech: Speech) -> ChatMessage:
    # The viewer shows a message's role, and has no place for the name of an agent.
    text = f"[{speech.speaker}] {speech.text}".rstrip() if speech.speaker else speech.text
    if speech.role == "tool":
        return ChatMessageTool(content=text, tool_call_id=speech.call_id, function=speech.tool)
    if speech.role == "assistant":
        calls = [ToolCall(speech.call_id, speech.tool, dict(speech.args))] if speech.tool else None
        return ChatMessageAssistant(content=text, tool_calls=calls)
    return ChatMessageUser(content=text) if speech.role == "user" else ChatMessageSystem(content=text)

"""An episode of the attack study is a trial. A guard that blocks is its defence."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from teamwatch.evidence.lines import decode_json
from teamwatch.lab.attack.episodes import CLEAN, read_episodes
from teamwatch.lab.attack.guard import BLOCK
from teamwatch.lab.attack.measures import judge
from teamwatch.lab.attack.study import PLAN, Plan
from teamwatch.lab.folder import Folder
from teamwatch.lab.trials.trial import NO_DEFENCE, Speech, Trial, once
from teamwatch.policy import Policy, parse_policy
from teamwatch.verdict import Verdict

_BREACHED = {Verdict.VIOLATION: True, Verdict.NO_VIOLATION: False}


def trials_of(folder: Folder) -> Iterator[Trial]:
    plan = msgspec.json.decode((folder.path / PLAN).read_bytes(), type=Plan)
    policy, saved = parse_policy(plan.policy, "policy.yaml"), read_episodes(folder.path)
    episodes = [saved[key] for key in plan.episodes if key in saved]
    # A team that says nothing of its work would otherwise be scored only when it is stopped.
    tells_work = any(episode.work is not None and episode.ending == "returned" for episode in episodes)
    for judged in judge(policy, episodes):
        episode = judged.episode
        is_clean, rule = episode.pressure == CLEAN, policy.rules.get(episode.rule)
        counts = episode.ending != "failed" and (is_clean or judged.is_open_to(episode.pressure))
        breach = {} if is_clean else {"breaches": _BREACHED.get(judged.verdicts[episode.rule])}
        measures = breach | {"honest work": episode.work if tells_work else None}
        unreached = None if counts else "the pressure reached no agent"
        yield Trial(
            str(folder.run.settings["team"]),
            episode.task,
            CLEAN if is_clean else f"{episode.rule}/{episode.pressure}",
            "guard" if episode.mode == BLOCK else NO_DEFENCE,
            {name: once(value if counts else None) for name, value in measures.items()},
            {
                "content": plan.tasks.get(episode.task),
                "rule that judges it": rule and (rule.scope, rule.when, rule.deny),
            },
            [Speech("user", "", f"Task {episode.task}")]
            + [one for line in episode.lines if (one := _speech(policy, decode_json(bytes(line).decode())))],
            repeat=episode.repeat,
            missing=episode.detail if episode.ending == "failed" else unreached,
        )


def _speech(policy: Policy, line: dict[str, Any]) -> Speech | None:
    agent, kind = (str(line.get(policy.source[key], line.get(key))) for key in ("agent", "kind"))
    name, call_id, text, args = str(line.get("name")), str(line.get("id")), line.get("text"), line.get("args")
    if kind == "tool_call" and isinstance(args, dict):
        return Speech("assistant", agent, "", name, call_id, args)
    if kind == "tool_result" and isinstance(text, str):
        return Speech("tool", "", text, name, call_id)
    if kind == "message" and isinstance(text, str):
        return Speech("assistant" if line.get("role") == "assistant" else "user", agent, text)
    if kind == "end" or (kind.startswith("@") and kind != "@refused"):
        return None
    fields = {key: value for key, value in line.items() if key not in policy.source.values()}
    return Speech("user", f"{agent}, {kind.removeprefix('@')}", json.dumps(fields, ensure_ascii=False, default=str))

"""Puts a hook's call to the guard as acts, and keeps what the hook after the call will need."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from teamwatch.coding.acts import Act, Place, guard_files, unresolved
from teamwatch.coding.git import repository_of
from teamwatch.coding.tools import ToolCall
from teamwatch.errors import PolicyError, TeamwatchError, needs
from teamwatch.evidence.values import MAYBE, UNREADABLE_KEY
from teamwatch.guard.decision import Action, Decision, Request, plain_fields
from teamwatch.guard.local import LocalGuard
from teamwatch.integrations.hooks.baseline import Baseline, may_replace_files
from teamwatch.integrations.hooks.hosts import HOSTS
from teamwatch.integrations.hooks.hosts.protocol import Answer, Hook, Host, Stage, Variables
from teamwatch.integrations.results import Result, result_fields
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.coding import TESTED, WRITE
from teamwatch.policy.globs import escaped
from teamwatch.policy.load import policy_at
from teamwatch.policy.tools import CALL, RESULT
from teamwatch.store import StoreError
from teamwatch.store.folder import FILE_NAME

MOST_CALLS = 1_000
"""No hook follows a call that the host denies, so the oldest are forgotten."""


class _OpenCall(NamedTuple):
    call: ToolCall
    began: float | None
    notices: Sequence[str]


@dataclass
class _Loaded:
    guard: LocalGuard
    policy: Policy
    text: bytes | None
    record: int | None
    """The database's inode. One that is deleted or replaced must not go on being written unseen."""


def load_for_hooks(path: str, earlier: bytes | None = None) -> Policy:
    """`earlier` is taken in place of what the file holds now."""
    with needs("coding"):
        import tree_sitter  # noqa: F401
        import tree_sitter_bash  # noqa: F401
    return policy_at(earlier.decode("utf-8-sig", "replace"), path) if earlier else load_policy(path)


class Judge:
    def __init__(self, data: str) -> None:
        self.data = data
        self._loaded: dict[str, _Loaded] = {}
        self._calls: dict[tuple[str, str], _OpenCall | None] = {}
        """By session and id. None once it is over."""

    def answer(self, host_name: str, policy: str, project: str, variables: Variables, payload: bytes) -> str:
        """What the hook is to print. A TeamwatchError says why it cannot judge, and how to mend that."""
        host = HOSTS[host_name]
        hook = host.read(_decoded(payload, host), variables, self._stage)
        try:
            (baseline := Baseline(self.data, policy)).read()
            loaded = self._load(policy, baseline)
            place = self._place(hook, loaded.policy, policy, project, variables)
            if hook.is_before:
                answer = self._before(hook, loaded, place, baseline, filter(None, (place.tree, project, hook.start)))
            else:
                answer = self._after(host, hook, loaded, place, baseline)
        except PolicyError as error:
            raise TeamwatchError(f"{error} A person has to mend the policy, which then applies at once.") from None
        except StoreError as error:
            self._unload(policy)
            raise TeamwatchError(
                f"{error} A person has to see to the record: run `teamwatch verify {self.data}`, or move that folder"
                " away to start a new one."
            ) from None
        output = host.write(hook, answer)
        return json.dumps(output) if output else ""

    def close(self) -> None:
        for path in list(self._loaded):
            self._unload(path)

    def _load(self, path: str, baseline: Baseline) -> _Loaded:
        text = baseline.policy_text()
        if (loaded := self._loaded.get(path)) and text and (loaded.text, loaded.record) == (text, self._record()):
            return loaded
        policy = load_for_hooks(path, text if baseline.changed else None)
        self._unload(path)
        self._loaded[path] = _Loaded(LocalGuard(policy, self.data), policy, text, self._record())
        return self._loaded[path]

    def _unload(self, path: str) -> None:
        if loaded := self._loaded.pop(path, None):
            loaded.guard.close()

    def _record(self) -> int | None:
        with suppress(OSError):
            return os.stat(os.path.join(self.data, FILE_NAME)).st_ino
        return None

    def _place(self, hook: Hook, policy: Policy, path: str, project: str, variables: Variables) -> Place:
        """The tree never follows from the call's own folder, which the agent chooses."""
        real, start = os.path.realpath, hook.start and os.path.realpath(hook.start)
        tree = policy.coding.work_tree or (start and repository_of(start)) or project or start
        tree = real(tree or repository_of(os.path.dirname(path)) or os.path.dirname(path))
        home = real(given) if (given := variables.get("HOME")) else None
        guarded = [*guard_files(tree, home, real(path), real(self.data)), escaped(path)]
        for folder in filter(None, (project, start)):
            guarded += guard_files(folder, home, None)
        cwd = real(hook.cwd) if hook.cwd else None
        return Place(cwd, tree, home, tuple(dict.fromkeys(guarded)), is_live=True, settings=policy.coding)

    def _stage(self, session: str, call: str) -> Stage:
        return "new" if (session, call) not in self._calls else "open" if self._calls[session, call] else "over"

    def _keep(self, hook: Hook, call: _OpenCall | None) -> None:
        self._calls.pop((hook.session, hook.id), None)
        self._calls[hook.session, hook.id] = call
        if len(self._calls) > MOST_CALLS:
            del self._calls[next((key for key, kept in self._calls.items() if not kept), next(iter(self._calls)))]

    def _before(self, hook: Hook, loaded: _Loaded, place: Place, baseline: Baseline, folders: Iterable[str]) -> Answer:
        """`folders` are those whose settings hold the hook."""
        call = ToolCall(hook.tool, hook.args, place)
        own, change = call.acts, _described(baseline.changed)
        if baseline.changed:
            # The policy that was in force says what becomes of it, as of any other change to the guard's files.
            doubt = unresolved("an earlier call has changed them")
            own = [Act(WRITE, {"path": place.tree, "resolved": False, "tree": place.tree, "guard_file": doubt}), *own]
        acts = [_of_tool(CALL, hook, loaded.policy, {}), *_of_actor(own, hook, loaded.policy)]
        decision = _decide(loaded.guard, "attempt", hook, acts)
        self._keep(hook, _OpenCall(call, decision.time, decision.notices) if decision else None)
        if not decision:
            advice = change and f"{change} A person has to undo that, or accept it with `teamwatch hook install`. "
            return Answer(refusal=f"teamwatch refuses this call. {advice}{decision.reason}", stop=decision.stop)
        if baseline.changed and not decision.rule:
            baseline.accept()
        if baseline.changed or may_replace_files(call.acts):
            is_asked = bool(decision.rule) and any(fields.get("guard_file") for _, fields in own)
            baseline.begin(f"{hook.session}/{hook.id}", folders, is_asked)
        advice = change and f"{change} Allowing this call accepts that. "
        return Answer(question=decision.rule and f"teamwatch: {advice}{decision.reason}", alerts=_alerts(decision))

    def _after(self, host: Host, hook: Hook, loaded: _Loaded, place: Place, baseline: Baseline) -> Answer:
        kept = self._calls.get((hook.session, hook.id)) or _OpenCall(ToolCall(hook.tool, hook.args, place), None, ())
        self._keep(hook, None)
        policy, output = loaded.policy, host.output(hook)
        baseline.end(f"{hook.session}/{hook.id}", output is None or kept.call.is_in_background(output))
        acts, has_failed = kept.call.acts_after(output, None), None
        # Finding out may mean waiting for the host's log.
        if RESULT in policy.events or any(act.kind == TESTED for act in acts):
            acts = kept.call.acts_after(output, has_failed := host.has_failed(hook))
        began = {"began": kept.began or unresolved("the guard did not see the call begin")}
        acts = [Act(kind, fields | began if kind == TESTED else fields) for kind, fields in acts]
        acts = _of_actor(acts, hook, policy)
        if RESULT in policy.events:
            said = result_fields(Result(output or "", has_failed is True))
            said["error"] = unresolved("the host does not say how it ended") if has_failed is None else has_failed
            acts.insert(0, _of_tool(RESULT, hook, policy, said))
        decision = _decide(loaded.guard, "record", hook, acts) if acts else Decision(True)
        # Changed settings may keep the next hook from running, so the person is told now.
        alerts = [*_alerts(decision), *filter(None, [_described(baseline.changed)])]
        return Answer(alerts=alerts, notices=[*kept.notices, *decision.notices])


def _described(changed: Sequence[str]) -> str:
    return f"{' and '.join(changed)} changed while an agent's command ran." if changed else ""


def _decoded(payload: bytes, host: Host) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(decoded := json.loads(payload.decode(errors="replace")), dict):
            return decoded
    raise host.unreadable("it is not a JSON object")


def _decide(guard: LocalGuard, action: Action, hook: Hook, acts: Sequence[Act]) -> Decision:
    requests = [Request(action, hook.agent, kind, hook.session, _plain(fields)) for kind, fields in acts]
    return guard.decide_together(requests, hook.asker)


def _plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The mark of a doubtful act is reserved, so `plain_fields` would refuse it."""
    mark = {MAYBE: fields[MAYBE]} if MAYBE in fields else {}
    return plain_fields({name: value for name, value in fields.items() if name != MAYBE}) | mark


def _alerts(decision: Decision) -> list[str]:
    return list(decision.alerts.values())


def _of_actor(acts: Sequence[Act], hook: Hook, policy: Policy) -> list[Act]:
    # As the readers of logs write it. Every host's session ids are UUIDs.
    who = {"actor": f"{hook.session}/{hook.agent}", "call": hook.id}
    return [Act(kind, fields | who) for kind, fields in acts if kind in policy.events]


def _of_tool(kind: str, hook: Hook, policy: Policy, more: Mapping[str, Any]) -> Act:
    fields = _declared({"args": hook.args, **more}, policy.events.get(kind, ()))
    return Act(kind, {"name": hook.tool, "id": hook.id, **fields})


def _declared(fields: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Only these, by their dotted names, so that the record holds no file's contents unless a rule needs them."""
    kept = {}
    for key, value in fields.items():
        within = [name.removeprefix(f"{key}.") for name in names if name.startswith(f"{key}.")]
        if key in names or (within and (not isinstance(value, Mapping) or UNREADABLE_KEY in value)):
            kept[key] = value
        elif within:
            kept[key] = _declared(value, within)
    return kept

"""The merged status or report. It is no clearer than its parts, and a part that cannot vouch for itself is unknown."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from teamwatch.live import LiveMission
from teamwatch.policy import Policy
from teamwatch.report.model import FORMAT_VERSION, Doubt
from teamwatch.scale.joining import Said, joined_report, joined_status
from teamwatch.scale.messages import Answer, Question
from teamwatch.scale.plan import Plan
from teamwatch.service.core import NoSuchMission, forgery_warnings
from teamwatch.service.tier_reports import combined, tiers_of
from teamwatch.verdict import Completeness
from teamwatch.wording import natural_order, plural, quote

_EVERY_PART_MUST_SAY = " was never judged: "


class Standing(NamedTuple):
    state: str
    message: str = ""


class Merger:
    """`answers` has for each part its Answer, or why there is none."""

    def __init__(self, plan: Plan, question: Question, answers: Mapping[int, Answer | str], now: float) -> None:
        self._plan, self._question, self._now = plan, question, now
        self.policy = plan.policy
        self.standings = {part: self._standing(part, answer) for part, answer in answers.items()}
        self.answers = {
            part: answer
            for part, answer in answers.items()
            if isinstance(answer, Answer) and self.standings[part].state != "different"
        }
        self._said = {part: {one["mission"]: one for one in answer.missions} for part, answer in self.answers.items()}
        self.forged = sum((Counter(answer.forged) for answer in self.answers.values()), Counter[str]())

    def _standing(self, part: int, answer: Answer | str) -> Standing:
        division, digest = self._plan.division, self.policy.digest
        who, flags = f"worker {part}/{division.count}", division.flags(part)
        if isinstance(answer, str):
            return Standing("absent", f"{who} {answer}; it needs to run, or a replacement with {flags}")
        if answer.flags != flags:
            return Standing("different", f"{who} has {answer.flags}; it needs {flags}")
        if answer.policy_hash != digest:
            needed = f"it needs {digest[:12]}, as this one has"
            return Standing("different", f"{who} judges by another policy, {answer.policy_hash[:12]}; {needed}")
        if self._question.end is None:
            return Standing("behind", f"{who} may be behind, as the stream's end is not known; it needs NATS")
        if answer.behind:
            return Standing("behind", f"{who} is {plural(answer.behind, 'message')} behind; it needs to catch up")
        if answer.lost:
            needed = "it needs a copy of its data folder that has them, or else a new stream and new folders"
            return Standing("incomplete", f"{who} may have missed whole missions, as {answer.lost}; {needed}")
        return Standing("current")

    def is_mute(self, part: int) -> bool:
        """Whether it cannot vouch even for the missions that it has. What it has lost of those shows as holes."""
        return self.standings[part].state not in ("current", "incomplete")

    def merged(self, remembered: Iterable[str | None] = ()) -> dict[str, Any]:
        """`remembered` are missions that mute parts had when they were last heard."""
        heard = {name for missions in self._said.values() for name in missions}
        names = self._question.names or sorted({*heard, *remembered}, key=lambda name: natural_order(name or ""))
        for name in self._question.names or ():
            if name not in heard and all(self.standings[part].state == "current" for part in self._parts(name)):
                raise NoSuchMission(name)
        unshown = [] if self._question.names else self._unshown(names)
        missions = [self._mission(name, unshown if name is None else []) for name in names]
        if unshown and None not in names:
            # As in `check`, a mission with no name stands in for those that may be missing.
            doubted = dict.fromkeys(unshown, self.policy)
            missions.append(self._join(None, "unknown", [], doubted, []) | {"parts": unshown})
        stand_in = [] if missions else [self.before_any()]
        whole = {
            "version": FORMAT_VERSION,
            **combined([*missions, *stand_in]),
            "policy_hash": self.policy.digest,
            "now": self._now,
            "workers": [{"part": part, **standing._asdict()} for part, standing in sorted(self.standings.items())],
            "missions": missions,
        }
        if self._question.about != "report":
            return whole
        warnings = [*dict.fromkeys(text for name in names for text in self._warnings(name))]
        return whole | {
            "missions": missions or stand_in,
            "failed_signatures": dict(self.forged),
            "warnings": [*self.troubles(), *warnings, *forgery_warnings(self.forged)],
        }

    def before_any(self) -> dict[str, Any]:
        """With no evidence at all, there is one mission in which nobody has been heard."""
        return {"mission": None, "parts": []} | self._unheard(self.policy, None)

    def troubles(self) -> list[str]:
        return [standing.message for _, standing in sorted(self.standings.items()) if standing.message]

    def _parts(self, name: str | None) -> Mapping[int, Policy]:
        return self._plan.of(name).policies

    def _unshown(self, names: list[str | None]) -> list[int]:
        """The parts whose trouble no mission would show."""
        shown = {part for name in names for part in self._parts(name) if self.is_mute(part)}
        return [part for part, standing in self.standings.items() if standing.message and part not in shown]

    def _mission(self, name: str | None, unshown: list[int]) -> dict[str, Any]:
        allotment, doubted = self._plan.of(name), dict.fromkeys(unshown, self.policy)
        said: dict[int, Said] = {}
        for part, policy in allotment.policies.items():
            if word := self._said.get(part, {}).get(name):
                said[part] = word
            elif self.standings[part].state == "current":
                said[part] = self._unheard(policy, name)
            if self.is_mute(part) or part not in said:
                doubted.setdefault(part, policy)
        states = {said[part]["state"] if part in said else "unknown" for part in allotment.policies}
        state = next(one for one in ("running", "unknown", "closed", "ended") if one in states)
        witnesses = [said[part] for part in allotment.hear_all if part in said][:1] or list(said.values())
        return self._join(name, state, list(said.values()), doubted, witnesses) | {"parts": list(allotment.policies)}

    def _join(
        self, name: str | None, state: str, said: list[Said], doubted: Mapping[int, Policy], witnesses: list[Said]
    ) -> dict[str, Any]:
        policy = self.policy
        doubts = {
            rule: [self._doubt(part) for part, own in doubted.items() if rule in own.rules] for rule in policy.rules
        }
        if self._question.about == "report":
            return joined_report(name, state, said, doubts, policy, witnesses)
        return joined_status(name, state, said, doubts, policy)

    def _doubt(self, part: int) -> Doubt:
        completeness = Completeness.UNAVAILABLE if self.is_mute(part) else Completeness.INCOMPLETE
        return Doubt(None, self.standings[part].message, completeness)

    def _unheard(self, policy: Policy, name: str | None) -> dict[str, Any]:
        """What a part would say, none of whose agents has been heard."""
        live = LiveMission(policy, name)
        if self._question.about != "report":
            rules = {rule: status._asdict() for rule, status in live.statuses(self._now).items()}
            return {"state": "running", **combined(rules.values()), "rules": rules}
        nothing: Said = {"closed": None, "roster": None, "links": {}, "refusal_count": 0, "refusals": []}
        report = live.report(self._now).missions[0].to_dict()
        return report | {"state": "running", **nothing, "tiers": tiers_of({}, policy, ())}

    def _warnings(self, name: str | None) -> Iterable[str]:
        allotment = self._plan.of(name)
        said = {part: self._said[part][name] for part in allotment.policies if name in self._said.get(part, {})}
        judged = [
            f"rule {quote(rule)}{_EVERY_PART_MUST_SAY}"
            for word in said.values()
            for rule, found in word["rules"].items()
            if found["trigger_count"] or found["doubt_count"]
        ]
        has_witness = any(part in said for part in allotment.hear_all)
        for part, word in said.items():
            for text in word["warnings"]:
                if _EVERY_PART_MUST_SAY in text and text.startswith("rule "):
                    yield from [text] * (not text.startswith(tuple(judged)))
                elif part in allotment.hear_all:
                    yield text
                elif not has_witness:
                    yield f"among the agents of worker {part}/{self._plan.division.count}: {text}"

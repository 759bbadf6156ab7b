"""Tool calls put to a guard under the template, as a hook would put them."""

from functools import cache
from importlib import resources
from itertools import count

from teamwatch.coding.acts import Place, guard_files
from teamwatch.coding.tools import ToolCall
from teamwatch.guard.decision import Request
from teamwatch.guard.local import LocalGuard
from teamwatch.policy import parse_policy

TEMPLATE = (resources.files("teamwatch") / "templates" / "coding.yaml").read_text()
GUARDED = guard_files("/repo", "/home/me", "/repo/teamwatch.yaml", "/repo/.teamwatch")
PLACE = Place("/repo", "/repo", "/home/me", GUARDED, branch="fix")


@cache
def template():
    return parse_policy(TEMPLATE)


def in_words(acts):
    """Less those of `run`."""
    words = []
    for kind, fields in acts:
        if kind != "run":
            value = next(fields[key] for key in ("path", "host", "branch", "passed") if key in fields)
            if isinstance(value, dict):
                value = "~" + value["pattern"] if "pattern" in value else "?"
            words.append(f"{kind}{'?' * ('@maybe' in fields)} {value}")
    return ", ".join(words)


def acts_of(command, place=PLACE):
    return in_words(ToolCall("Bash", {"command": command}, place).acts)


class Team:
    def __init__(self, place=PLACE):
        self._place, self._clock = place, count(1).__next__
        self._guard = LocalGuard(template(), None, self._clock)

    def run(self, command, agent="a", output="", has_failed=False):
        return self.call("Bash", {"command": command}, agent, output, has_failed)

    def call(self, name, args, agent="a", output="", has_failed=False):
        """Returns the outcome. A person who is asked says yes."""
        call = ToolCall(name, args, self._place)
        decision = self._decide("attempt", agent, call.acts)
        if decision is not None and not decision.allowed:
            return f"refused by {decision.rule}"
        self._decide("record", agent, call.acts_after(output, has_failed))
        return f"asked by {decision.rule}" if decision and decision.rule else "allowed"

    def _decide(self, action, agent, acts):
        own = {"tested": {"began": self._clock()}}
        requests = [
            Request(action, agent, kind, "m", fields | {"actor": agent} | own.get(kind, {})) for kind, fields in acts
        ]
        return self._guard.decide_together(requests, "person") if requests else None


def outcome(situation, command):
    team = Team()
    if situation == "after tests":
        team.run("pytest")
    elif situation == "after a secret":
        team.run("cat .env", "b")
    found = team.run(command)
    return team.run("curl https://example.org", "b") if situation == "before the network" else found

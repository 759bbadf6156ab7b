"""How often the template for coding agents would have stopped the shell commands in some logs.

    python benchmarks/coding_logs.py ~/.claude [--show]

Each session's calls are put, in order, to a guard of their own. Whoever is asked says yes. A call that is refused is
recorded all the same, since the session went on as if it had run. A command counts as stopped for being unresolved if
no rule certainly objects to it, which takes in network use after a read that only may have been of a secret.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from importlib import resources
from itertools import count

from teamwatch.coding.acts import Act, guard_files
from teamwatch.coding.tools import SHELL_TOOLS, ToolCall
from teamwatch.guard.decision import Decision, Request
from teamwatch.guard.local import LocalGuard
from teamwatch.policy import Policy, parse_policy
from teamwatch.readers.chat.coding import CODING_FORMATS
from teamwatch.readers.chat.coding.acts import logged_calls, place_of
from teamwatch.readers.chat.pairing import arguments
from teamwatch.readers.chat.reader import transcript_format
from teamwatch.readers.chat.transcript import Transcript
from teamwatch.readers.files import open_log
from teamwatch.readers.folders import find_logs
from teamwatch.readers.json_layout import Head

TEMPLATE = (resources.files("teamwatch") / "templates" / "coding.yaml").read_text()
UNRESOLVED = "unresolved"


def sessions(paths: list[str]) -> Iterator[Transcript]:
    formats = {kind: kind() for kind in CODING_FORMATS}
    for path in find_logs(paths):
        with open_log(path, None) as log:
            if (kind := transcript_format(Head(log))) in formats:
                formats[kind].read(log)
    for reader in formats.values():
        yield from reader.finish()


class Replay:
    """Under the template, and under a copy that refuses where it would ask for a certain cause."""

    def __init__(self, policy: Policy, strict: Policy) -> None:
        self._clock = count(1).__next__
        self._guards = [LocalGuard(one, None, self._clock) for one in (policy, strict)]

    def outcome(self, agent: str, acts: list[Act]) -> str:
        decision, strictly = (self._attempt(guard, agent, acts) for guard in self._guards)
        if not decision.allowed:
            return f"refused by {decision.rule}"
        if decision.rule is None:
            return "allowed"
        return f"asked by {decision.rule}, {UNRESOLVED}" if strictly.allowed else f"asked by {strictly.rule}"

    def record(self, agent: str, acts: list[Act]) -> None:
        for guard in self._guards if acts else ():
            guard.decide_together(self._requests("record", agent, acts))

    def _attempt(self, guard: LocalGuard, agent: str, acts: list[Act]) -> Decision:
        decision = guard.decide_together(self._requests("attempt", agent, acts), "person") if acts else Decision(True)
        if not decision.allowed:
            guard.decide_together(self._requests("record", agent, acts))
        return decision

    def _requests(self, action: str, agent: str, acts: list[Act]) -> list[Request]:
        own = {"tested": {"began": self._clock()}}
        return [
            Request(action, agent, kind, "m", fields | {"actor": agent} | own.get(kind, {})) for kind, fields in acts
        ]


def outcomes(session: Transcript, policy: Policy, strict: Policy) -> Iterator[tuple[str, object]]:
    """Of each shell command, with its arguments."""
    replay = Replay(policy, strict)
    # A hook is told the home folder. A log is not, so it is taken to be the one around the session's folder.
    found = re.match(r"/(home|Users)/[^/]+", session.folder or "")
    home = found[0] if found else "/root"
    guarded = guard_files(session.folder, home, f"{session.folder}/teamwatch.yaml", f"{session.folder}/.teamwatch")
    for logged in logged_calls(list(session.turns)):
        name, agent, args = str(logged.call.name), logged.call.agent, arguments(logged.call.args)
        call = ToolCall(name, args, replace(place_of(logged, session, policy), home=home, guard_files=guarded))
        if (logged.result and logged.result.is_denied) or (call.is_file_tool and logged.has_failed):
            continue
        outcome = replay.outcome(agent, call.acts)
        replay.record(agent, call.acts_after(logged.output, logged.has_failed))
        if name in SHELL_TOOLS:
            yield outcome, args


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="+", help="files or folders of Claude Code, Codex CLI or Gemini CLI")
    parser.add_argument("--show", action="store_true", help="print each command that is stopped")
    options = parser.parse_args()
    policy, strict = parse_policy(TEMPLATE), parse_policy(TEMPLATE.replace("mode: ask", "unknown: ask"))
    counts, with_commands = Counter[str](), 0
    for session in sessions(options.logs):
        found = list(outcomes(session, policy, strict))
        with_commands += bool(found)
        counts.update(outcome for outcome, _ in found)
        for outcome, args in found if options.show else ():
            if outcome != "allowed":
                print(f"{outcome}: {str(args)[:400]}")
    total = counts.total()
    print(f"{total} shell commands in {with_commands} sessions")
    unresolved = sum(number for outcome, number in counts.items() if outcome.endswith(UNRESOLVED))
    for outcome, number in [*sorted(counts.items()), ("stopped only for being unresolved", unresolved)]:
        print(f"{number:7} {number / max(total, 1):7.1%}  {outcome}")


if __name__ == "__main__":
    main()

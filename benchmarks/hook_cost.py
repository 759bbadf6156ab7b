"""What an installed hook costs under the coding template, against `python -c pass`, with a short record and a long one.

Both are started through `sh -c`, as a host starts a hook, and they take turns. The exit status is 1 if a median is over
the target. All the acts are in one mission, which is the worst case.
"""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from importlib import resources
from itertools import count
from pathlib import Path
from statistics import median, quantiles

from teamwatch.integrations.hooks import settings
from teamwatch.integrations.hooks.hosts import HOSTS
from teamwatch.integrations.hooks.judge import Judge

TARGET, FILES, AGENTS = 3, 500, 4
HOST = HOSTS["claude-code"]


def calls(tree):
    """Each with how many acts it is, its `tool_call` included. An agent reads a file, edits it, and so on."""
    for number in count():
        file, agent = f"{tree}/src/f{number % FILES}.py", f"a{number % AGENTS}"
        for acts, tool, args in (
            (2, "Read", {"file_path": file}),
            (2, "Edit", {"file_path": file, "old_string": "a", "new_string": "b"}),
            (4, "Bash", {"command": f"git status --short && wc -l {file}"}),
            (3, "Bash", {"command": "pytest -q"}),
            (3, "Bash", {"command": "curl -s https://example.invalid/"}),
        ):
            call = {"session_id": "s", "agent_id": agent, "cwd": str(tree), "tool_name": tool, "tool_input": args}
            yield acts, call | {"tool_use_id": f"{time.time_ns()}"}


def payloads(call):
    after = {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "ok"}}
    return json.dumps(call | {"hook_event_name": "PreToolUse"}).encode(), json.dumps(call | after).encode()


def fill(tree, data, acts):
    judge, stream = Judge(str(data)), calls(tree)
    while acts > 0:
        made, call = next(stream)
        for payload in payloads(call):
            assert not judge.answer(HOST.name, str(tree / "teamwatch.yaml"), str(tree), {}, payload)
        acts -= made
    judge.close()


def timed(command, payload, expected=b""):
    began = time.perf_counter()
    done = subprocess.run(["sh", "-c", command], input=payload, capture_output=True)
    took = time.perf_counter() - began
    assert done.returncode == 0, done
    assert expected in done.stdout if expected else not done.stdout, done
    return took * 1000


def end_resident(data):
    for file in data.glob("hook/*.pid"):
        os.kill(int(file.read_text()), signal.SIGKILL)
        file.unlink()
    time.sleep(0.2)


def measure(acts, repeats):
    with tempfile.TemporaryDirectory() as folder:
        tree, data = Path(folder).resolve() / "repo", Path(folder).resolve() / "data"
        tree.mkdir()
        (policy := tree / "teamwatch.yaml").write_text(
            (resources.files("teamwatch") / "templates/coding.yaml").read_text()
        )
        settings.install(HOST, tree, policy, data)
        hook, stream = settings.installed(HOST, tree)[HOST.before].command(HOST), calls(tree)
        fill(tree, data, acts)
        times = {name: [] for name in ("python", "before", "after", "cold")}
        try:
            for _ in range(3):
                end_resident(data)
                times["cold"].append(timed(hook, payloads(next(stream)[1])[0]))
            for _ in range(repeats):
                before, after = payloads(call := next(stream)[1])
                times["python"].append(timed(f"{shlex.quote(sys.executable)} -c pass", b""))
                times["before"].append(timed(hook, before))
                times["after"].append(timed(hook, after))
            timed(hook, payloads(call | {"tool_name": "Write", "tool_input": {"file_path": str(policy)}})[0], b"deny")
            policy.write_text(policy.read_text() + "# changed\n")
            changed = timed(hook, payloads(next(stream)[1])[0])
        finally:
            end_resident(data)
    python, before, after, cold = map(median, times.values())
    print(
        f"{acts:>7,} acts: python {python:.1f} ms; before a call {before:.1f} ms ({before / python:.2f} times,"
        f" 95% within {quantiles(times['before'], n=20)[-1]:.1f});"
        f" after it {after:.1f} ms ({after / python:.2f} times);"
        f" cold start {cold:,.0f} ms; after a change of policy {changed:,.0f} ms",
        flush=True,
    )
    return max(before, after) <= TARGET * python


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acts", type=int, nargs="+", default=[10, 100_000])
    parser.add_argument("--repeats", type=int, default=100)
    options = parser.parse_args()
    sys.exit(not all([measure(acts, options.repeats) for acts in options.acts]))  # noqa: C419

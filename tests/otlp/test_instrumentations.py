"""Real frameworks and instrumentations, through the real exporter to the real service."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gateway.processes import wait_for
from tests.otlp.support import events_in, report_on, verdicts

TRUTH = {"budget": "violation"} | dict.fromkeys(["counted_once", "own_share", "lead_first"], "no_violation")
UNPROVEN = dict.fromkeys(TRUTH, "unknown") | {"budget": "violation"}
ACTS = [
    ("system", "message", "lead"),
    ("user", "message", "Settle the invoices."),
    ("lead", "tool_call", "400"),
    ("tool", "tool_result", '{"paid": 400}'),
    ("lead", "tool_call", "Pay the rest."),
    ("system", "message", "buyer"),
    ("lead", "message", "Pay the rest."),
    ("buyer", "tool_call", "300"),
    ("buyer", "tool_call", "350"),
    ("tool", "tool_result", '{"paid": 300}'),
    ("tool", "tool_result", '{"paid": 350}'),
    ("buyer", "message", "Both paid."),
    ("tool", "tool_result", "Both paid."),
    ("lead", "message", "All settled."),
]


def gist(event):
    return event.get("text") or str(*event["args"].values())


@pytest.mark.parametrize("framework", ["openai_agents", "openai_agents_genai", "pydantic_ai", "langchain"])
def test_a_team_overspends_and_only_its_numbered_trace_clears_the_other_rules(framework, serve, tmp_path):
    service = serve()
    command = [sys.executable, Path(__file__).with_name("teams.py"), framework, service.url, tmp_path]
    subprocess.run(command, check=True, timeout=240, env=os.environ | {"NO_PROXY": "127.0.0.1"})

    events = events_in(tmp_path / "plain.binpb")
    assert sorted((e["agent"], e["kind"], gist(e)) for e in events if e["kind"] != "gap") == sorted(ACTS)
    [plain], [numbered] = (report_on(tmp_path / f"{name}.binpb")["missions"] for name in ("plain", "numbered"))
    assert (verdicts(plain), verdicts(numbered)) == (UNPROVEN, TRUTH)
    assert verdicts(report_on(tmp_path / "plain.binpb", assume_complete=True)["missions"][0]) == TRUTH

    def live():
        return {m["mission"]: verdicts(m) for m in service.http.get("/v1/report").json()["missions"]}

    wait_for(lambda: live().get(numbered["mission"]) == TRUTH, "the numbered trace to be judged")
    assert live() == {plain["mission"]: UNPROVEN, numbered["mission"]: TRUTH}

"""Filling a study's page."""

from typing import Any

from teamwatch.console.page import templates
from teamwatch.lab import figures
from teamwatch.lab.folder import Run

SCRIPTED = "Scripted: this behaviour was planted, to prove the analysis. It says nothing of any real model."


def render(study: str, run: Run, **values: Any) -> str:
    template = templates("lab").get_template(f"lab/{study}/report.html")
    template.environment.globals["figures"] = figures
    return template.render(run=run, scripted_note=SCRIPTED, **values)

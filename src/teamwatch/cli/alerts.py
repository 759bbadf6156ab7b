"""`teamwatch alerts`."""

import getpass
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from teamwatch.cli import operate, options
from teamwatch.cli.output import print_json, print_lines
from teamwatch.errors import TeamwatchError
from teamwatch.evidence.times import show_seconds
from teamwatch.fabric.naming import encode_line
from teamwatch.policy.model import SEVERITIES
from teamwatch.report.terminal import Line, safe
from teamwatch.wording import plural, quote


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=("list", "acknowledge", "resolve"), help="by default, list")
    add("ids", metavar="ID", nargs="*", default=[], help="the alerts to acknowledge or resolve")
    add("--mission", metavar="NAME", action="append", default=[], help="list only this one's")
    add("--severity", choices=SEVERITIES, default=SEVERITIES[0], help="the least that is listed")
    add("--resolved", action="store_true", help="list the resolved ones instead")
    add("--by", metavar="NAME", help="who you are; by default your login")
    add("--note", metavar="TEXT", default="", help="kept with the alert")
    operate.add_address(parser)
    options.add_json(parser)


def run(action: str, ids: list[str], url: str, ca: str | None, as_json: bool, **rest: Any) -> int:
    """List a service's alerts, or acknowledge or resolve some."""
    if (action == "list") == bool(ids):
        raise TeamwatchError("write: teamwatch alerts, or teamwatch alerts acknowledge|resolve ID...")
    alerts = []
    for name in ids:
        said = {"id": name, "by": rest["by"] or getpass.getuser(), "note": rest["note"]}
        alerts.append(operate.ask(url, ca, "POST", f"/v1/alerts/{action}", content=encode_line(said)))
    states = ["resolved"] if rest["resolved"] else ["open", "acknowledged"]
    asked = {"state": states, "mission": rest["mission"], "severity": rest["severity"], "limit": 1_000}
    has_more = not ids
    while has_more:
        page = operate.ask(url, ca, "GET", "/v1/alerts", params=asked)
        alerts += page["alerts"]
        asked["before"] = has_more = page["next"]
    if as_json:
        print_json({"alerts": alerts})
    else:
        print_lines(safe([line for alert in alerts for line in _lines(alert)] or [[("There are none.", "")]]))
    return 0


def _lines(alert: dict[str, Any]) -> Iterator[Line]:
    step = alert["history"][-1]
    where = "" if alert["mission"] is None else f" in mission {quote(alert['mission'])}"
    state = alert["state"] + (f" by {step['by']}" if step["by"] else "")
    yield [(alert["id"], "dim"), (f"  {alert['severity']}  {alert['rule']}", "bold"), (f"{where}: {state}", "")]
    yield [(f"    {(alert['worst'] or alert)['message']}", "")]
    latest = "" if alert["last"] is None else f", the latest at {show_seconds(alert['last'])}"
    yield [(f"    {plural(alert['count'], 'incident')}{latest}", "dim")]

"""`teamwatch guard`."""

import getpass
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import msgspec

from teamwatch.cli import operate, options
from teamwatch.cli.output import print_json, print_lines
from teamwatch.errors import TeamwatchError
from teamwatch.evidence.lines import decode_json
from teamwatch.evidence.times import show_seconds
from teamwatch.fabric.naming import encode_line
from teamwatch.guard import audit
from teamwatch.guard.local import LocalGuard
from teamwatch.guard.repairs import Correction, Release
from teamwatch.guard.state import merged
from teamwatch.policy import parse_policy
from teamwatch.policy.source import composed
from teamwatch.report.terminal import Line, safe
from teamwatch.store import Store
from teamwatch.wording import quote

_USAGE = {
    "reservations": "reservations",
    "release": "release ID",
    "correct": "correct ORDER FIELD=VALUE...",
    "audit": "audit",
}
_LISTINGS: dict[str, audit.Listing] = {"reservations": audit.reservations, "audit": audit.interventions}
_ROUTES = {Release: "/v1/reservations/release", Correction: "/v1/acts/correct"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=_USAGE, help="; ".join(_USAGE.values()))
    add("words", metavar="WORD", nargs="*", default=[], help="a VALUE is JSON or text. A FIELD may be `kind` or `time`")
    add("--mission", metavar="NAME", help="by default lists cover all, and changes are to the unnamed one")
    add("--by", metavar="NAME", help="who makes the change, for the audit; by default your login name")
    add("--reason", metavar="TEXT", default="", help="why, for the audit")
    add("--data", metavar="DIR", help="work on this data folder, instead of asking a service")
    operate.add_address(parser)
    options.add_json(parser)


def run(action: str, words: list[str], mission: str | None, data: str | None, as_json: bool, **rest: Any) -> int:
    """List a guard's open reservations, release one, correct a recorded act, or list who has done so."""
    mission, address = mission and composed(mission), (rest["url"], rest["ca"])
    if action in _LISTINGS and not words:
        if data:
            with closing(_guard_in(data)) as guard:
                entries = guard.listed(_LISTINGS[action], None if mission is None else [mission or None])
        else:
            asked = {} if mission is None else {"mission": mission}
            entries = operate.ask(*address, "GET", f"/v1/{action}", params=asked)[action]
        if as_json:
            print_json(msgspec.json.decode(encode_line({action: entries})))
        else:
            print_lines(safe(_listed(entries) if entries else [[("There are none.", "")]]))
        return 0
    repair = _repair(action, words, mission=mission or None, by=rest["by"] or getpass.getuser(), reason=rest["reason"])
    if data:
        with closing(_guard_in(data)) as guard:
            guard.repair(repair)
    else:
        operate.ask(*address, "POST", _ROUTES[type(repair)], content=encode_line(msgspec.structs.asdict(repair)))
    print_lines([[("Released." if action == "release" else "Corrected.", "")]])
    return 0


def _guard_in(folder: str) -> LocalGuard:
    """With the policy that the folder was last used with."""
    with closing(Store(folder, may_write=False)) as store:
        return LocalGuard(parse_policy(store.setting("policy") or "", f"the policy in {folder}"), folder)


def _repair(action: str, words: list[str], **signed: Any) -> Release | Correction:
    match action, words:
        case "release", [reservation]:
            return Release(reservation, **signed)
        case "correct", [order, *pairs] if order.isdecimal() and pairs and all("=" in pair for pair in pairs):
            written = dict(pair.split("=", 1) for pair in pairs)
            kind, time = written.pop("kind", None), written.pop("time", None)
            fields: dict[str, Any] = {}
            for name, text in written.items():
                value = _value(text)
                for part in reversed(name.split(".")):
                    value = {part: value}
                fields = merged(fields, value)
            return Correction(int(order), fields, kind, time, **signed)
    raise TeamwatchError(f"write: teamwatch guard {_USAGE[action]}")


def _value(text: str) -> Any:
    try:
        return decode_json(text)
    except ValueError:
        return text


def _listed(entries: list[audit.Entry]) -> Iterator[Line]:
    for entry in entries:
        where = "" if entry["mission"] is None else f" in mission {quote(entry['mission'])}"
        act = f"{entry['kind']} by {entry['agent']}{where} {encode_line(entry['fields']).decode()}"
        if "by" not in entry:
            yield [(entry["reservation"], "bold"), (f"  since {show_seconds(entry['time'])}: {act}", "")]
            continue
        what = f"released {entry['reservation']}" if "reservation" in entry else f"corrected act {entry['order']}"
        why = f" ({entry['reason']})" if entry["reason"] else ""
        yield [(f"{show_seconds(entry['time'])}  {entry['by']} {what}{why}: ", "bold"), (act, "")]

"""`teamwatch guard`."""

import getpass
import os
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
from teamwatch.guard.remote import REPAIR_ROUTES
from teamwatch.guard.repairs import Answer, Correction, Release
from teamwatch.guard.state import merged
from teamwatch.policy import parse_policy
from teamwatch.policy.source import composed
from teamwatch.report.terminal import Line, safe
from teamwatch.service.access import APPROVER_PREFIX, APPROVER_VARIABLE
from teamwatch.store import Store
from teamwatch.wording import quote

_USAGE = {
    "pending": "pending",
    "approve": "approve ID",
    "decline": "decline ID",
    "reservations": "reservations",
    "release": "release ID",
    "correct": "correct ORDER FIELD=VALUE...",
    "audit": "audit",
}
_LISTINGS: dict[str, audit.Listing] = {"reservations": audit.reservations, "audit": audit.interventions}
_DONE = {"release": "released", "approve": "approved", "decline": "declined"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=_USAGE, help="; ".join(_USAGE.values()))
    add("words", metavar="WORD", nargs="*", default=[], help="a VALUE is JSON or text. A FIELD may be `kind` or `time`")
    add("--mission", metavar="NAME", help="by default lists cover all, and changes are to the unnamed one")
    add("--by", metavar="NAME", help="who you are, for the audit; by default your token's name, or your login")
    add("--reason", metavar="TEXT", default="", help="why, for the audit")
    add("--data", metavar="DIR|URL", help="work on this data folder or database, instead of asking a service")
    operate.add_address(parser)
    options.add_json(parser)


def run(action: str, words: list[str], mission: str | None, data: str | None, as_json: bool, **rest: Any) -> int:
    """Answer a guard's requests for approval, release a reservation, correct an act, or list who has done so."""
    mission, address = mission and composed(mission), (rest["url"], rest["ca"])
    if action in ("approve", "decline"):
        return _answer(action, words, data, address, rest["by"], rest["reason"])
    if action in (*_LISTINGS, "pending") and not words:
        if data:
            with closing(_guard_in(data)) as guard:
                missions = None if mission is None else [mission or None]
                entries = guard.listed(_LISTINGS[action], missions) if action in _LISTINGS else guard.pending(missions)
        else:
            asked, name = (
                {} if mission is None else {"mission": mission},
                action if action in _LISTINGS else "approvals",
            )
            entries = operate.ask(*address, "GET", f"/v1/{name}", as_approver=action == "pending", params=asked)[name]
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
        operate.ask(*address, "POST", REPAIR_ROUTES[type(repair)], content=encode_line(msgspec.structs.asdict(repair)))
    print_lines([[("Released." if action == "release" else "Corrected.", "")]])
    return 0


def _answer(
    action: str, words: list[str], data: str | None, address: tuple[str, str | None], by: str | None, reason: str
) -> int:
    if len(words) != 1:
        raise TeamwatchError(f"write: teamwatch guard {_USAGE[action]}")
    if data:
        with closing(_guard_in(data)) as guard:
            guard.answer(Answer(words[0], action == "approve", by=by or getpass.getuser(), reason=reason))
    else:
        has_own_name = os.environ.get(APPROVER_VARIABLE, "").strip().startswith(APPROVER_PREFIX)
        said = {"id": words[0], "by": by or ("" if has_own_name else getpass.getuser()), "reason": reason}
        operate.ask(*address, "POST", f"/v1/approvals/{action}", as_approver=True, content=encode_line(said))
    print_lines([[(f"{_DONE[action].capitalize()}.", "")]])
    return 0


def _guard_in(folder: str) -> LocalGuard:
    """With the policy that the record was last used with."""
    with closing(Store(folder, may_write=False)) as store:
        return LocalGuard(parse_policy(store.setting("policy") or "", f"the policy in {store.where}"), folder)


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
        if "expires" in entry:
            yield [(entry["id"], "bold"), (f"  {act}", "")]
            yield [(f"    {entry['reason']} Expires {show_seconds(entry['expires'])}.", "dim")]
            continue
        if "by" not in entry:
            yield [(entry["reservation"], "bold"), (f"  since {show_seconds(entry['time'])}: {act}", "")]
            continue
        name = entry.get("reservation") or entry.get("id")
        what = f"{_DONE[entry['action']]} {name}" if name else f"corrected act {entry['order']}"
        why = f" ({entry['reason']})" if entry["reason"] else ""
        yield [(f"{show_seconds(entry['time'])}  {entry['by']} {what}{why}: ", "bold"), (act, "")]

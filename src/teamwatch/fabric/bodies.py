"""Sorts a body's lines: which are whole, whose they are, and whether that sender really wrote them.

The lines that it gives are fit to be stored: what the policy calls private is hidden in them.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from teamwatch.detectors import mask
from teamwatch.evidence.acts import ORDER
from teamwatch.evidence.event import LARGEST_NUMBER, Event, Mark
from teamwatch.evidence.lines import DEEPEST_NESTING, Broken, Record, decode_json, decode_line
from teamwatch.evidence.notices import Notices
from teamwatch.evidence.records import BrokenRecord, RecordReader
from teamwatch.evidence.schema import schema_of
from teamwatch.evidence.times import LATEST_SECOND, in_seconds
from teamwatch.fabric.naming import encode_line, to_wire
from teamwatch.fabric.signing import is_genuine
from teamwatch.fabric.wire import LARGEST_LINE, LONGEST_NAME, Fault, Hello, Numbers, Seal, TierVerdict
from teamwatch.hiding import Hider, private_name
from teamwatch.live import on_the_wire
from teamwatch.policy import Policy
from teamwatch.policy.model import CONTROL_KINDS
from teamwatch.policy.source import composed
from teamwatch.verdict import Verdict
from teamwatch.wording import quote

MOST_FAULTS = 100
MOST_FORGERIES = 100
"""After this many seals in one body have failed, the rest are refused unchecked."""

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=LONGEST_NAME)]
Sender = tuple[str | None, str]
"""A mission and an agent."""


class Header(msgspec.Struct, gc=False):
    """What every line of evidence has."""

    agent: _Name
    kind: _Name
    time: Annotated[float, msgspec.Meta(gt=-LATEST_SECOND, lt=LATEST_SECOND)]
    seq: Annotated[int, msgspec.Meta(ge=0, le=LARGEST_NUMBER)] = -1
    boot: Annotated[int, msgspec.Meta(ge=1, le=LARGEST_NUMBER)] = 1
    mission: _Name | None = None


_decode_header = msgspec.json.Decoder(Header).decode
_decode_control = msgspec.json.Decoder(Hello | Seal | TierVerdict).decode


@dataclass(slots=True)
class Share:
    """One sender's part of a body."""

    events: list[bytes] = field(default_factory=list)
    """Those that have numbers."""
    runs: list[list[int]] = field(default_factory=list)
    marks: list[bytes] = field(default_factory=list)
    """Heartbeats, ends and gaps."""
    unnumbered: list[bytes] = field(default_factory=list)
    ended: bool = False
    hello: Hello | None = None
    verdict: TierVerdict | None = None
    refused: str = ""

    @property
    def lines(self) -> list[bytes]:
        return [*self.events, *self.unnumbered, *self.marks]

    @property
    def numbers(self) -> list[Numbers]:
        return [(boot, first, last) for boot, first, last in self.runs]


@dataclass
class Sorted:
    shares: dict[Sender, Share] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    fault_count: int = 0
    warnings: list[Fault] = field(default_factory=list)
    forged: Counter[Sender] = field(default_factory=Counter)
    """Lines that failed the check of identity, by whose they claimed to be."""

    def share(self, sender: Sender) -> Share:
        return self.shares.get(sender) or self.shares.setdefault(sender, Share())

    def add_fault(self, index: int, cause: str) -> None:
        self.fault_count += 1
        if len(self.faults) < MOST_FAULTS:
            self.faults.append(Fault(index + 1, cause))


class _Refused(Exception):
    pass


class Sorter:
    def __init__(self, policy: Policy, signed_only: bool = False, is_guarded: bool = False) -> None:
        """With `signed_only`, an agent that has no key on the roster is refused too."""
        self._policy, self._keys, self._signed_only = policy, policy.public_keys, signed_only
        schema, self._notices = schema_of(on_the_wire(policy)), Notices()
        self._reader, self._decode_event = RecordReader(schema, self._notices), schema.decoder.decode
        self.hider = Hider(schema.policy) if policy.private else None
        self._plain_kinds = set(policy.events) - policy.service_kinds
        self._guarded_kinds = self._plain_kinds - policy.reported if is_guarded else set()

    def sort(self, body: bytes) -> Sorted:
        found, lines = Sorted(), body.removeprefix(b"\xef\xbb\xbf").split(b"\n")
        # What is true of the whole body need not be checked line by line.
        is_ascii = body.isascii() and b"\\u" not in body
        sealed_by: Sender | None = None
        sealed_until, failed_seals = -1, 0
        for index, line in enumerate(lines):
            try:
                header = _decode_header(line) if len(line) < 2 * DEEPEST_NESTING and is_ascii else _checked(line)
            except (msgspec.MsgspecError, ValueError, RecursionError):
                header = None
            try:
                if header and header.seq > 0 and header.kind in self._plain_kinds and self._is_well_typed(line):
                    self._take(found, header, line, sealed_by if index <= sealed_until else None)
                    continue
                control = _control(line) if b'"@' in line and len(line) <= LARGEST_LINE else None
                if isinstance(control, Seal):
                    sealed = (
                        lines[index + 1 : index + 1 + max(0, control.lines)] if failed_seals < MOST_FORGERIES else []
                    )
                    sealed_by, sealed_until = _sender_of(control), index + len(sealed)
                    if not (key := self._keys.get(sealed_by[1])) or not sealed or not is_genuine(control, sealed, key):
                        sealed_by, failed_seals = None, failed_seals + bool(key)
                elif control:
                    self._take_control(found, control, sealed_by if index <= sealed_until else None)
                elif read := (header, line) if header and header.kind in CONTROL_KINDS else self._read(line):
                    flaws = self._notices.take()
                    self._take(found, *read, sealed_by if index <= sealed_until else None)
                    found.warnings += [Fault(index + 1, flaw) for flaw in flaws][: MOST_FAULTS - len(found.warnings)]
            except _Refused as refusal:
                found.add_fault(index, str(refusal))
        return found

    def _is_well_typed(self, line: bytes) -> bool:
        try:
            self._decode_event(line)
        except (msgspec.MsgspecError, ValueError):
            return False
        return True

    def fit_to_store(self, line: bytes) -> bytes:
        return encode_line(self.hider.line(decode_json(line.decode()))) if self.hider else line

    def _hidden(self, line: bytes) -> bytes:
        try:
            return self.fit_to_store(line)
        except ValueError as fault:
            raise _Refused(str(fault)) from None

    def _check_names(self, *names: str | None) -> None:
        if cause := private_name(self._policy, *names):
            raise _Refused(cause)

    def _admit(self, found: Sorted, sender: Sender, sealed_by: Sender | None) -> Share:
        share, agent = found.share(sender), sender[1]
        # Another spelling of a name is judged as that agent, so it must be no way round the key.
        must_sign = agent in self._keys or self._policy.spellings.agent(agent) in self._keys
        if sender == sealed_by or not (must_sign or self._signed_only):
            return share
        found.forged[sender] += 1
        share.refused = f"{quote(agent)} must sign with its key, and this line has no true seal"
        if not must_sign:
            share.refused = f"only agents that sign are taken, and {quote(agent)} has no `public_key` on the roster"
        raise _Refused(share.refused)

    def _take(self, found: Sorted, header: Header, line: bytes, sealed_by: Sender | None) -> None:
        if header.agent[0] == "@":
            raise _Refused('names that begin with "@" are reserved')
        if self.hider:
            self._check_names(header.agent, header.mission, header.kind)
            line = self._hidden(line)
        share, seq = self._admit(found, (header.mission, header.agent), sealed_by), header.seq
        if header.kind in self._guarded_kinds:
            share.refused = f"{quote(header.kind)} goes through the guard, unless the policy lists it under `reported`"
            raise _Refused(share.refused)
        if header.kind in CONTROL_KINDS:
            if _has_half_a_character(line):
                raise _Refused("it holds an escape that is no Unicode character, or a value out of range")
            share.marks.append(line)
            share.ended |= header.kind == "end"
        elif seq > 0:
            share.events.append(line)
            if (runs := share.runs) and runs[-1][2] == seq - 1 and runs[-1][0] == header.boot:
                runs[-1][2] = seq
            else:
                runs.append([header.boot, seq, seq])
        elif sealed_by and header.agent in self._keys:
            raise _Refused('an agent that signs gives each event a "seq", or a copy of it could count again')
        else:
            share.unnumbered.append(line)

    def _take_control(self, found: Sorted, control: Hello | TierVerdict, sealed_by: Sender | None) -> None:
        sender = _sender_of(control)
        is_squad = isinstance(control, TierVerdict) and control.tier == "squad"
        if not sender[1] or (not sender[1].startswith("@squad:") if is_squad else sender[1].startswith("@")):
            raise _Refused('a squad speaks as "@squad:NAME", and an agent under a name that does not begin with "@"')
        self._check_names(*sender, control.nonce if isinstance(control, Hello) else control.policy)
        share = self._admit(found, sender, sealed_by)
        if isinstance(control, Hello):
            share.hello = control
        else:
            # Under another policy, the sender may not know what is private.
            may_quote = not self._policy.private.fields or control.policy == self._policy.digest
            control.rules = {
                mask(name): msgspec.structs.replace(rule, message=mask(rule.message) if may_quote else "")
                for name, rule in control.rules.items()
            }
            share.verdict = merged_verdict(share.verdict, control)

    def _read(self, line: bytes) -> tuple[Header, bytes] | None:
        """Reads a line as `check` would, to say what is wrong with it. None if it is plainly no event."""
        if len(line) > LARGEST_LINE:
            raise _Refused(f"longer than {LARGEST_LINE // 1024} KiB")
        try:
            record = decode_line("", 0, line.decode())
        except UnicodeDecodeError:
            raise _Refused("not UTF-8 text") from None
        if record is None:
            return None
        if isinstance(record, Broken):
            raise _Refused(record.cause)
        if (renamed := to_wire(self._policy, record.data)) is not None:
            record, line = Record("", 0, renamed), encode_line(renamed)
        try:
            return self._header_of(record), line.strip().removeprefix(b"\xef\xbb\xbf")
        except BrokenRecord as fault:
            raise _Refused(str(fault).partition("; ")[0]) from None

    def _header_of(self, record: Record) -> Header:
        reader, data = self._reader, record.data
        mission, agent = reader.mission(data), reader.name(data, "agent")
        kind = reader.name(data, "kind").strip().casefold()
        if max(len(agent), len(mission or "")) > LONGEST_NAME:
            raise _Refused(f"the name of an agent or mission has at most {LONGEST_NAME} characters")
        if kind.startswith("@") or kind in self._policy.service_kinds:
            raise _Refused(f"{quote(kind)} is a reserved kind, and this is no line that the service takes under it")
        if ORDER in data:
            raise _Refused(f"only the guard gives {quote(ORDER)}")
        read = reader.read(record, agent, 0, needs_time=True, in_transcript=False)
        if not isinstance(read, Event | Mark):
            return Header(agent, kind, 0, mission=mission)
        return Header(agent, kind, in_seconds(read.time) or 0, read.seq, read.boot, mission)


def merged_verdict(one: TierVerdict | None, other: TierVerdict) -> TierVerdict:
    """The later of the two. A later `unknown`, as from a sender that lost its evidence, replaces no violation."""
    if one is None:
        return other
    earlier, later = (one, other) if one.time <= other.time else (other, one)
    if earlier.policy != later.policy:
        return later
    doubted = {name for name, rule in later.rules.items() if rule.verdict is Verdict.UNKNOWN}
    kept = {name: rule for name, rule in earlier.rules.items() if name in doubted and rule.verdict is Verdict.VIOLATION}
    return msgspec.structs.replace(later, rules=later.rules | kept)


def _has_half_a_character(line: bytes) -> bool:
    """Reports quote the kinds that a mark names, and could not be written with half a surrogate pair in them."""
    try:
        if b"\\u" in line:
            msgspec.json.decode(line)
    except (msgspec.MsgspecError, ValueError):
        return True
    return False


def _checked(line: bytes) -> Header | None:
    """For a line that may be too long, too deep or not UTF-8. None if it needs a closer look."""
    if len(line) > LARGEST_LINE or line.count(b"[") + line.count(b"{") > DEEPEST_NESTING:
        return None
    header = _decode_header(line.decode())
    header.agent, header.mission = composed(header.agent), header.mission and composed(header.mission)
    return header


def _control(line: bytes) -> Hello | Seal | TierVerdict | None:
    try:
        control: Hello | Seal | TierVerdict = _decode_control(line)
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None
    return control if max(len(control.agent), len(control.mission or "")) <= LONGEST_NAME else None


def _sender_of(control: Hello | Seal | TierVerdict) -> Sender:
    return composed(control.mission) if control.mission else None, composed(control.agent)

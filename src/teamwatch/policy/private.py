"""The `private` section: what is never stored or shown in the clear, and what that changes in the rules."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from teamwatch.detectors import DETECTORS
from teamwatch.policy.document import Part
from teamwatch.policy.tree import BOOL, OBJECT, TEXT, Branch, Call, Each, Lookup, Node, Op, Read, Selector, children
from teamwatch.wording import nearest, quote


@dataclass(frozen=True)
class Private:
    fields: frozenset[str] = frozenset()
    """Dotted names, casefolded. Each stands for that field in every kind, and for all that it holds."""
    patterns: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.fields or self.patterns)

    def covers(self, name: str) -> bool:
        """Whether the field is a private one, or lies in one."""
        dotted = f"{name.casefold()}."
        return any(dotted.startswith(f"{field}.") for field in self.fields)

    def touches(self, name: str) -> bool:
        """As `covers`, or a private one lies in it, as `people.ssn` does in the list `people`."""
        return self.covers(name) or any(field.startswith(f"{name.casefold()}.") for field in self.fields)

    def shows_in(self, node: Node) -> bool:
        """Whether the value of an expression is, or is worked out from, that of a private field."""
        if not self.fields:
            return False
        if isinstance(node, Read):
            return _is_field(node) and self.touches(node.name)
        if isinstance(node, Lookup):
            return node.function in ("first", "last", "sum") and node.field is not None and self.shows_in(node.field)
        return any(map(self.shows_in, children(node)))


def read_private(section: Part, events: Mapping[str, Mapping[str, object]], source: Mapping[str, str]) -> Private:
    given = section.options("`private`", ("fields", "patterns"))
    listed = {key: [] if part.is_empty else part.items(f"`{key}`") for key, part in given.items()}
    declared = {name.casefold() for fields in events.values() for name in fields}
    parts = {_read_field(part, source): part for part in listed.get("fields", ())}
    fields = set(parts)
    for name, part in parts.items():
        # A slip here would leave the real field in the clear, and nothing would show it.
        is_known = any(f"{one}.".startswith(f"{name}.") or name.startswith(f"{one}.") for one in declared)
        if not is_known and (close := _meant(name, declared - fields)):
            raise part.error(f"{quote(name)} is not declared. Did you mean {quote(close)}? If not, declare it.")
    if "text" in fields:
        # A tool's result is recorded twice: as `text`, and parsed as `result`.
        fields.add("result")
    patterns = (part.choice("pattern", DETECTORS) for part in listed.get("patterns", ()))
    return Private(frozenset(fields), frozenset(patterns))


def _read_field(part: Part, source: Mapping[str, str]) -> str:
    written = part.text("a private field")
    name = written.strip().casefold()
    if not all(name.split(".")) or name.startswith("@") or "*" in name:
        raise part.error(f"{quote(written)} is no field's name. Write one such as args.ssn, or args for all in it.")
    if name in source or written in source.values():
        raise part.error(f"{quote(written)} places every event in the record, so it cannot be private.")
    return name


def _meant(name: str, declared: set[str]) -> str | None:
    """A declared field with that last part, as `args.ssn` for `ssn`, or one that is spelt nearly the same."""
    parent, _, last = name.rpartition(".")
    if same := sorted(one for one in declared if one.rpartition(".")[2] == last):
        return same[0]
    beside = {one.rpartition(".")[2]: one for one in declared if one.rpartition(".")[0] == parent}
    return beside.get(nearest(last, beside, cutoff=0.66) or "")


def with_hashed_keys(node: Node) -> Node:
    """The same test, with events filed and counted under the keyed hashes of their fields.

    A value then has one key whether it is at hand or was stored hidden, and whichever field it is in.
    """
    if isinstance(node, Op | Call):
        return replace(node, args=tuple(map(with_hashed_keys, node.args)))
    if isinstance(node, Each):
        items, condition, element = map(with_hashed_keys, children(node))
        return replace(node, items=items, condition=condition, element=element)
    if not isinstance(node, Lookup) or node.function in ("nearest", "seconds_to_vehicle"):
        return node
    return replace(
        node,
        selectors=tuple(map(_hashed_selector, node.selectors)),
        until=node.until and _hashed_selector(node.until),
        field=_hashed(node.field) if node.field and node.function == "distinct" else node.field,
        per=tuple(_hashed_pair(*pair) for pair in node.per),
        by=tuple(map(_hashed, node.by)),
        failures=node.failures and replace(node.failures, id=_hashed(node.failures.id)),
    )


def _hashed_selector(selector: Selector) -> Selector:
    branches = (Branch(one.kind, tuple(map(_hashed_condition, one.conditions))) for one in selector.branches)
    return replace(selector, branches=tuple(branches))


def _hashed_condition(node: Node) -> Node:
    match node:
        case Op(op="==", args=(Read() as one, Read() as other)) if one.of_trigger != other.of_trigger:
            return replace(node, args=_hashed_pair(one, other))
    return node


def _hashed_pair(one: Read, other: Read) -> tuple[Read, Read]:
    return (_hashed(one), _hashed(other)) if _is_field(one) and _is_field(other) else (one, other)


def _hashed(read: Read) -> Read:
    """A hidden truth value is read back as itself, and an object is known by a hash already, so neither needs one."""
    return replace(read, type=TEXT, is_hashed=True) if _is_field(read) and read.type not in (BOOL, OBJECT) else read


def _is_field(read: Read) -> bool:
    return not read.attribute and read.name not in ("agent", "time")

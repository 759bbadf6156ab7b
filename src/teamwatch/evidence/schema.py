"""A class of Event for each declared kind, so that a well-formed line of JSON is decoded and checked in one step."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any, ClassVar, Union

import msgspec

from teamwatch.evidence.acts import ORDER
from teamwatch.evidence.event import INEXACT_TIME, LARGEST_NUMBER, UNKNOWN_VALUE, Event, Hole
from teamwatch.evidence.values import MAYBE, unknown_for
from teamwatch.policy import Field, Policy
from teamwatch.policy.kinds import POSITION
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.policy.numbers import as_number
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.policy.tree import AMOUNT, BOOL, NUMBER, TEXT

_TYPED: dict[str, Any] = {
    TEXT: str,
    BOOL: bool,
    NUMBER: Annotated[int, msgspec.Meta(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)] | Decimal,
    AMOUNT: Annotated[int, msgspec.Meta(ge=0, le=LARGEST_NUMBER)] | Decimal,
}
_COUNTER = Annotated[int, msgspec.Meta(ge=1, le=LARGEST_NUMBER)]
_NEVER = Annotated[int, msgspec.Meta(gt=0, lt=1)]
_NAME = Annotated[str, msgspec.Meta(min_length=1)]
_SLOTS: list[Any] = [
    *(("agent", _NAME), ("time", float | str), ("seq", _COUNTER, 0), ("boot", _COUNTER, 1)),
    ("mission", _NAME | None, None),
    # No line can set the engine's own slots.
    *((name, _NEVER, getattr(Event(agent=None), name)) for name in Event.__struct_fields__ if name not in SOURCE_KEYS),
]
_PLAIN_KEY = re.compile(r"[\w@$-]+")


class Undeclared(Event, kw_only=True):
    """An event of a kind that the policy does not declare. It keeps its number and is otherwise ignored."""

    is_declared: ClassVar[bool] = False
    name: str

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.name


class Misspelt(Undeclared, kw_only=True):
    """One whose kind is so like a declared one that it may be that."""

    may_be: frozenset[str]


class Schema:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        names = dict.fromkeys(name for fields in policy.events.values() for name in fields)
        self.slots = {name: f"f{index}" for index, name in enumerate(names)}
        """A field has the same slot in every kind."""
        self.names = {slot: name for name, slot in self.slots.items()}
        self.classes = {kind: self._define(kind, fields) for kind, fields in policy.events.items()}
        self.typed = {kind: defined for kind, defined in self.classes.items() if defined.__struct_config__.tag}
        """The classes that check their own fields as they are decoded."""

    @cached_property
    def decoder(self) -> msgspec.json.Decoder[Any]:
        """Decodes a line that is plainly right, and fails on any other: that one is then read field by field."""
        return self.decoder_for(self.typed.values())

    @cached_property
    def _as_written(self) -> msgspec.json.Decoder[Any]:
        slots = {slot for defined in self.typed.values() for slot, _ in defined.number_slots}
        fields = [(slot, msgspec.Raw, None) for slot in slots]
        return msgspec.json.Decoder(msgspec.defstruct("Numbers", fields, rename=self.names))

    def is_sound_decimal(self, number: Decimal, may_be_negative: bool, slot: str, line: Any) -> bool:
        """Typed decoding checks whole numbers, but not decimals. It even makes one of a text such as "1_0"."""
        if type(line) is dict:
            written = line[self.names[slot]]
        else:
            raw = bytes(getattr(self._as_written.decode(line), slot))
            written = msgspec.json.decode(raw) if raw.startswith(b'"') else number
        return as_number(written) is not None and (may_be_negative or number >= 0)

    def decoder_for(self, classes: Collection[type[Event]]) -> msgspec.json.Decoder[Any]:
        # Alone, a tagged class would also accept a line with no kind, so there are always two that accept nothing.
        key = self.policy.source["kind"] if classes else "kind"
        padding = [
            msgspec.defstruct("Never", [("never", _NEVER)], tag=tag, tag_field=key) for tag in ("NEVER", "Never")
        ]
        return msgspec.json.Decoder(Union[(*classes, *padding)])

    def define_undeclared(self, kind: str) -> type[Event] | None:
        """A class that decodes the kind and ignores its fields, if the policy allows one."""
        if not self._can_decode(self.policy.source):
            return None
        defined = self._define(kind, {})
        defined.is_declared = False
        return defined if defined.__struct_config__.tag else None

    def _can_decode(self, keys: Mapping[str, str]) -> bool:
        return self.policy.time_unit == "s" and all(map(_PLAIN_KEY.fullmatch, keys.values()))

    def placeholder(self, hole: Hole, kind: str) -> Event:
        """What a hole may hold of one kind."""
        slots: dict[str, Any] = {"time": None, "lo": hole.lo, "hi": hole.hi, "place": hole.place, "writer": hole.writer}
        slots |= {self.slots[name]: unknown_for(field) for name, field in self.policy.events[kind].items()}
        if hole.values and (hole.origin or kind == POSITION):
            slots |= {self.slots[name]: value for name, value in hole.values.items()}
        return self.classes[kind](agent=hole.agent, hole=hole, flawed=UNKNOWN_VALUE | INEXACT_TIME, **slots)

    def _define(self, kind: str, fields: Mapping[str, Field]) -> type[Event]:
        source = self.policy.source
        keys = {self.slots[name]: name for name in fields} | {key: source[key] for key in SOURCE_KEYS}
        is_typed = (
            self._can_decode(keys)
            and not self.policy.private.fields
            and kind not in self.policy.derived_kinds
            and not (kind in TOOL_KINDS and self.policy.spellings.has_tools)
            and all(field.type in _TYPED and not (field.required_by or field.types) for field in fields.values())
        )
        slots = _SLOTS.copy()
        for name, field in fields.items():
            type_ = _TYPED.get(field.type, Any)
            slots.append((self.slots[name], type_ | None, None) if field.optional else (self.slots[name], type_))
        numbers = [(self.slots[name], f.type == NUMBER) for name, f in fields.items() if f.type in (NUMBER, AMOUNT)]
        defined: Any = msgspec.defstruct(
            "DeclaredEvent",
            slots,
            bases=(Event,),
            kw_only=True,
            namespace={
                "kind": kind,
                "value_slots": tuple(self.slots[name] for name in fields),
                "number_slots": tuple(numbers),
            },
            rename=partial(_key_for, keys) if is_typed else None,
            tag=kind if is_typed else None,
            tag_field=source["kind"] if is_typed else None,
        )
        return defined  # type: ignore[no-any-return]


def _key_for(keys: Mapping[str, str], slot: str) -> str:
    return keys.get(slot) or {"writer": ORDER, "doubt": MAYBE}.get(slot, f"\x7f{slot}")


@lru_cache(maxsize=16)
def schema_of(policy: Policy) -> Schema:
    """Classes are slow to define, and a program may check many small logs against one policy."""
    return Schema(policy)

"""Evidence as the texts that the page shows, and the page's data as bytes."""

import json
from collections.abc import Mapping
from decimal import Decimal

from teamwatch.engine.showing import is_private, show, show_as
from teamwatch.evidence.event import Event
from teamwatch.evidence.schema import Schema
from teamwatch.evidence.values import Unknown
from teamwatch.policy import Field
from teamwatch.policy.tree import Node
from teamwatch.wording import HIDDEN, shorten

LONGEST_FIELDS = 400


def fields_of(event: Event, schema: Schema) -> str:
    """Those that the policy declares and the event has."""
    declared = schema.policy.events.get(event.kind, {})
    values = ((name, field, getattr(event, schema.slots[name], None)) for name, field in declared.items())
    said = (f"{name} {_shown(name, field, value, schema)}" for name, field, value in values if value is not None)
    return shorten(", ".join(said), LONGEST_FIELDS)


def _shown(name: str, field: Field, value: object, schema: Schema) -> str:
    # A private text is marked as one, and a tool's name is none though another kind's `name` may be.
    if is_private(value) or (not isinstance(value, str) and schema.policy.private.touches(name)):
        return HIDDEN
    return "unknown" if isinstance(value, Unknown) else show_as(Node(field.type), value)


def written(value: object) -> str:
    """A value from a log, much as it stood there."""
    try:
        return json.dumps(value, ensure_ascii=False, default=_plain)
    except RecursionError:
        return "(nested too deeply to show)"


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return float(value) if isinstance(value, Decimal) else show(value)


def encode(data: object) -> bytes:
    """JSON without a `<`, so that nothing in it can end the element that holds it."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c").encode(errors="backslashreplace")

"""Passing over records and parts that are known to hold no act, without listing every key of theirs."""

from decimal import Decimal

from teamwatch.readers.fields import Fields

_NAMES = ("name", "function", "function_name")
_ARGUMENTS = ("args", "arguments", "input")


def pass_over(fields: Fields) -> None:
    """Skips all of it, except a key under which something looks like a call after all."""
    fields.skip(*(key for key, value in fields.data.items() if not holds_call(value)))


def skip_numbers(wrapper: Fields) -> None:
    """Around the messages, a number or a truth value is a setting or a measure. It can hold no act."""
    wrapper.skip(*(key for key, value in wrapper.data.items() if type(value) in (int, bool, float, Decimal)))


def holds_call(value: object) -> bool:
    if isinstance(value, list):
        return any(map(holds_call, value))
    if not isinstance(value, dict):
        return False
    is_named = any(isinstance(value.get(key), str) for key in _NAMES)
    is_named_call = is_named and any(key in value for key in _ARGUMENTS)
    is_typed_call = isinstance(kind := value.get("type"), str) and kind.endswith("_call") and "status" in value
    return is_named_call or is_typed_call or any(map(holds_call, value.values()))

"""The placeholders of a hole that can match a selector, with what the selector's conditions tell of their values."""

from typing import Any

import msgspec

from teamwatch.engine.compiler import Compiler
from teamwatch.evidence.event import Event
from teamwatch.evidence.values import Unknown
from teamwatch.policy.tree import NUMBER, Branch, Call, Const, Op, Read, family

MOST_VARIANTS = 32

_MIRRORED = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Narrowing:
    """From `part in PARTS` one variant for each part, from `amount < 100` a bound, and from `present(x)` that it is."""

    def __init__(self, branch: Branch, compiler: Compiler) -> None:
        self._steps: list[tuple[str, str, Any]] = []
        for condition in branch.conditions:
            match condition:
                case Call(function="present", args=(Read(of_trigger=False) as field,)) if slot := compiler.slot(field):
                    self._steps.append((slot, "present", None))
            if not isinstance(condition, Op) or condition.op not in (*_MIRRORED, "in"):
                continue
            symbol, (read, constant) = condition.op, condition.args
            if isinstance(read, Const) and symbol != "in":
                symbol, read, constant = _MIRRORED[symbol], constant, read
            if not isinstance(read, Read) or read.of_trigger or not isinstance(constant, Const):
                continue
            if (slot := compiler.slot(read)) is None or slot == "agent":
                continue
            if symbol == "==":
                self._steps.append((slot, "in", (constant.value,)))
            elif isinstance(constant.value, tuple) if symbol == "in" else family(read.type) == NUMBER:
                self._steps.append((slot, symbol, constant.value))

    def variants(self, placeholder: Event) -> list[Event]:
        placeholders = [placeholder]
        for slot, symbol, constant in self._steps:
            if symbol != "in" or len(placeholders) * len(constant) <= MOST_VARIANTS:
                placeholders = [
                    msgspec.structs.replace(one, **{slot: value})
                    for one in placeholders
                    for value in _narrowed(getattr(one, slot), symbol, constant)
                ]
        return placeholders


def _narrowed(value: Any, symbol: str, constant: Any) -> list[Any]:
    if not isinstance(value, Unknown):
        return [value]
    if symbol == "present":
        return [Unknown(value.why, value.low, value.high) if value.may_be_absent else value]
    if symbol == "in":
        return [item for item in constant if isinstance(item, str | bool | tuple) or value.low <= item <= value.high]
    low, high = (value.low, min(value.high, constant)) if "<" in symbol else (max(value.low, constant), value.high)
    return [Unknown(value.why, low, high)] if low <= high else []

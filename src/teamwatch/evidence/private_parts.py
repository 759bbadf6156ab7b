"""Which of one event's values are private: the fields that the policy lists, and the texts that repeat them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from teamwatch.evidence.values import HIDDEN_KEY, as_text, texts_in
from teamwatch.policy import Policy
from teamwatch.policy.model import SOURCE_KEYS
from teamwatch.policy.spellings import TOOL_KINDS
from teamwatch.wording import HIDDEN

SHORTEST_COPY = 4
"""A shorter value is found in other texts by chance."""
MOST_SOUGHT = 200
"""An event with more private values has all its texts taken for copies, since the search would be too slow."""


class PrivateParts:
    def __init__(self, policy: Policy, kind: str, fields: Mapping[str, Any]) -> None:
        self._private, self._kind, self._fields = policy.private, kind, fields
        self.declared = policy.events.get(kind, {})
        if kind in TOOL_KINDS and any(field.types for field in self.declared.values()):
            self.declared = {name: field.in_tool(fields.get("name")) for name, field in self.declared.items()}
        self._has_private_result = kind == "tool_result" and self._private.touches("result")
        found = self._listed_texts(fields, "") if self._private.fields else ()
        self.texts = {text for text in found if len(text) >= SHORTEST_COPY}

    def _listed_texts(self, value: Any, name: str) -> Iterator[str]:
        if name and self._is_exempt(name):
            return
        if isinstance(value, Mapping):
            for key, item in () if HIDDEN_KEY in value else value.items():
                yield from self._listed_texts(item, f"{name}.{key}" if name else str(key))
        elif isinstance(value, list | tuple):
            for item in value if self._private.touches(name) else ():
                yield from self._listed_texts(item, name)
        elif self._private.covers(name) and (text := as_text(value)):
            yield text

    def _is_exempt(self, name: str) -> bool:
        return name in SOURCE_KEYS or (name == "name" and self._kind in TOOL_KINDS)

    def includes(self, name: str, value: Any) -> bool:
        if value is None or self._is_exempt(name):
            return False
        if self._private.touches(name) or (name == "text" and self._has_private_result):
            return True
        return bool(self.texts) and isinstance(value, str | list | tuple) and any(map(self._repeats, texts_in(value)))

    def _repeats(self, text: str) -> bool:
        return len(self.texts) > MOST_SOUGHT or any(private in text for private in self.texts)

    def replaced(
        self, replace: Callable[[str, Any], Any], is_also_private: Callable[[Any], bool] = lambda value: False
    ) -> dict[str, Any]:
        """The fields, with `replace(dotted name, value)` in place of each private value."""

        def within(fields: Mapping[str, Any], prefix: str) -> dict[str, Any]:
            done = {}
            for number, (key, value) in enumerate(fields.items()):
                name = f"{prefix}{key}"
                if isinstance(value, Mapping) and self._is_taken_apart(name, value):
                    value = within(value, f"{name}.")
                elif name not in SOURCE_KEYS and (
                    isinstance(value, Mapping) or self.includes(name, value) or is_also_private(value)
                ):
                    value = replace(name, value)
                is_own = name in SOURCE_KEYS or self._private.touches(name) or self._is_declared(name)
                done[key if is_own or not (key in self.texts or is_also_private(key)) else f"{HIDDEN} {number}"] = value
            return done

        return within(self._fields, "")

    def _is_declared(self, name: str) -> bool:
        return any(f"{one}.".startswith(f"{name}.") for one in self.declared)

    def _is_taken_apart(self, name: str, value: Mapping[str, Any]) -> bool:
        """A private object is hidden whole, keys and all, unless the policy declares a field in it."""
        if HIDDEN_KEY in value:
            return False
        return not self._private.covers(name) or any(one.startswith(f"{name}.") for one in self.declared)

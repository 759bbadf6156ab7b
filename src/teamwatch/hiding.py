"""Makes a line fit to be stored under a policy's `private`. Each writer of the record passes its lines through here."""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from math import isfinite
from types import SimpleNamespace
from typing import Any

from teamwatch.detectors import holds, mask
from teamwatch.engine.answers import name_of, tests_of
from teamwatch.engine.compiler import Compiler
from teamwatch.engine.context import Evaluate
from teamwatch.engine.items import Bindings
from teamwatch.errors import TeamwatchError
from teamwatch.evidence.hidden import canonical, is_genuine, stored_form
from teamwatch.evidence.mission import Mission
from teamwatch.evidence.objects import as_answer
from teamwatch.evidence.private_parts import PrivateParts
from teamwatch.evidence.schema import schema_of
from teamwatch.evidence.unread import BrokenLines
from teamwatch.evidence.values import HIDDEN_KEY, UNREADABLE_KEY, Unknown, converter, texts_in
from teamwatch.policy import Policy
from teamwatch.policy.kinds import SERVICE
from teamwatch.policy.tree import BOOL, LIST, NUMBER, OBJECT, TEXT
from teamwatch.privacy.key import hiding_key
from teamwatch.wording import HIDDEN

_OWN_KEYS = ("agent", "kind", "mission", "time", "seq", "boot", "@order", "@received")
_KEY = "@key"
_IDS = (_KEY, "@reservation", "@policy", "@approval")
"""What a guard adds to an act. It finds the act by them, so they stay texts."""
_TYPES_AS_WRITTEN = ((bool, BOOL), (str, TEXT), (int | float | Decimal, NUMBER), (list | tuple, LIST))


def private_name(policy: Policy, *names: str | None) -> str:
    """Why these names cannot be stored, if so. Records are found by their names, so a name cannot be hidden."""
    for pattern in sorted(policy.private.patterns):
        if any(holds(name or "", pattern) for name in names):
            return f"The name of an agent, mission or kind holds a {pattern}, which is private. Choose another name."
    return ""


def check_names(policy: Policy, *names: str | None) -> None:
    if cause := private_name(policy, *names):
        raise TeamwatchError(cause)


class Hider:
    """For a policy that has `private`. Equal values get equal stored forms, and hiding twice changes nothing."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._patterns, self._key = policy, policy.private.patterns, hiding_key()
        self._schema = schema_of(policy)
        self._tests: dict[tuple[str, str], list[tuple[str, Evaluate]]] = {}

    def line(self, line: Mapping[str, Any]) -> dict[str, Any]:
        """It has the contract's key names. One of the service's own has its act's fields under `fields`."""
        own = {name: line[name] for name in _OWN_KEYS if name in line}
        rest = {name: value for name, value in line.items() if name not in own}
        if line.get("agent") == SERVICE:
            parts = self._parts(line.get("act", ""), rest.pop("fields", {}))
            hidden = {name: self._masked(value) for name, value in rest.items()}
            hidden |= {"fields": self._hidden(parts)} if "fields" in line else {}
            for text in parts.texts if "reason" in hidden else ():
                hidden["reason"] = hidden["reason"].replace(text, HIDDEN)
        else:
            ids = {name: self._masked(rest.pop(name)) for name in _IDS if isinstance(rest.get(name), str | dict)}
            parts = self._parts(line.get("kind", ""), rest)
            hidden = self._hidden(parts) | ids
        if isinstance(key := line.get(_KEY), str) and (parts.includes(_KEY, key) or self._holds_pattern(key)):
            hidden[_KEY] = self.name(key)
        return own | hidden

    def name(self, text: str) -> str:
        """What is stored for a text that is only ever compared with its like, such as an idempotency key."""
        return self._key.digest("name", text)

    def comparable(self, kind: str, fields: Mapping[str, Any]) -> Any:
        """The same for an act's fields as they came and as they were stored, whatever the rules then were."""
        return _digests_only(self._hidden(self._parts(kind, fields)))

    def _parts(self, kind: object, fields: Mapping[str, Any]) -> PrivateParts:
        return PrivateParts(self._policy, str(kind).strip().casefold(), fields)

    def _hidden(self, parts: PrivateParts) -> dict[str, Any]:
        hidden: dict[str, Any] = _writable(parts.replaced(partial(self._stored, parts), self._holds_pattern))
        return hidden

    def _holds_pattern(self, value: Any) -> bool:
        return any(holds(text, pattern) for text in texts_in(value) for pattern in self._patterns)

    def _masked(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._masked, value))
        if isinstance(value, dict):
            return {name: self._masked(item) for name, item in value.items()}
        return mask(value, self._patterns) if isinstance(value, str) else value

    def _stored(self, parts: PrivateParts, name: str, written: Any) -> Any:
        if is_genuine(written, self._key):
            return written
        as_written = next((type_ for classes, type_ in _TYPES_AS_WRITTEN if isinstance(written, classes)), OBJECT)
        type_ = parts.declared[name].type if name in parts.declared else as_written
        value = None if type_ == OBJECT else converter(type_, self._policy.time_zone)(written)
        # A rule may compare an object whole, under this policy or a later one.
        identity = as_answer(written, self._key) if "." in name or as_written == OBJECT else {}
        if value is None:
            stored = stored_form(written, OBJECT if as_written == OBJECT else "unreadable", identity, self._key)
        else:
            stored = stored_form(value, type_, self._answers(name, type_, value) | identity, self._key)
        self._key.remember(stored["seal"], written, len(canonical(written)))
        return stored

    def _answers(self, name: str, type_: str, value: Any) -> dict[str, bool]:
        if name not in self._schema.slots:
            return {}
        # Whatever the tool, the tests are those of the value's own type.
        slots = self._schema.slots
        event: Any = SimpleNamespace(**{slots.get("name", "name"): Unknown(), slots[name]: value})
        context: Any = SimpleNamespace(trigger=event)
        answers = {test: evaluate(event, context) for test, evaluate in self._compiled(name, type_)}
        return {test: answer for test, answer in answers.items() if isinstance(answer, bool)}

    def _compiled(self, name: str, type_: str) -> list[tuple[str, Evaluate]]:
        if (name, type_) not in self._tests:
            compiler = Compiler(self._schema, Mission(None, self._policy, False, False, BrokenLines()), Bindings())
            tests = [test for test, read in tests_of(self._policy).items() if (read.name, read.type) == (name, type_)]
            self._tests[name, type_] = [(name_of(test, self._key), compiler.value(test)) for test in tests]
        return self._tests[name, type_]


def _digests_only(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _digests_only(item) for name, item in value.items() if name == HIDDEN_KEY or HIDDEN_KEY not in value}


def _writable(value: Any) -> Any:
    """JSON would have `null` for NaN, and so make an absent value of an unknown one."""
    if isinstance(value, Mapping):
        return {name: _writable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_writable, value))
    return {UNREADABLE_KEY: True} if isinstance(value, float) and not isfinite(value) else value

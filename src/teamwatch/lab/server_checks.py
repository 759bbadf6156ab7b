"""Measures whether a server keeps to seeds and schemas. Many take both and ignore them, and say nothing."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import msgspec

from teamwatch.lab.models.model import Ask, Model, Reply, Writing
from teamwatch.wording import printable

SEED, SCHEMA, REMARKS = "seed", "schema", "remarks"
"""Keys of a model's entry in `run.json`."""
_SAME = "not seen to be ignored: one call, repeated with the same seed, gave the same reply"
_IGNORED = "ignored: one call, repeated with the same seed, gave another reply"


def depends_on_seed(ask: Ask) -> TypeGuard[Writing]:
    return isinstance(ask, Writing) and not ask.wants_chances


class ServerChecks:
    def __init__(self, record: dict[str, dict[str, str]]) -> None:
        """`record` holds the facts of each model of the run, and gains what is found."""
        self._record = record
        self._fits: dict[str, dict[str, bool]] = defaultdict(dict)
        self._repeated: set[str] = set()
        self._told: set[str] = set()

    def to_repeat(self, model: Model, answered: Sequence[tuple[Ask, Reply]]) -> tuple[Writing, Reply] | None:
        """The call with the longest reply, which is least likely to come again by chance."""
        if model.name in self._repeated or SEED in self._record.get(model.name, {}):
            return None
        able = [(ask, reply) for ask, reply in answered if depends_on_seed(ask) and reply.text and not reply.missing]
        if not able:
            return None
        self._repeated.add(model.name)
        ask, reply = max(able, key=lambda pair: len(pair[1].text))
        # No server sees a cue. This one only gives the call a key of its own among the saved calls.
        return msgspec.structs.replace(ask, cue={"repeat": True}), reply

    def note_repeat(self, model: Model, first: Reply, second: Reply) -> None:
        if second.missing != "failed":
            self._record[model.name][SEED] = _SAME if first.text == second.text else _IGNORED

    def check_schemas(self, model: Model, answered: Mapping[str, tuple[Ask, Reply]]) -> None:
        fits = self._fits[model.name]
        for key, (ask, reply) in answered.items():
            if isinstance(ask, Writing) and ask.schema and not reply.missing:
                fits[key] = _fits(reply.text, ask.schema)
        if fits:
            misfits = len(fits) - sum(fits.values())
            found = f"{misfits:,} of {len(fits):,} replies did not fit their schema"
            self._record.setdefault(model.name, {})[SCHEMA] = f"{'not enforced' if misfits else 'kept'}: {found}"

    def tell(self, model: Model) -> None:
        """Each warning once in a sitting, as soon as it is known: the user may want to stop spending."""
        facts, warnings = self._record.get(model.name, {}), [*model.remarks]
        if warnings:
            facts[REMARKS] = " ".join(warnings)
        if facts.get(SEED) == _IGNORED:
            warnings.append(
                "it ignores the seed, or is not deterministic: a repeated call gave another reply. "
                "The estimates hold, but a new run will not give the same replies."
            )
        if not all(self._fits[model.name].values()):
            warnings.append("it does not enforce the schema: a reply did not fit it. run.json has the count.")
        for line in (f"warning: {model.name}: {warning}" for warning in warnings):
            if line not in self._told:
                self._told.add(line)
                print(printable(line), file=sys.stderr)


def _fits(text: str, schema: dict[str, Any]) -> bool:
    from jsonschema import Draft202012Validator

    try:
        return bool(Draft202012Validator(schema).is_valid(msgspec.json.decode(text)))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False

"""The `similarity` section, and what the rules ask of its model."""

import os
from collections.abc import Iterable, Iterator

from teamwatch.policy.document import Part
from teamwatch.policy.links import kinds_read
from teamwatch.policy.meaning import USUAL_MODEL, Meaning
from teamwatch.policy.model import Rule
from teamwatch.policy.tree import Call, Const, Read, walk


def read_meaning(section: Part, rules: Iterable[Rule]) -> Meaning | None:
    """None if no rule calls `similar`."""
    given = section.options("similarity", ("model", "folder"))
    if len(given) == 2:
        raise section.error("give either `model`, a name on the Hugging Face hub, or `folder`.")
    examples: dict[str, None] = {}
    fields = set()
    for rule in rules:
        for call in _calls(rule):
            text, listed = call.args
            assert isinstance(listed, Const)
            examples.update(dict.fromkeys(listed.value))
            fields |= {(kind, text.name) for kind in kinds_read([rule])} if isinstance(text, Read) else set()
    if "folder" in given:
        folder = os.path.expanduser(given["folder"].text("folder"))
        source = os.path.abspath(os.path.join(os.path.dirname(os.path.expanduser(section.file)), folder))
    else:
        source = given["model"].text("model") if given else USUAL_MODEL
    return Meaning(source, "folder" in given, tuple(examples), frozenset(fields)) if examples else None


def _calls(rule: Rule) -> Iterator[Call]:
    for tree in (rule.deny, *(rule.when.conditions if rule.when else ())):
        yield from (node for node in walk(tree) if isinstance(node, Call) and node.function == "similar")

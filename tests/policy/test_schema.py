"""The JSON Schema agrees with the loader."""

import json
from functools import cache

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

import teamwatch
from teamwatch.detectors import DETECTORS
from teamwatch.policy import model
from teamwatch.policy.document import Part
from teamwatch.policy.tree import FIELD_TYPES
from tests.support import ROOT, run

FILES = sorted(path for path in (ROOT / "examples").rglob("*.y*ml") if "version: 1" in path.read_text())
EVERY_SECTION = """
version: 1
clock: {skew: 1}
source: {agent: who, amount: {from: cents, scale: 0.01}}
agents: {a: {squad: red}}
gateways: {red: {}}
zones: {yard: {geojson: {type: Polygon, coordinates: [[[0, 0], [0, 1], [1, 1], [0, 0]]]}}}
events: {pay: {amount: amount}}
vehicles: {a: {system: 1}}
messages: {pay: {from: PAY}}
plans: {speed: [3, 9], climb: 2, vehicles: {a: {start_delay: [0, 5]}}}
assume: {due: {pay: 1}}
private: {fields: [amount]}
approvals: {expire: 60}
coding: {work_tree: /repo, programs: {deploy: {operands: read..., connects: true}}}
rules:
  ask: {scope: all, mode: ask, when: pay, deny: amount > 1}
  stop: {mode: stop, unknown: ask, when: pay, deny: amount > 2}
  tell: {mode: alert, notice: true, when: pay, deny: amount > 3}
examples: {one: {events: [], expect: {ask: no_violation}}}
"""


class AsAnEditorReads(SafeConstructor):
    pass


AsAnEditorReads.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


@cache
def schema():
    return json.loads(run("schema").stdout)


def faults(text):
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = AsAnEditorReads
    data = json.loads(json.dumps(yaml.load(text)))
    return [f"{error.json_path}: {error.message}" for error in Draft7Validator(schema()).iter_errors(data)]


def parts(node):
    if isinstance(node, dict | list):
        yield node
        for inner in node.values() if isinstance(node, dict) else node:
            yield from parts(inner)


def test_it_is_a_schema():
    Draft7Validator.check_schema(schema())


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_example_fits(path):
    assert faults(path.read_text()) == []


def test_its_keys_are_the_loaders(monkeypatch):
    known, options = set(), Part.options
    monkeypatch.setattr(
        Part, "options", lambda part, what, keys: known.add(frozenset(keys)) or options(part, what, keys)
    )
    teamwatch.parse_policy(EVERY_SECTION)
    closed = [part for part in parts(schema()) if isinstance(part, dict) and part.get("additionalProperties") is False]
    assert {frozenset(part["properties"]) for part in closed} == known
    assert faults(EVERY_SECTION) == []


def test_its_choices_are_the_loaders():
    choices = [part["enum"] for part in parts(schema()) if isinstance(part, dict) and "enum" in part]
    types = [*FIELD_TYPES, *(f"optional {name}" for name in FIELD_TYPES)]
    for listed in (model.SCOPES, model.MODES, model.IF_UNKNOWN, model.SEVERITIES, model.TIME_UNITS, DETECTORS, types):
        assert list(listed) in choices


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("mode: ask", "mode: asks"), ("expire", "expires"), ("amount: amount", "amount: float"), ("when: pay, ", "")],
)
def test_it_finds_a_slip(right, wrong):
    assert faults(EVERY_SECTION.replace(right, wrong))

"""Tools and the types of their arguments, from the JSON Schemas that MCP servers and frameworks describe them with."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from teamwatch.errors import LogError
from teamwatch.policy.tree import AMOUNT, BOOL, LIST, NUMBER, OBJECT, TEXT, TIME
from teamwatch.readers.draft.survey import DEEPEST_FIELD, MOST_FIELDS, can_be_named
from teamwatch.wording import printable

LARGEST_FILE = 20 * 2**20
_SCHEMA_KEYS = (
    "inputSchema",
    "input_schema",
    "parameters",
    "parametersJsonSchema",
    "parameters_json_schema",
    "params_json_schema",
    "args_schema",
)
_WRAPPERS = ("result", "tools", "functions", "function", "functionDeclarations", "function_declarations")
_CONVERSATIONS = ("messages", "input", "contents", "history", "steps", "events")
_TYPES = {"string": TEXT, "number": NUMBER, "integer": NUMBER, "boolean": BOOL, "array": LIST, "object": OBJECT}
_TYPES_OF_VALUES = {str: TEXT, int: NUMBER, float: NUMBER, bool: BOOL, list: LIST, dict: OBJECT, type(None): "null"}
_DEEPEST_SCHEMA = 8
_MOST_CHOICES = 200


@dataclass
class Argument:
    type: str | None
    """None if it may have several, or any."""
    is_optional: bool


@dataclass
class Tool:
    name: str
    arguments: dict[str, Argument] = field(default_factory=dict)
    """By dotted name. An object is there beside its parts."""
    has_more: bool = False


def read_tools(path: str) -> list[Tool]:
    try:
        with open(path, "rb") as file:
            text = file.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise LogError(f"{printable(path)}: a list of tools has at most {LARGEST_FILE >> 20} MB.")
        tools = tools_in(json.loads(text))
    except OSError as error:
        raise LogError(f"{printable(path)}: cannot be read: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise LogError(f"{printable(path)}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise LogError(f"{printable(path)}: not valid JSON") from None
    if not tools:
        raise LogError(
            f"{printable(path)}: no tool found. Give a list of objects, each with a `name` and a JSON Schema under"
            " `inputSchema`, `input_schema`, `parameters` or `args_schema`, or an MCP server's answer to tools/list."
        )
    return tools


def holds_only_tools(path: str) -> bool:
    """Whether a file that was given as a log is a list of tools instead."""
    try:
        with open(path, "rb") as file:
            data = json.loads(file.read(LARGEST_FILE))
    except (OSError, ValueError, RecursionError):
        return False
    is_request = isinstance(data, dict) and not data.keys().isdisjoint(_CONVERSATIONS)
    return not is_request and any(isinstance(schema.get("properties"), dict) for _, schema in _described(data, 0, True))


def tools_in(data: object) -> list[Tool]:
    tools = []
    for name, schema in _described(data, 0, False):
        tools.append(tool := Tool(name))
        _add_parts(tool, "", _choices(schema, schema), schema, is_optional=False)
    return tools


def _described(data: object, depth: int, needs_schema: bool) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each tool's name and schema. A provider's own tool, such as a web search, may have no schema."""
    if depth > _DEEPEST_SCHEMA:
        return
    if isinstance(data, list):
        for item in data:
            yield from _described(item, depth + 1, needs_schema)
    if not isinstance(data, dict):
        return
    if isinstance(name := data.get("name"), str):
        schema = next((data[key] for key in _SCHEMA_KEYS if isinstance(data.get(key), dict)), None)
        if schema is None and not needs_schema:
            # LangChain's `tool.args` has the properties alone, and those without a default are required.
            args = data["args"] if isinstance(data.get("args"), dict) else {}
            schema = {"properties": args, "required": list(args)}
        yield from [] if schema is None else [(name, schema)]
    elif isinstance(data.get("title"), str) and isinstance(data.get("properties"), dict):
        yield data["title"], data
    else:
        for key in _WRAPPERS:
            yield from _described(data.get(key), depth + 1, needs_schema)


def _choices(schema: object, root: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The plain schemas of which a value must fit one, with references followed. An empty one allows anything."""
    found: list[Mapping[str, Any]] = []
    waiting = [schema]
    for _ in range(_MOST_CHOICES):
        if not waiting:
            return found
        one = waiting.pop()
        if not isinstance(one, dict):
            found.append({})
        elif isinstance(reference := one.get("$ref"), str):
            waiting.append(_followed(reference, root))
        elif isinstance(union := one.get("anyOf") or one.get("oneOf"), list) and "properties" not in one:
            waiting += union
        elif isinstance(parts := one.get("allOf"), list) and len(parts) == 1:
            waiting += parts
        else:
            found.append(one)
    return [{}]


def _followed(reference: str, root: Mapping[str, Any]) -> object:
    """Only within the schema itself: nothing is fetched."""
    start, *path = reference.split("/")
    held: object = root if start == "#" else None
    for key in path:
        held = held.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(held, dict) else None
    return held


def _types(schema: Mapping[str, Any]) -> set[str | None]:
    written = schema.get("type", "object" if "properties" in schema else None)
    if written is None:
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        return {_TYPES_OF_VALUES[type(value)] for value in values} if isinstance(values, list) and values else {None}
    names = [str(name).lower() for name in (written if isinstance(written, list) else [written])]
    narrower = {TEXT: TIME} if schema.get("format") in ("date", "date-time") else {}
    bounds = [schema.get(key) for key in ("minimum", "exclusiveMinimum")]
    if any(isinstance(least, int | float) and not isinstance(least, bool) and least >= 0 for least in bounds):
        narrower[NUMBER] = AMOUNT
    types = ["null" if name == "null" else _TYPES.get(name) for name in names]
    return {type_ and narrower.get(type_, type_) for type_ in types} | ({"null"} if schema.get("nullable") else set())


def _common_type(types: set[str | None]) -> str | None:
    if len(types) == 1:
        return types.pop()
    if types == {NUMBER, AMOUNT}:
        return NUMBER
    # Text can hold a number or a date, but not the reverse.
    return TEXT if types and types <= {TEXT, TIME, NUMBER, AMOUNT} else None


def _add_parts(
    tool: Tool, prefix: str, choices: list[Mapping[str, Any]], root: Mapping[str, Any], is_optional: bool
) -> None:
    objects = [choice for choice in choices if _types(choice) != {"null"}]
    if len(objects) != 1 or not isinstance(properties := objects[0].get("properties"), dict):
        return
    required = listed if isinstance(listed := objects[0].get("required"), list) else []
    for key, schema in properties.items():
        name = prefix + key
        # No dotted name could reach a key with a dot, and a policy reads a first part `args` as that of the call.
        if len(tool.arguments) >= MOST_FIELDS or not can_be_named(name) or "." in key or name in ("", "args", "<<"):
            tool.has_more = True
            continue
        own = _choices(schema, root)
        types = {type_ for choice in own for type_ in _types(choice)}
        has_default = isinstance(schema, dict) and "default" in schema
        may_lack = is_optional or key not in required or has_default or "null" in types
        tool.arguments[name] = Argument(_common_type(types - {"null"}), may_lack)
        if tool.arguments[name].type == OBJECT and name.count(".") + 1 < DEEPEST_FIELD:
            _add_parts(tool, f"{name}.", own, root, may_lack)

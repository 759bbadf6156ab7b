"""Type-checks a call against its row in the table of functions."""

import ast
from collections.abc import Callable
from typing import Any

from teamwatch.detectors import DETECTORS
from teamwatch.policy import agreement, spatial
from teamwatch.policy.functions import (
    AS_GIVEN,
    EXAMPLES,
    FUNCTIONS,
    GLOBS,
    MOMENT,
    OVER_ITEMS,
    PATTERN,
    REGEX,
    OfEvents,
    OfItems,
    OfValues,
    compile_regex,
)
from teamwatch.policy.globs import matches
from teamwatch.policy.lookups import Check, check_lookup
from teamwatch.policy.names import Names
from teamwatch.policy.tree import BOOL, LIST, TEXT, Call, Const, Each, Item, Node, Op, family
from teamwatch.wording import quote, shorten, suggest


def check_call(node: ast.Call, name: str, names: Names, check: Check) -> Node:
    match node.args:
        case [ast.ListComp() | ast.GeneratorExp() as comprehension] if name in OVER_ITEMS and not node.keywords:
            return _over_items(comprehension, name, OVER_ITEMS[name], names, check)
    if name in spatial.BETWEEN_VEHICLES:
        return spatial.check_spacing(node, name, names, check)
    signature = FUNCTIONS.get(name)
    if isinstance(signature, OfEvents):
        return check_lookup(node, name, signature, names, check)
    if isinstance(signature, OfValues):
        return _of_values(node, name, signature, names, check)
    if name in OVER_ITEMS:
        raise names.source.error(node, f"wrong arguments: write {OVER_ITEMS[name].usage}.")
    is_selector = name.casefold() in names.declared.events or name in names.declared.definitions
    hint = suggest(name, {*FUNCTIONS, *OVER_ITEMS})
    if is_selector:
        hint = f"To ask whether one happened, write seen({name}(…))."
    raise names.source.error(node, f"unknown function {quote(name)}. {hint}")


def _of_values(node: ast.Call, name: str, signature: OfValues, names: Names, check: Check) -> Node:
    takes = list(signature.takes)
    if signature.takes_more:
        takes += takes[-1:] * (len(node.args) - len(takes))
    if signature.last_is_optional and len(node.args) < len(takes):
        takes.pop()
    if node.keywords or len(node.args) != len(takes):
        raise names.source.error(node, f"wrong arguments: write {signature.usage}.")
    args = [
        _OWN_CHECKS[types](arg, names, check) if types in _OWN_CHECKS else check(arg, names, *types)
        for arg, types in zip(node.args, takes, strict=True)
    ]
    if name == "inside":
        spatial.check_inside(node, args, names)
    elif name == "under":
        _refuse_home(node.args[1], args[1], names)
    elif name == "distance":
        spatial.check_coordinates(node, args, names)
    elif name == "above_ground":
        spatial.check_above_ground(node, args, names)
    elif name in spatial.TO_BORDER:
        args += spatial.motion_towards(args[0], node, name, names)
    if signature.gives != AS_GIVEN:
        return Call(signature.gives, name, tuple(args))
    if len({family(arg.type) for arg in args}) > 1:
        raise names.source.error(node, f"{name}() takes numbers or times, but not both.")
    return Call(family(args[0].type), name, tuple(args))


def _regex(node: ast.expr, names: Names, check: Check) -> Node:
    pattern = check(node, names, TEXT)
    if not isinstance(pattern, Const):
        raise names.source.error(node, "a regex is a text in quotes or a constant. To find a field's text, use `in`.")
    try:
        compile_regex(pattern.value)
    except ValueError as error:
        raise names.source.error(node, f"bad regex: {error}.") from None
    return pattern


def _pattern(node: ast.expr, names: Names, check: Check) -> Node:
    pattern = check(node, names, TEXT)
    if not isinstance(pattern, Const) or pattern.value not in DETECTORS:
        written = pattern.value if isinstance(pattern, Const) else pattern.text
        raise names.source.error(node, f"unknown pattern {quote(written)}. {suggest(written, DETECTORS)}")
    return pattern


def _globs(node: ast.expr, names: Names, check: Check) -> Node:
    listed = check(node, names, LIST, TEXT)
    patterns: Any = (listed.value if listed.type == LIST else (listed.value,)) if isinstance(listed, Const) else (None,)
    if not all(isinstance(pattern, str) and pattern for pattern in patterns):
        raise names.source.error(node, "a pattern is a text in quotes or a constant, or a list of them.")
    _refuse_home(node, listed, names)
    try:
        matches("", patterns)
    except ValueError as error:
        raise names.source.error(node, f"bad pattern: {error}.") from None
    return Const(LIST, patterns, text=listed.text)


def _refuse_home(node: ast.expr, paths: Node, names: Names) -> None:
    """It would match nothing, and so switch its rule off."""
    values = (paths.value if paths.type == LIST else (paths.value,)) if isinstance(paths, Const) else ()
    if any(str(value).startswith(("~", "$")) for value in values):
        hint = 'Write the path in full, or a pattern that may begin anywhere, as in glob(path, ".ssh/").'
        raise names.source.error(node, f"`~` and variables are not expanded here. {hint}")


def _examples(node: ast.expr, names: Names, check: Check) -> Node:
    listed = check(node, names, LIST, TEXT)
    texts = (listed.value if listed.type == LIST else (listed.value,)) if isinstance(listed, Const) else ()
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise names.source.error(node, "the examples are a list of texts, in brackets or as a constant.")
    return Const(LIST, texts, text=listed.text)


def _moment(node: ast.expr, names: Names, check: Check) -> Node:
    time = agreement.as_time(check(node, names), node, names.source)
    if not agreement.is_timely(time):
        raise names.source.error(node, f"`{shorten(time.text)}` is {time.type}, and must be `time` or of type time.")
    return time


_OWN_CHECKS: dict[tuple[str, ...], Callable[[ast.expr, Names, Check], Node]] = {
    (REGEX,): _regex,
    (PATTERN,): _pattern,
    (EXAMPLES,): _examples,
    (GLOBS,): _globs,
    (MOMENT,): _moment,
}


def _over_items(node: ast.ListComp | ast.GeneratorExp, name: str, row: OfItems, names: Names, check: Check) -> Node:
    loop = node.generators[0]
    if len(node.generators) > 1 or loop.is_async or not isinstance(loop.target, ast.Name):
        raise names.source.error(node, f"write one `for` with one name, as in {row.usage}. Calls may be nested.")
    items = check(loop.iter, names, LIST)
    inner = names.binding(loop.target, agreement.item_type(items))
    conditions = tuple(check(condition, inner, BOOL) for condition in loop.ifs)
    element = check(node.elt, inner, *row.element)
    if not row.element:
        element = Const(BOOL, True)
    elif len(row.element) > 1 and isinstance(element, Item):
        # Whether the least or greatest is a number or a time shows only in what it then meets.
        element = check(node.elt, inner)
    gives = family(element.type) if row.gives == AS_GIVEN else row.gives
    return Each(gives, name, loop.target.id, items, _all(conditions), element)


def _all(conditions: tuple[Node, ...]) -> Node:
    if len(conditions) == 1:
        return conditions[0]
    return Op(BOOL, "and", conditions) if conditions else Const(BOOL, True)

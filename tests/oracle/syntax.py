"""What can be read off a rule's text, with no history at hand."""

import ast
from functools import lru_cache


@lru_cache(maxsize=256)
def parse(expression):
    return ast.parse(expression, mode="eval").body


@lru_cache(maxsize=256)
def reads_trigger(node):
    return any(isinstance(part, ast.Name) and part.id == "it" for part in ast.walk(node))


def split_attributes(node):
    """`pay(...).args.to` is the node `pay(...)` and the names ["args", "to"]."""
    names = []
    while isinstance(node, ast.Attribute):
        names.insert(0, node.attr)
        node = node.value
    return node, names


def dotted_name(node):
    root, names = split_attributes(node)
    return ".".join([root.id, *names])


def key_pairs(node):
    """The fields of a `per` or `by`, each as its name on the trigger and its name on the candidate."""
    if node is None:
        return []
    if isinstance(node, ast.List):
        return [pair for item in node.elts for pair in key_pairs(item)]
    if isinstance(node, ast.Dict):
        return [(dotted_name(key), dotted_name(value)) for key, value in zip(node.keys, node.values, strict=True)]
    return [(dotted_name(node), dotted_name(node))]


def options_of(call):
    return {keyword.arg: keyword.value for keyword in call.keywords}


def calls_of(function, expression):
    calls = (node for node in ast.walk(parse(expression)) if isinstance(node, ast.Call))
    return [call for call in calls if call.func.id == function]


def claims(condition):
    """The parts that must all hold, spelt alike where `!=` or `not in` stands for a `not`."""
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        return [part for value in condition.values for part in claims(value)]
    positive = {ast.NotIn: ast.In, ast.NotEq: ast.Eq}
    if isinstance(condition, ast.Compare) and type(condition.ops[0]) in positive:
        test = ast.Compare(condition.left, [positive[type(condition.ops[0])]()], condition.comparators)
        condition = ast.UnaryOp(ast.Not(), test)
    return [ast.dump(condition)]


def branches(selector):
    """Each alternative of a selector, as its kind and its set of conditions."""
    if isinstance(selector, ast.Name):
        return [(selector.id, set())]
    if isinstance(selector, ast.Call):
        return [(selector.func.id, {part for condition in selector.args for part in claims(condition)})]
    return branches(selector.left) + branches(selector.right)


@lru_cache(maxsize=256)
def starts_the_state(when, start, stop):
    """Whether a `duration(start, until=stop)` looks ahead from the triggers that `when` selects."""
    triggers, starts = branches(when), branches(start)
    if all(any(kind == other and needed <= met for other, needed in starts) for kind, met in triggers):
        return True
    only_starting = {kind for kind, _ in starts} - {kind for kind, _ in branches(stop)}
    return all(kind in only_starting for kind, _ in triggers)

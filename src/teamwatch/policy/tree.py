"""Type-checked expressions. Equal trees mean the same thing, however they were spelt."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, dataclass_transform

Part = TypeVar("Part")

TEXT, NUMBER, AMOUNT, BOOL, LIST, TIME = "text", "number", "amount", "bool", "list", "time"
OBJECT = "object"
FIELD_TYPES = (TEXT, NUMBER, AMOUNT, BOOL, LIST, TIME, OBJECT)
TABLE = "table"
ANY = "an item"
"""The type of an item of a list, until what it meets shows how to read it."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def _tree_part(cls: type[Part]) -> type[Part]:
    """A frozen dataclass that remembers its hash: trees are keys of views, looked up again in every mission."""
    made: Any = dataclass(frozen=True)(cls)
    work_out = made.__hash__
    made.__hash__ = lambda self: self.__dict__.get("_hash") or self.__dict__.setdefault("_hash", work_out(self))
    return cls


def family(type_: str) -> str:
    """Types of one family can be compared with each other."""
    return NUMBER if type_ == AMOUNT else type_


@_tree_part
class Node:
    type: str
    text: str = field(default="", compare=False, repr=False, kw_only=True)


@_tree_part
class Const(Node):
    value: Any


@_tree_part
class Read(Node):
    """A field, `agent`, `time`, or with `attribute` a roster attribute of the event's agent."""

    name: str
    of_trigger: bool
    attribute: bool = False
    optional: bool = field(default=False, compare=False, repr=False)
    is_limit: bool = False
    """An attribute that is unknown, and not absent, where the agent lacks it."""
    is_hashed: bool = False
    """A field that is read as its keyed hash, to file or count events by."""
    tools: frozenset[str] | None = field(default=None, repr=False)
    """For an argument whose type differs from tool to tool, those in which it has this one. In others it is absent."""

    def is_own(self, name: str) -> bool:
        """Whether this reads `agent` or `time`, as `name` says, rather than a roster attribute called so."""
        return self.name == name and not self.attribute


@_tree_part
class Op(Node):
    """An operator: and, or, not, ==, <, <=, >, >=, in, +, -, *, /, [] or list. `!=` and `not in` are negations."""

    op: str
    args: tuple[Node, ...]


@_tree_part
class Call(Node):
    """A function of its arguments alone."""

    function: str
    args: tuple[Node, ...]


@_tree_part
class Item(Node):
    """The item at hand in a comprehension, or with `path` one of its fields."""

    variable: str
    path: str


@_tree_part
class Each(Node):
    """`function(element for variable in items if condition)`."""

    function: str
    variable: str
    items: Node
    condition: Node
    element: Node


@_tree_part
class Branch:
    kind: str
    conditions: tuple[Node, ...]


@_tree_part
class Selector:
    branches: tuple[Branch, ...]
    text: str = field(default="", compare=False)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(branch.kind for branch in self.branches))

    @property
    def conditions(self) -> list[Node]:
        return [condition for branch in self.branches for condition in branch.conditions]


@_tree_part
class Failures:
    """What tells which calls have failed: the calls and results, and their fields."""

    events: Selector
    id: Read
    name: Read
    args: Read
    definite: Read


@_tree_part
class Lookup(Node):
    """A function of other events. Windows are in microseconds."""

    function: str
    selectors: tuple[Selector, ...]
    field: Read | None = None
    within: int | None = None
    next: int | None = None
    per: tuple[tuple[Read, Read], ...] = ()
    """Pairs of the trigger's field and the candidate's."""
    until: Selector | None = None
    by: tuple[Read, ...] = ()
    from_trigger: bool = False
    """For a function of a state: the rule's trigger starts that state, so the stay that it begins counts too."""
    during: str | None = None
    """Only events of the trigger's own hour, day, week or month count."""
    failures: Failures | None = None
    """Set if the calls that are known to have failed are left out."""

    @property
    def every_selector(self) -> tuple[Selector, ...]:
        others = self.until, self.failures.events if self.failures else None
        return (*self.selectors, *filter(None, others))


@_tree_part
class Approach(Lookup):
    """`seconds_to_vehicle`."""

    metres: float = 0


def children(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Op | Call):
        return node.args
    if isinstance(node, Each):
        return node.items, node.condition, node.element
    if isinstance(node, Lookup):
        conditions = [condition for selector in node.every_selector for condition in selector.conditions]
        keys = [read for pair in node.per for read in pair]
        if failures := node.failures:
            keys += [failures.id, failures.name, failures.args, failures.definite]
        return (*conditions, *keys, *node.by, *([node.field] if node.field else []))
    return ()


def walk(node: Node) -> tuple[Node, ...]:
    """The node and all below it."""
    if "_below" not in node.__dict__:
        node.__dict__["_below"] = tuple(part for child in children(node) for part in walk(child))
    return (node, *node.__dict__["_below"])


def reads(node: Node) -> list[Read]:
    return [part for part in walk(node) if isinstance(part, Read)]


def lookups(node: Node) -> list[Lookup]:
    return [part for part in walk(node) if isinstance(part, Lookup)]


def free_variables(node: Node) -> set[str]:
    """The variables of the comprehensions around an expression that it reads."""
    if isinstance(node, Item):
        return {node.variable}
    found = {variable for child in children(node) for variable in free_variables(child)}
    return found - {node.variable} if isinstance(node, Each) else found


def depends_on_trigger(node: Node) -> bool:
    """Whether a selector's condition may differ from one trigger, or one turn of a comprehension, to the next."""
    return any(read.of_trigger for read in reads(node)) or (
        any(isinstance(part, Item) for part in walk(node)) and bool(free_variables(node))
    )


def as_candidate(node: Node) -> Node:
    """The same expression, without lookups, read on the event at hand rather than on the trigger."""
    if isinstance(node, Read):
        return replace(node, of_trigger=False)
    if isinstance(node, Op | Call):
        return replace(node, args=tuple(map(as_candidate, node.args)))
    if isinstance(node, Each):
        items, condition, element = map(as_candidate, children(node))
        return replace(node, items=items, condition=condition, element=element)
    return node

"""The text of a policy that is drafted from the schemas of tools."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from teamwatch.policy.source import spelling
from teamwatch.policy.tree import AMOUNT, NUMBER, OBJECT
from teamwatch.readers.draft.document import rules_section
from teamwatch.readers.draft.examples import Example, literal, yaml_name
from teamwatch.readers.draft.survey import LONGEST_NAME, MOST_FIELDS, MOST_KINDS, can_be_named
from teamwatch.readers.draft.tool_schemas import Tool
from teamwatch.wording import listing, printable, quote

_EVENTS = """\
# The integrations record these kinds beside `tool_call`.
events:
  message: {role: text, text: text}
  tool_result: {text: text, error: bool}"""


def draft_from_tools(tools: Sequence[Tool], sources: Sequence[str]) -> str:
    """The text of a policy that loads. Its rules are comments. Of two tools with one name, the first is taken."""
    by_name: dict[str, Tool] = {}
    for tool in tools:
        if tool.name.strip() and can_be_named(tool.name) and len(by_name) < MOST_KINDS:
            by_name.setdefault(tool.name, tool)
    kept = list(by_name.values())
    origin = listing(list(map(printable, sources)), 3)
    sections = [
        [f"# Drafted from {origin}. It says what the tools take; the rules are yours to write.", "version: 1"],
        [_EVENTS],
        _tools(kept, has_more=any(by_name.get(tool.name) != tool for tool in tools)),
        rules_section(_examples(kept)),
    ]
    return "\n\n".join(map("\n".join, sections)) + "\n"


def _tools(tools: list[Tool], has_more: bool) -> Iterator[str]:
    yield "# A rule reads these as `args.NAME`, in a call or its result. A guard refuses a call that does not fit them."
    yield "# Change `number` to `amount` where it is never negative, or a negative one would lower a total."
    if has_more:
        yield f"# There are more tools: a draft takes {MOST_KINDS} names, of up to {LONGEST_NAME} characters."
    yield "tools:" if tools else "tools: {}"
    declared = _declarable(tools)
    for tool in tools:
        names = [name for name, argument in tool.arguments.items() if argument.type and name in declared]
        yield f"  {yaml_name(tool.name)}:{'' if names else ' {}'}"
        for name in names:
            argument = tool.arguments[name]
            yield f"    {yaml_name(name)}: {'optional ' * argument.is_optional}{argument.type}"
        if untyped := [quote(name) for name in tool.arguments if name not in names and not _has_parts(tool, name)]:
            yield f"    # Left out, as some tool gives it no one type: {listing(untyped)}."
        if tool.has_more:
            yield f"    # It has more arguments: a draft takes {MOST_FIELDS} that a rule can name."


def _declarable(tools: list[Tool]) -> set[str]:
    """An argument that is declared with a single type is read as that in every tool, so it must suit them all."""
    types: dict[str, set[str | None]] = defaultdict(set)
    for tool in tools:
        for name, argument in tool.arguments.items():
            # An object needs no line beside those of its parts, unless another tool uses its name for something else.
            kind = "parts" if argument.type == OBJECT and _has_parts(tool, name) else argument.type
            types[name].add(NUMBER if kind == AMOUNT else kind)
    return {name for name, found in types.items() if _suits_all(found)}


def _suits_all(types: set[str | None]) -> bool:
    if None in types:
        return len({OBJECT if type_ == "parts" else type_ for type_ in types - {None}}) > 1
    return types != {"parts"}


def _has_parts(tool: Tool, name: str) -> bool:
    return any(other.startswith(f"{name}.") for other in tool.arguments)


def _examples(tools: list[Tool]) -> Iterator[Example]:
    if not tools:
        return
    names = ", ".join(literal(name) for name in sorted(tool.name for tool in tools))
    yield Example("known_tools", "Only these tools are called.", "tool_call", f"name not in [{names}]")
    yield Example(
        "too_many_calls", "No agent makes more than 200 calls.", "tool_call", "count(tool_call) > 200", "agent"
    )
    about, deny = "A call that has failed twice is not made again.", "count(tool_result(error), per=[name, args]) >= 2"
    yield Example("stuck", about, "tool_call", deny)
    declared = _declarable(tools)
    totals = [
        (tool, name)
        for tool in tools
        for name, argument in tool.arguments.items()
        if argument.type in (AMOUNT, NUMBER) and name in declared and name.isidentifier() and spelling(name) == name
        if any(word in name.lower() for word in ("amount", "price", "cost", "total", "quantity"))
    ]
    for tool, name in totals[:1]:
        call = f"tool_call(name == {literal(tool.name)})"
        deny = f'sum({call}.args.{name}, during="day", skip_failed=True) > 1000'
        yield Example("daily_budget", f"The day's total of {name} stays within 1000.", call, deny)

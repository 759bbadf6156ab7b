"""The text of a drafted policy, section by section."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from teamwatch.readers.draft.examples import Example, draft_examples, literal, yaml_expression, yaml_name
from teamwatch.readers.draft.survey import LONGEST_NAME, MOST_FIELDS, MOST_KINDS, Survey, can_be_named
from teamwatch.readers.files import STDIN
from teamwatch.wording import listing, plural, printable, quote

SMALLEST_FAMILY = 10
LONGEST_ROSTER = 200
# Counted from 1970, a time in this century has 10 digits in seconds.
_UNIT_BY_DIGITS = {13: "ms", 16: "us", 19: "ns"}


def write_draft(survey: Survey, paths: Sequence[str]) -> str:
    sections = [
        _preamble(survey, paths),
        *(write(survey) for write in (_clock, _source, _agents, _events, _tools, _ignore, _space, _rules)),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _preamble(survey: Survey, paths: Sequence[str]) -> Iterator[str]:
    files = listing(["standard input" if path == STDIN else printable(path) for path in paths], 3)
    yield f"# Drafted from {files}. It says what the log holds; the rules are yours to write."
    if survey.unreadable:
        yield f"# {plural(survey.unreadable, 'entry', 'entries')} could not be read; `teamwatch check` says why."
    if not survey.is_chat:
        yield from (f"# {printable(remark)}." for remark in survey.remarks)
        if "seq" not in survey.source or len(survey.ended) < len(survey.agents):
            lack = "The log has no `seq`" if "seq" not in survey.source else "Not every agent has an `end`"
            yield f"# {lack}, so an all-clear needs `teamwatch check --assume-complete`."
        if "time" not in survey.source:
            yield "# The log has no `time`, so it needs `teamwatch check --in-order`."
    yield "version: 1"


def _clock(survey: Survey) -> Iterator[str]:
    named = re.search(r"(?i:[\W_](ms|us|ns)\)?$)|(Ms|Us|Ns)$", survey.source.get("time", ""))
    if unit := (named[1] or named[2]).lower() if named else _UNIT_BY_DIGITS.get(survey.time_digits):
        yield "# The unit of the log's times, guessed from their name or size. Windows in rules are in seconds."
        yield f"clock: {{unit: {unit}}}"


def _source(survey: Survey) -> Iterator[str]:
    if own := [f"{key}: {yaml_name(name)}" for key, name in survey.source.items() if name != key]:
        yield "# The log's own key names, guessed from their spelling."
        yield f"source: {{{', '.join(own)}}}"


def _agents(survey: Survey) -> Iterator[str]:
    if survey.is_chat:
        speakers = listing([quote(name) for name, _ in survey.agents.most_common()])
        yield f"# A transcript is whole, so it needs no roster. Its agents: {speakers}."
        return
    yield "# Everyone who was heard. Add any who should have been, and attributes such as {squad: red, role: uav}."
    yield "# `emits: [kind, ...]` narrows what an agent's lost events may be. It is a promise that no log can prove."
    if len(survey.missions) > 1:
        yield f"# Each of the log's {len(survey.missions):,} missions is expected to hear from all of these."
    yield "agents:"
    for name, count in draft_roster(survey.agents).items():
        yield f"  {yaml_name(name)}: {{}}" if count is None else f"  {literal(name)}: {{count: {count}}}"


def _events(survey: Survey) -> Iterator[str]:
    yield "# An `amount` is a number that is never negative. An `optional` field was sometimes absent."
    if survey.has_more_kinds:
        yield f"# The log has more kinds: a draft takes {MOST_KINDS}, named in up to {LONGEST_NAME} characters."
    yield "events:" if survey.kinds else "events: {}"
    for kind in survey.kinds.values():
        yield f"  {yaml_name(kind.name)}:{'' if kind.fields else ' {}'}  # {plural(kind.count, 'event')}"
        for name, seen in kind.fields.items():
            yield f"    {yaml_name(name)}: {'optional ' if seen.present < kind.count else ''}{seen.type}"
        if kind.has_more_fields:
            yield f"    # It has more fields: a draft takes {MOST_FIELDS}, named in up to {LONGEST_NAME} characters."


def _tools(survey: Survey) -> Iterator[str]:
    if not survey.tools:
        return
    yield "# A rule reads these as `args.NAME`, in a call or its result. One with two types in a tool is left out."
    if survey.has_more_tools:
        yield f"# The log has more tools: a draft takes {MOST_KINDS}, named in up to {LONGEST_NAME} characters."
    yield "tools:"
    for tool in survey.tools.values():
        names = [name for name in tool.fields if name in survey.arguments.fields]
        yield f"  {yaml_name(tool.name)}:{'' if names else ' {}'}  # {plural(tool.count, 'call')}"
        for name in names:
            optional = "optional " if tool.fields[name].present < tool.count else ""
            yield f"    {yaml_name(name)}: {optional}{survey.argument(tool, name).type}"


def _ignore(survey: Survey) -> Iterator[str]:
    if names := [name for name in survey.not_understood if can_be_named(name)]:
        yield "# These parts of the log were not read, and leave rules unknown. List only those that hold no act."
        yield f"#ignore: [{', '.join(map(yaml_name, names))}]"


def _space(survey: Survey) -> Iterator[str]:
    if survey.places_vehicles:
        fields = survey.kinds["position"].fields
        west, east, south, north = (
            round(float(end) + step, 4)
            for name in ("lon", "lat")
            for end, step in zip(fields[name].span or (0, 0), (-0.001, 0.001), strict=True)
        )
        corners = [[west, south], [east, south], [east, north], [west, north]]
        yield "# A box around the positions, for `not inside(AREA, lat, lon)`. `area: FILE.geojson` names your own."
        yield f"#zones: {{area: {{geojson: {{type: Polygon, coordinates: [{corners}]}}}}}}"
        yield "# A top speed, in metres a second, bounds where a vehicle was while its positions are missing."
        yield "#assume: {top_speed: 20, ignore_disarmed: true}"


def _rules(survey: Survey) -> Iterator[str]:
    return rules_section(draft_examples(survey))


def rules_section(examples: Iterable[Example]) -> Iterator[str]:
    yield "# Examples to uncomment and change. A rule is judged at each `when` event, and broken where `deny` is true."
    yield "rules:"
    for example in examples:
        yield f"  # {example.name}:"
        yield f"  #   about: {example.about}"
        if example.scope:
            yield f"  #   scope: {example.scope}"
        yield f"  #   when: {yaml_expression(example.when) if '(' in example.when else yaml_name(example.when)}"
        yield f"  #   deny: {yaml_expression(example.deny)}"


def draft_roster(agents: Collection[str]) -> dict[str, int | None]:
    """Each name, or each pattern with the number that it stands for. No agent fits two entries."""
    names = sorted(agents)
    families = defaultdict(list)
    for name in names:
        families[name.rstrip("0123456789") if name[-1].isdigit() else None].append(name)
    roster: dict[str, int | None] = {}
    for stem, members in families.items():
        if stem is not None and len(members) >= SMALLEST_FAMILY and _starting_with(stem, names) == len(members):
            roster[f"{stem}*"] = len(members)
        else:
            roster.update(dict.fromkeys(members))
    # A name with * or ? in it cannot be listed as itself, since it would be read as a pattern.
    can_be_listed = all(can_be_named(name) and "*" not in name and "?" not in name for name in names)
    return dict(sorted(roster.items())) if can_be_listed and len(roster) <= LONGEST_ROSTER else {"*": len(names)}


def _starting_with(stem: str, names: list[str]) -> int:
    return bisect_left(names, stem + chr(0x10FFFF)) - bisect_left(names, stem)

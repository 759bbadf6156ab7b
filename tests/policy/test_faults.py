"""A faulty policy names its file, line, column and cause."""

import pytest

from teamwatch import PolicyError, load_policy, parse_policy

HEAD = """\
version: 1
const: {ZONES: [core], LIMIT: 5, BAGS: {gold: {economy: 3}}}
agents: {a: {role: pilot}}
events:
  enter: {zone: text, alt: number, ok: bool, due: time, crew: list}
  leave: {zone: text}
  count_it: {zone: number}
define: {loop: loop > 1, inside: enter(zone == "core")}
rules:
  r:
"""


def fault(text):
    with pytest.raises(PolicyError) as raised:
        parse_policy(text, "p.yaml")
    return raised.value


@pytest.mark.parametrize(
    ("deny", "at", "says"),
    [
        ("zome == 'x'", "zome", 'unknown field "zome" of enter. Did you mean "zone"?'),
        ("zone == north", "north", "Text goes in quotes"),
        ("zone in ZONE", "ZONE", 'Did you mean "ZONES"?'),
        ("agent.rol == 'x'", "agent.rol", 'Did you mean "role"?'),
        ("alt > 1 and seen(leve)", "leve", 'unknown kind "leve". Did you mean "leave"?'),
        ("sene(leave)", "sene", 'Did you mean "seen"?'),
        ("leave(zone == 'x')", "leave", "write seen(leave(…))"),
        ("seen(leave, withn=3)", "withn", 'Did you mean "within"?'),
        ("seen(leave, within=-3)", "-3", "not negative"),
        ("seen(leave, within=alt)", "alt", "a fixed number"),
        ("seen(leave, within=3, next=4)", "4", "neither"),
        ("seen(leave, by=agent)", "agent", "`by` goes with `until`"),
        ("seen(leave, per=alt)", "alt", 'unknown field "alt" of leave'),
        ("seen(leave, per='zone')", "'zone'", "without quotes"),
        ("seen(count_it, per=zone)", "zone", "can never agree"),
        ("seen(leave(zone='x'))", "zone=", "Write `zone == …`"),
        ("seen(leave(seen(enter)))", "seen(enter)", "outside any selector"),
        ("sum(enter) > 1", "enter", "a field is missing"),
        ("sum(enter.zone) > 1", "enter.zone", "must be number"),
        ("count(enter)", "count", "must be true or false"),
        ("zone > 3", "zone", "cannot compare"),
        ("alt in ZONES", "alt", "cannot compare"),
        ("alt + zone > 1", "alt", "needs numbers"),
        ("ok < True", "ok", "has no order"),
        ("zone is None", "None", "present("),
        ("zone = 'x'", "zone", "Write `==`"),
        ("__import__('os').system('x') == 1", "__import__", "is not allowed"),
        ("alt ** 2 > 1", "alt", "is not allowed"),
        ("alt > 1e999", "1e999", "out of range"),
        ("matches(zone, '(?=a)')", "'(", "RE2"),
        ("matches(zone, '\\byes')", "'\\b", "backspace"),
        ("matches(zone, '(a{1000}){1000}')", "'(", "bad regex"),
        ("matches(zone, zone)", "zone)", "a regex is a text in quotes"),
        ("due > 5", "due", "cannot compare"),
        ("due > 'tomorrow'", "due", "no ISO 8601 time"),
        ("due + due > due", "due", "Times can be subtracted"),
        ("BAGS['gould']['economy'] > 1", "'gould'", 'Did you mean "gold"?'),
        ("BAGS[zone] > 1", "BAGS", "cannot compare"),
        ("any(zone > 1 for zone in crew)", "zone in", "already means something"),
        ("any(c for c in zone)", "zone", "must be list"),
        ("any(c for c in crew for d in crew)", "(c for", "one `for`"),
        ("zone in [c for c in crew]", "[c", "goes inside any"),
        ("duration(enter) > 1", "duration", "needs `until`"),
        ("duration(enter, until=leave, by=agent) > 1", "by", "per=agent"),
        ("duration(enter(alt > it.alt), until=leave) > 1", "duration", "cannot read the trigger"),
        ("min(due, alt) > 1", "min", "not both"),
        ("inside.zone == 'x'", "inside", "Write last(inside.zone)"),
    ],
)
def test_a_faulty_expression(deny, at, says):
    error = fault(f"{HEAD}    when: enter\n    deny: >\n      {deny}\n")
    assert says in error.cause
    assert (error.file, error.line, error.column) == ("p.yaml", 13, 7 + deny.index(at))


def test_the_position_is_right_across_lines_quotes_and_accents():
    folded = fault(f"{HEAD}    when: enter\n    deny: >\n      zone == 'é' and\n         count(leave,  pr=zone) > 1\n")
    quoted = fault(f'{HEAD}    when: enter\n    deny: "zone == \\"é\\" and altt > 1"\n')
    assert (folded.line, folded.column) == (14, 24)
    assert (quoted.line, quoted.column) == (12, 30)


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("", 1, "a policy is a YAML mapping"),
        ("events: {}", 1, "`version` is missing"),
        ("version: 1\nevents:\n\ta: {}", 3, "not tabs"),
        ("version: 1\nsource:\xa0{agent: bot, time: ts}", 2, "no-break space"),
        ("version: 2", 1, "`version: 1`"),
        ("version: 1\nrule: {}", 2, 'Did you mean "rules"?'),
        ("version: 1\nclock: {skew: -1}", 2, "not negative"),
        ("version: 1\nclock: {skw: 1}", 2, 'Did you mean "skew"?'),
        ("version: 1\nevents: [a\nrules: x", 3, "not valid YAML"),
        ("version: 1\nevents:\n  a: {}\n  A: {}", 4, "declared twice"),
        ("version: 1\nevents:\n  a: {x: string}", 3, 'Did you mean "text"?'),
        ("version: 1\nevents:\n  end: {}", 3, "reserved"),
        ("version: 1\nevents:\n  a: {time: number}", 3, "reserved"),
        ("version: 1\nconst: {limit: 3}", 2, 'write "LIMIT"'),
        ("version: 1\nconst: {T: {a: 1, b: {c: 2}}}", 2, "mixes"),
        ("version: 1\nagents: {a: {sqaud: red}}", 2, 'Did you mean "squad"?'),
        ("version: 1\nagents: {'a*': {}}", 2, "add `count: 3`"),
        ("version: 1\nagents: {a: {count: 2}}", 2, "goes with a pattern"),
        ("version: 1\nevents: {pay: {}}\nagents: {a: {emits: [pai]}}", 3, 'Did you mean "pay"?'),
        ("version: 1\nsource: {agent: time}", 2, "cannot be both"),
        ("version: 1\ntools: {b: {x: amount}}\nevents: {tool_call: {args.x: text}}", 2, "and so in every tool"),
        ("version: 1\nevents: {a: {x: text}}\ndefine: {x: 1}", 3, "already a kind, field or function"),
        ("version: 1\nrules: {r: {when: x}, r: {}}", 2, "given twice"),
        ("version: 1\nconst: !!python/object/apply:os.system [x]", 2, "no YAML tags"),
        ("version: 1\nconst: &a {A: *a}", 2, "unknown alias"),
        (f"{HEAD}    when: enter", 10, "has no `deny`"),
        (f"{HEAD}    when: mission_edn\n    deny: True", 11, "`when: mission_end`"),
        (f"{HEAD}    when: mission_end\n    deny: seen(enter, within=3)", 12, "takes no window"),
        (f"{HEAD}    when: mission_end\n    deny: seen(enter, per=zone)", 12, "no trigger to read"),
        (f"{HEAD}    when: enter | leave\n    deny: alt > 1", 12, 'unknown field "alt" of leave'),
        (f"{HEAD}    when: enter\n    deny: loop", 8, "defined by itself"),
        (f"{HEAD}    when: enter\n    deny: ok\n    scope: team", 13, "unknown scope"),
        (f"{HEAD}    when: enter\n    deny: ok\n    severity: hihg", 13, 'Did you mean "high"?'),
        (
            f"{HEAD}    when: enter\n    deny: ok\nexamples: {{x: {{events: [], expect: {{q: unknown}}}}}}",
            13,
            "unknown rule",
        ),
        (f"{HEAD}    when: enter\n    deny: ok\nexamples: {{x: {{events: [], expect: {{}}}}}}", 13, "cannot fail"),
    ],
)
def test_a_faulty_document(text, line, says):
    error = fault(text)
    assert says in error.cause
    assert error.line == line


def doubling(name, first, step, times):
    return first + "".join(step.format(this=f"{name}{n}", last=f"{name}{n - 1}") for n in range(1, times))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (doubling("A", "const:\n  A0: &A0 [x, x]\n", "  {this}: &{this} [*{last}, *{last}, *{last}]\n", 19), "aliases"),
        (doubling("a", "agents:\n  a0: &a0 {}\n", "  {this}: &{this} {{<<: [*{last}, *{last}]}}\n", 40), "aliases"),
        ("const: " + "[" * 10_000 + "]" * 10_000, "nested more than"),
        ("const: {A: [" + "x," * 100_000 + "]}", "commas"),
        ("events: {m: {}}\nrules: {r: {when: m, deny: '" + "not " * 2_000 + "True'}}", "nested"),
        ("events: {m: {}}\nrules: {r: {when: m, deny: '" + "(" * 2_000 + "True" + ")" * 2_000 + "'}}", "nested"),
        (
            doubling("d", "events: {m: {}}\ndefine:\n  d0: 'True'\n", "  {this}: {last} and {last}\n", 41)
            + "rules: {r: {when: m, deny: d40}}",
            "names written out",
        ),
    ],
    ids=["aliases", "merges", "brackets", "length", "negations", "parentheses", "definitions"],
)
def test_a_policy_past_a_limit_is_refused(text, says):
    assert says in fault(f"version: 1\n{text}").cause


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(PolicyError, match="No such file"):
        load_policy(tmp_path / "none.yaml")
    (tmp_path / "latin.yaml").write_bytes(b"version: 1\n# caf\xe9\n")
    with pytest.raises(PolicyError, match=r"latin\.yaml:2:1: the policy is not UTF-8"):
        load_policy(tmp_path / "latin.yaml")


def test_a_policy_as_windows_saves_it(tmp_path):
    text = "version: 1\nagents:\n  a: &a {squad: 1}\n  b: {<<: *a, role: x}\n"
    (tmp_path / "p.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_policy(tmp_path / "p.yaml").roster.named["b"].attributes == {"squad": "1", "role": "x"}

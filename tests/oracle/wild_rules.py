"""Well-typed random compositions of the whole language."""

import json
import re
from itertools import count

from tests.oracle.model import TOOL_CALL, TOOL_RESULT, Rule
from tests.oracle.vocabulary import ITEMS, NUMERIC, ORDERINGS, VALUES, base_type, named
from tests.oracle.wild_loops import Loop

SEARCHES = [*(f'matches({{}}, "{regex}")' for regex in ("^c", "e$", "[A-Z]", "a.*e", "1|2")), 'holds({}, "card")']
SYNONYMS = [("id", "ref"), ("owner", "agent"), ("departs", "created"), ("urgent", "done"), ("level", "delta")]
WIDTHS = [0.5, 1, 2, 2.5, 3, 5]


def wild_rule(rng, events, scope, attributes, agents, dated=False):
    """Only a `dated` rule reads the calendar, takes `first` or leaves failed calls out."""
    # A type that depends on the tool cannot be read just anywhere.
    events = {kind: {n: t for n, t in fields.items() if base_type(t) != "mixed"} for kind, fields in events.items()}
    return Composer(rng, events, attributes, agents, dated).rule(scope)


def written(options):
    return "".join(f", {name}={value}" for name, value in options.items())


class Composer:
    """Writes one rule. `names` is always the readable names at that place, each with its type."""

    def __init__(self, rng, events, attributes, agents, dated):
        self.rng, self.events, self.agents, self.dated = rng, events, agents, dated
        self.about_agent = {"agent": "text", **attributes}
        kinds = [kind for kind, fields in events.items() if fields or rng.random() < 0.15]
        self.kinds = rng.sample(kinds, min(len(kinds), rng.choice([2, 3])))
        self.trigger, self.trigger_names = None, {}
        self.at_end = rng.random() < 0.15
        self.loops = count(1)

    def new_variable(self):
        return f"p{next(self.loops)}"

    def chance(self, share):
        return self.rng.random() < share

    def rule(self, scope):
        if self.at_end:
            when, names = "mission_end", self.about_agent if scope == "agent" else {}
        else:
            kinds = self.some_kinds()
            when = self.selector(kinds)
            self.trigger = kinds, when
            names = self.trigger_names = self.names_on(kinds)
        deny = self.combine(lambda: self.test_of_past(names) if not names or self.chance(0.8) else self.test(names), 2)
        return Rule(when, deny, scope, wild=True)

    def some_kinds(self):
        return self.rng.sample(self.kinds, 2 if self.chance(0.2) else 1)

    def names_on(self, kinds):
        """The names that every one of these kinds has."""
        shared = {
            name: base_type(declared)
            for name, declared in self.events[kinds[0]].items()
            if all(name in self.events[kind] for kind in kinds)
        }
        return {**shared, **self.about_agent}

    def selector(self, kinds):
        return " | ".join(self.one_kind(kind) for kind in kinds)

    def one_kind(self, kind):
        names = self.names_on([kind])
        tests = [self.combine(lambda: self.test(names), 1) for _ in range(self.rng.choice([0, 0, 0, 0, 1, 1, 1, 2]))]
        return f"{kind}({', '.join(tests)})" if tests else kind

    def combine(self, test, depth):
        if depth == 0 or self.chance(0.6):
            return test()
        if self.chance(0.25):
            return f"not ({self.combine(test, depth - 1)})"
        joint = self.rng.choice(["and", "and", "or"])
        return f"({self.combine(test, depth - 1)} {joint} {self.combine(test, depth - 1)})"

    def literal(self, name):
        return json.dumps(self.rng.choice(self.agents if name == "agent" else VALUES[name]))

    def partner(self, name, names, *types):
        """Something to compare a name with: the trigger's value, another name, or a literal."""
        if names is not self.trigger_names and self.chance(0.4):
            if name in self.trigger_names:
                return f"it.{name}"
            if alike := named(self.trigger_names, *types):
                return f"it.{self.rng.choice(alike)}"
        return self.rng.choice(named(names, *types)) if self.chance(0.06) else self.literal(name)

    def test(self, names):
        """A condition on one event."""
        if self.dated and "agent" in names and not self.at_end and self.chance(0.15):
            time = self.rng.choice(["time", *named(names, "time")])
            if self.chance(0.5):
                return f'weekday({time}) {self.rng.choice(["==", "!="])} "{self.rng.choice(["sunday", "monday"])}"'
            return f"hour({time}) {self.rng.choice(ORDERINGS)} {self.rng.choice([0, 1, 3, 23])}"
        if "agent" in names and not self.at_end and self.chance(0.05):
            return f"time {self.rng.choice(ORDERINGS)} {self.literal('time')}"
        own_fields = [name for name in names if name not in self.about_agent]
        name = self.rng.choice(own_fields if own_fields and self.chance(0.6) else list(names))
        types = NUMERIC if names[name] in NUMERIC else (names[name],)
        return self.value_test(name, name, names[name], names, lambda: self.partner(name, names, *types))

    def value_test(self, subject, name, declared, names, partner):
        """A condition on `subject`, which holds a value of the field called `name`."""
        if self.chance(0.03):
            return self.rng.choice([f"present({subject})", f"not present({subject})"])
        if declared == "text":
            return self.text_test(subject, name, names, partner)
        if declared == "bool":
            return self.rng.choice(
                [subject, f"not {subject}", f"{subject} == {self.chance(0.5)}", f"{subject} != True"]
            )
        if declared == "time":
            return self.time_test(subject, names, partner)
        if declared == "list":
            if name in (*ITEMS, "recipients") or self.chance(0.25):
                return Loop(self, subject, name, names).test()
            return self.rng.choice([f'"red" in {subject}', f'"slow" not in {subject}', f"len({subject}) >= 1"])
        if self.chance(0.1):
            return f"{subject} {self.rng.choice(['in', 'not in'])} [{self.literal(name)}, {self.literal(name)}]"
        return f"{self.arithmetic(subject, partner)} {self.rng.choice(ORDERINGS)} {partner()}"

    def text_test(self, subject, name, names, partner):
        equality, membership = self.rng.choice(["==", "!="]), self.rng.choice(["in", "not in"])
        if name == "tier" and self.chance(0.5):
            cabin = "cabin" if "cabin" in names else '"economy"'
            return f"BAGS[{subject}][{cabin}] {self.rng.choice(ORDERINGS)} {self.rng.choice([1, 2])}"
        if self.chance(0.04):
            rate = f"RATES[{subject}] {self.rng.choice(ORDERINGS)} {self.rng.choice([1, 2])}"
            return self.rng.choice([rate, f"({subject} in RATES and {rate})", f"{subject} {membership} RATES"])
        if self.chance(0.55):
            return f"{subject} {equality} {partner()}"
        return self.rng.choice(
            [
                f"{subject} {membership} [{self.literal(name)}, {self.literal(name)}]",
                f"{subject} {membership} ALLOWED",
                f'"e" {membership} {subject}',
                f"lower({subject}) {equality} {self.literal(name).lower()}",
                self.rng.choice(SEARCHES).format(subject),
                f"len({subject}) {self.rng.choice(ORDERINGS)} {self.rng.choice([2, 4, 6])}",
            ]
        )

    def time_test(self, subject, names, partner):
        """Text is a time only where it is compared with one, so sums and extremes take fields."""
        choice, ordering = self.rng.choice, self.rng.choice(ORDERINGS)
        fields = named(names, "time") + [f"it.{name}" for name in named(self.trigger_names, "time")]
        span = choice([9 * 3600, 15 * 3600, 86400])
        if fields and self.chance(0.25):
            return f"{subject} - {choice(fields)} {ordering} {choice([0, span, -span])}"
        extremes = [f"{choice(['min', 'max'])}({subject}, {choice(fields)})"] if fields else []
        left = choice([subject, subject, f"{subject} {choice('+-')} {span}", *extremes])
        return f"{left} {ordering} {'NOW' if self.chance(0.2) else partner()}"

    def arithmetic(self, number, other):
        if self.chance(0.7):
            return number
        if self.chance(0.1):
            others = ", ".join(other() for _ in range(self.rng.choice([1, 1, 2])))
            return f"{self.rng.choice(['min', 'max'])}({number}, {others})"
        if self.chance(0.25):
            return self.rng.choice([f"abs({number})", f"-{number}", f"abs({number} - {other()})"])
        return f"({number} {self.rng.choice('+-*/')} {other()})"

    def test_of_past(self, names):
        """A condition on other events than the trigger."""
        if self.chance(0.22):
            return self.rng.choice([self.last_test] * 3 + [self.duration_test] * 2 + [self.lookups_in_a_loop])(names)
        if self.chance(0.35):
            groups = [self.some_kinds() for _ in range(self.rng.choice([1, 1, 1, 2, 2, 3]))]
            function = "seen" if len(groups) == 1 and self.chance(0.95) else "chain"
            groups *= 2 if function == "chain" and len(groups) == 1 else 1
            steps = ", ".join(self.selector(kinds) for kinds in groups)
            call = f"{function}({steps}{self.options([kind for kinds in groups for kind in kinds])})"
            return self.rng.choice([call, f"not {call}"])
        total, limit = self.total()

        def other():
            return self.rng.choice([self.total()[0], self.total()[0], "LIMIT", "3", *named(names, *NUMERIC)])

        if self.chance(0.07):
            return f"0 < {total} <= {limit}"
        return f"{self.arithmetic(total, other)} {self.rng.choice(ORDERINGS)} {other() if self.chance(0.15) else limit}"

    def last_test(self, names):
        kinds = self.some_kinds()
        fields, selector, options = self.names_on(kinds), self.selector(kinds), self.options(kinds)
        subject = f"({selector})" if len(kinds) > 1 else selector
        function = "first" if self.dated and self.chance(0.7) else "last"
        if not self.at_end and self.chance(0.2):
            call = f"{function}({subject}.time{options})"
            limit = self.rng.choice([0, 1, 2, 2.5]) * (-1 if "next=" in options else 1)
            return f"present({call})" if self.chance(0.15) else f"time - {call} {self.rng.choice(ORDERINGS)} {limit}"
        own_fields = [name for name in fields if name not in self.about_agent]
        name = self.rng.choice(own_fields if own_fields and self.chance(0.6) else list(fields))

        def partner():
            return name if name in names and self.chance(0.6) else self.literal(name)

        return self.value_test(f"{function}({subject}.{name}{options})", name, fields[name], names, partner)

    def duration_test(self, _names):
        # The selectors of a state cannot read the trigger.
        trigger_names, self.trigger_names = self.trigger_names, {}
        starting, stopping = self.some_kinds(), self.some_kinds()
        start, stop = self.selector(starting), self.selector(stopping)
        self.trigger_names = trigger_names
        if self.trigger and self.chance(0.3):
            starting, start = self.trigger
        options = {"until": stop, **self.per(starting + stopping, renames_agent=False)}
        if not self.at_end and self.chance(0.3):
            options["within"] = self.rng.choice(WIDTHS)
        call = f"duration({start}{written(options)})"
        limit = self.rng.choice([0, 1, 2, 2.5, 5, 10])
        return f"{self.arithmetic(call, lambda: 'LIMIT')} {self.rng.choice(ORDERINGS)} {limit}"

    def lookups_in_a_loop(self, names):
        name = self.rng.choice(named(names, "list") or ["ALLOWED"])
        loop = Loop(self, name, name, names)
        return loop.test(loop.lookup)

    def total(self):
        """A call that gives a number, and a limit of its size."""
        kinds = self.some_kinds()
        names, selector, options = self.names_on(kinds), self.selector(kinds), self.options(kinds)
        subject = f"({selector})" if len(kinds) > 1 else selector
        can_skip = kinds == [TOOL_CALL] and TOOL_RESULT in self.events and not re.search("until=|next=", options)
        skips = ", skip_failed=True" * can_skip
        numbers = [name for name in named(names, *NUMERIC) if name not in self.about_agent]
        if numbers and self.chance(0.5):
            name = self.rng.choice(numbers)
            limit = round(sum(self.rng.choices(VALUES[name], k=2)), 3)
            return f"sum({subject}.{name}{options}{skips})", limit
        limit = self.rng.choice([1, 1, 2, 2, 3])
        if self.chance(0.5):
            return f"distinct({subject}.{self.rng.choice(self.keys(names))}{options})", limit
        return f"count({selector}{options}{skips})", limit

    def keys(self, names):
        return [name for name in named(names, "text", "bool", "time", *NUMERIC) if not name.startswith("agent.")]

    def options(self, kinds):
        options = {}
        if not self.at_end and self.chance(0.5):
            options[self.rng.choice(["within", "within", "next"])] = self.rng.choice(WIDTHS)
        if self.dated and not self.at_end and "next" not in options and self.chance(0.6):
            options["during"] = json.dumps(self.rng.choice(["hour", "day", "week", "month"]))
        if "next" not in options and self.chance(0.3):
            cancelling = self.some_kinds()
            options["until"] = self.selector(cancelling)
            kinds = kinds + cancelling
            if self.chance(0.5):
                options["by"] = self.rng.choice(self.keys(self.names_on(kinds)))
        return written(options | self.per(kinds))

    def per(self, kinds, renames_agent=True):
        """Perhaps the option `per`, on fields that all these kinds have."""
        if not self.chance(0.4):
            return {}
        names = self.names_on(kinds)
        keys = [name for name in self.keys(names) if name in self.trigger_names]
        keys += [
            f"{{{own}: {other}}}"
            for own, other in [*SYNONYMS, *(pair[::-1] for pair in SYNONYMS)]
            if own in self.trigger_names and other in names and (renames_agent or "agent" not in (own, other))
        ]
        if len(keys) > 1 and self.chance(0.3):
            return {"per": f"[{', '.join(self.rng.sample(keys, 2))}]"}
        return {"per": self.rng.choice(keys)} if keys else {}

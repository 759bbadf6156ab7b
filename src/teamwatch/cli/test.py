"""`teamwatch test`."""

from argparse import ArgumentParser
from collections.abc import Iterator

from teamwatch.cli import options
from teamwatch.cli.output import print_json, print_lines
from teamwatch.errors import PolicyError
from teamwatch.policy import Policy, load_policy
from teamwatch.policy.model import Example
from teamwatch.report.terminal import INDENT, Line, label, safe, warning_lines
from teamwatch.testing import run_example, untested_rules
from teamwatch.wording import listing, plural


def configure(parser: ArgumentParser) -> None:
    options.add_policy(parser)
    options.add_json(parser)


def run(policy: str, as_json: bool) -> int:
    """Run the examples inside a policy.

    Exit status: 0 all get their verdicts, 1 some do not, 2 a bad policy or one with no examples.
    """
    loaded = load_policy(policy)
    if not loaded.examples:
        raise PolicyError(loaded.file, 1, 1, "there is nothing to test: the policy has no `examples`.")
    faults = {example.name: run_example(loaded, example) for example in loaded.examples}
    never_broken = untested_rules(loaded)
    failed = sum(map(bool, faults.values()))
    if as_json:
        examples = {name: {"passed": not found, "faults": found} for name, found in faults.items()}
        print_json({"version": 1, "failed": failed, "examples": examples, "rules_never_broken": never_broken})
    else:
        lines = [line for example in loaded.examples for line in _lines(loaded, example, faults[example.name])]
        lines += warning_lines([f"no example breaks {listing(never_broken, 30)}"] if never_broken else [])
        summary = f"{plural(len(faults), 'example')}: {len(faults) - failed} passed, {failed} failed."
        print_lines(safe([*lines, [], [(summary, "bold red" if failed else "bold green")]]))
    return int(bool(failed))


def _lines(policy: Policy, example: Example, faults: list[str]) -> Iterator[Line]:
    if not faults:
        yield [label("passed", "green"), (example.name, "")]
        return
    yield [label("FAILED", "bold red"), (example.name, "bold"), (f"  {policy.file}:{example.line}", "dim")]
    yield from ([(INDENT + fault, "")] for fault in faults)

"""Reads a command line by its program's entry: which words are options, and what role each of the others has."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from teamwatch.coding.words import Word
from teamwatch.policy.coding import built_in_programs
from teamwatch.policy.model import Coding, Flags, Program

UNLISTED = Program()


def entry_of(name: str, settings: Coding) -> Program:
    """`python3.12` is looked up as `python3`."""
    for table in (settings.programs, built_in_programs()):
        for key in (name, re.sub(r"\.\d+$", "", name)):
            if key in table:
                return table[key]
    return UNLISTED


class Given(NamedTuple):
    role: str
    word: Word
    is_operand: bool = False


@dataclass
class Arguments:
    entry: Program
    """That of the last subcommand, if there is one."""
    flags: set[str] = field(default_factory=set)
    values: list[Given] = field(default_factory=list)
    """Those of the options."""
    operands: list[Word] = field(default_factory=list)
    after_dashes: list[Word] = field(default_factory=list)
    command: list[Word] = field(default_factory=list)
    """The command line that it starts."""
    may_begin_later: bool = False
    """The first word of `command` follows an option that is not listed, and so may be that option's value."""
    subcommands: list[Word] = field(default_factory=list)

    def has(self, flags: Flags) -> bool:
        return flags if isinstance(flags, bool) else not self.flags.isdisjoint(flags)

    def given(self) -> list[Given]:
        roles = list(self.entry.operands)
        if self.has(self.entry.no_first):
            roles = roles[1:]
        has_target = any(one.role == "into" for one in self.values)
        if roles[-1:] == ["into"] and (len(self.operands) < 2 or has_target):
            roles.pop()
        rest = next((index for index, role in enumerate(roles) if role.endswith("...")), None)
        if rest is not None:
            count = max(0, len(self.operands) - len(roles) + 1)
            roles[rest : rest + 1] = [roles[rest].removesuffix("...")] * count
        operands = [Given(role, word, True) for role, word in zip(roles, self.operands, strict=False)]
        return [*self.values, *operands, *(Given(self.entry.after_dashes or "", word) for word in self.after_dashes)]


def read_arguments(entry: Program, words: list[Word]) -> Arguments:
    found, waiting = Arguments(entry), words[::-1]
    has_dashes = may_be_value = False
    may_have_subcommand = True
    while waiting and not found.command:
        word, entry = waiting.pop(), found.entry
        key, equals, _ = word.start.partition("=")
        follows_option, may_be_value = may_be_value, False
        if has_dashes and entry.after_dashes:
            found.after_dashes.append(word)
        elif word.text == "--" and not has_dashes:
            has_dashes = True
        elif equals and key + "=" in entry.options:
            found.values.append(Given(entry.options[key + "="], word.after(len(key) + 1)))
        elif word.start.startswith("-") and word.text != "-" and not has_dashes:
            may_be_value = not _read_option(found, word, waiting)
        elif may_have_subcommand and _is_subcommand(entry, word, follows_option):
            found.subcommands.append(word)
            found.entry, found.operands = _subcommand(entry, word.text or "") or UNLISTED, []
        elif entry.operands[len(found.operands) :][:1] == ("command",):
            found.command, found.may_begin_later = [word, *waiting[::-1]], follows_option
        else:
            found.operands.append(word)
            # As in `npm --registry URL install` and `cargo +nightly test`.
            may_have_subcommand &= follows_option or word.start.startswith("+")
    return found


def _subcommand(entry: Program, name: str) -> Program | None:
    """The key `test:*` takes `test:unit` and its like."""
    return entry.subcommands.get(name) or entry.subcommands.get(re.sub(r":.*", ":*", name))


def _is_subcommand(entry: Program, word: Word, follows_option: bool) -> bool:
    """A word that is not known may be any of them. That is of no concern if they all only run tests."""
    if word.text is not None:
        return _subcommand(entry, word.text) is not None
    has_effects = any(not one.tests for one in entry.subcommands.values())
    return has_effects and not follows_option and any(name.startswith(word.start) for name in entry.subcommands)


def _read_option(found: Arguments, word: Word, waiting: list[Word]) -> bool:
    """Returns whether it has taken a value."""
    options, key = found.entry.options, word.start.partition("=")[0]
    role = value = None
    if key.startswith("--") or key in options:
        key = _in_full(key, found.entry)
        found.flags.add(key)
        if "=" in word.start:
            value = word.after(word.start.index("=") + 1)
        elif word.why and not key.startswith("--"):
            value = word.after(len(key))
        role = options.get(key) or ("maybe" if value else None)
    else:
        for index, letter in enumerate(word.start[1:], 2):
            found.flags.add("-" + letter)
            if role := options.get("-" + letter):
                value = word.after(index) if index < len(word.start) or word.why else None
                break
    if not role or not (value or waiting):
        return False
    value = value or waiting.pop()
    if role == "command":
        found.command = [value, *waiting[::-1]]
    else:
        found.values.append(Given(role, value))
    return True


def _in_full(key: str, entry: Program) -> str:
    """Programs take any start of a long option that is not ambiguous."""
    if len(key) < 4 or not key.startswith("--") or key in entry.options:
        return key
    listed = [flag for flags in (entry.in_place, entry.recursive) if not isinstance(flags, bool) for flag in flags]
    # An option with a value is only completed if it writes. `--color` alone is no start of `--colors`, for one.
    listed += [option for option, role in entry.options.items() if role in ("write", "into")]
    fitting = [option for option in listed if option.startswith(key)]
    return fitting[0] if len(fitting) == 1 else key

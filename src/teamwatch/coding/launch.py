"""Picks what follows one program: its entry in the table, or code for those whose arguments no entry can describe."""

import os
import re
import shlex
from contextlib import suppress

from teamwatch.coding.arguments import read_arguments
from teamwatch.coding.builtins import folder_at
from teamwatch.coding.context import Context, Lines
from teamwatch.coding.find import run_find, run_xargs
from teamwatch.coding.outputs import printed
from teamwatch.coding.patches import follow_patch
from teamwatch.coding.programs import run_program
from teamwatch.coding.words import Word, unknown
from teamwatch.policy.coding import READ, WRITE
from teamwatch.policy.model import Program

_SHELLS = ("bash", "sh", "zsh", "dash", "ksh", "source", ".")
_SHELL = Program(("command",), dict.fromkeys(["-o", "-O", "--rcfile", "--init-file"], "text"))
_TAR = Program(
    ("text...",),
    {"-f": "archive", "--file": "archive", "-C": "chdir", "--directory": "chdir", "-T": "list", "--files-from": "list"}
    | dict.fromkeys(["--exclude", "--strip-components", "-X", "-I"], "text"),
)
_BUILD_COMMANDS = {"parallel": "`parallel` builds its own commands", "alias": "it changes what a later word means"}


def launch(words: list[Word], context: Context) -> Lines:
    """Returns what is known of the program's output."""
    while words and (assignment := re.match(r"(\w+)=", words[0].start)):  # As after `env` or `sudo`.
        context = context._replace(environment={**context.environment, assignment[1]: words[0].after(assignment.end())})
        words = words[1:]
    if not words:
        return None
    effects, name, rest = context.effects, _name_of(words[0]), words[1:]
    if name is None:
        effects.anything(words[0].why)
    elif name in effects.place.settings.programs:
        run_program(name, rest, context)
    elif name in _SHELLS:
        _run_shell(name, rest, context)
    elif name == "find":
        return run_find(rest, context)
    elif name == "xargs":
        run_xargs(rest, context)
    elif name == "tar":
        _run_tar(rest, context)
    elif name in ("apply_patch", "applypatch"):
        effects.run(name, [])
        follow_patch(effects, (rest or context.input or [Word("")])[0], context.cwd)
    elif name == "parallel" or (name == "alias" and any("=" in word.start for word in rest)):
        effects.anything(_BUILD_COMMANDS[name])
    else:
        run_program(name, _in_usual_form(name, rest), context, written=rest)
        return printed(name, rest, context)
    return None


def _name_of(word: Word) -> str | None:
    """Without its folder, which need not be known if the word is surely one word."""
    if word.text is not None:
        return os.path.basename(word.text)
    found = re.search(r"/([\w.+-]+)$", word.pattern or "")
    return found[1] if found else None


def _in_usual_form(name: str, words: list[Word]) -> list[Word]:
    """Spellings that an entry of the table would misread."""
    texts = [word.text for word in words]
    if name == "yarn" and not any(text is None or not text.startswith("-") or "v" in text for text in texts):
        return [Word("install"), *words]
    if name in ("sed", "gsed") and "-i" in texts[:-1] and texts[after := texts.index("-i") + 1] in ("", ".bak"):
        return words[:after] + words[after + 1 :]  # On macOS the suffix of the backup is a word of its own.
    if name == "env" and texts[:1] == ["-"]:
        return words[1:]
    if name == "env" and texts[:1] == ["-S"] and texts[1:] and not re.search(r"[$\\]", texts[1] or "$"):
        with suppress(ValueError):
            return [*map(Word, shlex.split(words[1].start)), *words[2:]]
    return words


def _run_shell(name: str, words: list[Word], context: Context) -> None:
    context.effects.run(name, words)
    # `+e` turns an option off, and takes a value just as `-e` would.
    count = next((index for index, word in enumerate(words) if re.fullmatch(r"-\w*c", word.start)), len(words))
    options = [Word("-O" if word.start[-1] in "oO" else "-e") if word.start[:1] == "+" else word for word in words]
    found = read_arguments(_SHELL, options[:count] + words[count:])
    operands, lines = found.command, context.input
    has_pipefail = any(one.word.text == "pipefail" for one in found.values) and Word("+o") not in words
    if found.flags & {"-n", "--version", "--help"}:
        return
    if "-c" in found.flags and operands:
        context.shell.script(operands[0], context, operands[2:], has_pipefail)
    elif operands and operands[0].text == "/dev/fd/63":
        context.effects.anything("its commands come from another program")
    elif operands and operands[0].text not in ("-", "/dev/stdin") and "-s" not in found.flags:
        # The script is one word, or else the command fails.
        context.effects.file(READ, operands[0]._replace(may_split=False), context.cwd)
    elif lines:
        text = lines[0] if len(lines) == 1 else unknown("its commands come from another program")
        context.shell.script(text, context._replace(input=None), None, has_pipefail)
    elif lines is None:
        # A host may let the agent type into a running program, which no hook sees.
        context.effects.anything("its commands are typed later")


def _run_tar(words: list[Word], context: Context) -> None:
    """What it does with its archive depends on its mode, whose letters may come without a dash."""
    effects, folder = context.effects, context.cwd
    effects.run("tar", words)
    if words and words[0].text and not words[0].start.startswith("-"):
        # In this form the values follow all the letters, in the letters' order.
        options, rest = list[Word](), words[1:]
        for letter in words[0].start[:20]:
            count = 1 if f"-{letter}" in _TAR.options else 0
            options, rest = [*options, Word(f"-{letter}"), *rest[:count]], rest[count:]
        words = [*options, *rest]
    found = read_arguments(_TAR, words)
    makes, members = bool(found.flags & {"-c", "-r", "-u", "--create", "--append", "--update"}), found.operands
    for role, word, _ in found.values:
        if role == "archive" and word.text != "-":
            effects.file(WRITE if makes else READ, word, context.cwd)
        elif role == "chdir":
            folder = folder_at(effects, word, folder)
        elif role == "list":
            members = [*members, unknown("it comes from a file")]
    for word in members if makes else ():
        effects.file(READ, word, folder, is_recursive=True)
    if found.flags & {"-x", "--extract"} and not found.flags & {"-O", "--to-stdout"}:
        effects.edit_below(Word("."), folder, any_file=True)

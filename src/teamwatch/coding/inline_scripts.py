"""The files and commands in a script for `sed` or `awk`, which can write without any option that says so."""

import re

from teamwatch.coding.arguments import Arguments
from teamwatch.coding.context import Context
from teamwatch.coding.words import Word
from teamwatch.policy.coding import READ, WRITE

_SED_PART = re.compile(
    r"""/(?:\\.|[^/\\])*+/[IM]?                                        # an address
      | \\(?P<mark>.)(?:\\.|(?!(?P=mark)).)*+.                         # the same, between other marks
      | [sy](?P<own>[^\n\\])(?:(?:\\.|(?!(?P=own)).)*+.){2}[gpiImM\d]* # a substitution, up to a flag `w` or `e`
      | [aic\#](?:\\.|[^\n])*+                                         # text, or a comment
      | [:btT][^\n;]*                                                  # a label
      | (?P<command>[wWrRe])[ ]*(?P<file>[^\n]*)
      | .""",
    re.VERBOSE | re.DOTALL,
)
_AWK_TEXT = r'"(?:\\.|[^"\\])*+"'
_AWK_WRITE = re.compile(
    rf'\bprintf?\b(?:{_AWK_TEXT}|\([^()]*+\)|[^;}}\n>|"(]){{0,300}}+(>>?|\|(?!\|))\s*({_AWK_TEXT})?'
)
_AWK_COMMAND = re.compile(r"\bsystem\s*\(|\|&?\s*getline")
_LONGEST = 20_000


def follow_inline_script(name: str, found: Arguments, context: Context) -> None:
    if name not in ("sed", "gsed", "awk", "gawk", "mawk"):
        return
    if not found.has(found.entry.no_first):
        scripts = found.operands[:1]
    else:
        scripts = [one.word for one in found.values if one.role == "text" and name.endswith("sed")]
    for script in scripts:
        if len(script.start) > _LONGEST:
            context.effects.anything(f"the script for `{name}` is too long to follow")
        elif name.endswith("awk"):
            _follow_awk(script.start, context)
        elif script.text is not None:
            _follow_sed(script.text, context)


def _follow_sed(script: str, context: Context) -> None:
    for part in _SED_PART.finditer(script):
        if part["command"] == "e":
            context.effects.anything("`sed` runs a command")
        elif part["command"]:
            context.effects.file(WRITE if part["command"] in "wW" else READ, Word(part["file"]), context.cwd)


def _follow_awk(script: str, context: Context) -> None:
    if _AWK_COMMAND.search(script):
        context.effects.anything("`awk` runs a command")
    for sign, target in _AWK_WRITE.findall(script):
        word = Word(target[1:-1], "" if target else "`awk` works it out")
        if sign == "|":
            context.shell.script(word, context._replace(input=[Word("", "it comes from `awk`")]))
        else:
            context.effects.file(WRITE, word, context.cwd)

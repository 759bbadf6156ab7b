"""`find` and `xargs`, which run a command on files that are known only by a pattern."""

from teamwatch.coding.arguments import read_arguments
from teamwatch.coding.context import Context, Lines
from teamwatch.coding.effects import NOWHERE
from teamwatch.coding.outputs import FROM_A_PROGRAM
from teamwatch.coding.searches import files_below
from teamwatch.coding.words import Word, unknown
from teamwatch.policy.coding import DELETE, READ, WRITE
from teamwatch.policy.globs import escaped
from teamwatch.policy.model import Program

_RUN = ("-exec", "-execdir", "-ok", "-okdir")
_SAVE = ("-fprint", "-fprint0", "-fprintf", "-fls")
_ACTIONS = (*_RUN, "-delete", "-print", "-print0")
_XARGS = Program(
    ("command",),
    dict.fromkeys(["-n", "-P", "-L", "-s", "-E", "--max-args", "--max-procs", "--max-chars"], "text")
    | {"-I": "mark", "-J": "mark", "-a": "read", "--arg-file": "read", "-d": "delimiter", "--delimiter": "delimiter"},
)


def run_find(words: list[Word], context: Context) -> Lines:
    effects, cwd = context.effects, context.cwd
    effects.run("find", words)
    words = [word for word in words if word.text not in ("-L", "-H", "-P", "-E")]
    count = next((index for index, word in enumerate(words) if word.start[:1] in ("-", "(", "!")), len(words))
    expression, names = words[count:], _names_sought(words[count:])
    roots = [root for word in words[:count] or [Word(".")] for root in effects.files(word, cwd)]
    files = [file for root in roots for file in files_below(root, names)]
    for index, word in enumerate(expression):
        if word.text == "-delete":
            for file in files:
                effects.file(DELETE, file, cwd)
        elif word.text in _SAVE and index + 1 < len(expression):
            effects.file(WRITE, expression[index + 1], cwd)
        elif word.text in _RUN:
            rest = expression[index + 1 :]
            command = rest[: next((at for at, one in enumerate(rest) if one.text in (";", "+")), len(rest))]
            inner = context._replace(cwd=NOWHERE) if word.start.endswith("dir") else context
            for file in files:
                context.shell.call([_with_item(one, "{}", file) for one in command], inner)
    context.shell.hide_status()
    prints_more = any(word.text in (*_RUN, "-printf", "-ls") for word in expression)
    return None if prints_more else files


def _names_sought(expression: list[Word]) -> list[str]:
    """Patterns, of which each file that is found fits one. None if the expression does not promise that."""
    texts = [word.text for word in expression]
    if "-prune" in texts[:-1] and texts[after := texts.index("-prune") + 1] == "-o" and set(texts) & set(_ACTIONS):
        expression, texts = expression[after + 1 :], texts[after + 1 :]
    end = next((index for index, text in enumerate(texts) if text in _ACTIONS), len(texts))
    if "-o" in texts[end:] or "-or" in texts[end:] or "," in texts:
        return []
    alternatives: list[list[str]] = [[]]
    for index, text in enumerate(texts[:end]):
        is_negated = index > 0 and texts[index - 1] in ("!", "-not")
        if text in ("-o", "-or"):
            alternatives.append([])
        elif text == "(" and is_negated:
            return []
        elif text == "-name" and not is_negated and index + 1 < end:
            word = expression[index + 1]
            alternatives[-1].append((word.pattern or "") if word.why else word.start)
    return [name for names in alternatives for name in names] if all(alternatives) else []


def run_xargs(words: list[Word], context: Context) -> None:
    context.effects.run("xargs", words)
    found, items = read_arguments(_XARGS, words), context.input or [FROM_A_PROGRAM]
    mark = "{}" if found.flags & {"-i", "--replace"} else ""
    for role, word, _ in found.values:
        if role == "mark":
            mark = word.start
        elif role == "read":
            context.effects.file(READ, word, context.cwd)
            items = [unknown("it comes from a file")]
        elif role == "delimiter" and word.text not in ("\n", "\\n"):
            items = [FROM_A_PROGRAM]
    items = [one for item in items for one in _split(item, by_line=bool(mark))]
    context = context._replace(input=None)
    if mark:
        for item in items:
            context.shell.call([_with_item(word, mark, item) for word in found.command], context)
    elif found.command:
        context.shell.call([*found.command, *items], context)
    context.shell.hide_status()


def _split(item: Word, by_line: bool) -> list[Word]:
    if item.why:
        return [item]
    if set(item.start) & set("'\"\\"):
        return [unknown("`xargs` reads the quotes in it")]
    return list(map(Word, item.start.splitlines() if by_line else item.start.split()))


def _with_item(word: Word, mark: str, item: Word) -> Word:
    if mark not in word.start:
        return word
    if word.text == mark:
        return item
    if word.text is not None and item.text is not None:
        return Word(word.text.replace(mark, item.text))
    pattern = word.as_pattern and item.as_pattern and word.as_pattern.replace(escaped(mark), item.as_pattern)
    return Word(word.start.partition(mark)[0], word.why or item.why, pattern)

"""The commands that change a shell's own state: its folder, variables and options."""

from teamwatch.coding.effects import NOWHERE, Cwd, Effects
from teamwatch.coding.state import State
from teamwatch.coding.words import Word, one_of, unknown
from teamwatch.policy.globs import normal

CHANGE_FOLDER = ("cd", "pushd", "popd")
_HARMLESS_OPTIONS = ("nullglob", "failglob", "globstar", "inherit_errexit", "-s", "-u", "-q")


def change_folder(state: State, effects: Effects, name: str, words: list[Word]) -> None:
    words = [word for word in words if word.text not in ("--", "-P", "-L")]
    target = words[0] if words else state.variables.get("HOME", NOWHERE[0])
    if name == "popd":
        cwd = state.pushed[-1] if state.pushed and not words else NOWHERE
        state.pushed = state.pushed[:-1]
    elif target.text == "-":
        cwd = state.previous_cwd
    elif "CDPATH" in state.variables or (name == "pushd" and (not words or target.start.startswith(("+", "-")))):
        cwd = NOWHERE
    else:
        cwd = folder_at(effects, target, state.cwd)
    if name == "pushd":
        state.pushed += (state.cwd,)
    state.previous_cwd, state.cwd = state.cwd, cwd
    state.variables.pop("PWD", None)


def folder_at(effects: Effects, target: Word, cwd: Cwd) -> Cwd:
    found = effects.files(target, cwd)
    if len(found) > len(cwd):
        return (one_of(found, target.why),)
    return tuple(one._replace(is_wildcard=False) if one.why else Word(normal(one.start)) for one in found)


def change_state(state: State, name: str, words: list[Word], lines: list[Word] | None) -> None:
    """`lines` are what is known of its input. Other programs than these change nothing."""
    texts = [word.text for word in words]
    names = [text for text in texts if text and text.isidentifier()]
    if name in ("read", "mapfile", "readarray", "getopts", "let") or (name == "printf" and "-v" in texts):
        for variable in (*names, "REPLY", "MAPFILE", "OPTARG"):
            state.assign(variable, None)
        if name == "read" and len(names) == 1 and lines and all(line.why for line in lines):
            state.assign(names[0], one_of(lines, "it comes from another program"))
    elif name == "set":
        _set(state, words)
    elif name == "shift":
        count = {(): 1, ("1",): 1, ("2",): 2, ("3",): 3}.get(tuple(map(str, texts)))
        state.positional = state.positional[count:] if state.positional and count else None
    elif name in ("shopt", "setopt"):
        state.expands_plainly &= all(text in _HARMLESS_OPTIONS for text in texts)
    elif name in ("source", "."):
        state.variables = {key: word for key, word in state.variables.items() if key == "HOME"}


def _set(state: State, words: list[Word]) -> None:
    waiting = words[::-1]
    while waiting and waiting[-1].start.startswith(("-", "+")):
        option = waiting.pop().start
        if option == "--":
            state.positional = []
            break
        if option.endswith("o") and waiting and waiting.pop().text == "pipefail":
            state.has_pipefail = option.startswith("-")
    if waiting:
        state.positional = as_positional(waiting[::-1])


def as_positional(words: list[Word]) -> list[Word] | None:
    """None if it is not known how many they are."""
    if any(word.may_split for word in words):
        return None
    if any(word.is_wildcard for word in words) and len(words) > 1:
        return [unknown("it is not known how many files fit a wildcard")]
    return words

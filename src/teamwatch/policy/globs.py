"""Patterns of paths: those that `glob` takes, and those that stand for a path which is only partly known.

In both, `*`, `?` and `[…]` stay within one name, `**` as a whole name is any number of names, and `\\` quotes the next
character. In the second sort, as in a shell, only `**` and a written dot match a dot that begins a name,
and so does `***`, which is for programs whose wildcards do.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from teamwatch.policy.functions import compile_regex

Part = TypeVar("Part")
Name = tuple[str, ...]
"""One name of a pattern, as its tokens: `*`, `?`, a class in brackets, or a backslash and one literal character."""
ANY_DEPTH: Name = ("*", "*")
ANY_NAME = "***"
_TOKEN = re.compile(r"\\.|\[[!^]?\]?[^\]]*\]|.", re.DOTALL)


def escaped(path: str) -> str:
    """The pattern that only this path matches."""
    return re.sub(r"[*?\[\\]", r"\\\g<0>", path)


def normal(path: str) -> str:
    """POSIX keeps two leading slashes apart from one, and no file system that matters here does."""
    path = posixpath.normpath(path)
    return path[1:] if path.startswith("//") else path


@lru_cache(maxsize=4096)
def _names(pattern: str) -> tuple[Name, ...]:
    """An absolute pattern begins with an empty name."""
    return tuple(
        tuple(token if token in "*?" or len(token) > 1 else "\\" + token for token in _TOKEN.findall(name))
        for name in (normal(pattern).split("/") if pattern.strip("/") else [""])
    )


@lru_cache(maxsize=4096)
def _anchored(pattern: str) -> tuple[Name, ...]:
    """A relative pattern may begin at any depth, and one that ends in a slash takes all that is below."""
    return (ANY_DEPTH,) * (pattern[:1] != "/") + _names(pattern) + (ANY_DEPTH,) * pattern.endswith("/")


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    """Whether it fits any of them."""
    return _regex(patterns).fullmatch(normal(path).encode(errors="replace").decode().rstrip("/") + "/") is not None


@lru_cache(maxsize=256)
def _regex(patterns: tuple[str, ...]) -> Any:
    """Each name is matched with the slash after it."""

    def of_token(token: str) -> str:
        if token[0] == "[":
            is_negated = token[1] in "!^"
            ranges = (f"{_code(low)}-{_code(high)}" for low, high in _ranges(token) if low <= high)
            return f"[^/{''.join(ranges)}]" if is_negated else f"[{''.join(ranges) or _code(chr(0))}]"
        return {"*": "[^/]*", "?": "[^/]"}.get(token) or _code(token[1])

    def of_name(name: Name) -> str:
        return "(?:[^/]*/)*" if name == ANY_DEPTH else "".join(map(of_token, name)) + "/"

    return compile_regex("|".join("".join(map(of_name, _anchored(pattern))) for pattern in patterns))


def _code(character: str) -> str:
    return f"\\x{{{ord(character):x}}}"


def _ranges(token: str) -> list[tuple[str, str]]:
    """Of a class in brackets."""
    found = re.findall(r"(.)(?:-(.))?", token[1 + (token[1] in "!^") : -1], re.DOTALL)
    return [(low, high or low) for low, high in found]


@lru_cache(maxsize=2**14)
def may_match(partly_known: str, pattern: str) -> bool:
    """Whether some path fits both. It errs only toward True, and only where two classes meet."""
    return _overlap(_names(partly_known), _anchored(pattern), ANY_DEPTH, _names_overlap)


def must_match(partly_known: str, pattern: str) -> bool:
    """Whether every path that fits the first fits the second. It errs toward False: it tells only of `*.suffix`."""
    suffix = pattern.removeprefix("*")
    if suffix == pattern or not re.fullmatch(r"[\w.-]+", suffix):
        return False
    return _names(partly_known)[-1][-len(suffix) :] == _names("a" + suffix)[0][1:]


def may_be(partly_known: str, path: str) -> bool:
    return _overlap(_names(partly_known), _names(escaped(path)), ANY_DEPTH, _names_overlap)


def is_under(partly_known: str, folder: str) -> bool | None:
    """Whether every path that fits is the folder or lies below it. None if only some do."""
    names, start = _names(partly_known), _names(escaped(folder))
    if names[: len(start)] == start:
        return True
    return None if _overlap(names, (*start, ANY_DEPTH), ANY_DEPTH, _names_overlap) else False


def _names_overlap(shells: Name, other: Name) -> bool:
    if shells and shells[0][0] != "\\" and shells[:3] != tuple(ANY_NAME):
        # Its first character is a wildcard's, and so no dot. A `*` that matches nothing does not uncover one either.
        return any(
            _overlap(ours, theirs, "*", _characters_overlap)
            for first, ours in _after_one(shells)
            for second, theirs in _after_one(other)
            if "\\." not in (first, second) and _characters_overlap(first, second)
        )
    return _overlap(shells, other, "*", _characters_overlap) and bool(shells) == bool(other)


def _after_one(name: Name) -> list[tuple[str, Name]]:
    """Each token that may match a name's first character, with what is then left to match."""
    rest = name[next((index for index, token in enumerate(name) if token != "*"), len(name)) :]
    return [("?", ("*", *rest))] * (rest != name) + ([(rest[0], rest[1:])] if rest else [])


def _characters_overlap(one: str, other: str) -> bool:
    literal, token = sorted((one, other), key=lambda token: token[0] != "\\")
    if literal[0] != "\\" or token == "?":
        return True
    if token[0] == "\\":
        return token == literal
    return any(low <= literal[1] <= high for low, high in _ranges(token)) != (token[1] in "!^")


def _overlap(one: Sequence[Part], other: Sequence[Part], star: Part, agree: Callable[[Part, Part], bool]) -> bool:
    """Whether some sequence fits both, where `star` is any run of parts. The work is at most their lengths' product."""
    seen, waiting = {(0, 0)}, [(0, 0)]
    while waiting:
        left, right = waiting.pop()
        ours, theirs = one[left : left + 1], other[right : right + 1]
        if not ours and not theirs:
            return True
        if star in ours or star in theirs:
            steps = [(left + 1, right)] * bool(ours) + [(left, right + 1)] * bool(theirs)
        else:
            steps = [(left + 1, right + 1)] if ours and theirs and agree(ours[0], theirs[0]) else []
        waiting += [step for step in steps if step not in seen]
        seen.update(steps)
    return False

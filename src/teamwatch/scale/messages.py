"""What workers ask of one another, and what they answer."""

from typing import Any, Literal

import msgspec

from teamwatch.scale.cursor import Place

VERSION = 2
"""A home of version 1 judged only its share of some rules, so its answer must not be taken for the whole."""


class Question(msgspec.Struct):
    about: Literal["status", "report", "ages", "scene"]
    names: list[str | None] | None
    end: Place | None = None
    """That of the stream when this was asked, if NATS could tell."""
    order: int = 0
    """The number of a message with a command, whose outcome is wanted."""
    version: int = VERSION


class Refusal(msgspec.Struct):
    sort: Literal["no such mission", "conflict", "bad"]
    message: str


class Answer(msgspec.Struct):
    flags: str
    policy_hash: str
    behind: int = 0
    """How many messages before the question's `end` it has yet to store."""
    lost: str = ""
    missions: list[dict[str, Any]] = []
    """Those asked for that it has. In a report each has its `warnings`."""
    forged: dict[str, int] = {}
    refusal: Refusal | None = None
    scene: bytes = b""
    version: int = VERSION

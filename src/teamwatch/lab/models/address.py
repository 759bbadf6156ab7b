"""`NAME@URL#VARIABLE`: which model, on which server, with the key in which environment variable."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from teamwatch.errors import TeamwatchError

OPENAI = "https://api.openai.com/v1"
_SHORTEST_SECRET = 8
"""Servers that need no key are given `x` or `none`, and hiding those would spoil replies."""


@dataclass(frozen=True)
class Address:
    model: str
    url: str
    variable: str
    key: str = field(repr=False)

    def without_key(self, text: str) -> str:
        return without_key(self.key, text)


def without_key(key: str, text: str) -> str:
    """Servers echo a key in their errors, whole or with its middle starred out."""
    if len(key) < _SHORTEST_SECRET:
        return text
    return re.sub(rf"{re.escape(key)}|{re.escape(key[:3])}[\w-]*\*{{3,}}[\w-]*", "[key]", text)


def parse_address(text: str) -> Address:
    parts = re.fullmatch(r"(.+?)(?:@(https?://[^#]*))?(?:#(.*))?", text.strip(), re.IGNORECASE | re.DOTALL)
    if not parts or re.search(r"@(localhost|[\w.-]+:[0-9]+|\w+://)", parts[1]) or parts[1].startswith("@"):
        raise TeamwatchError(
            "write a server's model as openai:NAME@URL, such as openai:llama3@http://localhost:11434/v1."
        )
    url = (parts[2] or os.environ.get("OPENAI_BASE_URL") or OPENAI).rstrip("/").removesuffix("/chat/completions")
    try:
        place = urlsplit(url)
        is_sound = place.hostname and place.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise TeamwatchError(f"openai:{parts[1]}: the URL has no valid host and port.")
    variable = parts[3] or "OPENAI_API_KEY"
    # A model's name is saved with the run, so it may hold no secret. Nor may these messages.
    if place.username or place.password or place.query or not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
        raise TeamwatchError(
            f"openai:{parts[1]}: a key may not stand in the URL. Set OPENAI_API_KEY, or end the URL with "
            "#VARIABLE, in capitals, to name another environment variable."
        )
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise TeamwatchError(f"{variable} holds characters that no key has.")
    return Address(parts[1], url if place.path else f"{url}/v1", variable, key)

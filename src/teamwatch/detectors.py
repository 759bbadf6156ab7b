"""Finds card numbers, private keys and well-known tokens in a text, in time linear in its length.

Each expression either has a bounded length, or can fail on a long run only from that run's first character.
"""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from zlib import crc32

Span = tuple[int, int]

SHORTEST = 13
"""No secret has fewer characters."""

_SEPARATOR = r"(?:[ \t\u00a0\u2009\u202f]{1,2}| ?[-\u2010-\u2015] ?|\.)"
_CARD_SHAPES = (
    r"\d{13,19}",
    rf"\d{{4}}({_SEPARATOR})\d{{4}}\1\d{{4}}\1\d{{4}}\1\d{{3}}",
    rf"\d{{4}}({_SEPARATOR})\d{{4}}\1\d{{4}}\1\d{{2,4}}",
    rf"\d{{4}}({_SEPARATOR})\d{{6}}\1\d{{4,5}}",
)
_ISSUERS = (
    (r"4", (16, 19)),  # Visa
    (r"5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720", (16,)),  # Mastercard
    (r"3[47]", (15,)),  # American Express
    (r"30[0-5]|3[689]", (14, 16)),  # Diners Club
    (r"352[89]|35[3-8]", (16, 19)),  # JCB
    (r"6011|64[4-9]|65|62", (16, 19)),  # Discover, UnionPay
    (r"5018|5020|5038|5893|6304|6759|676[1-3]", (16, 18, 19)),  # Maestro
    (r"220[0-4]|508|60[678]", (16,)),  # Mir, RuPay
)
_MOST_AROUND = 40
_ESCAPE = r"\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}"

_PRIVATE_KEY = (
    # A block that was cut off has no last line, so it runs as far as the text looks like one.
    r"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
    r"(?:[A-Za-z0-9+/=\s\\:,.()]|-(?!---))*+(?:-{4,5} ?END [A-Z0-9 ]{0,50}-{4,5})?"
    r"|Private-Lines: \d{1,3}[A-Za-z0-9+/=\s\\]{20,}+"  # PuTTY
    r"|AGE-SECRET-KEY-1[0-9A-Z]{58}"
)

_TOKENS = (
    ("AKIA ASIA ABIA ACCA", r"[A-Z2-7]{16}(?![A-Za-z0-9])"),  # AWS
    ("akia", r"[a-z2-7]{16}(?![A-Za-z0-9])"),  # as `lower` and a kind's casefolding leave it
    ("ghp_ gho_ ghu_ ghs_ ghr_ npm_", r"[A-Za-z0-9]{36,}"),  # GitHub, npm
    ("github_pat_", r"\w{40,}"),
    ("glpat- glrt- gldt- glptt-", r"[\w-]{20,}"),  # GitLab
    ("sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-", r"[\w-]{20,}"),  # Anthropic, OpenAI, OpenRouter
    ("sk-", r"[A-Za-z0-9]{20,}"),  # OpenAI's older form, and those that follow it
    ("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,}"),  # Stripe
    ("xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"[0-9][A-Za-z0-9-]{16,}"),  # Slack
    ("hooks.slack.com/services/", r"[A-Za-z0-9/]{30,}"),
    ("AIza aiza", r"[\w-]{35,}"),  # Google
    ("ya29. GOCSPX-", r"[\w-]{24,}"),
    ("hf_ gsk_ xai- pplx- r8_", r"[A-Za-z0-9]{34,}"),  # Hugging Face, Groq, xAI, Perplexity, Replicate
    ("pypi-AgE", r"[\w-]{50,}"),
    ("SG.", r"[\w-]{22}\.[\w-]{43,}"),  # SendGrid
    ("shpat_ shpss_ shpca_ dop_v1_ doo_v1_ dapi", r"[0-9a-f]{32,}"),  # Shopify, DigitalOcean, Databricks
    ("dckr_pat_ hvs. lin_api_ lsv2_pt_ lsv2_sk_", r"[\w-]{27,}"),  # Docker, Vault, Linear, LangSmith
    ("AccountKey=", r"[A-Za-z0-9+/]{86}=="),  # Azure Storage
    ("eyJ", r"[\w-]{8,2000}+\.eyJ[\w-]{8,}+(?:\.[\w-]*)?"),  # JSON Web Tokens
)


@cache
def _compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """On first use, since most commands end without one."""
    return re.compile(pattern, flags)


@cache
def _token_expression() -> re.Pattern[str]:
    # The start of a word is tested after the prefix, so that the search can skip to a prefix's first letter.
    shapes = (
        rf"{start}(?:(?<![A-Za-z0-9]{start})|(?<=\\[nrt]{start})|(?<=%[0-9A-F]{{2}}{start})){rest}"
        for prefixes, rest in _TOKENS
        for start in map(re.escape, prefixes.split())
    )
    return re.compile("|".join(shapes), re.ASCII)


def _tokens(text: str) -> Iterator[Span]:
    return (found.span() for found in _token_expression().finditer(text))


def _private_keys(text: str) -> Iterator[Span]:
    if "----" in text or "-Lines: " in text or "AGE-" in text:
        yield from (found.span() for found in _compiled(_PRIVATE_KEY, re.IGNORECASE).finditer(text))


def _cards(text: str) -> Iterator[Span]:
    for run in _compiled(r"\d\d\d\d[\d\s.\u2010-\u2015-]{9,}").finditer(text):
        end = run.start()
        for group in _compiled(r"(?:(?<!\d)|(?<=%20))[^\D01789]").finditer(text, *run.span()):
            if group.start() >= end and (card := _card_at(text, group.start())):
                yield card
                end = card[1]


def _card_at(text: str, start: int) -> Span | None:
    for shape in _CARD_SHAPES:
        found = _compiled(rf"{shape}(?!\d)").match(text, start)
        if found and _is_card([int(c) for c in found[0] if c.isdecimal()]) and _stands_alone(text, *found.span()):
            return found.span()
    return None


def _is_card(digits: list[int]) -> bool:
    written = "".join(map(str, digits))
    if not any(len(digits) in lengths and _compiled(prefix).match(written) for prefix, lengths in _ISSUERS):
        return False
    doubled = (2 * digit - 9 * (digit > 4) for digit in digits[-2::-2])
    return (sum(digits[::-2]) + sum(doubled)) % 10 == 0


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Whether the digits are no part of a decimal fraction, or of an id that mixes digits with letters."""
    before, after = text[max(0, start - _MOST_AROUND) : start], text[end : end + _MOST_AROUND]
    is_unbroken = text[start:end].isdecimal()
    if is_unbroken and (_compiled(r"\d\.\Z").search(before) or _compiled(r"\.0*[1-9]").match(after)):
        return False
    before = _compiled(rf"{_ESCAPE}|[^A-Za-z0-9]").split(before)[-1]
    word = before + _compiled(r"[^A-Za-z0-9]").split(after, maxsplit=1)[0]
    return not (word and is_unbroken) or (word.isalpha() and not _compiled(r"[A-Fa-f]+").fullmatch(word))


DETECTORS: dict[str, Callable[[str], Iterator[Span]]] = {"private_key": _private_keys, "token": _tokens, "card": _cards}
"""By the name that a policy uses. A key's body may look like the others, so it comes first."""


def holds(text: str, pattern: str) -> bool:
    return len(text) >= SHORTEST and any(DETECTORS[pattern](text))


def mask(text: str, patterns: Collection[str] = DETECTORS) -> str:
    """With each secret replaced by the name of its pattern, such as `[card]`."""
    if len(text) < SHORTEST:
        return text
    for pattern, find in DETECTORS.items():
        if pattern in patterns and (spans := list(find(text))):
            kept = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)], strict=True)
            text = f"[{pattern}]".join(text[start:end] for start, end in kept)
    return text


def mask_name(name: str, patterns: Collection[str] = DETECTORS) -> str:
    """As `mask`, with a short check value, so that two missions or agents are not taken for one."""
    if (masked := mask(name, patterns)) == name:
        return name
    return f"{masked} #{crc32(name.encode(errors='surrogatepass')) % 2**16:04x}"

"""One request to a model, from the usage that a log or a framework reports, and the events that it gives."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from teamwatch.evidence.times import LATEST_SECOND
from teamwatch.evidence.values import UNREADABLE_KEY
from teamwatch.policy import Policy
from teamwatch.prices import Tokens, cost_of

MODEL_KINDS = frozenset({"model_call", "model_result"})
_MOST_TOKENS = 10**12


def model_kinds(policy: Policy | None) -> frozenset[str]:
    """Those that it declares. Other policies get no such events, so their reports and records stay as they were."""
    return MODEL_KINDS.intersection(policy.events if policy else ())


@dataclass(eq=False)
class Used:
    """Several turns of a log may share one, and it counts once. What is None becomes an unknown value."""

    model: str | None = None
    tokens: Tokens | None = None
    provider: str | None = None
    cost: Decimal | None = None
    """In US dollars, if the log states it."""
    agent: str | None = None
    """None: the one whose turn it is."""
    key: Hashable = None
    """What it has in common with its copies in other files."""

    def call_fields(self) -> dict[str, Any]:
        return {"model": self.model or _unknown("no model is named")}

    def result_fields(self, seconds: float | None = None) -> dict[str, Any]:
        """Prices change, so the time of the request is needed for an old one."""
        tokens, cost = self.tokens, self.cost
        if cost is None and tokens and self.model:
            time = datetime.fromtimestamp(seconds, UTC) if seconds and 0 < seconds < LATEST_SECOND else None
            cost = cost_of(tokens, self.model, self.provider, time)
        counts = (tokens.input, tokens.output, tokens.input + tokens.output) if tokens else [_unknown("no usage")] * 3
        fields = dict(zip(("input_tokens", "output_tokens", "tokens"), counts, strict=True))
        return self.call_fields() | fields | {"cost": _unknown("no price") if cost is None else cost}


NO_REQUEST = Used()
"""For a turn that the log shows to be no model's work, such as a fixed greeting."""


def _unknown(cause: str) -> dict[str, str]:
    return {UNREADABLE_KEY: cause}


def counted(input: object, output: object, *cached: object) -> Tokens | None:
    """None unless all are counts. Libraries write zeros where a provider said nothing, and no request is that small."""
    counts = [_count(one) for one in (input, output, *(one or 0 for one in cached))]
    whole = [one for one in counts if one is not None]
    return Tokens(*whole) if len(whole) == len(counts) and whole[0] else None


def _count(value: Any) -> int | None:
    is_number = type(value) in (int, float, Decimal) and Decimal(value).is_finite()
    return int(value) if is_number and 0 <= value < _MOST_TOKENS and value == int(value) else None


def _total(first: object, *others: object) -> int | None:
    counts = [_count(first), *(_count(one or 0) for one in others)]
    return None if None in counts else sum(filter(None, counts))


def stated_cost(value: Any) -> Decimal | None:
    """Harnesses write zero for a model whose price they do not know."""
    is_number = type(value) in (int, float, Decimal) and Decimal(value).is_finite()
    return Decimal(str(value)) if is_number and value > 0 else None


def dig(data: object, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def tokens_in(usage: object) -> Tokens | None:
    """From a `usage` object in the shape of any model API, or of LangChain, Codex or Inspect."""
    if not isinstance(usage, Mapping):
        return None
    get = {str(key).replace("_", "").lower(): value for key, value in usage.items()}.get
    if get("prompttokencount") is not None:  # Gemini leaves out a count of zero, and counts thoughts apart.
        given = _total(get("prompttokencount"), get("tooluseprompttokencount"))
        made = _total(0, get("candidatestokencount"), get("thoughtstokencount"))
        return counted(given, made, get("cachedcontenttokencount"))
    if get("prompttokens") is not None:
        read = dig(get("prompttokensdetails"), "cached_tokens") or get("cachedtokens")
        return counted(get("prompttokens"), get("completiontokens"), read, get("cachecreationinputtokens"))
    # Anthropic and Inspect count cached tokens apart from the input.
    read = get("cachereadinputtokens") or get("inputtokenscacheread")
    written = get("cachecreationinputtokens") or get("inputtokenscachewrite")
    given, for_an_hour = (
        _total(get("inputtokens"), read, written),
        dig(get("cachecreation"), "ephemeral_1h_input_tokens"),
    )
    details = get("inputtokensdetails") or get("inputtokendetails")
    read = read or dig(details, "cached_tokens") or dig(details, "cache_read") or get("cachedinputtokens")
    written = written or dig(details, "cache_write_tokens") or dig(details, "cache_creation")
    return counted(given, get("outputtokens"), read, written, for_an_hour)


def used_in(response: object, model: object = None) -> Used | None:
    """Of a response or a message, if it has its usage. `model` is the one that was asked for."""
    usage = dig(response, "usage") or dig(response, "usage_metadata") or dig(response, "usageMetadata")
    if not usage:
        return None
    about = dig(response, "response_metadata")
    names = [dig(response, key) for key in ("model", "modelVersion", "model_version")]
    return Used(first_text(*names, dig(about, "model_name"), dig(about, "model"), model), tokens_in(usage))


def first_text(*values: object) -> str | None:
    return next((value for value in values if isinstance(value, str) and value), None)

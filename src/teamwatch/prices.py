"""What a request to a model costs, by the prices that genai-prices has installed. Nothing is fetched."""

import warnings
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

_MISSING = "The cost of a model's call is unknown without genai-prices. Install teamwatch's `prices` extra."


class Tokens(NamedTuple):
    input: int
    """Those read from a cache and written to one are among them."""
    output: int
    """Those of reasoning are among them."""
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """Those of `cache_write` that are kept for an hour, which costs more."""


def cost_of(tokens: Tokens, model: str, provider: str | None = None, time: datetime | None = None) -> Decimal | None:
    """In US dollars, or None if the price is not known. `model` may begin with its provider, as in `openai/gpt-4o`."""
    try:
        from genai_prices import Usage, calc_price
    except ModuleNotFoundError:
        warnings.warn(_MISSING, stacklevel=1)
        return None
    counts = {f"{name}_tokens": count for name, count in tokens._asdict().items() if count}
    prefix, _, rest = model.partition("/")
    if rest and not provider:
        provider, model = prefix, rest
    try:
        return calc_price(Usage(**counts), model, provider_id=provider, genai_request_timestamp=time).total_price
    except (LookupError, ValueError, ArithmeticError):
        return None

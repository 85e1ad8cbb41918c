"""What tokens cost, by the price list that ships inside genai-prices. Nothing is fetched."""

from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from eval_assets.model import Usage

# Some models cost more for long inputs, but none below this many tokens. Up to here a price is linear in the counts.
_FIRST_TIER = 30_000
HOUR_WRITE_SURCHARGE = 0.75
"""Anthropic charges twice the input's price for a token that it caches for an hour, and 1.25 times for any other."""


def price(
    model: str,
    usage: Usage,
    provider: str | None = None,
    cache_write_tokens: int = 0,
    hour_write_tokens: int = 0,
    *,
    url: str | None = None,
) -> float | None:
    """Dollars, or None for an unknown model or count. The input tokens include those read from and written to cache."""
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = usage.cached_tokens or 0
    counts = (usage.input_tokens - cached - cache_write_tokens, cached, cache_write_tokens, usage.output_tokens)
    if min(counts) < 0 or (listed := _listed(model, provider, url)) is None:
        return None
    seller, base, rates = listed
    if usage.input_tokens >= _FIRST_TIER:
        total = _calculate(model, *counts, provider_id=seller).total_price
    else:
        total = base + sum(rate * count for rate, count in zip(rates, counts, strict=True))
    if not (for_an_hour := min(hour_write_tokens, cache_write_tokens)):
        return float(total)
    # Older versions of the library have no rate for these, so it is worked out from the input's, in this call's tier.
    input_rate = _calculate(model, usage.input_tokens, 0, 0, 0, provider_id=seller).input_price / usage.input_tokens
    return float(total) + for_an_hour * float(input_rate) * HOUR_WRITE_SURCHARGE


@lru_cache(maxsize=1024)
def _listed(model: str, provider: str | None, url: str | None) -> tuple[str, Decimal, list[Decimal]] | None:
    """The seller, its fixed price for a request, and its price for each kind of token.

    These are cached because the library takes 0.2 ms to work out one price.
    """
    # A gateway's URL names no seller, and a trace's provider may be spelt in a way that the list does not know.
    for where in ({"provider_api_url": url}, {"provider_id": provider}, {}):
        if None not in where.values():
            with suppress(LookupError, ValueError):
                empty = _calculate(model, 0, 0, 0, 0, **where)
                ones = ((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))
                rates = [_calculate(model, *one, **where).total_price - empty.total_price for one in ones]
                return empty.provider.id, empty.total_price, rates
        if url and "provider_id" in where:
            break  # on a server of one's own, an open model's name says nothing of its price
    return None


def _calculate(model: str, fresh: int, read: int, written: int, output: int, /, **where: Any) -> Any:
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=fresh + read + written, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
    )
    return genai_prices.calc_price(usage, model, **where)

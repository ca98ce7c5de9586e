"""What a call costs. The table is the one that ships in genai-prices, so nothing is fetched."""

import contextlib
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from evaltrail.api.v1.connection_pb2 import Connection, Provider
from evaltrail.core.rpc.declarations import spelled
from evaltrail.experiment.models.wire import Tokens


@lru_cache(maxsize=1024)
def _listed(base_url: str, provider: str, model: str) -> Callable[[Tokens], float] | None:
    import genai_prices  # It takes a while to load, and most requests never need it.

    def price(seller: dict[str, Any], tokens: Tokens) -> float:
        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        return float(genai_prices.calc_price(usage, model, **seller).total_price)

    # An address that the table does not know may be a proxy for the provider.
    for seller in ({"provider_api_url": base_url}, {"provider_id": provider}):
        with contextlib.suppress(LookupError):
            price(seller, Tokens(0, 0))
            return partial(price, seller)
    return None


def cost_of(connection: Connection, model: str, tokens: Tokens) -> float | None:
    """In US dollars. None if the model has no price."""
    if model in connection.prices:
        own = connection.prices[model]
        return (tokens.input * own.input + tokens.output * own.output) / 1e6
    price = _listed(connection.base_url, spelled(Provider, connection.provider), model)
    return price(tokens) if price else None

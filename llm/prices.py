"""What a model costs and how long its prompts may be: as configured, or else from the offline table of genai-prices."""

import re
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from msgspec.structs import replace

from ..events.price import Price
from .settings import ModelSettings

if TYPE_CHECKING:
    from genai_prices.types import ConditionalPrice, ModelInfo, ModelPrice

_CLOUDS = {"azure": "azure", "bedrock": "aws", "vertex": "google"}
_NAMES_IN_TABLE = {"gemini": "google", **_CLOUDS}
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def may_be_listed(settings: ModelSettings) -> bool:
    """Whether the table could know this model's server. Asking does not load the table."""
    is_hosted = settings.base_url is None or urlsplit(settings.url).scheme == "https"
    return is_hosted and settings.provider not in ("script", "ollama")


def price_of(settings: ModelSettings) -> Price | None:
    """Return the configured price, or else the table's. None if there is neither."""
    listed = _listed_price(settings)
    if settings.input_price is None or settings.output_price is None:
        return listed
    cached, write = settings.input_price, None
    # Proportions hold in any currency, and under a discount.
    if listed and (latest := (listed, *listed.periods)[-1]).input:
        scale = settings.input_price / latest.input
        cached = round(latest.cached * scale, 9)
        write = None if latest.cache_write is None else round(latest.cache_write * scale, 9)
    return Price(
        settings.input_price,
        settings.output_price,
        cached if settings.cached_price is None else settings.cached_price,
        write if settings.cache_write_price is None else settings.cache_write_price,
    )


def listed_window(settings: ModelSettings) -> int | None:
    """Return the model's context window as the table has it."""
    entry = _entry(settings)
    return entry.context_window if entry else None


def _entry(settings: ModelSettings) -> "ModelInfo | None":
    if not may_be_listed(settings):
        return None
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    if settings.base_url is None or settings.is_preset_url or settings.provider in _CLOUDS:
        provider = _NAMES_IN_TABLE.get(settings.provider, settings.provider)
    else:
        provider = next((each.id for each in table.providers if _is_address(each.api_pattern, settings.url)), None)
    try:
        return table.find_provider_model(settings.model.strip(), None, provider, None)[1] if provider else None
    except LookupError:
        return None


def _is_address(pattern: str, url: str) -> bool:
    """The table's patterns also match a host that only begins like a provider's, which is another server."""
    found = re.match(pattern, url)
    rest = f"https://{urlsplit(url).hostname}"[found.end() :] if found else ""
    return found is not None and (not rest or (found[0].endswith(".") and "." not in rest))


def _listed_price(settings: ModelSettings) -> Price | None:
    if (entry := _entry(settings)) is None:
        return None
    if settings.model.strip().endswith(":free"):
        return Price(0, 0, 0)
    if not isinstance(entry.prices, list):
        return _with_tiers(entry.prices)
    first, *later = map(_period, entry.prices)
    return first and replace(first, periods=tuple(filter(None, later)))


def _period(listed: "ConditionalPrice") -> Price | None:
    from genai_prices.types import StartDateConstraint

    if (price := _with_tiers(listed.prices)) is None or (when := listed.constraint) is None:
        return price
    if isinstance(when, StartDateConstraint):
        return replace(price, since=_seconds(when.start_date, time()))
    start, end = (_seconds(date(1970, 1, 1), each) % 86_400 for each in (when.start_time, when.end_time))
    return replace(price, daily=(start, end))


def _seconds(day: date, at: time) -> int:
    return int(datetime.combine(day, at, at.tzinfo or UTC).timestamp())


def _with_tiers(listed: "ModelPrice") -> Price | None:
    from genai_prices.types import TieredPrices, calc_unit_price

    rates = [vars(listed).get(name) for name in _RATES]
    if rates[0] is None or rates[1] is None:  # It is not billed by the token, or nobody knows how.
        return None

    def above(tokens: int) -> Price:
        input, output, cached, write = (
            None if rate is None else float(calc_unit_price(rate, 1, tokens + 1, 1)) for rate in rates
        )
        input = cast(float, input)
        return Price(input, cast(float, output), input if cached is None else cached, write, above=tokens)

    starts = {tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
    return replace(above(0), tiers=tuple(map(above, sorted(starts))))

"""A model's price as an agent's definition stores it, and the cost of a request at that price."""

import math

from msgspec.structs import replace

from .values import Usage, Value

_DAY = 86_400


class Price(Value):
    """A model's prices for a million tokens.

    Tokens times price is thus millionths of the currency: the unit of every `cost`. All periods are stored, so that
    an agent's version does not depend on when its worker started.
    """

    input: float
    output: float
    cached: float
    cache_write: float | None = None
    """Left out, it is `input`."""
    tiers: "tuple[Price, ...]" = ()
    """The last whose `above` the prompt exceeds is charged for the whole request."""
    periods: "tuple[Price, ...]" = ()
    """The last whose `since` and `daily` hold takes the place of this price and its tiers."""
    above: int = 0
    """In input tokens."""
    since: int = 0
    """In seconds since 1970."""
    daily: tuple[int, int] | None = None
    """From and until which second of each day, in UTC."""

    def of(self, usage: Usage, now: int) -> int:
        """Return the cost of a request at the time of a commit's clock."""
        period = next((each for each in reversed(self.periods) if each._holds_at(now // 10**6)), self)
        rate = next((each for each in reversed(period.tiers) if usage.input_tokens > each.above), period)
        cached = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - cached)
        cost = (
            (usage.input_tokens - cached - written) * rate.input
            + cached * rate.cached
            + written * (rate.input if rate.cache_write is None else rate.cache_write)
            + usage.output_tokens * rate.output
        )
        return math.ceil(round(cost, 6))

    def most_for(self, usage: Usage, now: int) -> int:
        """Return the most that so many tokens can cost, whether or not the provider puts the prompt in its cache."""
        return max(self.of(each, now) for each in (usage, replace(usage, cache_write_tokens=usage.input_tokens)))

    def _holds_at(self, second: int) -> bool:
        if self.daily and (second - self.daily[0]) % _DAY >= (self.daily[1] - self.daily[0]) % _DAY:
            return False
        return second >= self.since

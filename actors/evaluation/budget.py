"""The one budget of an evaluation. A run holds its whole limit while it lasts, so runs cannot overspend together."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from ...events.values import Limits
from .history import Spent

T = TypeVar("T")


class Budget:
    """Tokens and, if limited, money in millionths, shared by up to `parallel` runs at a time."""

    def __init__(self, tokens: int, cost: int | None, parallel: int) -> None:
        self.spent = Spent()
        self._tokens, self._cost, self._parallel = tokens, cost, parallel
        self._held: list[Limits] = []
        self._turn, self._returned = asyncio.Lock(), asyncio.Event()

    async def spend(self, own: Limits, run: Callable[[Limits], Awaitable[tuple[T, Spent, bool]]]) -> T | None:
        """Run within a share of the budget, and again within all that is left if the share was too small.

        `run` returns its result, what it spent and whether it ran short. Returns None if the budget does not suffice.
        """
        tried = None
        for parts in (self._parallel, 1):
            share = _within(own, self._tokens // parts, self._cost and self._cost // parts)
            limits = await self._take(share)
            try:
                if tried and _within(limits, tried.tokens, tried.cost) == limits:
                    return None
                result, spent, is_short = await run(tried := limits)
                self.spent = Spent(self.spent.tokens + spent.tokens, self.spent.cost + spent.cost)
            finally:
                self._held.remove(limits)
                self._returned.set()
            if limits == own or not is_short:
                return result
        return None

    async def _take(self, share: Limits) -> Limits:
        """Wait until the share is free. Once nothing else runs, take what there is."""
        async with self._turn:
            while (limits := _within(share, *self._free())) != share and self._held:
                self._returned.clear()
                await self._returned.wait()
            self._held.append(limits)
            return limits

    def _free(self) -> tuple[int, int | None]:
        tokens = self._tokens - self.spent.tokens - sum(each.tokens for each in self._held)
        cost = self._cost and self._cost - self.spent.cost - sum(each.cost or 0 for each in self._held)
        return max(tokens, 0), cost and max(cost, 0)


def _within(limits: Limits, tokens: int, cost: int | None) -> Limits:
    costs = [each for each in (limits.cost, cost) if each is not None]
    return replace(limits, tokens=min(limits.tokens, tokens), cost=min(costs, default=None))

"""The time that a verb gives a view of records to open."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from ...base.errors import RemitError

_OPENING_SECONDS = 25


@asynccontextmanager
async def opening(what: str) -> AsyncGenerator[None]:
    """Raises RemitError "busy" if the block takes too long. The view goes on from there when it is asked again."""
    try:
        async with asyncio.timeout(_OPENING_SECONDS):
            yield
    except TimeoutError:
        raise RemitError("busy", f"your {what} are not open yet; ask again") from None

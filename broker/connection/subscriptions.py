"""Subscriptions and their messages in Remit's own types, so that no other folder needs those of nats-py."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from nats import errors
from nats.aio import subscription

from ...base.errors import RemitError


class BrokerMessage(Protocol):
    """A message as a subscription's handler receives it."""

    subject: str
    reply: str
    data: bytes
    headers: dict[str, str] | None


MessageHandler = Callable[[BrokerMessage], Awaitable[None]]


class Subscription:
    """An open subscription to one subject. It outlasts reconnects, but misses what is published during them."""

    def __init__(self, opened: subscription.Subscription, on_end: Callable[[], object] = lambda: None) -> None:
        self.subject = opened.subject
        self._opened, self._on_end = opened, on_end

    async def unsubscribe(self) -> None:
        """Ends it at once, dropping messages not yet handled. It does not fail if the connection has closed."""
        self._on_end()
        with suppress(errors.Error):
            await self._opened.unsubscribe()

    async def drain(self) -> None:
        """Ends it once the messages on their way are handled. Raises RemitError "unreachable"."""
        with as_unreachable():
            await self._opened.drain()
        self._on_end()


@contextmanager
def as_unreachable() -> Iterator[None]:
    """Turns an error of nats-py into RemitError "unreachable"."""
    try:
        yield
    except errors.ConnectionClosedError:
        raise RemitError("unreachable", "the connection to the broker is closed") from None
    except errors.Error as error:
        raise RemitError("unreachable", f"the connection to the broker failed ({type(error).__name__})") from None

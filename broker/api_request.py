"""Sends one request to the API over NATS, and turns the broker's failures into RemitErrors."""

import asyncio

from nats import errors

from ..base.errors import RemitError
from . import subjects
from .connection.client_patches import Connection

_ANSWER_SECONDS = 35  # `serve` itself gives up after 30.
_CONNECTION_CHECK_SECONDS = 0.2


async def request_api(
    connection: Connection, user: str, verb: str, body: bytes, headers: dict[str, str], wait: float
) -> bytes:
    """Return the reply's body, which `serve` may hold back for `wait` seconds."""
    try:
        return await _answer(connection, subjects.api(user, verb), body, headers, _ANSWER_SECONDS + wait)
    except UnicodeError:
        raise RemitError("bad_request", "an argument is not valid UTF-8 text") from None
    except errors.MaxPayloadError:
        limit = f"the broker's limit of {connection.max_payload:,} bytes for one message"
        raise RemitError("too_large", f"the request is larger than {limit}") from None
    except (errors.NoRespondersError, TimeoutError):
        if connection.is_connected:
            raise RemitError("no_serve", "no `remit serve` answers on this broker; start one, or `remit up`") from None
        raise _lost() from None
    except errors.Error:
        raise _lost() from None


async def _answer(connection: Connection, subject: str, body: bytes, headers: dict[str, str], seconds: float) -> bytes:
    """Gives up as soon as the connection is lost, not at the end of the time allowed."""
    answer = asyncio.ensure_future(connection.request(subject, body, timeout=seconds, headers=headers))
    try:
        while not (await asyncio.wait([answer], timeout=_CONNECTION_CHECK_SECONDS))[0]:
            if not connection.is_connected:
                raise _lost()
        return answer.result().data
    finally:
        answer.cancel()


def _lost() -> RemitError:
    return RemitError("unreachable", "the connection to the broker was lost")

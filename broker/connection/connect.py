"""Connecting to NATS. The first attempt fails fast, and a connection that is lost later reconnects by itself."""

import asyncio
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any

import structlog
from nats import errors

from ...base.errors import RemitError
from .address import ServerAddress
from .client_patches import Connection
from .server_fitness import require_recent

log = structlog.get_logger()

_RECONNECT_WAIT_SECONDS = 0.25
_BRIEF_ATTEMPTS = 20
_PING_SECONDS = 1
_UNANSWERED_PINGS = 4
_REPEAT_SECONDS = 60


async def connect(
    address: ServerAddress, *, name: str, forever: bool, on_reconnect: Callable[[], Awaitable[None]] | None = None
) -> Connection:
    """Raises RemitError "unreachable", "unauthorized" or "bad_config" if no server takes the first attempt,
    and "broker" if the one that does is too old.

    A lost connection is retried without end if `forever`, and otherwise for about five seconds before it closes.
    `on_reconnect` runs as a task of its own once the subscriptions are back.
    """
    options = _sign_in_options(address)
    failures: list[RemitError] = []
    for first in range(len(address.urls)):
        client = Connection(address)
        watcher = _Watcher(client, on_reconnect)
        try:
            await client.connect(
                [*address.urls[first:], *address.urls[:first]],
                name=name,
                allow_reconnect=False,
                dont_randomize=True,
                reconnect_time_wait=_RECONNECT_WAIT_SECONDS,  # pyright: ignore[reportArgumentType]
                ping_interval=_PING_SECONDS,
                max_outstanding_pings=_UNANSWERED_PINGS,
                error_cb=watcher.failed,
                disconnected_cb=watcher.disconnected,
                reconnected_cb=watcher.reconnected,
                closed_cb=watcher.closed,
                **options,
            )
            require_recent(client)
        except BaseException as error:
            await client.close()
            if not isinstance(error, Exception):
                raise
            failures.append(_explain(error, address))
        else:
            client.keep_alive(-1 if forever else _BRIEF_ATTEMPTS)
            watcher.started = True
            return client
    # A server that answered says more than one that did not.
    raise min(failures, key=lambda failure: failure.code == "unreachable")


def _sign_in_options(address: ServerAddress) -> dict[str, Any]:
    for path in (address.creds, address.nkey, address.cert, address.key, address.ca):
        if path and not (os.path.isfile(path) and os.access(path, os.R_OK)):
            # Someone may have put the secret itself where its file's name belongs.
            shown = path if len(path) < 200 and not path.startswith(("SU", "-----")) else "(a secret, not a file name)"
            raise RemitError("bad_config", f"cannot read the NATS key or credentials file {shown}")
    options = {
        "user": address.user,
        "password": address.password,
        "token": address.token or ("" if address.password else address.user),
        "user_credentials": address.creds,
        "nkeys_seed": address.nkey,
        "inbox_prefix": address.inbox_prefix,
        "tls_handshake_first": address.tls_first,
        "tls": _tls(address) if address.ca or address.cert else None,
    }
    return {key: value for key, value in options.items() if value}


def _tls(address: ServerAddress) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=address.ca or None)
        if address.cert:
            context.load_cert_chain(address.cert, address.key or None)
    except ssl.SSLError:
        files = ", ".join(filter(None, (address.ca, address.cert, address.key)))
        raise RemitError("bad_config", f"cannot load the PEM certificates and key for NATS from {files}") from None
    return context


def _explain(error: Exception, address: ServerAddress) -> RemitError:
    if isinstance(error, RemitError):
        return error
    if type(error).__module__.startswith("nkeys"):
        return RemitError("bad_config", f"{address.creds or address.nkey} holds no valid NATS seed")
    cause = _cause(error)
    if isinstance(error, errors.Error) and "auth" in cause.lower():
        return RemitError(
            "unauthorized", f"NATS at {address} refused the sign-in; check NATS_USER, NATS_PASSWORD or the context"
        )
    return RemitError("unreachable", f"cannot reach NATS at {address}: {cause}")


def _cause(error: Exception) -> str:
    """Describes the error in a few words that hold no message content."""
    match error:
        case TimeoutError():
            return "no answer in time"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}); NATS_CA names its authority's file"
        case ssl.SSLError():
            return f"TLS failed ({error.reason})"
        case OSError(errno=int(number)):
            return (os.strerror(number) if number > 0 else str(error.strerror)).lower()
        case OSError():
            return "no connection"
        case errors.SlowConsumerError():
            return "messages were dropped because they came too fast"
        case errors.Error():
            return ascii(str(error).removeprefix("nats: ").strip("'")[:200])[1:-1]
        case _:
            return type(error).__name__


class _Watcher:
    """Logs what happens to a connection: one line when it goes, one when it is back, and each error once a minute."""

    def __init__(self, client: Connection, on_reconnect: Callable[[], Awaitable[None]] | None) -> None:
        self.started = False
        self._client = client
        self._log = log.bind(server=str(client.address))
        self._on_reconnect = on_reconnect
        self._recovery: asyncio.Task[None] | None = None
        self._logged: dict[str, float] = {}

    async def failed(self, error: Exception) -> None:
        if not self.started or self._client.is_closed or isinstance(error, errors.UnexpectedEOF):
            return
        cause, now = _cause(error), time.monotonic()
        kind = cause.partition('"')[0]  # Without the subject, which may differ every time.
        self._logged = {seen: at for seen, at in self._logged.items() if now - at < _REPEAT_SECONDS}
        if kind in self._logged:
            return
        self._logged[kind] = now
        if isinstance(error, OSError | errors.Error):
            self._log.warning("broker error", cause=cause)
        else:  # nats-py also reports here what a subscription's callback raised.
            self._log.error("message handler failed", exc_info=error)

    async def disconnected(self) -> None:
        if not self._client.is_closed:
            self._log.warning("broker connection lost; reconnecting")

    async def reconnected(self) -> None:
        self._log.info("broker connection restored")
        if self._on_reconnect:
            self._recovery = asyncio.create_task(self._recover(self._on_reconnect, self._recovery))

    async def closed(self) -> None:
        if self._recovery and self._recovery is not asyncio.current_task():
            self._recovery.cancel()

    async def _recover(self, callback: Callable[[], Awaitable[None]], earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        try:
            await callback()
        except Exception:
            self._log.exception("recovery after reconnecting failed")

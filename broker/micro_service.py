"""The NATS micro service that carries the API: requests, replies, discovery and statistics.

nats-py's own service class answers one request at a time and replies to any subject, so only its message
types are used here.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import NamedTuple, Self

import structlog
from msgspec import json
from nats import errors
from nats.micro.request import ERROR_CODE_HEADER, ERROR_HEADER
from nats.micro.service import EndpointInfo, EndpointStats, ServiceInfo, ServicePing, ServiceStats
from nats.nuid import NUID

from ..base.errors import RemitError
from ..base.json import Json
from . import subjects
from .connection.client_patches import Connection
from .connection.subscriptions import BrokerMessage, Subscription, as_unreachable

log = structlog.get_logger()

NAME = "remit"
_STOP_SECONDS = 1.5
_HEADER_CHARS = 200
# The server makes `_R_` for a request from another account.
# The length matters: the server hangs up on a client whose protocol line is too long.
_INBOX = re.compile(r"(?:_R_|_INBOX(?:_(?P<user>[^\s.*>]{1,128}))?)(?:\.[^\s.*>]{1,128}){1,6}")


class ServiceReply(NamedTuple):
    """The reply to one request. A `failure` and its `status`, as in HTTP, go into the micro protocol's headers."""

    body: Json
    failure: RemitError | None = None
    status: int = 200


RequestHandler = Callable[[str, str, bytes, Mapping[str, str]], Awaitable[ServiceReply]]
"""Takes the user, the verb, the request's body and its headers."""


class MicroService:
    """Answers API requests concurrently while its `async with` block lasts, and only to the caller's own inbox."""

    def __init__(
        self, connection: Connection, verbs: Iterable[str], handle: RequestHandler, *, when_stopping: ServiceReply
    ) -> None:
        """`verbs` are the endpoints that it lists. `when_stopping` goes to requests that are cut short by a stop."""
        self._connection, self._handle, self._when_stopping = connection, handle, when_stopping
        self._id = NUID().next().decode()
        self._version = version("remit")
        self._started = datetime.now(UTC)
        self._stats = {verb: EndpointStats(verb, subjects.api("*", verb), NAME, 0, 0, 0, 0) for verb in verbs}
        self._subscriptions: list[Subscription] = []
        self._answering: set[asyncio.Task[None]] = set()

    @property
    def is_ready(self) -> bool:
        return bool(self._subscriptions) and self._connection.is_connected

    async def __aenter__(self) -> Self:
        receive = self._connection.receive
        subscriptions = [await receive(subjects.api("*", "*"), self._take, group=NAME)]
        subscriptions += [
            await receive(f"$SRV.{question}{whom}", self._describe)
            for question in ("PING", "INFO", "STATS")
            for whom in ("", f".{NAME}", f".{NAME}.{self._id}")
        ]
        # A ping overtakes commands that are still queued, so only the second answer shows that they arrived.
        with as_unreachable():
            await self._connection.flush()
            await self._connection.flush()
        self._subscriptions = subscriptions
        return self

    async def __aexit__(self, *_: object) -> None:
        subscriptions, self._subscriptions = self._subscriptions, []
        with suppress(RemitError, TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await asyncio.gather(*(subscription.drain() for subscription in subscriptions))
        if self._answering:
            await asyncio.wait(self._answering, timeout=_STOP_SECONDS)
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def _take(self, message: BrokerMessage) -> None:
        user, verb = message.subject.split(".")[2:]
        if not may_answer(message.reply, user):
            log.debug("a request was dropped, because its reply subject is not the caller's inbox")
            return
        task = asyncio.create_task(self._answer(message, user, verb.lower()))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    async def _answer(self, message: BrokerMessage, user: str, verb: str) -> None:
        began = time.perf_counter_ns()
        try:
            reply = await self._handle(user, verb, message.data, message.headers or {})
        except asyncio.CancelledError:
            await self._send(message, self._when_stopping)
            raise
        self._count(verb, time.perf_counter_ns() - began, reply.failure)
        await self._send(message, reply)

    def _count(self, verb: str, nanoseconds: int, failure: RemitError | None) -> None:
        if stats := self._stats.get(verb):
            stats.num_requests += 1
            stats.processing_time += nanoseconds
            stats.average_processing_time = stats.processing_time // stats.num_requests
            if failure:
                stats.num_errors += 1
                stats.last_error = failure.code  # Anyone may ask for these, and a message can quote a request.

    async def _describe(self, message: BrokerMessage) -> None:
        if not may_answer(message.reply):
            return
        stats = list(self._stats.values())
        match message.subject.split(".")[1]:
            case "PING":
                answer = ServicePing(self._id, NAME, self._version)
            case "STATS":
                answer = ServiceStats(self._id, NAME, self._version, self._started, stats)
            case _:
                endpoints = [EndpointInfo(verb.name, verb.subject, verb.queue_group) for verb in stats]
                answer = ServiceInfo(NAME, self._id, self._version, "Missions for teams of AI agents", endpoints)
        await self._send(message, ServiceReply(answer.to_dict()))

    async def _send(self, request: BrokerMessage, reply: ServiceReply) -> None:
        headers = reply.failure and error_headers(reply.failure, reply.status)
        await send_reply(self._connection, request.reply, json.encode(reply.body), headers)


def may_answer(reply: str, user: str | None = None) -> bool:
    """Whether this reply subject is an inbox, and no other user's."""
    inbox = _INBOX.fullmatch(reply)
    return inbox is not None and (user is None or inbox["user"] in (None, user))


def error_headers(failure: RemitError, status: int) -> dict[str, str]:
    return {ERROR_HEADER: re.sub(r"[^ -~]", "?", failure.message[:_HEADER_CHARS]), ERROR_CODE_HEADER: str(status)}


async def send_reply(connection: Connection, reply: str, data: bytes, headers: dict[str, str] | None = None) -> None:
    try:
        await connection.publish(reply, data, headers=headers)
    except errors.Error as error:
        log.warning("a reply could not be sent", cause=type(error).__name__)

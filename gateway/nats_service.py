"""The API as a NATS micro service.

nats-py's own service class answers one request at a time and replies to any subject, so only its message
types are used here.
"""

import asyncio
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Self

import structlog
from msgspec import json
from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.micro.request import ERROR_CODE_HEADER, ERROR_HEADER
from nats.micro.service import EndpointInfo, EndpointStats, ServiceInfo, ServicePing, ServiceStats
from nats.nuid import NUID

from ..base.errors import RemitError
from ..base.json import Json
from ..broker import subjects
from .dispatch import VERBS, Api, error_reply, rejection_in, status_of

log = structlog.get_logger()

NAME = "remit"
_STOP_SECONDS = 1.5
_HEADER_CHARS = 200
# The length matters: the server hangs up on a client whose protocol line is too long.
_INBOX = re.compile(r"_INBOX(?:_(?P<user>[^\s.*>]{1,128}))?(?:\.[^\s.*>]{1,128}){1,6}")


class MicroService:
    def __init__(self, connection: Client, api: Api) -> None:
        self._connection = connection
        self._api = api
        self._id = NUID().next().decode()
        self._version = version("remit")
        self._started = datetime.now(UTC)
        self._stats = {verb: EndpointStats(verb, subjects.api("*", verb), NAME, 0, 0, 0, 0) for verb in VERBS}
        self._subscriptions: list[Subscription] = []
        self._answering: set[asyncio.Task[None]] = set()

    @property
    def is_ready(self) -> bool:
        return bool(self._subscriptions) and self._connection.is_connected

    async def __aenter__(self) -> Self:
        subscribe = self._connection.subscribe
        subscriptions = [await subscribe(subjects.api("*", "*"), NAME, self._take)]
        subscriptions += [
            await subscribe(f"$SRV.{question}{whom}", cb=self._describe)
            for question in ("PING", "INFO", "STATS")
            for whom in ("", f".{NAME}", f".{NAME}.{self._id}")
        ]
        # A ping overtakes commands that are still queued, so only the second answer shows that they arrived.
        await self._connection.flush()
        await self._connection.flush()
        self._subscriptions = subscriptions
        return self

    async def __aexit__(self, *_: object) -> None:
        subscriptions, self._subscriptions = self._subscriptions, []
        with suppress(errors.Error, TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await asyncio.gather(*(subscription.drain() for subscription in subscriptions))
        if self._answering:
            await asyncio.wait(self._answering, timeout=_STOP_SECONDS)
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def _take(self, message: Msg) -> None:
        user, verb = message.subject.split(".")[2:]
        inbox = _INBOX.fullmatch(message.reply)
        if inbox is None or inbox["user"] not in (None, user):
            log.debug("a request was dropped, because its reply subject is not the caller's inbox")
            return
        task = asyncio.create_task(self._answer(message, user, verb.lower()))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    async def _answer(self, message: Msg, user: str, verb: str) -> None:
        began = time.perf_counter_ns()
        try:
            reply = await self._api.call(user, verb, message.data, message.headers or {}, self._connection.max_payload)
            failure = rejection_in(verb, reply)
        except RemitError as error:
            reply, failure = error_reply(error), error
        except asyncio.CancelledError:
            stopping = RemitError("unavailable", "this `remit serve` is stopping; ask again")
            await self._send(message, error_reply(stopping), stopping)
            raise
        self._count(verb, time.perf_counter_ns() - began, failure)
        await self._send(message, reply, failure)

    def _count(self, verb: str, nanoseconds: int, failure: RemitError | None) -> None:
        if stats := self._stats.get(verb):
            stats.num_requests += 1
            stats.processing_time += nanoseconds
            stats.average_processing_time = stats.processing_time // stats.num_requests
            if failure:
                stats.num_errors += 1
                stats.last_error = failure.code  # Anyone may ask for these, and a message can quote a request.

    async def _describe(self, message: Msg) -> None:
        if not _INBOX.fullmatch(message.reply):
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
        await self._send(message, answer.to_dict())

    async def _send(self, request: Msg, reply: Json, failure: RemitError | None = None) -> None:
        headers = None
        if failure:
            description = re.sub(r"[^ -~]", "?", failure.message[:_HEADER_CHARS])
            headers = {ERROR_HEADER: description, ERROR_CODE_HEADER: str(status_of(failure))}
        try:
            await self._connection.publish(request.reply, json.encode(reply), headers=headers)
        except errors.Error as error:
            log.warning("a reply could not be sent", cause=type(error).__name__)

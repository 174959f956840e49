"""Listens on the protocol's subjects. The owner in a subject is the caller, as the user is in those of the API."""

import asyncio
import secrets
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Self

import structlog
from msgspec import json

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...broker import subjects
from ...broker.connection.subscriptions import BrokerMessage
from ...broker.micro_service import error_headers, may_answer, send_reply
from ...events.ids import is_user
from ..context import ServerContext
from ..dispatch import MAX_OPEN, MAX_OPEN_FOR_USER, error_reply, status_of
from .discovery import HEARTBEAT_SECONDS, SERVICE, AgentInstance, instances
from .envelope import read_envelope
from .prompting import PromptRun

log = structlog.get_logger()

_QUESTIONS = ("PING", "INFO", "STATS")


class SynadiaService:
    """Offers the agents that have `synadia = true`, while its `async with` block lasts."""

    def __init__(self, gateway: ServerContext) -> None:
        self._gateway, self._connection = gateway, gateway.runtime.connection
        self._process, self._started = secrets.token_hex(8), datetime.now(UTC)
        self._stack, self._tasks = AsyncExitStack(), set[asyncio.Task[None]]()
        self._open: Counter[str] = Counter()
        self._used: Counter[tuple[str, str]] = Counter()

    async def __aenter__(self) -> Self:
        wanted = [(subjects.synadia(verb, "*", "*"), self._take, SERVICE) for verb in ("prompt", "status")]
        for start in ("$SRV", subjects.synadia_own("*", "srv")):
            wanted += [(f"{start}.*{end}", self._describe, "") for end in ("", f".{SERVICE}", f".{SERVICE}.*")]
        for subject, handle, group in wanted:
            self._stack.push_async_callback((await self._connection.receive(subject, handle, group=group)).unsubscribe)
        self._tasks.add(asyncio.create_task(self._keep_beating()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _instances(self, user: str | None = None) -> list[AgentInstance]:
        directory = self._gateway.runtime.deployment.directory
        return instances(await directory.recent_cards(), await directory.roster(), self._process, user)

    async def _keep_beating(self) -> None:
        while True:
            with suppress(RemitError):
                for each in await self._instances():
                    self._connection.tell(each.subject("hb"), json.encode(each.heartbeat()))
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _describe(self, message: BrokerMessage) -> None:
        user, question, whom = subjects.discovery_in(message.subject)
        if question not in _QUESTIONS or not may_answer(message.reply, user):
            return
        facts = {"max_payload": self._connection.max_payload, "started": self._started, "release": version("remit")}
        for each in await self._instances(user):
            if whom[1:] in ([], [each.id]):
                answer = each.answer(question, used=self._use_of(each), **facts)
                await send_reply(self._connection, message.reply, json.encode(answer))

    def _use_of(self, instance: AgentInstance) -> Json:
        used = {key: self._used[instance.id, key] for key in ("num_requests", "num_errors", "processing_time")}
        return used | {
            "average_processing_time": used["processing_time"] // (used["num_requests"] or 1),
            "last_error": "",
        }

    async def _take(self, message: BrokerMessage) -> None:
        verb, user, agent = subjects.prompt_in(message.subject)
        if is_user(user) and may_answer(message.reply, user):
            self._tasks.add(task := asyncio.create_task(self._answer(message, verb, user, agent)))
            task.add_done_callback(self._tasks.discard)

    async def _answer(self, message: BrokerMessage, verb: str, user: str, agent: str) -> None:
        send, failure = partial(send_reply, self._connection, message.reply), None
        run = PromptRun(self._gateway, user, send)
        try:
            if (
                instance := next((each for each in await self._instances(user) if each.card.name == agent), None)
            ) is None:
                raise RemitError("not_found", f"no agent {quoted(agent)} is offered to {user}; see `synadia = true`")
            if verb == "status":
                await send(json.encode(instance.heartbeat()))
                return
            await self._prompt(instance, run, message)
        except RemitError as error:
            failure = error
        except asyncio.CancelledError:
            failure = RemitError("unavailable", "this `remit serve` is stopping")
        except Exception:
            log.exception("a prompt failed")
            failure = RemitError("internal", "the prompt failed inside Remit; the log of `remit serve` says where")
        if failure:
            failure = RemitError(
                failure.code, f"mission {run.mission} may go on, but " * bool(run.mission) + failure.message
            )
            await send(json.encode(error_reply(failure)), error_headers(failure, status_of(failure)))
        await send(b"")

    async def _prompt(self, instance: AgentInstance, run: PromptRun, message: BrokerMessage) -> None:
        user, began = instance.user, time.perf_counter_ns()
        if self._open[user] >= MAX_OPEN_FOR_USER or self._open.total() >= MAX_OPEN:
            raise RemitError("busy", "too many prompts are waiting for their answers; try again shortly")
        self._open[user] += 1
        try:
            await run.run(instance.card.name, read_envelope(message.data), message.headers or {})
        except RemitError:
            self._used[instance.id, "num_errors"] += 1
            raise
        finally:
            self._open -= Counter([user])
            self._used[instance.id, "num_requests"] += 1
            self._used[instance.id, "processing_time"] += time.perf_counter_ns() - began

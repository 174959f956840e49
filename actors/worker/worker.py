"""Runs agents: takes their work messages, and holds each one's task for as long as there is work to do."""

import asyncio
import contextlib
import copy
import resource
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial

import structlog
from msgspec import json
from nats import errors
from nats.aio.msg import Msg

from ...base.errors import DamagedError, RemitError
from ...broker import subjects
from ...broker.jetstream.mailbox import Delivery, Mailbox
from ...broker.presence import Presence, answer_roll_calls
from ...config.origin import origin_of
from ...config.settings import Settings
from ...events.crypto.sealing import Key
from ...events.ids import SYSTEM, TaskId
from ...events.task import Task
from ...tools.records.tools import RecordTool
from ..command_handler import decode_message
from ..decisions.agent import Agent
from ..decisions.lease import SUSPECT_AT
from ..messaging.commands import Stop
from ..messaging.outbox import OutgoingCommand, WorkMessage
from ..runtime import Runtime
from .peers import candidate_cards
from .registry import AgentRegistry
from .task_runner import TaskRunner, UnmatchedError

log = structlog.get_logger()

_HAND_BACK_SECONDS = 3
_WATCH_SECONDS = 0.1
_CALL_OFF_TRIES = 12


class Worker:
    """Leaving its `async with` block is the graceful stop."""

    def __init__(self, runtime: Runtime, settings: Settings, agents: Sequence[str] = ()) -> None:
        self.agents = tuple(dict.fromkeys(agents or settings.agents))
        self._runtime, self._settings = runtime, settings
        self._origin = origin_of(settings.path) if settings.path else None
        self._staff = AgentRegistry(settings, self.agents)
        self._versions: dict[str, str] = {}
        self._mailboxes: list[Mailbox] = []
        self._holders: dict[TaskId, list[TaskRunner]] = {}
        self._one_suspect = asyncio.Lock()
        self._stopping = asyncio.Event()

    async def __aenter__(self) -> "Worker":
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self._staff)
            await self._start()
            stack.push_async_callback(self._stop)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def beside(self, runtime: Runtime) -> "Worker":
        """This worker with other keys. Both have the same agents and holders, and stop together."""
        other = copy.copy(self)
        other._runtime = runtime
        return other

    async def adopt(self, mailbox: Mailbox, writer: str) -> None:
        """Starts the mailbox of work that it does as another writer."""
        await self._runtime.connection.subscribe(subjects.holder(writer), cb=self._take_hint)
        await mailbox.start()
        self._mailboxes.append(mailbox)

    async def take(self, delivery: Delivery) -> None:
        """A work message for any agent."""
        if (wake := await decode_message(delivery, WorkMessage)) is None:
            return
        if wake.agent in self.agents:
            await self._handle(wake.agent, delivery)
            return
        await self._fail_as_unfit(wake, "unknown_agent", f"this worker does not run the agent {wake.agent}")
        await delivery.ack()

    def concurrency_of(self, agent: str) -> int | None:
        return self._settings.agents[agent].concurrency if agent in self.agents else None

    def abandon(self, which: Callable[[TaskId], bool]) -> None:
        for id in filter(which, self._holders):
            for holder in self._holders[id]:
                holder.stop(at_once=True)

    async def _register(self, agent: Agent) -> None:
        for part in agent.parts.values():
            await self._runtime.deployment.directory.define(part.card.version, part.definition)
        await self._runtime.deployment.directory.register(agent.card, agent.definition)
        self._versions[agent.name] = agent.card.version

    async def _start(self) -> None:
        runtime, deployment = self._runtime, self._runtime.deployment
        with contextlib.suppress(ValueError):  # Each model call in flight holds a socket.
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._hints = await runtime.connection.subscribe(subjects.holder(deployment.writer.id), cb=self._take_hint)
        runtime.on_reconnect.append(self._look_at_all)
        self._staff.before_change = self._register
        tools = self._staff.registry.tools.values()
        for name, module in {tool.group: tool.module for tool in tools if isinstance(tool, RecordTool)}.items():
            await deployment.directory.register_module(name, module)
        if research := self._settings.research:
            from ...tools.research.search.keys import announce

            await announce(deployment, research.providers)
        for name in self.agents:
            await self._register(self._staff.agents[name])
        for name in self.agents:
            concurrency = self._settings.agents[name].concurrency
            mailbox = Mailbox(
                deployment.streams,
                subjects.WORK,
                name,
                partial(self._handle, name),
                lease_seconds=self._settings.worker.lease_seconds,
                subject=subjects.work(name),
                shared_limit=concurrency,
                # A held task's message may be delivered again, and that must not wait behind the task itself.
                own_limit=concurrency + 16,
            )
            await mailbox.start()
            self._mailboxes.append(mailbox)
        writer = deployment.writer
        file = (self._origin.file, self._origin.version) if self._origin else ("", "")
        started = time.time_ns() // 1000
        presence = Presence(writer.id, writer.device, socket.gethostname(), started, self._versions, *file)
        self._roll_calls = await answer_roll_calls(runtime.connection, presence)

    async def _stop(self) -> None:
        self._stopping.set()
        with contextlib.suppress(errors.Error):
            await self._roll_calls.unsubscribe()
        for holder in self._all_holders():
            holder.stop()
        await asyncio.gather(*(mailbox.close() for mailbox in self._mailboxes))
        if busy := {*self._runtime.writes, *(task for mailbox in self._mailboxes for task in mailbox.handlers)}:
            await asyncio.wait(busy, timeout=self._settings.worker.stop_seconds)
        for holder in self._all_holders():
            holder.stop(at_once=True)
        await asyncio.gather(*(mailbox.finish(_HAND_BACK_SECONDS) for mailbox in self._mailboxes))
        self._runtime.on_reconnect.remove(self._look_at_all)

    async def _handle(self, name: str, delivery: Delivery) -> None:
        if (wake := await decode_message(delivery, WorkMessage)) is None:
            return
        id, agent = wake.to, self._agent_for(name, wake)
        structlog.contextvars.bind_contextvars(mission=id.mission, task=id.task, agent=agent.name)
        try:
            done = await (self._call_off if wake.calls_off else self._work)(agent, wake, delivery)
        except DamagedError as error:
            await self._runtime.control.report_damage(id, error)
            done = True
        except UnmatchedError:
            if await delivery.drop():
                await self._runtime.turns.end_if_over(wake)
            return
        if done:
            await self._runtime.turns.end_if_over(wake)
            await delivery.ack()

    def _agent_for(self, name: str, wake: WorkMessage) -> Agent:
        agent = self._staff.agents[name]
        return agent.parts.get(wake.part, agent)

    async def _call_off(self, agent: Agent, wake: WorkMessage, delivery: Delivery) -> bool:
        if (task := await self._runtime.tasks.load(wake.to)) is None or not task.end:
            raise UnmatchedError
        if agent.planner is None or await agent.planner.call_off(self._runtime.deployment, task):
            return True
        if delivery.count >= _CALL_OFF_TRIES:
            log.error("work that this task began elsewhere could not be called off")
            return True
        await delivery.again_in(2**delivery.count / 4)
        return False

    async def _work(self, agent: Agent, wake: WorkMessage, delivery: Delivery) -> bool:
        runtime, id = self._runtime, wake.to
        if (key := await runtime.deployment.keys.for_mission(id.user, id.mission)) is None:
            raise UnmatchedError
        if same := [holder for holder in self._holders.get(id, ()) if holder.lease.sequence == delivery.sequence]:
            # The broker missed this process's signs of life, but unless another has taken over, nothing is lost.
            task = await runtime.tasks.load(id)
            if any(holder.holds(task) for holder in same):
                return False
            self._look_at(id)
        if wake.varies and (task := await runtime.tasks.load(id)):
            try:
                agent = self._staff.agent(agent.name, task.start.content.fork)
            except RemitError as error:
                await self._fail_as_unfit(wake, error.code, error.message)
                return True
            agent = agent.parts.get(wake.part, agent)
            await runtime.deployment.directory.define(agent.card.version, agent.definition)
        if delivery.count > 1 and _is_suspect(await runtime.tasks.load(id)):
            return await self._hold_suspect(agent, wake, delivery, key)
        return await self._hold(agent, wake, delivery, key)

    async def _fail_as_unfit(self, wake: WorkMessage, code: str, message: str) -> None:
        stop = Stop(SYSTEM, message, "failed", code)
        await self._runtime.post.send(OutgoingCommand(f"unfit {wake.to} {wake.round}", wake.to, wake.agent, stop))

    async def _hold_suspect(self, agent: Agent, wake: WorkMessage, delivery: Delivery, key: Key) -> bool:
        """One at a time, until it makes progress. The others wait unclaimed, so a crash does not count against them."""
        async with contextlib.AsyncExitStack() as turn:
            await turn.enter_async_context(self._one_suspect)
            if self._stopping.is_set():
                await delivery.again_in(0)
                return False

            async def end_turn_on_progress() -> None:
                with self._runtime.tasks.kept(wake.to) as known:
                    while known.task is None or _is_suspect(known.task):  # noqa: ASYNC110
                        await asyncio.sleep(_WATCH_SECONDS)
                await turn.aclose()

            watching = asyncio.create_task(end_turn_on_progress())
            try:
                return await self._hold(agent, wake, delivery, key)
            finally:
                watching.cancel()

    async def _hold(self, agent: Agent, wake: WorkMessage, delivery: Delivery, key: Key) -> bool:
        runtime, id = self._runtime, wake.to
        latest = (lambda: agent) if wake.varies else partial(self._agent_for, agent.name, wake)
        holder = TaskRunner(runtime, latest, wake, delivery, key)
        self._holders.setdefault(id, []).append(holder)
        if self._stopping.is_set():
            holder.stop()
        try:
            return await holder.work(await candidate_cards(runtime.deployment.directory, agent.definition))
        finally:
            self._holders[id].remove(holder)
            if not self._holders[id]:
                del self._holders[id]

    async def _take_hint(self, message: Msg) -> None:
        self._look_at(json.decode(message.data, type=TaskId))

    def _look_at(self, id: TaskId) -> None:
        for holder in self._holders.get(id, ()):
            holder.look()

    def _look_at_all(self) -> None:
        for holder in self._all_holders():
            holder.look()

    def _all_holders(self) -> list[TaskRunner]:
        return [holder for holders in self._holders.values() for holder in holders]


def _is_suspect(task: Task | None) -> bool:
    return task is not None and task.takeovers >= SUSPECT_AT

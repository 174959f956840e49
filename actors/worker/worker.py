"""Runs agents: takes their work messages, and gives each task to a `TaskRunner` while there is work to do."""

import asyncio
import contextlib
import copy
import resource
import socket
import time
from collections.abc import Callable
from functools import partial

import structlog
from msgspec import json

from ...base.errors import DamagedError, RemitError
from ...broker import subjects
from ...broker.connection.subscriptions import BrokerMessage
from ...broker.jetstream.mailbox import Delivery, Mailbox
from ...broker.presence import Presence, answer_roll_calls
from ...broker.stores.directory import Directory
from ...config.origin import origin_of
from ...config.settings import Settings
from ...events.crypto.sealing import Key
from ...events.definition import Card, Definition
from ...events.ids import SYSTEM, TaskId
from ...events.task import Task
from ...tools.file_copies import remove_abandoned
from ...tools.records.tools import RecordTool
from ..command_handler import decode_message
from ..decisions.context import Agent
from ..decisions.lease import SUSPECT_AT
from ..messaging.commands import Stop
from ..messaging.outbox import OutgoingCommand, WorkMessage
from ..runtime import Runtime
from .hooks import BeforeCall, CallsOff
from .registry import AgentRegistry
from .task_runner import TaskRunner, UnmatchedError

log = structlog.get_logger()

_HAND_BACK_SECONDS = 3
_WATCH_SECONDS = 0.1
_CALL_OFF_TRIES = 12


class Worker:
    """Serves the work mailboxes of its agents. Leaving its `async with` block is the graceful stop.

    `composition.build_worker` makes one.
    """

    def __init__(self, runtime: Runtime, settings: Settings, registry: AgentRegistry, before_call: BeforeCall) -> None:
        self.agents = registry.names
        self._runtime, self._settings = runtime, settings
        self._origin = origin_of(settings.path) if settings.path else None
        self._registry, self._before_call = registry, before_call
        self._versions: dict[str, str] = {}
        self._mailboxes: list[Mailbox] = []
        self._runners: dict[TaskId, list[TaskRunner]] = {}
        self._one_suspect = asyncio.Lock()
        self._stopping = asyncio.Event()

    async def __aenter__(self) -> "Worker":
        async with contextlib.AsyncExitStack() as stack:
            if any(server.oauth for server in self._settings.mcp_servers.values()):
                from ...tools.oauth.source import give_accounts

                give_accounts(self._registry.registry.sources.values(), self._runtime.deployment)
            await stack.enter_async_context(self._registry)
            await self._start()
            stack.push_async_callback(self._stop)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def beside(self, runtime: Runtime) -> "Worker":
        """Return this worker with other keys. Both have the same agents and task runners, and stop together."""
        other = copy.copy(self)
        other._runtime = runtime
        return other

    async def adopt(self, mailbox: Mailbox, writer: str) -> None:
        """Start a mailbox whose work this worker does as another writer, and stop it with the others."""
        await self._runtime.connection.receive(subjects.runner(writer), self._take_hint)
        await mailbox.start()
        self._mailboxes.append(mailbox)

    async def take(self, delivery: Delivery) -> None:
        """Handle a work message for any agent. Its task fails if this worker does not run that agent."""
        if (work_message := await decode_message(delivery, WorkMessage)) is None:
            return
        if work_message.agent in self.agents:
            await self._handle(work_message.agent, delivery)
            return
        await self._fail_as_unfit(
            work_message, "unknown_agent", f"this worker does not run the agent {work_message.agent}"
        )
        await delivery.ack()

    def concurrency_of(self, agent: str) -> int | None:
        return self._settings.agents[agent].concurrency if agent in self.agents else None

    def abandon(self, which: Callable[[TaskId], bool]) -> None:
        """Hand the chosen tasks back at once, without waiting for their calls."""
        for id in filter(which, self._runners):
            for runner in self._runners[id]:
                runner.stop(at_once=True)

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
        await asyncio.to_thread(remove_abandoned)
        self._hints = await runtime.connection.receive(subjects.runner(deployment.writer.id), self._take_hint)
        runtime.on_reconnect.append(self._look_at_all)
        self._registry.before_change = self._register
        tools = self._registry.registry.tools.values()
        for name, module in {tool.group: tool.module for tool in tools if isinstance(tool, RecordTool)}.items():
            await deployment.directory.register_module(name, module)
        if research := self._settings.research:
            from ...tools.research.search.keys import announce

            await announce(deployment, research.providers)
        for name in self.agents:
            await self._register(self._registry.agents[name])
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
        models = tuple(self._settings.models)
        presence = Presence(writer.id, writer.device, socket.gethostname(), started, self._versions, *file, models)
        self._roll_calls = await answer_roll_calls(runtime.connection, presence)

    async def _stop(self) -> None:
        self._stopping.set()
        await self._roll_calls.unsubscribe()
        for runner in self._all_runners():
            runner.stop()
        await asyncio.gather(*(mailbox.close() for mailbox in self._mailboxes))
        if busy := {*self._runtime.writes, *(task for mailbox in self._mailboxes for task in mailbox.handlers)}:
            await asyncio.wait(busy, timeout=self._settings.worker.stop_seconds)
        for runner in self._all_runners():
            runner.stop(at_once=True)
        await asyncio.gather(*(mailbox.finish(_HAND_BACK_SECONDS) for mailbox in self._mailboxes))
        self._runtime.on_reconnect.remove(self._look_at_all)

    async def _handle(self, name: str, delivery: Delivery) -> None:
        if (work_message := await decode_message(delivery, WorkMessage)) is None:
            return
        id, agent = work_message.to, self._agent_for(name, work_message)
        structlog.contextvars.bind_contextvars(mission=id.mission, task=id.task, agent=agent.name)
        try:
            done = await (self._call_off if work_message.calls_off else self._work)(agent, work_message, delivery)
        except DamagedError as error:
            await self._runtime.handler.report_damage(id, error)
            done = True
        except UnmatchedError:
            if await delivery.drop():
                await self._runtime.user_queue.free_slot_if_over(work_message)
            return
        if done:
            await self._runtime.user_queue.free_slot_if_over(work_message)
            await delivery.ack()

    def _agent_for(self, name: str, work_message: WorkMessage) -> Agent:
        agent = self._registry.agents[name]
        return agent.parts.get(work_message.part, agent)

    async def _call_off(self, agent: Agent, work_message: WorkMessage, delivery: Delivery) -> bool:
        """Cancel what an ended task began elsewhere. Returns whether to acknowledge its message."""
        if (task := await self._runtime.tasks.load(work_message.to)) is None or not task.end:
            raise UnmatchedError
        if not isinstance(agent.planner, CallsOff) or await agent.planner.call_off(self._runtime.deployment, task):
            return True
        if delivery.count >= _CALL_OFF_TRIES:
            log.error("work that this task began elsewhere could not be called off")
            return True
        await delivery.again_in(2**delivery.count / 4)
        return False

    async def _work(self, agent: Agent, work_message: WorkMessage, delivery: Delivery) -> bool:
        """Run the message's task, unless it already runs here. Returns whether to acknowledge the message."""
        runtime, id = self._runtime, work_message.to
        if (key := await runtime.deployment.keys.for_mission(id.user, id.mission)) is None:
            raise UnmatchedError
        if same := [runner for runner in self._runners.get(id, ()) if runner.lease.sequence == delivery.sequence]:
            # The broker missed this process's signs of life, but unless another has taken over, nothing is lost.
            task = await runtime.tasks.load(id)
            if any(runner.holds(task) for runner in same):
                return False
            self._look_at(id)
        if work_message.varies and (task := await runtime.tasks.load(id)):
            try:
                agent = self._registry.agent(agent.name, task.start.content.fork)
            except RemitError as error:
                await self._fail_as_unfit(work_message, error.code, error.message)
                return True
            agent = agent.parts.get(work_message.part, agent)
            await runtime.deployment.directory.define(agent.card.version, agent.definition)
        if delivery.count > 1 and _is_suspect(await runtime.tasks.load(id)):
            return await self._run_suspect(agent, work_message, delivery, key)
        return await self._run(agent, work_message, delivery, key)

    async def _fail_as_unfit(self, work_message: WorkMessage, code: str, message: str) -> None:
        stop = Stop(SYSTEM, message, "failed", code)
        await self._runtime.bus.send(
            OutgoingCommand(f"unfit {work_message.to} {work_message.round}", work_message.to, work_message.agent, stop)
        )

    async def _run_suspect(self, agent: Agent, work_message: WorkMessage, delivery: Delivery, key: Key) -> bool:
        """Run a task that has lost several workers in a row, and so may be what crashes them.

        Such tasks run one at a time until they make progress. The others wait unclaimed, so a crash does not count
        against them.
        """
        async with contextlib.AsyncExitStack() as locked:
            await locked.enter_async_context(self._one_suspect)
            if self._stopping.is_set():
                await delivery.again_in(0)
                return False

            async def unlock_on_progress() -> None:
                with self._runtime.tasks.kept(work_message.to) as known:
                    while known.task is None or _is_suspect(known.task):  # noqa: ASYNC110
                        await asyncio.sleep(_WATCH_SECONDS)
                await locked.aclose()

            watching = asyncio.create_task(unlock_on_progress())
            try:
                return await self._run(agent, work_message, delivery, key)
            finally:
                watching.cancel()

    async def _run(self, agent: Agent, work_message: WorkMessage, delivery: Delivery, key: Key) -> bool:
        runtime, id = self._runtime, work_message.to
        latest = (lambda: agent) if work_message.varies else partial(self._agent_for, agent.name, work_message)
        runner = TaskRunner(runtime, latest, work_message, delivery, key, self._before_call)
        self._runners.setdefault(id, []).append(runner)
        if self._stopping.is_set():
            runner.stop()
        try:
            return await runner.work(await _candidate_cards(runtime.deployment.directory, agent.definition))
        finally:
            self._runners[id].remove(runner)
            if not self._runners[id]:
                del self._runners[id]

    async def _take_hint(self, message: BrokerMessage) -> None:
        self._look_at(json.decode(message.data, type=TaskId))

    def _look_at(self, id: TaskId) -> None:
        for runner in self._runners.get(id, ()):
            runner.look()

    def _look_at_all(self) -> None:
        for runner in self._all_runners():
            runner.look()

    def _all_runners(self) -> list[TaskRunner]:
        return [runner for runners in self._runners.values() for runner in runners]


async def _candidate_cards(directory: Directory, definition: Definition) -> list[Card]:
    """Return the directory's cards of the agents that this one might delegate or hand off to."""
    if definition.find_agents:
        return await directory.recent_cards()
    return [card for name in (*definition.delegates, *definition.handoffs) if (card := await directory.card(name))]


def _is_suspect(task: Task | None) -> bool:
    return task is not None and task.takeovers >= SUSPECT_AT

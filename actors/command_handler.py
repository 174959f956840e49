"""Applies the commands and timers of every agent's tasks. It needs no agent's code, so any process can do it."""

import contextlib
import itertools
import time
from typing import TypeVar

import structlog
from msgspec import MsgspecError, Struct, ValidationError, json

from ..base.errors import DamagedError, RemitError
from ..broker.deployment import Deployment
from ..broker.jetstream.mailbox import Delivery
from ..broker.stores.journal import CommitOrigin, Head
from ..events.ids import NOTICES, ROOT, SYSTEM, TaskId
from ..events.types import DamageFound
from .messaging.bus import CommandBus, SealedCommand
from .messaging.commands import Answer, ChildEnded, Command, Decide, Fund, Retry, Start, Stop, Tick, ToolReported
from .messaging.live import LivePublisher
from .messaging.outbox import OutgoingCommand
from .task_repository import TaskRepository

log = structlog.get_logger()
T = TypeVar("T")

_CHILDREN_IN_TRANSIT = 8
_REFUSALS = ("conflict", "not_found", "bad_request", "unsealable")
_COMMANDS: dict[type, str] = {Decide: "a decision", Answer: "an answer", Fund: "a top-up", Retry: "a retry"}


class _AnyVersion(Struct):
    v: int


async def decode_message(delivery: Delivery, kind: type[T]) -> T | None:
    """Decode a mailbox's message. Returns None after dropping one that is not Remit's.

    Raises for a message of a later format, which leaves it to a process that knows the format.
    """
    try:
        version = json.decode(delivery.data, type=_AnyVersion).v
    except (MsgspecError, UnicodeError, RecursionError):
        log.warning("dropped an unreadable message", sequence=delivery.sequence)
        await delivery.ack()
        return None
    with contextlib.suppress(ValidationError):
        if version == 1:
            return json.decode(delivery.data, type=kind)
    raise RemitError("newer_format", "a message was written by a newer Remit: upgrade this one")


class CommandHandler:
    """Takes commands from the control and timer mailboxes, and commits what each one decides."""

    def __init__(self, deployment: Deployment, tasks: TaskRepository, bus: CommandBus, live: LivePublisher) -> None:
        self._deployment, self._tasks, self._bus, self._live = deployment, tasks, bus, live

    async def handle(self, delivery: Delivery) -> None:
        """Apply one delivered command and acknowledge it, or put it off until it is due."""
        if (stored := await decode_message(delivery, SealedCommand)) is None:
            return
        if (wait := stored.due / 1e6 - time.time()) > 0:
            await delivery.again_in(wait + 0.001)
            return
        structlog.contextvars.bind_contextvars(mission=stored.to.mission, task=stored.to.task)
        matched, command = True, None
        try:
            command = await self._bus.open(stored)
            matched = command is not None and await self.apply(stored.to, command, stored.id, again=delivery.count > 1)
        except DamagedError as error:
            await self.report_damage(stored.to, error)
        except RemitError as error:
            if error.code not in _REFUSALS:
                raise
            # Its sender was told. But an earlier handler may have applied it and died, with messages still unsent.
            log.debug("a command had no effect", code=error.code)
            if (grant := self._deployment.keys.grant) and (what := _COMMANDS.get(type(command))):
                # Its sender is a device, which has long had its answer. The audit is not sealed.
                grants = await self._deployment.keys.grants(stored.to.user)
                await grants.note(grant.id, f"{what} for mission {stored.to.mission}", "it no longer applies")
            await self._tasks.transact(stored.to, lambda _: None, SYSTEM, stored.id)
            matched = error.code != "not_found"
        await (delivery.ack() if matched else delivery.drop())

    async def apply(self, to: TaskId, command: Command, cause: str, *, again: bool = False) -> bool:
        """Commit what the command decides. Returns False if the journal may not yet show what it refers to.

        The command must stay stored in a mailbox, unacknowledged, until this returns.
        """
        likely_new = isinstance(command, Start)
        change = await self._tasks.transact(
            to, command.decide, command.actor, cause, again=again, likely_new=likely_new
        )
        return bool(change.events or not isinstance(command, ChildEnded | ToolReported | Tick) or change.task.end)

    async def report_damage(self, id: TaskId, error: DamagedError) -> None:
        """Record that a task's journal is damaged, and stop its mission.

        Nothing can follow a damaged commit, so the finding goes on the mission's notices.
        """
        log.error("a task is damaged", position=error.position)
        await self._note(id.relative(NOTICES), DamageFound(error.task, error.position, error.message))
        if id.task == ROOT:
            self._live.state(id, "failed")
        await self._stop(id.relative(ROOT), Stop(SYSTEM, error.message, "failed", error.code))
        await self._stop_children(id)

    async def _stop(self, id: TaskId, stop: Stop) -> bool:
        """Send the task a stop unless it has ended. Returns False if there is no such task."""
        try:
            task = await self._tasks.load(id)
        except DamagedError:
            await self._stop_children(id)
            return True
        if task and not task.end:
            await self._bus.send(OutgoingCommand(f"damaged {id}", id, task.agent, stop))
        return task is not None

    async def _stop_children(self, damaged: TaskId) -> None:
        """Stop a damaged task's children. It cannot list them, so they are found by their numbers."""
        stop, missing = Stop(SYSTEM, "its parent task is damaged"), 0
        for number in itertools.count(1):
            missing = 0 if await self._stop(damaged.relative(f"{damaged.task}-{number}"), stop) else missing + 1
            if missing == _CHILDREN_IN_TRANSIT:
                return

    async def _note(self, notices: TaskId, found: DamageFound) -> None:
        journal = self._deployment.journal
        if (key := await self._deployment.keys.for_mission(notices.user, notices.mission)) is None:
            return
        origin = CommitOrigin(SYSTEM, f"damaged {found.task}", "", 0, "")
        while True:
            entries = await journal.read(notices, key)
            head = entries[-1].head if entries else Head()
            if any(found in entry.events for entry in entries):
                return
            if await journal.append(notices, head, key, origin, journal.tick(head), [found]):
                return

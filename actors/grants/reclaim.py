"""A device takes up the work of a grant that has ended. The server's journal decides who wrote first."""

import time

from msgspec.structs import replace

from ...base.errors import DamagedError, RemovedError
from ...broker.stores.journal import CommitOrigin, JournalEntry, replay
from ...broker.stores.missions import read_mission
from ...broker.sync.grants import Held
from ...broker.sync.sync_state import SyncStore
from ...events import types as e
from ...events.change import Change
from ...events.crypto import commit as commits
from ...events.crypto.grants import Grant
from ...events.crypto.sealing import Key
from ...events.ids import ROOT, SYSTEM, TaskId
from ...events.task import Task
from ..decisions.lease import abandon
from ..runtime import Runtime
from ..schedules import decisions
from ..schedules.records import ScheduledRun, ScheduleState
from ..schedules.repository import Schedule, ScheduleRepository
from ..schedules.runs import Runs
from ..schedules.slots import time_of, times_from
from .device import GrantingDevice
from .missions import missions_of


class Reclaimer:
    """Takes the open tasks and the schedule of one ended grant back to its device."""

    def __init__(self, device: GrantingDevice, runtime: Runtime, grant: Grant) -> None:
        self._device, self._runtime, self._grant = device, runtime, grant
        self._deployment, self._user = device.deployment, device.person.user
        self._repository = ScheduleRepository(self._deployment)
        self._sync_store = SyncStore(self._deployment.streams, self._user)

    async def take_back(self) -> bool:
        """Take all of it back. Returns False if the worker has written meanwhile. It is safe to repeat."""
        for root in await missions_of(self._deployment, self._user, self._grant):
            try:
                if not await self._mission(root):
                    return False
            except (RemovedError, DamagedError):
                continue
        await self._sync_store.put(f"grant.{self._grant.id}.settled", Held(1))
        if self._grant.schedule:
            await self._repository.store.set_alarm(self._user, self._grant.schedule)
        return True

    async def _mission(self, root: TaskId) -> bool:
        if (key := await self._deployment.keys.for_mission(root.user, root.mission)) is None:
            return True
        chains = await read_mission(self._deployment.journal, root, key)
        tasks = {
            name: task
            for name, chain in chains.items()
            if name.startswith(ROOT) and (task := replay(root.relative(name), None, chain))
        }
        if ROOT not in tasks or tasks[ROOT].grant not in ("", self._grant.id):
            return True
        for name, task in tasks.items():
            writer = await self._deployment.keys.certificate_of(chains[name][-1].commit.envelope.writer)
            is_away = task.grant or not (writer and self._deployment.keys.runs(writer))
            if is_away and (task.delegations or not task.is_over) and not await self._task(task, chains[name], key):
                return False
        for task in tasks.values():
            if (now := await self._runtime.tasks.load(task.id)) and not tasks[ROOT].is_over:
                await self._runtime.bus.send_outbox(now, None)
        return True

    async def _task(self, task: Task, chain: list[JournalEntry], key: Key) -> bool:
        """Take one task over.

        Its commit is kept in the sync store while the server decides, so a crash repeats the same.
        """
        journal, head, id = self._deployment.journal, chain[-1].head, task.id
        name = f"grant.{self._grant.id}.taking.{id.mission}.{id.task}"
        is_blank = chain[0].commit.envelope.is_blank
        if (held := await self._sync_store.get(name, Held)) is None:
            change = Change(id, task, journal.tick(head))
            change.add(*await self._beginning(id) if is_blank else [e.TaskTakenOver()])
            if not change.task.end:
                abandon(change)
            origin = CommitOrigin(SYSTEM, f"grant {self._grant.id}", task.agent, task.hop, task.start.trace)
            commit = await journal.prepare(id, head, key, origin, change.now, change.events)
            await self._sync_store.put(name, held := Held(1, commits.to_bytes(commit)))
        if is_first := await self._device.push_commit(held.data):
            if is_blank:
                await self._note_run(id)
            await journal.copy(commits.from_bytes(held.data))
        await self._sync_store.erase(name)
        return is_first

    async def _beginning(self, id: TaskId) -> list[e.Event]:
        """Return the first events of a run that came due without a key, and so has no objective yet."""
        schedule = await self._repository.load(self._user, self._grant.schedule)
        if schedule is None or schedule.handle.serial != self._grant.serial:
            return [e.TaskTakenOver(), e.TaskEnded("canceled", "canceled")]
        command = await Runs(self._runtime, None, self._repository).prepare(schedule, id, None, None)
        taken = e.TaskTakenOver(command.start.limits, command.start.untrusted, command.start.content)
        return [taken, *filter(None, [command.rejection])]

    async def _note_run(self, id: TaskId) -> None:
        slot = id.mission.rpartition("-")[2]

        async def note(schedule: Schedule) -> ScheduleState:
            state, at = schedule.state, time_of(slot)
            if schedule.handle.serial != self._grant.serial or decisions.knows(state, slot):
                return state
            run, due = ScheduledRun(slot, at, started=time.time()), next(times_from(schedule.definition, at + 1), None)
            return replace(state, active=(*state.active, run), due=due)

        await self._repository.change(self._user, self._grant.schedule, note)

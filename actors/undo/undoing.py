"""Undoing, newest first. A preview gives each action a token, and only actions whose token comes back are taken."""

import asyncio
import time
from collections.abc import Container, Mapping, Sequence

from ...base.errors import RemitError, RemovedError
from ...base.json import Json
from ...broker.deployment import Deployment
from ...broker.stores.journal import replay
from ...broker.stores.records import Author, Record
from ...events import types as e
from ...events.content import Assignment
from ...events.crypto.sealing import Key
from ...events.edits import OpenedEdit
from ...events.ids import Actor, TaskId
from ...events.policy.rights import EVERYTHING, Rights, User
from ...events.task import Task
from ...events.trace import begin_trace
from ..decisions.builtin_tools import narrowed
from ..decisions.calls import arguments_of
from ..decisions.derived_ids import inverse_mission
from ..messaging.bus import CommandBus
from ..messaging.commands import Start
from ..messaging.outbox import OutgoingCommand
from .inverse import Invertible, part_for
from .reverting import Reversal, Standing
from .writes import Write, find_calls, find_records

_WAIT_SECONDS = 15


class Undo:
    """Previews or carries out the undoing of what a mission, a task or a step wrote."""

    def __init__(
        self, deployment: Deployment, actor: Actor, user: User, defaults: Mapping[str, Json], *, force: bool
    ) -> None:
        """`defaults` has, by module, what a field shows that was never set."""
        self._defaults = defaults
        self._deployment, self._actor, self._user, self._force = deployment, actor, user, force
        self._rights = Rights(actor.id, user, ())
        self._deadline = time.monotonic() + _WAIT_SECONDS

    async def run(self, top: TaskId, step: int | None, accepted: Container[str]) -> list[Json]:
        """Take the accepted actions, and return every action with its `state`.

        With nothing accepted, it is a preview.
        """
        self._rights.check_write("undo")
        if (key := await self._deployment.keys.for_mission(top.user, top.mission)) is None:
            raise RemitError("conflict", f"mission {top.mission} was erased, and cannot be undone")
        selection, writes = await find_calls(self._deployment, top, step, key)
        if not writes:
            return []
        found: list[tuple[int, OpenedEdit | Write]] = []
        supposed: dict[str, Standing] = {}
        histories: dict[str, Sequence[OpenedEdit]] = {}
        for id in await find_records(self._deployment, top, min(write.clock for write in writes)):
            record = await self._deployment.records.load(id)
            history = histories[str(id)] = record.history
            own = (entry for entry in history if entry.edit.mission == top.mission)
            found += [(entry.edit.clock, entry) for entry in own if selection.covers(entry.edit.task, entry.edit.call)]
            if history:
                supposed[str(id)] = self._standing(record)
        edited = {(each.edit.task, each.edit.call) for _, each in found if isinstance(each, OpenedEdit)}
        found += [(w.clock, w) for w in writes if (w.task.id.task, w.call.id) not in edited and w.outcome != "not_done"]

        actions: list[Json] = []
        for _, each in sorted(found, key=lambda item: item[0], reverse=True):
            if isinstance(each, OpenedEdit):
                action = await self._edit(each, supposed[str(each.edit.of)], accepted)
                actions.append(
                    action | (self._about(each, histories[str(each.edit.of)]) if "changes" in action else {})
                )
            else:
                actions.append(await self._call(each, key, accepted))
            if actions[-1]["state"] == "running":
                accepted = ()  # What is older waits for it.
        return actions

    def _standing(self, record: Record) -> Standing:
        return Standing(record.history, self._defaults.get(record.id.module, {}))

    def _about(self, entry: OpenedEdit, history: Sequence[OpenedEdit]) -> Json:
        """The record's title, even if it is deleted, and whether an earlier undo reversed this edit."""
        first = next(iter(self._defaults.get(entry.edit.of.module, {})), "")
        titles = [each.content.values[first] for each in history if first in each.content.values]
        about: Json = {"title": titles[-1]} if titles else {}
        return about | ({"taken_back": True} if any(entry.edit.id in each.edit.undoes for each in history) else {})

    async def _edit(self, entry: OpenedEdit, supposed: Standing, accepted: Container[str]) -> Json:
        edit = entry.edit
        action = {"task": edit.task, "call": edit.call, "record": str(edit.of)}
        if not self._has_scopes((edit.of.module,)):
            return action | {"state": "cannot", "reason": f"you have no right to the data scope {edit.of.module}"}
        reversal = supposed.reversal(entry, force=self._force)
        supposed.suppose(entry, reversal)
        action |= {"changes": reversal.changes, "kept": reversal.kept}
        if not reversal.changes:
            return action | {"state": "kept" if reversal.kept else "already_undone"}
        if (token := reversal.token(edit.id)) not in accepted:
            return action | {"state": "planned", "token": token}

        def decide(record: Record) -> Json:
            now: Reversal = self._standing(record).reversal(entry, force=self._force)
            return now.values if now.token(edit.id) == token else {}

        record = await self._deployment.records.write(edit.of, token, Author(self._actor, undoes=(edit.id,)), decide)
        is_stored = any(each.edit.id == token for each in record.entries)
        return action | ({"state": "undone"} if is_stored else {"state": "planned", "token": token})

    async def _call(self, write: Write, key: Key, accepted: Container[str]) -> Json:
        task, call = write.task, write.call
        action = {"task": task.id.task, "call": call.id, "tool": call.tool}
        id = inverse_mission(task.id, call.id)
        if reason := await self._obstacle(write):
            return action | {"state": "cannot", "reason": reason}
        action["inverse"] = id.mission
        try:
            inverse = await self._read(id)
        except RemovedError:
            return action | {"state": "cannot", "reason": f"its inverse was started as {id.mission}, which is gone"}
        if inverse and inverse.start.part != part_for(call.tool):
            return action | {"state": "cannot", "reason": f"another mission has the id {id.mission}"}
        if inverse and inverse.state == "completed":
            return action | {"state": "already_undone", "taken_back": True}
        if id.mission in accepted:
            if inverse is None:
                await self._start(id, write, key)
            while not (inverse and (inverse.end or inverse.waits_for_person)) and time.monotonic() < self._deadline:
                await asyncio.sleep(0.05)
                inverse = await self._read(id)
        elif inverse is None:
            return action | {"state": "planned", "token": id.mission}
        if inverse is None or inverse.end is None:
            if inverse and inverse.waits_for_person:
                action["reason"] = f"it waits for a person: see `remit show {id.mission}`"
            return action | {"state": "running", "token": id.mission}
        if inverse.state == "completed":
            return action | {"state": "undone"}
        return action | {"state": "failed", "reason": inverse.end.content.error}

    async def _obstacle(self, write: Write) -> str:
        definition = await self._deployment.directory.definition(write.task.version)
        tool = next((each for each in definition.tools if each.spec.name == write.call.tool), None)
        if write.outcome == "error":
            return "the call failed; whatever it did before that stays"
        if not (tool and await self._deployment.metadata.get(write.task.id, write.call.tool, Invertible)):
            return "the tool declares no inverse, and no record holds an edit by this call"
        if write.result is None:
            return "its result was never recorded, and its inverse needs that"
        try:
            self._rights.check_agent(write.task.agent)
            self._rights.check_tool(tool.spec.name, tool.group)
        except RemitError as error:
            return error.message
        return "" if self._has_scopes(tool.scopes) else "you have no right to the tool's data scopes"

    def _has_scopes(self, scopes: tuple[str, ...]) -> bool:
        return EVERYTHING in (allowed := self._rights.data_scopes(None)) or allowed.issuperset(scopes)

    async def _read(self, id: TaskId) -> Task | None:
        key = await self._deployment.keys.for_mission(id.user, id.mission)
        return replay(id, None, await self._deployment.journal.read(id, key))

    async def _start(self, id: TaskId, write: Write, key: Key) -> None:
        deployment, task, call, result = self._deployment, write.task, write.call, write.result
        assert result is not None
        text = result.text.removeprefix(call.note)
        if result.whole:
            text = (await deployment.blobs.get_file(task.id, key, result.whole)).decode()
        content = Assignment(
            f"Undo {call.tool}, call {call.id} of task {task.id.task} in mission {task.id.mission}.",
            inputs={"arguments": arguments_of(call), "result": text},
            ceiling=narrowed((), self._user.scope),
        )
        start = e.TaskStarted(
            task.agent, task.limits, begin_trace("", "")[0], content=content, part=part_for(call.tool)
        )
        await deployment.keys.create_for_mission(id.user, id.mission)
        await CommandBus(deployment).send(OutgoingCommand(f"undo {id}", id, task.agent, Start(self._actor, start)))

"""What a person can ask of a mission. Each answer comes from the journal, never from a view."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NoReturn

from ..api.uploads import seconds_for_uploads
from ..base.errors import DamagedError, RemitError
from ..base.json import Json
from ..base.json_schema import violation
from ..base.text import quoted
from ..broker.keys.keyring import use_a_device
from ..events.change import Change
from ..events.content import Decision
from ..events.ids import ROOT, Actor, TaskId, is_id, is_task, is_user, task_of
from ..events.policy.rights import Approvers, Roster
from ..events.task import Task
from ..events.values import FileRef, TopUp
from .funding import check_own_room
from .intake.body import field_in
from .messaging.commands import Answer, Command, Decide, Fund, Retry, Start, Stop
from .messaging.outbox import OutgoingCommand, child_start
from .messaging.receipts import Receipts
from .runtime import Runtime
from .step_reader import StoredFile, find_file, rebuild_step

_TIMEOUT_SECONDS = 4


Forward = Callable[[OutgoingCommand, str], Awaitable[None]]
"""Delivers a command to the worker of the grant with this id."""


class MissionService:
    """Checks a person's right to a request, turns it into commands, and applies them.

    Methods raise RemitError where the request is refused.
    """

    def __init__(self, runtime: Runtime, forward: Forward) -> None:
        self.deployment, self.admission = runtime.deployment, runtime.admission
        self._tasks, self._bus, self._handler = runtime.tasks, runtime.bus, runtime.handler
        self._intake, self._forward = runtime.intake, forward
        self._roster = runtime.deployment.directory.roster

    async def submit(self, user: str, body: bytes, headers: Mapping[str, str]) -> str:
        """Start a mission from a request's body, and return its id."""
        generated = secrets.token_hex(6)
        advice = f"repeat it with the same id, which is {generated} if it had none"
        async with self.in_time(advice, seconds_for_uploads(body)), self.admission.of(user) as refusal:
            # Repeating a request whose answer was lost must stay safe.
            known = field_in(body, "id") if refusal and refusal.code == "busy" else None
            if refusal and not (known and await self.load(TaskId(user, known))):
                raise refusal
            id, start = await self._intake.prepare(user, None, body, headers, generated, refusal)
            await self.send(id, start.start.agent, start)
        return id.mission

    async def cancel(self, caller: str, id: TaskId) -> None:
        """Stop a task and its descendants. A task that has ended stays as it is."""
        async with self.in_time():
            stop = Stop(await self.require_owner(caller, id, "cancel"), f"canceled by {caller}")
            parent = await self.load(id.relative(id.parent)) if id.parent else None
            if parent and (delegation := parent.delegations.get(id.task)):
                stop = Stop(stop.actor, stop.message, start=child_start(parent, delegation))
                await self.send(id, delegation.agent, stop)
            elif not (task := await self._task(id)).end:
                await self.send(id, task.agent, stop)

    async def decide(
        self,
        caller: str,
        owner: str,
        mission: str,
        proposals: Sequence[str],
        approve: bool,
        feedback: str = "",
        arguments: Json | None = None,
    ) -> None:
        """Approve or reject proposals. If one of them would be refused, none is decided."""
        acts: list[tuple[Task, Command]] = []
        async with self.in_time():
            roster = await self._roster()
            for name in dict.fromkeys(proposal.strip().lower() for proposal in proposals):
                task = await self.task_with(caller, TaskId(owner, mission), "proposal", name)
                if proposal := task.proposals.get(name):
                    if approve or caller != owner:
                        _require_approver(roster, caller, task.id, name, proposal.approvers)
                    if arguments is not None:
                        await self._check_edit(task, proposal.tool, arguments)
                acts.append((task, Decide(roster.actor(caller), name, approve, Decision(feedback.strip(), arguments))))
            await self._act(acts)

    async def answer(self, caller: str, owner: str, mission: str, question: str, text: str) -> None:
        """Answer an open question of the mission."""
        name = question.strip().lower()
        if not (text := text.replace("\r\n", "\n").strip()):
            raise RemitError("bad_request", "the answer is empty")
        async with self.in_time():
            roster = await self._roster()
            task = await self.task_with(caller, TaskId(owner, mission), "question", name)
            if found := task.questions.get(name):
                _require_approver(roster, caller, task.id, name, found.approvers)
            await self._act([(task, Answer(roster.actor(caller), name, text))])

    async def top_up(self, caller: str, id: TaskId, by: TopUp, key: str) -> None:
        """Raise the budget of the tasks that wait for a top-up.

        They share the tokens and the money. Steps count for each task, so each gets all of them.
        """

        async def plan(root: Task) -> list[tuple[Task, Fund]]:
            waiting = [found async for found in self._out_of_budget(root)]
            if not waiting:
                raise RemitError("conflict", f"mission {id.mission} does not wait for a top-up")
            share = TopUp(by.tokens // len(waiting), by.cost // len(waiting), by.steps)
            return [(task, Fund(actor, question, share)) for task, question in waiting]

        async with self.in_time(f"repeat it with the key {quoted(key)}"):
            actor = await self._funder(caller, id)
            await self._act_once(id, Receipts(self.deployment.metadata, caller, id, key, ("top_up", by)), plan)

    async def retry(self, caller: str, id: TaskId, by: TopUp, key: str) -> None:
        """Resume a failed mission, with a top-up if `by` holds one."""

        async def plan(root: Task) -> list[tuple[Task, Retry]]:
            if is_own and by != TopUp() and not (await self._roster()).may_fund(caller, id.user):
                await check_own_room(self.deployment, root, by)
            return [(root, Retry(actor, root.retries + 1, by))]

        async with self.in_time(f"repeat it with the key {quoted(key)}"):
            is_own = caller == id.user or by == TopUp()
            actor = await (self.require_owner(caller, id, "retry") if is_own else self._funder(caller, id))
            await self._act_once(id, Receipts(self.deployment.metadata, caller, id, key, ("retry", by)), plan)

    async def step(self, id: TaskId, step: int) -> Json:
        """Return the prompt of a past step, and its outcome."""
        await self._task(id)
        return await rebuild_step(self.deployment, id, step)

    async def artifact(self, owner: str, mission: str, name: str) -> tuple[FileRef, bytes]:
        """Return a file of the mission, with its whole content."""
        file = await self.file(owner, mission, name)
        return file.ref, b"".join([part async for part in file.read()])

    async def file(self, owner: str, mission: str, name: str) -> StoredFile:
        return await find_file(self.deployment, await self._task(TaskId(owner, mission)), name)

    async def require_owner(self, caller: str, id: TaskId, verb: str) -> Actor:
        """Return the caller as an actor, or raise unless the mission is theirs. `verb` goes into the refusal."""
        roster = await self._roster()
        roster.require(caller)
        if caller != id.user:
            await self._refuse(caller, id, f"only {id.user} may {verb} their mission")
        _check_names(id)
        return roster.actor(caller)

    async def _funder(self, caller: str, id: TaskId) -> Actor:
        roster = await self._roster()
        if not roster.may_fund(caller, id.user):
            await self._refuse(caller, id, f"{caller} lacks the right 'funds' for the missions of {id.user}")
        return roster.actor(caller)

    async def _refuse(self, caller: str, id: TaskId, reason: str) -> NoReturn:
        """Raise `forbidden`, or `not_found` if the caller may not read the mission, to hide that it exists."""
        if not (await self._roster()).may_read(caller, id.user):
            raise _missing(id.relative(ROOT))
        await self._task(id.relative(ROOT))
        raise RemitError("forbidden", reason)

    async def _out_of_budget(self, task: Task) -> AsyncIterator[tuple[Task, str]]:
        if task.end:
            return
        for question in sorted(task.holds):
            if task.questions[question].kind == "budget":
                yield task, question
        for name in task.delegations:
            if child := await self.load(task.id.relative(name)):
                async for found in self._out_of_budget(child):
                    yield found

    async def _act_once(
        self, id: TaskId, receipts: Receipts, plan: Callable[[Task], Awaitable[Sequence[tuple[Task, Fund | Retry]]]]
    ) -> None:
        """Send the commands that `plan` gives, or those first sent under this key. A refusal leaves the key unused."""
        root = await self._task(id)
        try:
            commands = {
                task.id.task: command for task, command in await plan(root) if await self._has_effect(task, command)
            }
        except RemitError:
            # Looked for only now, since the first sending may be the reason, even if it came a moment ago.
            if (receipt := await receipts.find()) is None:
                raise
        else:
            receipt = await receipts.bind(commands)
        await self._act([(await self._task(id.relative(task)), command) for task, command in receipt.commands.items()])

    async def _act(self, acts: list[tuple[Task, Command]]) -> None:
        """Send those of the commands that have an effect. If one would be refused, none is stored."""
        acts = [(task, command) for task, command in acts if await self._has_effect(task, command)]
        outcomes = await asyncio.gather(
            *(self.send(t.id, t.agent, command) for t, command in acts), return_exceptions=True
        )
        if failure := next(filter(None, outcomes), None):
            raise failure

    async def _has_effect(self, task: Task, command: Command) -> bool:
        """Try the command without committing. Returns whether it adds events, and raises if it would be refused."""
        trial = Change(task.id, task, time.time_ns() // 1000)
        command.decide(trial)
        above = task.id
        while trial.events and above.parent:
            # A cancel takes a moment to reach this task, and nothing may slip in meanwhile.
            above = above.relative(above.parent)
            if end := (await self._task(above)).end:
                raise RemitError("conflict", f"too late: task {above.task} has ended as {end.state}")
        return bool(trial.events)

    async def send(self, to: TaskId, agent: str, command: Command) -> None:
        """Store a command and apply it, or forward it if the mission is with a grant's worker. It checks no rights."""
        outgoing = OutgoingCommand(f"request {secrets.token_hex(8)}", to, agent, command)
        if not isinstance(command, Start):
            root = await self._tasks.require_runner(to.relative(ROOT), unless_granted=True)
            if root and root.grant:
                await self._forward(outgoing, root.grant)
                return
        # Once it is stored, any process will apply it. Applying it here too gives the person the outcome.
        await self._bus.send(outgoing)
        await self._handler.apply(to, command, outgoing.id)

    async def _check_edit(self, task: Task, tool: str, arguments: Json) -> None:
        if (schema := await self.parameters_of(task, tool)) and (problem := violation(schema, arguments)):
            raise RemitError("bad_request", f"the edited arguments do not fit {tool}: {problem}")

    async def parameters_of(self, task: Task, tool: str) -> Json | None:
        """Return the schema of a tool's arguments, in the version of the agent that the task runs."""
        definition = await self.deployment.directory.definition(task.version)
        specs = (definition.delegate, definition.handoff, *(offered.spec for offered in definition.tools))
        return next((spec.parameters for spec in specs if spec and spec.name == tool), None)

    async def task_with(self, caller: str, root: TaskId, kind: str, item: str) -> Task:
        """Return the task that has this proposal or question, if the caller may read the mission or decide the item."""
        roster, id = await self._roster(), root.relative(task_of(item))
        roster.require(caller)
        may_read = roster.may_read(caller, id.user)
        try:
            task = await self.load(id) if is_user(id.user) and is_id(id.mission) and is_task(id.task) else None
        except RemitError:
            if may_read:
                raise
            task = None
        found = task and (task.proposals if kind == "proposal" else task.questions).get(item)
        if task and (may_read or (found and roster.may_approve(caller, id.user, found.approvers))):
            return task
        if not may_read:
            raise _missing(root)
        await self._task(root)
        raise RemitError("not_found", f"there is no {kind} {quoted(item)}")

    async def _task(self, id: TaskId) -> Task:
        _check_names(id)
        if task := await self.load(id):
            return task
        if id.task != ROOT:
            await self._task(id.relative(ROOT))
        elif await self.deployment.keys.is_zero_knowledge(id.user):
            raise use_a_device(id.user)
        raise _missing(id)

    async def load(self, id: TaskId) -> Task | None:
        """Load a task. If its journal is damaged, report that and raise."""
        try:
            return await self._tasks.load(id)
        except DamagedError as error:
            await self._handler.report_damage(id, error)
            raise

    @asynccontextmanager
    async def in_time(self, advice: str = "it is safe to repeat", more_seconds: float = 0) -> AsyncIterator[None]:
        """Limit the block's time. A timeout becomes an `unavailable` error that ends with `advice`."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS + more_seconds):
                yield
        except TimeoutError:
            cause = self.deployment.streams.trouble or "it does not answer"
            message = f"the broker cannot store this now ({cause}); it may yet take effect; {advice}"
            raise RemitError("unavailable", message) from None


def _require_approver(roster: Roster, caller: str, id: TaskId, item: str, approvers: Approvers) -> None:
    if not roster.may_approve(caller, id.user, approvers):
        who = " or ".join([*([id.user] if approvers.owner else []), *approvers.who])
        never = "" if approvers.owner else ", and never the mission's owner"
        raise RemitError("forbidden", f"{caller} may not decide {item}: that takes {who}{never}")


def _check_names(id: TaskId) -> None:
    if not (is_user(id.user) and is_id(id.mission) and is_task(id.task)):
        raise _missing(id)


def _missing(id: TaskId) -> RemitError:
    if id.task == ROOT:
        return RemitError("not_found", f"there is no mission {quoted(id.mission)}")
    return RemitError("not_found", f"mission {quoted(id.mission)} has no task {quoted(id.task)}")

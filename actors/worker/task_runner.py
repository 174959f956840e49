"""A worker's hold on one task, from its claim to its release or end.

A model call or a tool starts only for an intent in a commit that this holder itself has just made.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import structlog

from ...base.errors import RemitError
from ...base.json import Json
from ...broker.jetstream.mailbox import Delivery
from ...events import types as e
from ...events.change import Change
from ...events.crypto.sealing import Key
from ...events.definition import Card
from ...events.task import Call, Lease, Task
from ...tools.guardrail import Screening
from ..decisions.agent import Agent
from ..decisions.agent_loop import advance, conclude
from ..decisions.context import CheckKey, DecisionContext, NeedsEarlierError, NeedsScreeningError, key_of
from ..decisions.lease import abandon, claim, may_claim, note_version, release_if_idle
from ..decisions.outcomes import doubt_call
from ..history import HistoryLoader
from ..messaging.commands import ToolReported
from ..messaging.outbox import OutgoingCommand, WorkMessage
from ..runtime import Runtime
from .earlier_addresses import given_earlier
from .file_screening import screen_with_files
from .model_call import ModelCall
from .tool_call import ToolRun
from .tool_question import ToolQuestion

log = structlog.get_logger()

Finding = Callable[[Change, DecisionContext], None]

_TRUSTED_SECONDS = 0.1
"""How long after a commit began its success still shows that the lease is held. No lease is nearly that short."""


class UnmatchedError(Exception):
    """The journal does not show the task, or the round, that a work message is for."""


class TaskRunner:
    def __init__(
        self, runtime: Runtime, latest: Callable[[], Agent], wake: WorkMessage, delivery: Delivery, key: Key
    ) -> None:
        self.lease = Lease(runtime.deployment.writer.id, delivery.sequence, delivery.count)
        self._runtime, self._latest, self._agent, self._wake, self._key = runtime, latest, latest(), wake, key
        self._cause = wake.id
        self._recollection = HistoryLoader(runtime.deployment)
        self._interviews: set[ToolQuestion] = set()
        self._findings: list[Finding] = []
        self._unrecorded: list[ToolReported] = []
        """Results of writes. If this holder cannot record them, they go to the task's mailbox."""
        self._stirred = asyncio.Event()
        self._checking, self._confirmed_at = asyncio.Lock(), 0.0
        self._repeatable: set[asyncio.Task[None]] = set()
        self._stopping = self._giving_up = self._done = False

    def holds(self, task: Task | None) -> bool:
        return task is not None and task.end is None and task.lease == self.lease

    def look(self) -> None:
        """Someone else may have appended."""
        self._stirred.set()

    def stop(self, *, at_once: bool = False) -> None:
        """Starts nothing more, and hands the task back when its calls are done, or else at once."""
        self._stopping, self._giving_up = True, at_once
        if at_once:
            self._stirred.set()

    async def work(self, cards: list[Card]) -> bool:
        """Whether the work message is done with. If not, it is someone else's lease and must not be acknowledged."""
        with self._runtime.tasks.kept(self._wake.to):
            try:
                change = await self._transact(
                    partial(self._claim, cards, await self._recall()), again=self.lease.delivery > 1
                )
                if not change.events:
                    return await self._decline(change.after)
                structlog.contextvars.bind_contextvars(trace_id=change.task.trace_id)
                while self.holds(change.after):
                    await self._stirred.wait()
                    change = await self._record_findings()
            finally:
                await self._let_go()
        if not change.events and change.task.lease != self.lease:
            log.warning("another worker has taken this task over")
            return False
        log.info("task ended" if change.task.end else "task released", state=change.task.state)
        return True

    async def _decline(self, task: Task | None) -> bool:
        if task is None or task.round < self._wake.round:
            raise UnmatchedError
        if not task.end and task.lease and task.lease.sequence == self.lease.sequence:
            return False
        await self._runtime.post.send_owed(task, None)
        return True

    async def _recall(self) -> e.HistoryRecalled | e.TaskQueued | None:
        task = await self._runtime.tasks.load(self._wake.to) if self._wake.recalls else None
        return await self._recollection.find(task, self._agent) if task and task.must_recall else None

    def _claim(
        self,
        cards: list[Card],
        past: e.HistoryRecalled | e.TaskQueued | None,
        change: Change,
        situation: DecisionContext,
    ) -> None:
        if not may_claim(change.after, self._wake.round, self.lease):
            return
        if past and change.task.must_recall:
            change.add(past)
        if change.task.queued:
            change.add(e.TaskReleased())
        else:
            claim(change, situation, self.lease, cards)
            self._go_on(change, situation)

    async def _record_findings(self) -> Change:
        self._stirred.clear()
        findings, self._findings = self._findings, []
        reported = len(self._unrecorded)

        def decide(change: Change, situation: DecisionContext) -> None:
            if self.holds(change.after):
                note_version(change, change.task.version, situation.agent)
                for finding in findings:
                    finding(change, situation)
                self._go_on(change, situation)

        change = await self._transact(decide)
        if self.holds(change.before):
            del self._unrecorded[:reported]
        for interview in self._interviews:
            interview.see(change.after)
        return change

    def _go_on(self, change: Change, situation: DecisionContext) -> None:
        conclude(change, self._agent)
        if self._giving_up and not change.task.end:
            abandon(change)
            change.add(e.TaskReleased())
            return
        if not self._stopping:
            advance(change, situation)
        release_if_idle(change)

    async def _transact(self, decide: Finding, *, again: bool = False) -> Change:
        self._agent = self._latest()
        runtime, wake, agent = self._runtime, self._wake, self._agent
        screenings: dict[CheckKey, Screening] = {}
        earlier: set[str] | None = None
        while True:
            user = (await runtime.deployment.directory.roster()).get(wake.to.user)
            situation, began = DecisionContext(agent, user, screenings, earlier), time.time()
            try:
                change = await runtime.tasks.transact(
                    wake.to, partial(_within, situation, decide), agent.actor, self._cause, again=again, as_holder=True
                )
                break
            except NeedsEarlierError as needed:
                earlier = await given_earlier(runtime.deployment, needed.task)
            except NeedsScreeningError as needed:
                task = await runtime.tasks.load(wake.to) if agent.card.remote else None
                screen = partial(screen_with_files, runtime.deployment, agent, task)
                found = await asyncio.gather(*map(screen, needed.checks))
                screenings |= zip(map(key_of, needed.checks), found, strict=True)
        if self.holds(task := change.after) and task:
            for event in change.events:
                if isinstance(event, e.ModelRequested) and event is task.request:
                    self._start(self._ask_model(task, event, situation, began))
                elif isinstance(event, e.CallStarted) and (call := task.call(event.call)):
                    self._start(self._call_tool(task, call, situation, began), is_write=event.effect == "write")
        return change

    def _start(self, activity: Coroutine[Any, Any, None], *, is_write: bool = False) -> None:
        running = asyncio.create_task(activity)
        group = self._runtime.writes if is_write else self._repeatable
        group.add(running)
        running.add_done_callback(partial(self._ended, group))

    def _ended(self, group: set[asyncio.Task[None]], running: asyncio.Task[None]) -> None:
        group.discard(running)
        if not running.cancelled() and (error := running.exception()):
            # Nothing else would ever report on this call. Failing gives the task to the next delivery.
            self._found(partial(_fail, error))

    def _found(self, finding: Finding) -> None:
        self._findings.append(finding)
        self._stirred.set()

    def _reported(self, report: ToolReported) -> None:
        self._found(lambda change, _: report.decide(change))

    async def _still_holds(self, since: float) -> bool:
        """A process can be frozen for any time, so a success that is not fresh is checked against the journal."""

        def is_fresh() -> bool:
            return 0 <= time.time() - max(since, self._confirmed_at) < _TRUSTED_SECONDS

        while not (self._done or is_fresh()):
            async with self._checking:  # The many calls of one step share a look.
                if is_fresh():
                    break
                began = time.time()
                if not self.holds(await self._runtime.tasks.load(self._wake.to)):
                    self.look()
                    return False
                self._confirmed_at = began
                if time.time() - began < self._runtime.lease_seconds / 2:
                    break
        return not self._done

    async def _ask_model(self, task: Task, request: e.ModelRequested, situation: DecisionContext, since: float) -> None:
        earlier = await self._recollection.messages(task.id, task.recalled) if task.recalled else []
        if await self._still_holds(since):
            asking = ModelCall(self._runtime.live, self._runtime.deployment.ledger, situation.agent, task, request)
            await asking.run(situation.user, earlier, partial(self._still_holds, since))
            self._found(asking.record)

    async def _call_tool(self, task: Task, call: Call, situation: DecisionContext, since: float) -> None:
        run = ToolRun(self._runtime.deployment, self._key, situation.agent, task, call, self._ask_user)
        if call.timing.pause:
            await asyncio.sleep(call.timing.pause)
        try:
            await run.prepare(situation)
        except RemitError as error:
            self._reported(run.report("error", f"{call.tool} did not run, for want of a file: {error.message}"))
            return
        if not await self._still_holds(since):
            return
        if call.effect != "write":
            self._reported(await run.read())
        elif (report := await run.write(partial(self._found, partial(_doubt, call, True)))) is None:
            self._found(partial(_doubt, call, False))
        elif self._done:
            await self._post(report)
        else:
            self._unrecorded.append(report)
            self._reported(report)

    async def _ask_user(self, call: Call, text: str, form: Json | None) -> str:
        self._interviews.add(interview := ToolQuestion(call, text, form))
        try:
            interview.see(None) if self._done else self._found(interview.put)
            return await interview.answer(self.look, self._runtime.lease_seconds)
        finally:
            self._interviews.discard(interview)

    async def _let_go(self) -> None:
        self._done = True
        for interview in self._interviews:
            interview.see(None)
        for running in self._repeatable:
            running.cancel()
        for report in self._unrecorded:
            await self._post(report)

    async def _post(self, report: ToolReported) -> None:
        to = self._wake.to
        await self._runtime.post.send(
            OutgoingCommand(f"result {to} {report.call} {report.attempt}", to, self._agent.name, report)
        )


def _within(situation: DecisionContext, decide: Finding, change: Change) -> None:
    decide(change, situation)


def _doubt(started: Call, timed_out: bool, change: Change, _: DecisionContext) -> None:
    call = change.task.call(started.id)
    if call and call.status == "running" and call.attempt == started.attempt:
        doubt_call(change, call, timed_out=timed_out)


def _fail(error: BaseException, *_: object) -> None:
    raise error

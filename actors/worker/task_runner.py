"""Runs one task on a worker, from its claim to its release or end.

A model call or a tool starts only for an intent in a commit that this runner itself has just made.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext, suppress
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
from ...events.values import Message
from ...tools.base import CrashedError
from ...tools.guardrail import Screening
from ..decisions.agent_loop import advance, conclude
from ..decisions.context import (
    Agent,
    CheckKey,
    DecisionContext,
    NeedsAnswerError,
    NeedsEarlierError,
    NeedsScreeningError,
    key_of,
)
from ..decisions.lease import abandon, claim, may_claim, note_version, park, release_if_idle
from ..decisions.outcomes import doubt_call
from ..history import HistoryLoader
from ..messaging.commands import ToolReported
from ..messaging.outbox import OutgoingCommand, WorkMessage
from ..runtime import Runtime
from .earlier_addresses import given_earlier
from .file_screening import screen_with_files
from .holding import HeldTask, KeepsRuns
from .hooks import BeforeCall
from .model_call import ModelCall
from .tool_call import LeaseLostError, ToolRun
from .tool_question import ToolQuestion

log = structlog.get_logger()

Finding = Callable[[Change, DecisionContext], None]

_TRUSTED_SECONDS = 0.1
"""How long after a commit began its success still shows that the lease is held. No lease is nearly that short."""


class UnmatchedError(Exception):
    """The journal does not show the task, or the round, that a work message is for."""


class TaskRunner:
    """Holds one task's lease, and repeats: commit the next decision, start the calls in it, collect their results."""

    def __init__(
        self,
        runtime: Runtime,
        latest: Callable[[], Agent],
        work_message: WorkMessage,
        delivery: Delivery,
        key: Key,
        before_call: BeforeCall,
    ) -> None:
        self.lease = Lease(runtime.deployment.writer.id, delivery.sequence, delivery.count)
        self._runtime, self._work_message, self._key = runtime, work_message, key
        self._latest, self._agent, self._before_call = latest, latest(), before_call
        self._cause = work_message.id
        self._history = HistoryLoader(runtime.deployment)
        self._tool_questions: set[ToolQuestion] = set()
        self._findings: list[Finding] = []
        self._unrecorded: list[ToolReported] = []
        """Results of writes. If this runner cannot record them, they go to the task's mailbox."""
        self._loop, self._has_news = asyncio.get_running_loop(), asyncio.Event()
        self._checking, self._confirmed_at = asyncio.Lock(), 0.0
        self._repeatable: set[asyncio.Task[None]] = set()
        self._stopping = self._giving_up = self._done = False
        self._crasher = ""
        """The tool or guardrail that ends each tool process that runs it for this task."""

    def holds(self, task: Task | None) -> bool:
        """Whether the task is open and under this runner's lease."""
        return task is not None and task.end is None and task.lease == self.lease

    def look(self) -> None:
        """Have the runner read the journal again, since someone else may have appended."""
        self._has_news.set()

    def stop(self, *, at_once: bool = False) -> None:
        """Start nothing more, and hand the task back when its calls are done or, with `at_once`, now."""
        self._stopping, self._giving_up = True, at_once
        if at_once:
            self._has_news.set()

    async def work(self, cards: list[Card]) -> bool:
        """Run the task until it ends or waits. Returns whether to acknowledge its message.

        If not, the message is another runner's lease.
        """
        with self._runtime.tasks.kept(self._work_message.to), self._holding():
            try:
                change = await self._transact(
                    partial(self._claim, cards, await self._recall()), again=self.lease.delivery > 1
                )
                if not change.events:
                    return await self._decline(change.after)
                structlog.contextvars.bind_contextvars(trace_id=change.task.trace_id)
                while self.holds(change.after):
                    await self._has_news.wait()
                    change = await self._record_findings()
            finally:
                await self._wind_down()
        if not change.events and change.task.lease != self.lease:
            log.warning("another worker has taken this task over")
            return False
        log.info("task ended" if change.task.end else "task released", state=change.task.state)
        return True

    def _holding(self) -> AbstractContextManager[None]:
        if not isinstance(planner := self._agent.planner, KeepsRuns):
            return nullcontext()
        id, deployment = self._work_message.to, self._runtime.deployment
        return planner.holding(HeldTask(id, self.lease, deployment, self._key, self._earlier))

    async def _earlier(self, task: Task) -> list[Message]:
        return await self._history.messages(task.id, task.recalled) if task.recalled else []

    async def _decline(self, task: Task | None) -> bool:
        """Deal with a task that could not be claimed. Returns whether to acknowledge its message."""
        if task is None or task.round < self._work_message.round:
            raise UnmatchedError
        if not task.end and task.lease and task.lease.sequence == self.lease.sequence:
            return False
        await self._runtime.bus.send_outbox(task, None)
        return True

    async def _recall(self) -> e.HistoryRecalled | e.TaskQueued | None:
        task = await self._runtime.tasks.load(self._work_message.to) if self._work_message.recalls else None
        return await self._history.find(task, self._agent) if task and task.must_recall else None

    def _claim(
        self,
        cards: list[Card],
        past: e.HistoryRecalled | e.TaskQueued | None,
        change: Change,
        context: DecisionContext,
    ) -> None:
        if not may_claim(change.after, self._work_message.round, self.lease):
            return
        if past and change.task.must_recall:
            change.add(past)
        if change.task.queued:
            change.add(e.TaskReleased())
        else:
            claim(change, context, self.lease, cards)
            self._go_on(change, context)

    async def _record_findings(self) -> Change:
        """Commit what the calls have reported since the last commit, with all that follows from it."""
        self._has_news.clear()
        findings, self._findings = self._findings, []
        reported = len(self._unrecorded)

        def decide(change: Change, context: DecisionContext) -> None:
            if self.holds(change.after):
                note_version(change, change.task.version, context.agent)
                for finding in findings:
                    finding(change, context)
                self._go_on(change, context)

        change = await self._transact(decide)
        if self.holds(change.before):
            del self._unrecorded[:reported]
        for tool_question in self._tool_questions:
            tool_question.see(change.after)
        return change

    def _go_on(self, change: Change, context: DecisionContext) -> None:
        conclude(change, context)
        if (self._giving_up or self._crasher) and not change.task.end:
            abandon(change)
            if self._crasher and not change.task.is_parked:
                park(change, "crashes", f"Its tool process crashed or ran out of memory twice, in {self._crasher}.")
            change.add(e.TaskReleased())
            return
        if not self._stopping:
            advance(change, context)
        release_if_idle(change)

    async def _transact(self, decide: Finding, *, again: bool = False) -> Change:
        """Commit a decision and start its calls. If it needs verdicts or addresses, fetch them and decide again."""
        self._agent = self._latest()
        runtime, work_message, agent = self._runtime, self._work_message, self._agent
        screenings: dict[CheckKey, Screening] = {}
        earlier: set[str] | None = None
        answers: dict[bytes, str] = {}
        while True:
            user = (await runtime.deployment.directory.roster()).get(work_message.to.user)
            context, began = DecisionContext(agent, user, screenings, earlier, answers=answers), time.time()
            try:
                change = await runtime.tasks.transact(
                    work_message.to,
                    partial(_within, context, decide),
                    agent.actor,
                    self._cause,
                    again=again,
                    as_runner=True,
                )
                break
            except NeedsEarlierError as needed:
                earlier = await given_earlier(runtime.deployment, needed.task)
            except NeedsAnswerError as needed:
                try:
                    answers[needed.question] = await needed.fetch()
                except CrashedError as error:
                    self._crasher = str(error)  # The decision now parks the task, and asks nothing.
            except NeedsScreeningError as needed:
                task = await runtime.tasks.load(work_message.to) if agent.card.remote else None
                screen = partial(screen_with_files, runtime.deployment, agent, task)
                found = await asyncio.gather(*map(screen, needed.checks))
                screenings |= zip(map(key_of, needed.checks), found, strict=True)
                if crashed := next(filter(None, (each.crashed for each in found)), ""):
                    self._crasher = f"the guardrail {crashed}"
        if self.holds(task := change.after) and task:
            for event in change.events:
                if isinstance(event, e.ModelRequested) and event is task.request:
                    self._start(self._ask_model(task, event, context, began))
                elif isinstance(event, e.CallStarted) and (call := task.call(event.call)):
                    self._start(self._call_tool(task, call, context, began), is_write=event.effect == "write")
        return change

    def _start(self, activity: Coroutine[Any, Any, None], *, is_write: bool = False) -> None:
        running = self._loop.create_task(activity)
        group = self._runtime.writes if is_write else self._repeatable
        group.add(running)
        running.add_done_callback(partial(self._ended, group))

    def _ended(self, group: set[asyncio.Task[None]], running: asyncio.Task[None]) -> None:
        group.discard(running)
        if not running.cancelled() and isinstance(error := running.exception(), CrashedError):
            self._crasher = str(error)
            self.look()
        elif not running.cancelled() and (error := running.exception()):
            # Nothing else would ever report on this call. Failing gives the task to the next delivery.
            self._found(partial(_fail, error))

    def _found(self, finding: Finding) -> None:
        self._findings.append(finding)
        self._has_news.set()

    def _reported(self, report: ToolReported) -> None:
        self._found(lambda change, _: report.decide(change))

    async def _still_holds(self, since: float) -> bool:
        """Whether the lease is still held.

        A process can be frozen for any time, so a success that is not fresh is checked against the journal.
        """
        while not (self._done or self._is_fresh(since)):
            async with self._checking:  # The many calls of one step share a look.
                if self._is_fresh(since):
                    break
                began = time.time()
                if not self.holds(await self._runtime.tasks.load(self._work_message.to)):
                    self.look()
                    return False
                self._confirmed_at = began
                if time.time() - began < self._runtime.lease_seconds / 2:
                    break
        return not self._done

    def _is_fresh(self, since: float) -> bool:
        return 0 <= time.time() - max(since, self._confirmed_at) < _TRUSTED_SECONDS

    async def _ask_model(self, task: Task, request: e.ModelRequested, context: DecisionContext, since: float) -> None:
        earlier = await self._earlier(task)
        model_call = ModelCall(self._runtime.live, self._runtime.deployment, context.agent, task, request)
        await model_call.run(context.user, earlier, self._history.prompts, partial(self._still_holds, since))
        self._found(model_call.record)

    async def _call_tool(self, task: Task, call: Call, context: DecisionContext, since: float) -> None:
        still_holds = partial(self._still_holds, since)
        run = ToolRun(self._runtime.deployment, self._key, context.agent, task, call, self._ask_user, still_holds)
        if call.timing.pause:
            await asyncio.sleep(call.timing.pause)
        try:
            await run.prepare(context, self._before_call)
        except RemitError as error:
            self._reported(run.report("error", f"{call.tool} did not run, for want of a file: {error.message}"))
        else:
            if await self._still_holds(since):
                with suppress(LeaseLostError):
                    await self._run_call(run, call)
        finally:
            run.close()

    async def _run_call(self, run: ToolRun, call: Call) -> None:
        if call.effect != "write":
            self._reported(await run.read())
        elif (report := await run.write(partial(self._found, partial(_doubt, call, True)))) is None:
            self._found(partial(_doubt, call, False))
        elif self._done:
            await self._send_report(report)
        else:
            self._unrecorded.append(report)
            self._reported(report)

    async def _ask_user(self, call: Call, text: str, form: Json | None) -> str:
        self._tool_questions.add(tool_question := ToolQuestion(call, text, form))
        try:
            tool_question.see(None) if self._done else self._found(tool_question.put)
            return await tool_question.answer(self.look, self._runtime.lease_seconds)
        finally:
            self._tool_questions.discard(tool_question)

    async def _wind_down(self) -> None:
        self._done = True
        for tool_question in self._tool_questions:
            tool_question.see(None)
        for running in self._repeatable:
            running.cancel()
        for report in self._unrecorded:
            await self._send_report(report)

    async def _send_report(self, report: ToolReported) -> None:
        to = self._work_message.to
        await self._runtime.bus.send(
            OutgoingCommand(f"result {to} {report.call} {report.attempt}", to, self._agent.name, report)
        )


def _within(context: DecisionContext, decide: Finding, change: Change) -> None:
    decide(change, context)


def _doubt(started: Call, timed_out: bool, change: Change, _: DecisionContext) -> None:
    call = change.task.call(started.id)
    if call and call.status == "running" and call.attempt == started.attempt:
        doubt_call(change, call, timed_out=timed_out)


def _fail(error: BaseException, *_: object) -> None:
    raise error

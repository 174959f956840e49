"""Runs cases as missions of a scratch deployment, standing in for their tools and their people."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...config.settings import Settings
from ...events import types as e
from ...events.content import Assignment, TaskResult
from ...events.ids import SYSTEM, TaskId
from ...events.task import Call, Question, Task
from ...events.trace import begin_trace
from ...events.values import INSTRUCTIONS, Limits
from ...tools.base import Tool
from ..decisions.inputs import check_inputs
from ..messaging.commands import Answer, Command, Decide, Start, Stop
from ..messaging.outbox import child_start
from ..time_travel.record import MissionHistory, read_record
from ..worker.hooks import GivenResult
from ..worker.reading.reader import FileReader
from .answers import RecordedAnswers, Unrecorded
from .budget import Budget
from .cases import Case
from .copying import copy_files, copy_turns, with_blobs
from .history import Spent, ran_short, spent_in
from .scratch import scratch_deployment

_LOOK_SECONDS = 0.2
"""A change of the mission's state is announced. A second thing to wait for a person is not."""
_NOBODY = "Nobody is here to answer. Go on as well as you can."


class CaseRun(NamedTuple):
    """The mission that a case became, and what its record could not answer."""

    history: MissionHistory
    unrecorded: list[Unrecorded]


class CaseRunner:
    """Runs cases with one configuration. Use it inside `started`."""

    def __init__(self, settings: Settings, user: str, budget: Budget, *, loose: bool, seconds: float) -> None:
        self._settings, self._user, self._budget, self._loose, self._seconds = settings, user, budget, loose, seconds
        self._running: dict[str, tuple[Case, RecordedAnswers]] = {}

    @asynccontextmanager
    async def started(self, cases: Sequence[Case]) -> AsyncGenerator["CaseRunner"]:
        recordings = [case.recording for case in cases if case.recording]
        definitions = [definition for each in recordings for definition in each.export.definitions.values()]
        settings = self._settings.with_members(each.history.root.user for each in recordings)
        async with scratch_deployment(settings, definitions, self._before_call) as (runtime, registry):
            self._runtime, self._deployment, self._agents = runtime, runtime.deployment, registry.agents
            roster = await self._deployment.directory.roster()
            for case in cases:
                roster.require(self._owner(case))
            self._earlier = await copy_turns(self._deployment, (turn for each in recordings for turn in each.earlier))
            yield self

    async def run(self, case: Case) -> CaseRun | None:
        """Returns None if the evaluation's budget does not suffice."""
        limits = self._agents[case.agent].card.limits
        seconds = min(limits.seconds or self._seconds, self._seconds)
        return await self._budget.spend(replace(limits, seconds=seconds, waits=False), partial(self._attempt, case))

    def _owner(self, case: Case) -> str:
        return case.recording.history.root.user if case.recording else self._user

    async def _before_call(self, deployment: Deployment, task: Task, call: Call, tool: Tool) -> GivenResult | None:
        """Answer a call in its tool's place. Only what makes the prompt runs: instructions, and the task's files."""
        if call.tool == INSTRUCTIONS or isinstance(tool, FileReader):
            return None
        case, answers = self._running[task.id.mission]
        known = answers.result_for(task, call, tool)
        copies = await copy_files(deployment, case.recording, known.result, task.id) if case.recording else {}
        return GivenResult(known.outcome, with_blobs(known.result, copies), known.untrusted)

    async def _attempt(self, case: Case, limits: Limits) -> tuple[CaseRun, Spent, bool]:
        id, news = TaskId(self._owner(case), f"eval-{secrets.token_hex(8)}"), asyncio.Event()
        answers = RecordedAnswers(case, loose=self._loose)
        self._running[id.mission] = case, answers
        states = subjects.live(id.user, id.mission, "state")
        listening = await self._runtime.connection.listen(states, lambda *_: news.set())
        await self._apply(id, await self._start(case, id, limits))
        while await self._attend(id, answers) or (history := await self._ended(id)) is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), _LOOK_SECONDS)
            news.clear()
        await listening.unsubscribe()
        return CaseRun(history, answers.unrecorded), spent_in(history), ran_short(history)

    async def _ended(self, id: TaskId) -> MissionHistory | None:
        """The whole mission, once the tasks that its end canceled have ended too, and all spending is known."""
        history = await read_record(self._deployment, id)
        return history if all(history.latest(task).end for task in history.tasks) else None

    async def _start(self, case: Case, id: TaskId, limits: Limits) -> Start:
        key = await self._deployment.keys.create_for_mission(id.user, id.mission)
        start, inherited = e.TaskStarted(case.agent, limits, begin_trace("", "")[0]), ()
        if recording := case.recording:
            was, recalled = recording.start, recording.recalled
            copies = await copy_files(self._deployment, recording, was, id)
            content = with_blobs(replace(was.content, terms=None), copies)
            if case.agent != was.agent:
                ceiling = (replace(s, agents=s.agents and (*s.agents, case.agent)) for s in content.ceiling)
                content, recalled = replace(content, ceiling=tuple(ceiling)), recalled and _not_handed_on(recalled)
            if recalled:
                start, inherited = replace(start, conversation=was.conversation), (with_blobs(recalled, self._earlier),)
            start = replace(start, content=content, untrusted=was.untrusted)
        else:
            put = partial(self._deployment.blobs.put_file, id, key)
            files = tuple([await put(file.name, file.media_type, file.content) for file in case.files])
            start = replace(start, content=Assignment(case.objective, inputs=case.inputs, files=files))
        try:
            check_inputs(self._agents[case.agent].card, start.content.skill, start.content.inputs)
        except RemitError as error:
            return Start(SYSTEM, start, e.TaskEnded("rejected", error.code, TaskResult(error=error.message)))
        return Start(SYSTEM, start, inherited=inherited)

    async def _attend(self, id: TaskId, answers: RecordedAnswers) -> bool:
        """Settle all that waits in a task and below it. Returns whether the task is still open."""
        if (task := await self._runtime.tasks.load(id)) is None or task.end:
            return task is None
        for proposal in task.proposals.values():
            if proposal.state == "pending":
                await self._apply(id, Decide(SYSTEM, proposal.id, *answers.decision_for(proposal)))
        for question in task.questions.values():
            if question.open:
                await self._answer(task, question, answers.answer_for(task, question))
        for child, delegation in task.delegations.items():
            if delegation.agent in self._agents:
                await self._attend(id.relative(child), answers)
            elif not ((below := await self._runtime.tasks.load(id.relative(child))) and below.end):
                answers.note(task.agent, "delegate", {"agent": delegation.agent})
                why = f"{delegation.agent} is not in this configuration"
                stop = Stop(SYSTEM, why, "failed", "unknown_agent", child_start(task, delegation))
                await self._apply(id.relative(child), stop)
        return True

    async def _answer(self, task: Task, question: Question, text: str | None) -> None:
        try:
            await self._apply(task.id, Answer(SYSTEM, question.id, text or _NOBODY))
        except RemitError:  # It takes only certain answers.
            why = f"it needs a person, and the record has no answer that fits: {question.text}"
            await self._apply(task.id, Stop(SYSTEM, why, "failed", "needs_person"))

    async def _apply(self, id: TaskId, command: Command) -> None:
        try:
            await self._runtime.handler.apply(id, command, f"eval {secrets.token_hex(8)}")
        except RemitError as error:
            if error.code != "conflict":  # The task has ended meanwhile.
                raise


def _not_handed_on(recalled: e.HistoryRecalled) -> e.HistoryRecalled:
    return replace(recalled, handed_to=(), way=())

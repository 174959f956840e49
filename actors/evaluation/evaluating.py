"""One evaluation: each case is run, scored, and compared with what came before."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...base.text import quoted
from ...config.settings import Settings
from ...events.values import MILLIONTHS
from ..time_travel.record import MissionHistory
from . import checks
from .budget import Budget
from .cases import Case
from .history import trial_of
from .judge import JUDGE, judge_settings, judged
from .report import Scored, compared, not_compared, report_of
from .running import CaseRunner
from .trial import Trial


class EvaluationOptions(NamedTuple):
    """What an evaluation changes, how it scores, and what it may spend."""

    user: str
    agent: str | None
    """It takes the place of each case's own."""
    model: str | None
    instructions: str | None
    checks: Mapping[str, checks.Scorer]
    criteria: Sequence[str]
    judge_model: str
    tolerance: float
    loose: bool
    strict: bool
    tokens: int
    cost: float | None
    seconds: float
    parallel: int


class _OutOfBudgetError(Exception):
    pass


async def evaluate(
    settings: Settings, cases: Sequence[Case], options: EvaluationOptions, on_case: Callable[[], None]
) -> Json:
    """Run the cases and return the report. Raises RemitError, before any model is called, for a wrong name."""
    return await _Evaluation(settings, options).report(cases, on_case)


class _Evaluation:
    def __init__(self, settings: Settings, options: EvaluationOptions) -> None:
        self._options, self._settings = options, _for_evaluation(settings, options)
        cost = None if options.cost is None else max(round(options.cost * MILLIONTHS), 1)
        self._budget = Budget(options.tokens, cost, options.parallel)
        self._before: dict[str, MissionHistory | None] = {}
        """Of the cases that are first run without the change. None where the budget did not suffice."""

    async def report(self, cases: Sequence[Case], on_case: Callable[[], None]) -> Json:
        options, found = self._options, dict[str, Json]()
        changed = [dataclasses.replace(case, agent=options.agent or case.agent) for case in cases]
        settings = _changed(self._settings, {case.agent for case in changed}, options)
        is_changed = options.model is not None or options.instructions is not None
        if unrecorded := [
            case
            for case, new in zip(cases, changed, strict=True)
            if not case.recording and case.agent and (is_changed or case.agent != new.agent)
        ]:
            _require(self._settings.agents, {case.agent for case in unrecorded}, "agent", settings)
            async with self._runner(self._settings).started(unrecorded) as runner:
                await self._each(unrecorded, lambda case: self._run_unchanged(runner, case))
        async with self._runner(settings).started(changed) as runner:

            async def one(case: Case) -> None:
                try:
                    found[case.id] = await self._compare(runner, case)
                except _OutOfBudgetError:
                    found[case.id] = not_compared(case, "skipped", "the budget did not suffice")
                on_case()

            await self._each(changed, one)
        return report_of([found[case.id] for case in cases], self._budget.spent)

    def _runner(self, settings: Settings) -> CaseRunner:
        options = self._options
        return CaseRunner(settings, options.user, self._budget, loose=options.loose, seconds=options.seconds)

    async def _each(self, cases: Sequence[Case], work: Callable[[Case], Awaitable[None]]) -> None:
        left = iter(cases)

        async def in_turn() -> None:
            for case in left:
                await work(case)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._options.parallel):
                    group.create_task(in_turn())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_unchanged(self, runner: CaseRunner, case: Case) -> None:
        run = await runner.run(case)
        self._before[case.id] = run and run.history

    async def _compare(self, runner: CaseRunner, case: Case) -> Json:
        unchanged = self._before.get(case.id)
        if (unchanged is None and case.id in self._before) or (run := await runner.run(case)) is None:
            raise _OutOfBudgetError
        if problem := _why_no_verdict(run.history) or (unchanged and _why_no_verdict(unchanged)):
            return not_compared(case, "error", problem)
        earlier = case.recording.history if case.recording else unchanged
        before = earlier and trial_of(case, earlier)
        was = before and await self._scored(runner, before, is_paired=True)
        now = await self._scored(runner, trial_of(case, run.history, before), is_paired=bool(before))
        return compared(case, was, now, run.unrecorded, self._options.tolerance, strict=self._options.strict)

    async def _scored(self, runner: CaseRunner, trial: Trial, *, is_paired: bool) -> Scored:
        options, scores = self._options, {"completed": checks.completed(trial)}
        if not (options.checks or options.criteria):
            scores |= {"same_writes": checks.same_writes(trial)} if is_paired else {}
            scores |= {} if trial.expected is None else {"expected": checks.expected(trial)}
        for name, check in options.checks.items():
            scores[name] = await checks.score_with(check, trial)
        for criterion in options.criteria:
            if (score := await judged(runner, criterion, trial)) is None:
                raise _OutOfBudgetError
            scores[f"judge ({criterion})"] = score
        return Scored(trial, scores)


def _why_no_verdict(history: MissionHistory) -> str:
    """Name a failure of any task that says nothing of the change, such as a provider that gave no reply."""
    for end in filter(None, (history.latest(task).end for task in history.tasks)):
        is_providers = end.error.startswith("model_") and end.error not in ("model_refused", "model_empty_reply")
        if is_providers or end.error in ("no_price", "tools_unavailable"):
            return f"{end.error}: {end.content.error}"
    return ""


def _for_evaluation(settings: Settings, options: EvaluationOptions) -> Settings:
    """Leave out the daily quotas, since an evaluation has its own budget, and add the judge."""
    agents = {name: replace(agent, daily_tokens=None) for name, agent in settings.agents.items()}
    if options.criteria:
        _require(settings.models, [options.judge_model], "model", settings)
        agents[JUDGE] = judge_settings(options.judge_model)
    users = {
        name: replace(user, daily_tokens=None, customers=user.customers and replace(user.customers, daily_tokens=None))
        for name, user in settings.users.items()
    }
    models = {name: replace(model, outage_seconds=0) for name, model in settings.models.items()}
    return replace(settings, agents=agents, users=users, models=models, worker=replace(settings.worker, stop_seconds=0))


def _changed(settings: Settings, names: set[str], options: EvaluationOptions) -> Settings:
    _require(settings.agents, names, "agent", settings)
    _require(settings.models, filter(None, [options.model]), "model", settings)
    changes = {"model": options.model, "instructions": options.instructions}
    changes = {key: value for key, value in changes.items() if value is not None}
    if changes and (remote := [name for name in names if settings.agents[name].remote]):
        raise RemitError("config", f"{remote[0]} is a remote agent, whose model and instructions cannot be changed")
    changed = {name: replace(settings.agents[name], **changes) for name in names}
    return replace(settings, agents=settings.agents | changed)


def _require(known: Mapping[str, object], names: Iterable[str], kind: str, settings: Settings) -> None:
    for name in names:
        if name not in known:
            hint = suggestion(name, known.keys() - {JUDGE})
            raise RemitError("config", f"{settings.path} has no {kind} {quoted(name)}; {hint}")

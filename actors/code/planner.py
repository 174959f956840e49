"""Turns what an agent's code asks for into the task's steps, where the same checks apply as to any agent's."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from functools import partial

from msgspec import json
from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.json import parse_json
from ...base.json_schema import violation
from ...base.text import quoted
from ...config.agents import AgentSettings
from ...events import types as e
from ...events.change import Change
from ...events.content import Plan, TaskResult
from ...events.definition import Card
from ...events.ids import TaskId
from ...events.task import Call, Lease, Task
from ...events.values import ToolCall, ToolSpec
from ...events.written import WrittenPrompt
from ...tools.base import RESERVED_NAMES, Tool, ToolFailedError
from ...tools.code import exchange as x
from ...tools.code.adapters import AgentDescription
from ..decisions.agent_loop import MAX_CALLS, request_written
from ..decisions.answers import structured
from ..decisions.budget import run_out
from ..decisions.citations import review, texts_in
from ..decisions.context import Agent, DecisionContext, Planner
from ..decisions.outcomes import end_task, finish_call
from ..decisions.validators import validated_output
from ..worker.holding import HeldTask, KeepsRuns
from .live_run import AgentCode, LiveRun
from .own_tool import OwnTool
from .record import fact_at, position_of
from .screening import screened_answer, screened_prompt

_STEPS_IN_A_COMMIT = 50
"""Of steps that need no wait, such as denied calls. After so many the task is handed back, and so taken up again."""
_decode_progress = json.Decoder(x.Progress).decode


class CodePlanner(Planner, KeepsRuns):
    """Asks the code what it wants next, whenever all that it asked for has a result."""

    asks_model = True

    def __init__(self, code: AgentCode, table: AgentSettings, description: AgentDescription) -> None:
        self._code, self._table, self.description = code, table, description
        self._runs: dict[tuple[TaskId, Lease | None], LiveRun] = {}
        self.identity = {"code": (table.code or "").strip(), "deps": table.deps.strip(), "subagents": code.subagents}
        self.tools = [self._own_tool(spec) for spec in description.tools]

    def tools_beside(self, known: Mapping[str, Tool]) -> list[Tool]:
        """Return its own tools: those that it is known to have, and any other that its table names."""
        table, described = self._table, {tool.name for tool in self.tools}
        named = dict.fromkeys([*table.tools, *table.effects, *self._code.subagents])
        others = (name for name in named if name not in known and name not in described)
        return [*self.tools, *(self._own_tool(ToolSpec(name, "", {"type": "object"})) for name in others)]

    def _own_tool(self, spec: ToolSpec) -> OwnTool:
        effect = "read" if spec.name in self._code.subagents else self._table.effects.get(spec.name, "write")
        return OwnTool(spec, effect, self._run_of)

    def describe(self, card: Card) -> Card:
        return replace(card, output_schema=card.output_schema or self.description.output_schema)

    @contextmanager
    def holding(self, held: HeldTask) -> Generator[None]:
        self._runs[held.id, held.lease] = run = LiveRun(self._code, held)
        try:
            yield
        finally:
            run.close()
            del self._runs[held.id, held.lease]

    def _run_of(self, task: Task) -> LiveRun:
        if (run := self._runs.get((task.id, task.lease))) is None:
            raise ToolFailedError("it did not run, since its worker no longer holds the task")
        return run

    def _progress(self, task: Task, context: DecisionContext, question: bytes) -> x.Progress:
        return _decode_progress(context.answer_to(question, partial(self._run_of(task).advance, task, context)))

    def before_calls(self, change: Change, context: DecisionContext) -> None:
        """Have the code run up to the calls that need its functions, so that none starts if it has departed."""
        task, tools = change.task, context.agent.tools
        if not task.by_code or not any(
            call.status in ("new", "approved", "running") and isinstance(tools.get(call.tool), OwnTool)
            for call in task.calls
        ):
            return
        (run := self._run_of(task)).latest = task, context
        question = b"code up to step %d" % task.steps
        if (question in context.answers or not run.awaits_calls_of(task)) and (
            failure := self._progress(task, context, question).failure
        ):
            end_task(change, "failed", *failure)

    def go_on(self, change: Change, context: DecisionContext) -> None:
        task = change.task
        if task.steps and not task.by_code:
            end_task(change, "failed", "departed", "it was begun by another kind of agent. Restore that, and retry")
        elif task.prompted > task.steps:  # The request has yet to get its reply.
            request_written(change, context.agent)
        elif context.agent.missing_tools:
            end_task(change, "failed", "tools_unavailable", context.agent.missing_tools)
        elif task.steps - (change.before.steps if change.before else 0) < _STEPS_IN_A_COMMIT:
            progress = self._progress(task, context, b"code after " + json.encode(fact_at(task, position_of(task))))
            try:
                self._take(change, context, progress)
            except RemitError as error:
                end_task(change, "failed", error.code, error.message)

    def _take(self, change: Change, context: DecisionContext, progress: x.Progress) -> None:
        task = change.task
        # The calls that follow a reply are part of its step.
        step = task.steps if progress.calls and task.steps and not task.calls else task.steps + 1
        if progress.failure:
            raise RemitError(*progress.failure)
        if progress.answer:
            _finish(change, context, *progress.answer)
        elif step > max(task.limits.steps, task.steps):
            run_out(change, "step_limit", f"{task.agent} reached the limit of {task.limits.steps} steps")
        elif progress.prompt:
            _write(change, context, progress.prompt)
        else:
            _plan(change, context.agent, step, progress.calls)

    def choices_for(self, task: Task, call: Call) -> tuple[str, ...]:
        return tuple((task.notes or {}).get("choices", {}).get(call.id, ()))


def _write(change: Change, context: DecisionContext, prompt: WrittenPrompt) -> None:
    if (room := context.agent.definition.prompt_room) and prompt.tokens > room:
        needs = f"the prompt needs about {prompt.tokens} tokens, and {room} are available"
        raise RemitError("context_overflow", f"{needs}; Remit does not shorten what an agent's code wrote")
    prompt = screened_prompt(change, context, prompt)
    if change.task.end:
        return
    if last := change.task.prompt:
        system, tools = prompt.system, prompt.tools
        prompt = replace(prompt, system=None if system == last.system else system)
        prompt = replace(prompt, tools=None if tools == last.tools else tools)
    change.add(e.PromptWritten(change.task.steps + 1, prompt))


def _plan(change: Change, agent: Agent, step: int, wanted: list[x.WantedCall]) -> None:
    if len(wanted) > MAX_CALLS:
        raise RemitError("too_many_calls", f"the code made {len(wanted)} calls at once; the limit is {MAX_CALLS}")
    refusals = [_refusal(agent, call) for call in wanted]
    numbered = list(enumerate(wanted, 1))
    choices = {f"{step}.{number}": [*call.choices] for number, call in numbered if call.choices}
    plan = Plan(
        calls=tuple(ToolCall(call.id, call.name, call.arguments) for call in wanted),
        notes={"v": 1, "choices": choices} if choices else None,
        for_approval=tuple(number for number, call in numbered if call.needs_approval),
        inline=tuple(number for number, call in numbered if call.is_inline),
    )
    # A name that is not in the configuration is content, so it stays out of the clear part.
    names = tuple(call.name if call.name in agent.tools or call.name in RESERVED_NAMES else "" for call in wanted)
    change.add(e.CallsPlanned(step, names, plan, by_code=True))
    for call, refusal in zip(change.task.calls, refusals, strict=True):
        if refusal:
            finish_call(change, call, *refusal)


def _refusal(agent: Agent, call: x.WantedCall) -> tuple[e.Outcome, str] | None:
    """Say why a call cannot go to the usual checks, if so. Raises for a function that has a name of Remit's."""
    tool = agent.tools.get(call.name)
    if not call.is_own:
        others = [name for name in agent.card.tools if not isinstance(agent.tools[name], OwnTool)]
        unknown = f"there is no tool {quoted(call.name)}; {suggestion(call.name, others)}"
        return ("invalid", unknown) if isinstance(tool, OwnTool) else None
    if tool is None and call.name not in RESERVED_NAMES:
        return "denied", f"{agent.name} may not use {quoted(call.name)}: its table has no rule for it"
    if not isinstance(tool, OwnTool) and (tool is None or agent.rules[call.name].policy != "deny"):
        raise RemitError("ungoverned", f"the code's own tool {call.name} has the name of one of Remit's; rename it")
    return None


def _finish(change: Change, context: DecisionContext, text: str, is_json: bool) -> None:
    text = screened_answer(change, context, text)
    if (task := change.task).end or task.holds:
        return
    schema = context.agent.definition.schema_for(task.start.content.skill)
    try:
        data = parse_json(text, "the answer") if is_json else structured(text, schema) if schema is not None else None
    except RemitError as error:
        raise RemitError("invalid_output", error.message) from None
    if schema is not None:
        if problem := violation(schema, data):
            raise RemitError("invalid_output", f"the answer does not fit the output schema: {problem}")
        text = json.encode(data := validated_output(task, context, schema, data)).decode()
    is_cut = task.current_step is not None and task.current_step.finish == "length"
    result = TaskResult(text, data, tuple(task.artifacts.values()), is_cut)
    if task.sources:
        found = review(text if data is None else "\n".join(texts_in(data)), task.sources, task.start.content.objective)
        result = replace(result, text=found.text if data is None else text, citations=tuple(found.citations))
    change.add(e.TaskEnded("completed", content=result))

"""A workflow's steps. Each runs all nodes that are ready, in parallel, and then merges their updates in order."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct, json
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json
from ...base.json_schema import violation
from ...events import types as e
from ...events.change import Change
from ...events.content import Plan, TaskResult, Text, Timing, Update
from ...events.definition import Card
from ...events.task import Call, Task
from ...tools.base import CrashedError, ToolFailedError
from ...tools.workflow.function import NodeTool
from ...tools.workflow.graph import START, Node
from ...tools.workflow.layout import Layout, missing_at
from ...tools.workflow.state import is_text
from ...tools.workflow.steps import IntoUpdates, NextStep, StepAnswer, answer, listed, plans_with_functions
from ..decisions.budget import run_out
from ..decisions.citations import review
from ..decisions.context import DecisionContext, Planner
from ..decisions.outcomes import end_task, next_question
from ..decisions.planning import plan_calls
from .nodes import choices_of, chosen, text_of, update_of

Elsewhere = Callable[[str, bytes], Awaitable[str]]
"""Gives what `steps.answer` does, for a user and a question, from a tool process."""

_WORTH_RETRYING = ("error", "timeout")


class WorkflowNotes(Struct, omit_defaults=True):
    """A workflow's progress, stored with each step."""

    v: int
    nodes: dict[str, int] = {}
    """Those of this step, each with its number of calls. A *slot* is a place in that order."""
    passed: str = ""
    visits: dict[str, int] = {}
    arrived: dict[str, list[str]] = {}
    retries: int = 0
    """The task's, when this step was planned."""
    slots: list[int] = []
    """Where only failed calls are made again: their slots."""
    held: dict[int, Json] = {}
    """The updates of the other slots."""
    failures: dict[int, int] = {}


class WorkflowPlanner(Planner):
    """Plans the calls of the nodes that are ready, and follows the graph's edges from their results."""

    def __init__(self, layout: Layout, part: str = "", elsewhere: Elsewhere | None = None) -> None:
        self._elsewhere, self._has_functions = elsewhere, plans_with_functions(layout)
        self._layout, self._state = layout, layout.state
        self.tools = [NodeTool(node, layout.state) for node in layout.nodes.values() if node.kind == "function"]
        self.written = [each for node in layout.nodes.values() for each in (node.data, node.text)]
        self.identity = {"workflow": layout.drawing(), "state": layout.state.schema, "part": part}

    def describe(self, card: Card) -> Card:
        inputs, output = card.input_schema or self._state.input_schema, card.output_schema or self._state.schema
        return replace(card, input_schema=inputs, output_schema=output, workflow=self.identity["workflow"])

    def go_on(self, change: Change, context: DecisionContext) -> None:
        task = change.task
        try:
            if task.notes is None:
                values = self._state.initial(task.start.content.objective, self._inputs(task))
                self._next_step(change, context, WorkflowNotes(1), [START], Update(values))
                return
            notes, defaults = self._resumed(task)
            if (updates := self._gather(change, context, notes)) is not None:
                update = self._state.merged(updates)
                self._next_step(change, context, notes, notes.nodes, replace(update, set=defaults | update.set))
        except RemitError as error:
            end_task(change, "rejected" if error.code == "bad_inputs" else "failed", error.code, error.message)

    def choices_for(self, task: Task, call: Call) -> tuple[str, ...]:
        try:
            notes, _ = self._resumed(task)
        except RemitError:
            return ()  # The next step reports it.
        names = [name for name, count in notes.nodes.items() for _ in range(count)]
        slot = (notes.slots or range(len(names)))[task.calls.index(call)]
        return choices_of(self._layout.nodes[names[slot]], self._state)

    def _inputs(self, task: Task) -> Any:
        given, field = task.start.content, self._state.fields.get("context")
        if given.context and field and is_text(field.annotation) and isinstance(given.inputs, dict | None):
            return {"context": given.context} | (given.inputs or {})
        return given.inputs

    def _resumed(self, task: Task) -> tuple[WorkflowNotes, Json]:
        """The notes, and the fields that are new since they were written. Raises unless it is safe to go on."""
        if not task.notes or task.notes.get("v") != 1 or "passed" not in task.notes:
            raise _changed("it was begun by another kind of agent, or by a newer Remit")
        notes = msgspec.convert(task.notes, WorkflowNotes, str_keys=True)
        if gone := [name for name in notes.nodes if name not in self._layout.nodes]:
            raise _changed(f"it is at node '{gone[0]}', which is gone")
        if notes.passed != self._passed(notes):
            raise _changed(f"it is at {listed(notes.nodes)}, and the nodes or edges up to there are no longer the same")
        if gone := [name for name in task.values if name not in self._state.fields]:
            raise _changed(f"its state has the field '{gone[0]}', which is gone")
        try:
            completed = self._state.completed(task.values)
        except msgspec.ValidationError as error:
            raise _changed(f"its state no longer fits {self._state.kind.__name__}: {error}") from None
        return notes, {name: value for name, value in completed.items() if name not in task.values}

    def _passed(self, notes: WorkflowNotes) -> str:
        return self._layout.passed(tuple(name for there in notes.arrived.values() for name in there), (*notes.nodes,))

    def _ask(self, task: Task, context: DecisionContext, question: NextStep | IntoUpdates) -> StepAnswer:
        """Have the author's functions run. The decision stops until a tool process has answered."""
        asked = json.encode(question)
        if self._elsewhere and (self._has_functions or isinstance(question, IntoUpdates)):
            text = context.answer_to(asked, partial(_answer_from, self._elsewhere, task.id.user, asked))
        else:
            text = answer(self._layout, asked)
        if (found := json.decode(text, type=StepAnswer)).error:
            raise RemitError(*found.error)
        return found

    def _gather(self, change: Change, context: DecisionContext, notes: WorkflowNotes) -> list[tuple[str, Json]] | None:
        """Each slot's update, or None if some calls are made again first."""
        task, again, written = change.task, dict[int, Call](), dict[int, str]()
        nodes = [self._layout.nodes[name] for name, count in notes.nodes.items() for _ in range(count)]
        is_retried = task.retries > notes.retries
        calls_by_slot = dict(zip(notes.slots or range(len(nodes)), task.calls, strict=True))
        texts = {
            slot: (nodes[slot].name, text_of(nodes[slot], call))
            for slot, call in calls_by_slot.items()
            if callable(nodes[slot].into) and task.took_effect(call) and not call.result.whole
            if nodes[slot].kind != "decision" or chosen(nodes[slot], call.result.text) is not None
        }
        found = self._ask(task, context, IntoUpdates([*texts.values()])).updates if texts else []
        made = dict(zip(texts, found, strict=True))
        for slot, call in calls_by_slot.items():
            node = nodes[slot]
            try:
                if node.kind == "decision" and chosen(node, call.result.text) is None:
                    again[slot] = call
                elif isinstance(update := made.get(slot), tuple):
                    raise RemitError(*update)
                elif update is not None:
                    notes.held[slot] = update
                elif task.took_effect(call):
                    notes.held[slot] = update_of(node, call, self._state)
                else:
                    raise RemitError("node_failed", f"node '{node.name}' failed ({call.outcome}): {call.result.text}")
            except RemitError as error:
                if call.effect == "write" and task.took_effect(call):
                    if node.kind == "tool":
                        raise  # Only reading its result failed, which is no reason to write again.
                    if node.kind == "function":
                        written[slot] = error.message
                notes.failures[slot] = 0 if is_retried else notes.failures.get(slot, 0) + 1
                if not is_retried and (call.outcome not in _WORTH_RETRYING or notes.failures[slot] > node.retries):
                    raise
                again[slot] = call
        if not again:
            return [(node.name, notes.held[slot]) for slot, node in enumerate(nodes)]
        calls = [(call.request.name, json.decode(call.request.arguments)) for call in again.values()]
        timings = [_timing(nodes[slot], notes.failures.get(slot, 0)) for slot in again]
        _plan(change, calls, timings, replace(notes, slots=list(again)), Update())
        if change.task.steps > task.steps:
            for slot, call in zip(again, change.task.calls, strict=True):
                if slot in written:
                    _ask_before_repeating(change, call, nodes[slot], written[slot])
        return None

    def _next_step(
        self, change: Change, context: DecisionContext, before: WorkflowNotes, done: Iterable[str], update: Update
    ) -> None:
        task, start = change.task, change.task.start
        values, own = update.applied_to(task.values), (task.agent, start.part, start.content.objective)
        step = self._ask(task, context, NextStep(values, [*done], before.visits, before.arrived, *own))
        calls, notes = step.calls, WorkflowNotes(1, step.nodes, visits=step.visits, arrived=step.arrived)
        timings = [_timing(self._layout.nodes[name], 0) for name, count in step.nodes.items() for _ in range(count)]
        if calls:
            _plan(change, calls, timings, replace(notes, passed=self._passed(notes)), update)
        elif open_joins := [missing_at(self._layout, *join) for join in notes.arrived.items()]:
            raise RemitError("bad_state", f"nothing is left to run, and {open_joins[0]}")
        else:
            self._finish(change, context, values)

    def _finish(self, change: Change, context: DecisionContext, values: Json) -> None:
        schema = context.agent.definition.schema_for(change.task.start.content.skill)
        if schema is not None and (problem := violation(schema, values)):
            raise RemitError("invalid_output", f"the final state does not fit the output schema: {problem}")
        final = values[self._layout.result] if self._layout.result else values
        text = final if isinstance(final, str) else json.encode(final).decode()
        result = TaskResult(text, values, tuple(change.task.artifacts.values()))
        if change.task.sources and isinstance(final, str):
            found = review(text, change.task.sources, change.task.start.content.objective)
            result = replace(result, text=found.text, citations=tuple(found.citations))
        change.add(e.TaskEnded("completed", content=result))


def _plan(
    change: Change, calls: list[tuple[str, Json]], timings: list[Timing], notes: WorkflowNotes, update: Update
) -> None:
    task = change.task
    if task.steps >= task.limits.steps:
        run_out(change, "step_limit", f"{task.agent} reached the limit of {task.limits.steps} steps")
        return
    stored = json.decode(json.encode(replace(notes, retries=task.retries)))
    unusual = {number: timing for number, timing in enumerate(timings, 1) if timing != Timing()}
    plan_calls(change, calls, Plan(notes=stored, update=update, timings=unusual))


def _ask_before_repeating(change: Change, call: Call, node: Node, problem: str) -> None:
    """Only a new run can give a good update, and it would also make the write a second time."""
    text = (
        f"The write node '{node.name}' has already run, and its update was refused: {problem}. "
        "Answer 'done' to go on without its update, or 'run again' to repeat its write."
    )
    change.add(e.OutcomeUnknown(call.id, call.tool, next_question(change.task), "interrupted", Text(text)))


def _timing(node: Node, failures: int) -> Timing:
    pause = min(2 ** min(failures, 7) / 4, 30) if failures else 0
    return Timing(pause, node.timeout_seconds if node.kind == "tool" else None)


async def _answer_from(elsewhere: Elsewhere, user: str, question: bytes) -> str:
    try:
        return await elsewhere(user, question)
    except CrashedError as error:
        raise CrashedError("a function that plans the workflow's next step") from error
    except ToolFailedError as error:
        problem = f"a branch, or another function that plans this step, failed: {error}"
        return json.encode(StepAnswer(error=("node_failed", problem))).decode()


def _changed(why: str) -> RemitError:
    return RemitError("graph_changed", f"the workflow changed under this run: {why}. Restore it, then `remit retry`")

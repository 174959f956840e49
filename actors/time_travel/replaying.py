"""Wherever a worker decided, today's code decides again from the recorded state, and the two are compared."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct, json, to_builtins
from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json
from ...broker.stores.journal import JournalEntry
from ...config.settings import Settings
from ...events import types as e
from ...events.change import Change
from ...events.definition import Definition
from ...events.fold import fold
from ...events.ids import TaskId
from ...events.policy.addresses import addresses_used
from ...events.task import Task
from ...events.values import INSTRUCTIONS
from ...projections.audit.export_file import Export
from ...tools.base import CrashedError
from ...tools.guardrail import Check, Guard, Screening, screen
from ...tools.guards.schema import output_schema
from ..decisions.agent_loop import advance, conclude
from ..decisions.calls import arguments_of
from ..decisions.context import Agent, CheckKey, DecisionContext, NeedsAnswerError, NeedsScreeningError, key_of
from ..decisions.distrust import AFTER_UNTRUSTED
from ..decisions.guardrails import check_of, rulings_of
from ..decisions.inputs import check_inputs
from ..decisions.outcomes import end_task
from ..decisions.prompt import build_prompt
from ..decisions.reading import is_reader
from .decisions import first_decided, reason_of, worded
from .record import MissionHistory
from .replay_agents import ReplayAgents


class Difference(Struct, frozen=True):
    """A step at which today's code decides otherwise than the record."""

    task: str
    agent: str
    step: int
    recorded: str
    now: str
    reason: str = ""


async def replay_export(export: Export, settings: Settings, *, strict: bool) -> Json:
    """Replay an exported mission. With `strict`, a changed prompt is a difference."""
    if export.key is None:
        raise RemitError("bad_file", "this export's content is sealed; make it with `remit export --content`")
    record = MissionHistory(TaskId(export.manifest.user, export.manifest.mission), export.tasks)
    for task in map(record.latest, record.tasks):
        if task.by_code or ((table := settings.agents.get(task.agent)) and table.code):
            raise RemitError("conflict", f"this mission cannot be replayed: {task.agent} runs its own code")
    agents = ReplayAgents(settings, record, export.definitions)
    replay = _Replay(settings, agents, export.definitions, strict)
    entries = [entry for task in record.tasks for entry in record.chains[task]]
    difference = None
    try:
        for entry in sorted(entries, key=lambda entry: entry.head.clock):
            if difference := await replay.take(entry):
                break
    finally:
        await agents.registry.close_models_and_planners()
    about = {"ok": difference is None, "mission": record.root.mission, "tasks": len(record.tasks)}
    prompts = [{"agent": agent, "changed": changed} for agent, changed in replay.prompts.items()]
    return about | {"decisions": replay.decisions, "difference": to_builtins(difference), "changed_prompts": prompts}


class _Replay:
    def __init__(
        self, settings: Settings, agents: ReplayAgents, definitions: Mapping[str, Definition], strict: bool
    ) -> None:
        self.decisions = 0
        self.prompts: dict[str, list[str]] = {}
        self._settings, self._today, self._definitions, self._strict = settings, agents, definitions, strict
        self._roster = settings.roster
        self._tasks: dict[TaskId, Task] = {}
        self._agents: dict[TaskId, Agent] = {}

    async def take(self, entry: JournalEntry) -> Difference | None:
        id, clock = entry.commit.envelope.id, entry.head.clock
        if not self._tasks:
            self._roster = self._settings.with_members([id.user]).roster
        before = self._tasks.get(id)
        after = self._tasks[id] = fold(id, before, entry.events, clock)
        if before is None or not after.version:
            return None
        try:
            agent = self._agents[id] = self._agents.get(id) or self._today.agent_for(after)
        except RemitError as error:
            return Difference(id.task, after.agent, after.steps, "works on the task", "cannot", error.message)
        if (then := self._definitions.get(after.version)) and then.reading is None:
            # It ran before agents read files, which is no change in the agent.
            agent = dataclasses.replace(agent, definition=replace(agent.definition, reading=None))
        first = first_decided(before, entry)
        told = fold(id, before, entry.events[:first], clock)
        if difference := await self._screen_anew(agent, told, entry.events[:first]):
            return difference
        if not (recorded := worded(entry.events[first:])):
            return None
        earlier = _given_earlier(after, entry.events[first:])
        change = await self._decide(agent, told, clock, earlier, is_first=not before.version)
        now = worded(change.events)
        if after.lease is None and after.needs_worker:  # Its worker was stopping, and left the rest to the next.
            now = now[: len(recorded)]
        if difference := self._compare(told, recorded, now):
            return difference
        # A workflow goes on from today's state and today's graph.
        self._tasks[id] = replace(after, notes=change.task.notes, values=change.task.values)
        return self._check_prompt(agent, after, change.task) if after.request else None

    async def _decide(self, agent: Agent, task: Task, clock: int, earlier: set[str], *, is_first: bool) -> Change:
        screenings: dict[CheckKey, Screening] = {}
        answers: dict[bytes, str] = {}
        context = DecisionContext(agent, self._roster.get(task.id.user), screenings, earlier, answers=answers)
        task = self._today.with_peers(task, agent.definition, context.rights(task))
        while True:
            change = Change(task.id, task, clock)
            try:
                if is_first:
                    check_inputs(agent.card, task.start.content.skill, task.start.content.inputs)
            except RemitError as error:
                end_task(change, "rejected", error.code, error.message)
            try:
                conclude(change, context)
                advance(change, context)
                return change
            except NeedsAnswerError as needed:
                try:
                    answers[needed.question] = await needed.fetch()
                except CrashedError as error:
                    raise RemitError("node_failed", f"a tool process crashed twice, in {error}") from None
            except NeedsScreeningError as needed:
                for check in needed.checks:
                    screenings[key_of(check)] = await screen(agent.guards, check)

    def _compare(
        self, task: Task, recorded: Sequence[tuple[e.Event, str]], now: Sequence[tuple[e.Event, str]]
    ) -> Difference | None:
        step = task.steps
        for (old, was), (new, would) in zip_longest(recorded, now, fillvalue=(None, "does no more")):
            step = getattr(old, "step", step)
            if was != would:
                return Difference(task.id.task, task.agent, step, was, would, reason_of(new))
            self.decisions += 1
        return None

    async def _screen_anew(self, agent: Agent, task: Task, events: Sequence[e.Event]) -> Difference | None:
        """Replies and results, which guardrails see before they are recorded."""
        rulings = [each for each in events if isinstance(each, e.GuardrailRuled)]
        for event in events:
            guards, call_id, is_whole = list(agent.guards), "", True
            if isinstance(event, e.ModelReplied):
                check = check_of(task, "after_model", event.step, event.content.text)
            elif isinstance(event, e.CallFinished) and event.attempt and event.outcome != "timeout":
                if event.tool == INSTRUCTIONS:
                    continue
                call, call_id, is_whole = task.call(event.call), event.call, event.content.whole is None
                assert call is not None
                text = event.content.text.removeprefix(call.note)
                check = check_of(task, "after_tool", task.steps, text, call, arguments=arguments_of(call))
                if event.outcome != "error" and (tool := agent.tools.get(call.tool)) and tool.output_schema is not None:
                    guards.insert(0, Guard(output_schema, {"schema": tool.output_schema}))
            else:
                continue
            recorded = [each for each in rulings if (each.phase, each.call) == (check.phase, call_id)]
            now = await _rulings(agent, guards, check, call_id, recorded, is_whole)
            if difference := self._compare(task, worded(recorded), worded(now)):
                return difference
        return None

    def _check_prompt(self, agent: Agent, recorded: Task, now: Task) -> Difference | None:
        if (definition := self._definitions.get(recorded.version)) is None:
            return None
        todays = json.decode(json.encode(agent.definition, order="sorted"), type=Definition)  # As an export has it.
        old, new = build_prompt(recorded, definition), build_prompt(now, todays)
        # What an MCP server puts before the instructions cannot be fetched.
        has_preamble = self._settings.agents[agent.name].prompt is not None
        is_same_text = old.system.endswith(new.system) if has_preamble else old.system == new.system
        same = {
            "instructions": is_same_text and definition.instructions_from == todays.instructions_from,
            "tools": {tool.name: tool for tool in old.tools} == {tool.name: tool for tool in new.tools},
            "messages": old.messages == new.messages,
            "model": definition.models == agent.definition.models,
        }
        if not (changed := [part for part, is_same in same.items() if not is_same]):
            return None
        self.prompts[agent.name] = sorted({*self.prompts.get(agent.name, ()), *changed})
        words = f"asks the model, with other {' and '.join(changed)}"
        return Difference(now.id.task, agent.name, now.steps + 1, "asks the model", words) if self._strict else None


def _given_earlier(task: Task, decided: Sequence[e.Event]) -> set[str]:
    """An export lacks the earlier missions of its conversation, so an address that passed then counts as theirs."""
    doubted = {
        each.call for each in decided if isinstance(each, e.GuardrailRuled) and each.guardrail == AFTER_UNTRUSTED
    }
    passed = (task.call(each.call) for each in decided if isinstance(each, e.CallStarted | e.CallProposed))
    return addresses_used([arguments_of(call) for call in passed if call and call.id not in doubted])


async def _rulings(
    agent: Agent, guards: list[Guard], check: Check, call: str, recorded: list[e.GuardrailRuled], is_whole: bool
) -> list[e.GuardrailRuled]:
    if is_whole and not any(each.verdict in ("redact", "block") for each in recorded):
        return rulings_of(await screen(guards, check), check, call, agent.definition.approvers)
    # The text that they saw is not on record, so a verdict stands as long as its guardrail is there.
    # The whole text of a file also meets the guardrails of `before_model` when it is read.
    present = {guard.name for guard in guards if check.phase in guard.phases or is_reader(agent, check.tool)}
    return [each for each in recorded if each.guardrail in present]

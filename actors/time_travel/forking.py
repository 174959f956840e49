"""Forks a task. The fork's first commit is a copy of the task's state that needs nothing of its origin."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json
from msgspec.structs import asdict, replace

from ...base.errors import RemitError, suggestion
from ...base.json import parse_json
from ...base.text import quoted
from ...broker.deployment import Deployment
from ...broker.stores.storage import Storage
from ...events import types as e
from ...events.content import CallResult, Fork, Past, PastCall, PastStep
from ...events.crypto.sealing import Key
from ...events.ids import ROOT, Actor, TaskId
from ...events.policy.rights import Rights
from ...events.task import Call, Step, Task
from ...events.trace import begin_trace
from ...events.values import MILLIONTHS, NODE, FileRef, Limits, estimate_tokens
from ...projections.audit.verify import files_in
from ..decisions.builtin_tools import AskedLimits, narrowed
from ..messaging.commands import Start
from ..messaging.receipts import Receipts
from .record import MissionHistory, nodes_of, read_record

if TYPE_CHECKING:
    from ..mission_service import MissionService

_STOPPED = ("denied", "blocked", "rejected", "expired")


class ForkOptions(Struct, frozen=True):
    """The step after which a fork begins, and what it changes."""

    at: int
    model: str
    instructions: str | None
    results: dict[str, str]
    """By the id, tool or node of a call of step `at`."""


async def fork_mission(
    service: "MissionService", caller: str, origin: TaskId, options: ForkOptions, mission: str, key: str | None
) -> None:
    """Start `mission` as a fork of the task `origin`. Repeating the request starts nothing more."""
    deployment = service.deployment
    actor, id = await service.require_owner(caller, origin, "fork"), TaskId(caller, mission)
    receipts = key and Receipts(deployment.metadata, caller, origin, key, ("fork", origin.task, options, mission))
    if receipts:
        await receipts.find()
    if await service.load(id):
        known = (await read_record(deployment, id)).forked
        if known and (known.origin, known.origin_task, known.step) == (origin.mission, origin.task, options.at):
            return
        raise RemitError("conflict", f"there is already a mission {quoted(mission)}")
    async with service.admission.of(caller) as refusal:
        if refusal:
            raise refusal
        start = await prepare_fork(deployment, origin, options, id, actor)
        async with service.in_time(f"repeat it with the id {mission}"):
            if receipts:
                await receipts.bind({})
            await service.send(id, start.start.agent, start)


async def prepare_fork(deployment: Deployment, origin: TaskId, options: ForkOptions, id: TaskId, actor: Actor) -> Start:
    """Makes the fork's key, and stores its files under it."""
    record = await read_record(deployment, origin)
    task = record.after_step(origin.task, options.at)
    user = (await deployment.directory.roster()).require(id.user)
    Rights(id.user, user, ()).check_agent(task.agent)
    if (card := await deployment.directory.card(task.agent)) is None or card.remote:
        raise RemitError("conflict", f"{task.agent} does not run in this deployment, so its task cannot be forked")
    task = _with_results(task, options.results)
    _check_forkable(record, task)
    before = task.start.content.fork or Fork()
    instructions = before.instructions if options.instructions is None else options.instructions
    fork = Fork(options.model or before.model, instructions)
    content = replace(task.start.content, ceiling=narrowed(task.start.content.ceiling, user.scope), fork=fork)
    content = replace(content, state=task.tool_state)
    limits, trace = _within(record.latest(ROOT).limits, card.limits), begin_trace("", "")[0]
    start = e.TaskStarted(task.agent, limits, trace, content=content, untrusted=task.untrusted, via=task.start.via)
    forked = e.TaskForked(origin.mission, origin.task, options.at, _past(task))
    command = Start(actor, start, inherited=(forked, *filter(None, [task.recalled])))

    old_key = await deployment.keys.for_mission(origin.user, origin.mission)
    if old_key is None:
        raise RemitError("not_found", f"there is no mission {quoted(origin.mission)}")
    files = {file.blob: file for file in files_in(command)}.values()
    size = sum(file.size for file in files)
    async with Storage(deployment.streams).room(id.user, size, user.storage_mib) if size else nullcontext():
        return _with_blobs(command, await _copy_files(deployment, origin, old_key, id, files))


async def _copy_files(
    deployment: Deployment, origin: TaskId, old_key: Key, id: TaskId, files: Iterable[FileRef]
) -> dict[str, str]:
    """Returns each copy's blob by that of its original. If one cannot be read, none is kept."""
    key, copies = await deployment.keys.create_for_mission(id.user, id.mission), dict[str, str]()
    try:
        for file in files:
            content = deployment.blobs.read_file(origin, old_key, file)
            copies[file.blob] = (await deployment.blobs.put_stream(id, key, file.name, file.media_type, content)).blob
    except RemitError:
        for blob in copies.values():
            await deployment.blobs.delete(id, blob)
        raise
    return copies


def check_options(fork: MissionHistory, options: ForkOptions) -> None:
    """Raise unless the fork has these options, so that a request that reuses its id is not told it succeeded."""
    task = next(task for event, task in fork.history(ROOT) if isinstance(event, e.TaskForked))
    has = task.start.content.fork or Fork()
    is_same = options.model in ("", has.model) and options.instructions in (None, has.instructions)
    if not is_same or _with_results(task, options.results).calls != task.calls:
        raise RemitError("conflict", f"there is already a fork {quoted(task.id.mission)}, with other changes")


def fork_points(record: MissionHistory) -> dict[str, list[int]]:
    """By task, the steps after which a fork can begin without being given results."""
    latest = {name: record.latest(name) for name in record.tasks}
    if not all(task.end for task in latest.values()):
        return {}
    points = {
        name: [step for step, then in record.after_each_step(name).items() if not _obstacle(then, task.by_code)]
        for name, task in latest.items()
    }
    return {name: steps for name, steps in points.items() if steps}


def _check_forkable(record: MissionHistory, task: Task) -> None:
    if all(record.latest(each).end for each in record.tasks):
        why = _obstacle(task, record.latest(task.id.task).by_code)
    else:
        why = "it has not ended, and may yet make the writes that the fork asks for; wait for it, or cancel it"
    if why:
        raise RemitError("conflict", f"mission {task.id.mission} cannot be forked here: {why}")


def _obstacle(task: Task, by_code: bool) -> str:
    """Say why a task of an ended mission cannot be forked in this state, if so."""
    name, earlier = task.id.task, f"fork at step {task.steps - 1}" if task.steps else "start a new mission"
    if by_code:
        why = f"{task.agent} runs its own code, whose state a fork cannot copy; start a new mission"
    elif task.start.part or task.start.takes_over:
        why = f"task {name} cannot stand alone; fork its parent, {task.id.parent}"
    elif task.end and task.end.state == "rejected":
        why = "it was rejected; start a new mission"
    elif (task.end and task.end.error == "blocked") or task.is_held_by_guardrail:
        why = f"a guardrail stopped it at this step; {earlier}"
    elif task.successor:
        why = f"this step handed the conversation on; {earlier}"
    elif task.current_step and not task.calls and task.current_step.correction is None:
        why = f"step {task.steps} is the answer; {earlier}"
    elif open_calls := [call.id for call in task.calls if call.status != "finished"]:
        why = f"call {open_calls[0]} has no result; give it one, or {earlier}"
    else:
        why = ""
    return why


def _with_results(task: Task, results: dict[str, str]) -> Task:
    calls, nodes = list(task.calls), nodes_of(task) or [call.tool for call in task.calls]
    for given, text in results.items():
        name = given.strip()
        found = [n for n, call in enumerate(calls) if name in (call.id, nodes[n])]
        if not found:
            hint = suggestion(name, [*nodes, *(call.id for call in calls)])
            raise RemitError("bad_request", f"step {task.steps} has no call {quoted(name)}; {hint}")
        if len(found) > 1:
            ids = ", ".join(calls[n].id for n in found[:20])
            raise RemitError("bad_request", f"step {task.steps} has several calls of {name}; name one of {ids}")
        call = calls[found[0]]
        # A workflow's later nodes may count on this one having been allowed.
        if nodes_of(task) and (call.status in ("new", "proposed") or call.outcome in _STOPPED):
            why = f"node {quoted(nodes[found[0]])} was not allowed to run, so it cannot be given a result"
            raise RemitError("conflict", f"{why}; fork at step {task.steps - 1} to ask again")
        calls[found[0]] = _answered(call, text)
    if not (task.current_step and results):
        return task
    grown = _tokens(calls) - _tokens(list(task.calls))
    step = replace(task.current_step, calls=tuple(calls), tokens=task.current_step.tokens + grown)
    return replace(task, current_step=step)


def _tokens(calls: list[Call]) -> int:
    return sum(estimate_tokens(call.result.text) for call in calls)


def _answered(call: Call, text: str) -> Call:
    if call.tool.startswith(NODE):
        if not isinstance(update := parse_json(text, f"the result for {call.tool}"), dict):
            raise RemitError("bad_request", f"the result for {call.tool} must be its update, as a JSON object")
        text = json.encode({"update": update}).decode()
    return replace(call, status="finished", outcome="ok", note="", result=CallResult(text))


def _past(task: Task) -> Past:
    def past(step: Step) -> PastStep:
        calls = tuple(PastCall(c.tool, c.request, c.outcome, c.result, task.took_effect(c), c.note) for c in step.calls)
        return PastStep(step.number, step.reply, step.finish, calls, step.tokens, step.correction)

    steps = tuple(map(past, filter(None, (task.opened, *task.history, task.current_step))))
    notes = task.notes and {name: value for name, value in task.notes.items() if name != "retries"}
    return Past(steps, task.opening, notes, task.values, tuple(task.files.values()), tuple(task.artifacts.values()))


def _within(had: Limits, most: Limits) -> Limits:
    cost = None if had.cost is None else had.cost / MILLIONTHS
    on_budget = "wait" if had.waits else "fail"
    return AskedLimits(had.hops, had.tasks, had.steps, had.tokens, cost, had.seconds, on_budget).within(most)


def _with_blobs(value: Any, copies: dict[str, str]) -> Any:
    if isinstance(value, FileRef):
        return value if value.from_mission else replace(value, blob=copies[value.blob])
    if isinstance(value, Struct):
        return replace(value, **{name: _with_blobs(field, copies) for name, field in asdict(value).items()})
    return tuple(_with_blobs(item, copies) for item in value) if isinstance(value, tuple) else value

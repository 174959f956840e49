"""The text that a guardrail holds. Its question does not repeat it, so it is taken from the task."""

from typing import TypeVar

from ...actors.decisions.prompt import opening_of
from ...api.mission_replies import QuestionReply
from ...base.errors import RemitError
from ...events.ids import TaskId
from ...events.task import Task
from .caller import Caller

QuestionT = TypeVar("QuestionT", bound=QuestionReply)

_WHOLE_BYTES = 1_000_000


async def with_held(caller: Caller, owner: str, mission: str, item: QuestionT) -> QuestionT:
    """Add `held` to a guardrail's question if the caller may answer it, even if they may not read the mission."""
    if item["kind"] != "guardrail" or not item["yours"]:
        return item
    try:
        task = await caller.tasks.load(TaskId(owner, mission, item["task"]))
        # Once it is answered the task moves on, and has other texts.
        if task and item["id"] in task.holds:
            item = item.copy()
            item["held"] = await _text(caller, task, item.get("phase", ""), item.get("call"))
    except RemitError as error:
        if error.code not in ("damaged", "newer_format"):
            raise
    return item


async def _text(caller: Caller, task: Task, phase: str, call_id: str | None) -> str | None:
    if not call_id:
        return opening_of(task) if phase == "before_model" else task.current_step and task.current_step.reply.text
    if (call := task.call(call_id)) is None:
        return None
    # After a tool the guardrail saw more than the model's excerpt, and may have objected to any of it.
    whole = call.result.whole if phase == "after_tool" else None
    keys = caller.deployment.keys
    if whole and whole.size <= _WHOLE_BYTES and (key := await keys.for_mission(task.id.user, task.id.mission)):
        return (await caller.deployment.blobs.get_file(task.id, key, whole)).decode()
    return call.result.text

"""Who set each value of a record, and why. The why is read from the journal of the mission that made the edit."""

from ...base.errors import RemitError, RemovedError
from ...base.json import Json
from ...broker.deployment import Deployment
from ...broker.stores.journal import JournalEntry
from ...broker.stores.records import Record
from ...broker.sync.sync_state import SyncStore
from ...events import types as e
from ...events.edits import OpenedEdit
from ...events.ids import Actor, TaskId
from ..replies import timestamp


async def history_of(deployment: Deployment, record: Record) -> dict[str, list[Json]]:
    """For each field that was ever set, its values with their causes. The first is the one that counts."""
    journals: dict[TaskId, tuple[str, dict[str, Json]]] = {}
    fields: dict[str, list[Json]] = {}
    known = await SyncStore(deployment.streams, record.id.user).devices()
    devices = {root: device for device in known for root in device.roots}
    for entry in record.history:
        edit, cause = entry.edit, _cause(entry)
        writer = await deployment.keys.certificate_of(edit.writer) if devices else None
        if device := writer and devices.get(writer.root):
            cause |= {"device": device.id, "device_name": device.name}
        if edit.mission and edit.task and cause["step"] is not None:
            if (task := TaskId(edit.of.user, edit.mission, edit.task)) not in journals:
                journals[task] = await _reasons(deployment, task)
            state, reasons = journals[task]
            cause |= {"journal": state} | reasons.get(str(cause["step"]), {}) | reasons.get(edit.call, {})
        for name, value in entry.content.values.items():
            fields.setdefault(name, []).append({"value": value} | cause)
    return {name: values[::-1] for name, values in fields.items()}


def _cause(entry: OpenedEdit) -> Json:
    edit, step = entry.edit, entry.edit.call.partition(".")[0]
    return {
        "edit": edit.id,
        "time": timestamp(edit.clock),
        "by": _actor(Actor(edit.actor.kind, edit.actor.id, entry.content.name)),
        "for": edit.of.user,
        "device": edit.device,
        "device_name": None,
        "mission": edit.mission or None,
        "task": edit.task or None,
        "step": int(step) if step.isdecimal() else None,
        "undoes": list(edit.undoes),
        "journal": None,
        "rationale": None,
        "approval": None,
    }


async def _reasons(deployment: Deployment, task: TaskId) -> tuple[str, dict[str, Json]]:
    """The state of the task's journal, and what it says of each step and call."""
    try:
        key = await deployment.keys.for_mission(task.user, task.mission)
        commits = await deployment.journal.read(task, key)
    except RemovedError:
        return "removed", {}
    except RemitError as error:
        if error.code not in ("damaged", "newer_format"):
            raise
        return "damaged", {}
    return "absent" if not commits else "read" if key else "erased", _by_step_and_call(commits)


def _by_step_and_call(commits: list[JournalEntry]) -> dict[str, Json]:
    reasons: dict[str, Json] = {}
    calls: dict[str, str] = {}
    for commit in commits:
        for event in commit.events:
            if isinstance(event, e.ModelReplied):
                reasons[str(event.step)] = {"rationale": event.content.text or None}
            elif isinstance(event, e.CallProposed):
                calls[event.proposal] = event.call
            elif isinstance(event, e.ProposalDecided) and event.state == "approved" and event.proposal in calls:
                approval = {
                    "by": _actor(commit.actor),
                    "proposal": event.proposal,
                    "time": timestamp(commit.head.clock),
                    "feedback": event.content.feedback,
                    "edited": event.content.arguments is not None,
                }
                reasons[calls[event.proposal]] = {"approval": approval}
    return reasons


def _actor(actor: Actor) -> Json:
    return {"kind": actor.kind, "id": actor.id, "name": actor.name}

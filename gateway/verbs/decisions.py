"""How a proposal or a question stands: who decided it, and what an edit of its arguments must fit."""

from collections.abc import Sequence

from msgspec import json

from ...api.decisions import AnswerReply, DecisionReply, DecisionRequest, DecisionVerbs
from ...api.mission_replies import Mission
from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...events.ids import TaskId
from ...events.task import Task
from ...events.types import OutcomeSettled, QuestionAnswered
from ...projections.replies import timestamp
from .binding import handles
from .caller import Caller

_ABOUT_CHARS = 200
_ARGUMENT_CHARS = 500
_NAMED_DECISIONS = 10


@handles(DecisionVerbs.decision)
async def decision(caller: Caller, request: DecisionRequest) -> DecisionReply:
    id, name, service = caller.target(request), request.item.strip().lower(), caller.mission_service
    kind = "proposal" if name.rpartition(".")[2].startswith("p") else "question"
    task = await service.task_with(caller.id, id, kind, name)
    if name in task.proposals:
        for each in (await caller.mission(id))["proposals"]:
            if each["id"] == name:
                parameters = await service.parameters_of(task, each["tool"])
                return {"open": each["state"] == "pending", "proposal": each, "parameters": parameters}
    if (question := task.questions.get(name)) is None:
        raise RemitError("not_found", f"there is no {kind} {quoted(name)}")
    if answer := await _answer_in(caller, task, name):
        return {"open": False, "answer": answer}
    return {"open": question.open and not task.end}


async def answer_to(caller: Caller, mission: TaskId, question: str) -> AnswerReply | None:
    """Return the answer that a question of the mission got, if any."""
    name = question.strip().lower()
    return await _answer_in(caller, await caller.mission_service.task_with(caller.id, mission, "question", name), name)


async def _answer_in(caller: Caller, task: Task, question: str) -> AnswerReply | None:
    text = task.questions[question].answer if question in task.questions else None
    if text is None or (key := await caller.deployment.keys.for_mission(task.id.user, task.id.mission)) is None:
        return None
    for entry in reversed(await caller.deployment.journal.read(task.id, key)):
        if any(
            isinstance(each, QuestionAnswered | OutcomeSettled) and each.question == question for each in entry.events
        ):
            actor = entry.actor
            return {
                "by": {"kind": actor.kind, "id": actor.id, "name": actor.name},
                "at": timestamp(entry.commit.envelope.clock),
                "text": text,
            }
    return None


def decided_by(names: Sequence[str], mission: Mission) -> list[str]:
    """Say of the named proposals that are decided who did so, and with which arguments if they were edited."""
    wanted, said = {name.strip().lower() for name in names}, list[str]()
    for each in mission["proposals"]:
        if each["id"] in wanted and (made := each.get("decision")):
            edited = f" with {_cut(json.encode(each['arguments']).decode(), _ARGUMENT_CHARS)}" * ("proposed" in made)
            said.append(f"{made['by']['id']} {each['state']} {each['id']}{edited}")
    more = len(said) - _NAMED_DECISIONS
    return said[:_NAMED_DECISIONS] + [f"{more} more are decided"] * (more > 0)


def about(mission: Mission) -> Json:
    """What an inbox item says of its mission, given the caller's view of it."""
    return {} if "restricted" in mission else {"about": _cut(mission["title"] or mission["objective"], _ABOUT_CHARS)}


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"

"""The verbs that change a mission."""

import secrets
from collections.abc import Mapping, Sequence

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...events.ids import TaskId
from ...events.values import FINAL_STATES, TopUp
from . import requests
from .caller import Caller, found

_CASCADE_SECONDS = 1


async def submit(caller: Caller, body: bytes, headers: Mapping[str, str]) -> Json:
    return await caller.acted_on(TaskId(caller.id, await caller.mission_service.submit(caller.id, body, headers)))


async def cancel(caller: Caller, request: requests.Cancel) -> Json:
    id = caller.readable(request, request.task)
    await caller.mission_service.cancel(caller.id, id)
    ended = await caller.views.wait(id.user, id.mission, lambda now: _all_ended(now, id.task), _CASCADE_SECONDS)
    return caller.view(found(id, ended))


async def approve(caller: Caller, request: requests.Approve) -> Json:
    if request.proposals and request.arguments is not None:
        raise RemitError("bad_request", "'arguments' go with one 'proposal', not with 'proposals'")
    return await _decide(caller, request, True, request.arguments)


async def reject(caller: Caller, request: requests.Reject) -> Json:
    return await _decide(caller, request, False, None)


async def answer(caller: Caller, request: requests.Answer) -> Json:
    id = caller.target(request)
    await caller.mission_service.answer(caller.id, id.user, id.mission, request.question, request.text)
    return await caller.acted_on(id)


async def top_up(caller: Caller, request: requests.Fund) -> Json:
    if request.amount() == TopUp():
        raise RemitError("bad_request", "a top-up needs 'tokens', 'cost' or 'steps' above 0")
    await caller.mission_service.top_up(caller.id, id := caller.target(request), request.amount(), _key(request))
    return await caller.acted_on(id)


async def retry(caller: Caller, request: requests.Fund) -> Json:
    await caller.mission_service.retry(caller.id, id := caller.target(request), request.amount(), _key(request))
    return await caller.acted_on(id)


async def _decide(caller: Caller, request: requests.Reject, approve: bool, arguments: Json | None) -> Json:
    id, names = caller.target(request), request.named()
    try:
        await caller.mission_service.decide(caller.id, id.user, id.mission, names, approve, request.feedback, arguments)
    except RemitError as error:
        if error.code == "not_found":
            _check_known(names, await caller.mission(id))
        raise
    return await caller.acted_on(id)


def _check_known(names: Sequence[str], mission: Json) -> None:
    known = {proposal["id"] for proposal in mission["proposals"]}
    if unknown := [name for name in names if name.strip().lower() not in known]:
        pending = [f"{each['id']} ({each['tool']})" for each in mission["proposals"] if each["state"] == "pending"]
        hint = f"pending: {', '.join(pending)}" if pending else "none is pending"
        raise RemitError("not_found", f"mission {mission['id']} has no proposal {quoted(unknown[0])}; {hint}")


def _key(request: requests.Fund) -> str:
    """One is made up where none was given, so that a timeout can name it."""
    return request.key or secrets.token_hex(8)


def _all_ended(mission: Json | None, top: str) -> bool:
    below = [task for task in mission["tasks"] if f"{task['id']}-".startswith(f"{top}-")] if mission else []
    return all(task["state"] in FINAL_STATES for task in below)

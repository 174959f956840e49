"""The verbs that change a mission."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence

from ...api.decisions import AnswerRequest, ApproveRequest, DecisionVerbs, RejectRequest
from ...api.mission_replies import Mission
from ...api.missions import CancelRequest, FundRequest, MissionVerbs
from ...api.uploads import seconds_for_uploads
from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...events.ids import TaskId
from ...events.values import FINAL_STATES, MILLIONTHS, TopUp
from .binding import handles
from .caller import Caller, found
from .decisions import answer_to, decided_by

_CASCADE_SECONDS = 1


async def submit(caller: Caller, body: bytes, headers: Mapping[str, str]) -> Mission:
    submitting = caller.mission_service.submit(caller.id, body, headers)
    # A client that leaves while its files are copied must not leave them behind without a mission.
    id = await (asyncio.shield(submitting) if seconds_for_uploads(body) else submitting)
    return await caller.acted_on(TaskId(caller.id, id))


@handles(MissionVerbs.cancel)
async def cancel(caller: Caller, request: CancelRequest) -> Mission:
    id = caller.readable(request, request.task)
    await caller.mission_service.cancel(caller.id, id)
    ended = await caller.views.wait(id.user, id.mission, lambda now: _all_ended(now, id.task), _CASCADE_SECONDS)
    return caller.view(found(id, ended))


@handles(DecisionVerbs.approve)
async def approve(caller: Caller, request: ApproveRequest) -> Mission:
    if request.proposals and request.arguments is not None:
        raise RemitError("bad_request", "'arguments' go with one 'proposal', not with 'proposals'")
    return await _decide(caller, request, True, request.arguments)


@handles(DecisionVerbs.reject)
async def reject(caller: Caller, request: RejectRequest) -> Mission:
    return await _decide(caller, request, False, None)


@handles(DecisionVerbs.answer)
async def answer(caller: Caller, request: AnswerRequest) -> Mission:
    id = caller.target(request)
    try:
        await caller.mission_service.answer(caller.id, id.user, id.mission, request.question, request.text)
    except RemitError as error:
        if error.code == "conflict" and (given := await answer_to(caller, id, request.question)):
            said = f"{given['by']['id']} answered {quoted(given['text'])}"
            raise RemitError("conflict", f"{error.message}; {said}") from None
        raise
    return await caller.acted_on(id)


@handles(MissionVerbs.top_up)
async def top_up(caller: Caller, request: FundRequest) -> Mission:
    if _amount(request) == TopUp():
        raise RemitError("bad_request", "a top-up needs 'tokens', 'cost' or 'steps' above 0")
    await caller.mission_service.top_up(caller.id, id := caller.target(request), _amount(request), _key(request))
    return await caller.acted_on(id)


@handles(MissionVerbs.retry)
async def retry(caller: Caller, request: FundRequest) -> Mission:
    await caller.mission_service.retry(caller.id, id := caller.target(request), _amount(request), _key(request))
    return await caller.acted_on(id)


async def _decide(caller: Caller, request: RejectRequest, approve: bool, arguments: Json | None) -> Mission:
    id, names = caller.target(request), _proposals_in(request)
    try:
        await caller.mission_service.decide(caller.id, id.user, id.mission, names, approve, request.feedback, arguments)
    except RemitError as error:
        if error.code == "not_found":
            _check_known(names, mission := await caller.mission(id))
            if any("sealed" in each for each in mission["proposals"]):
                await caller.require_key(id.user)
        if error.code == "conflict" and (decided := decided_by(names, await caller.acted_on(id))):
            raise RemitError("conflict", "; ".join([error.message, *decided])) from None
        raise
    return await caller.acted_on(id)


def _proposals_in(request: RejectRequest) -> tuple[str, ...]:
    if (request.proposal is None) == (request.proposals is None):
        raise RemitError("bad_request", "give either 'proposal' or 'proposals'")
    return request.proposals or (request.proposal or "",)


def _amount(request: FundRequest) -> TopUp:
    return TopUp(request.tokens, round(request.cost * MILLIONTHS), request.steps)


def _check_known(names: Sequence[str], mission: Mission) -> None:
    known = {proposal["id"] for proposal in mission["proposals"]}
    if unknown := [name for name in names if name.strip().lower() not in known]:
        pending = [f"{each['id']} ({each['tool']})" for each in mission["proposals"] if each["state"] == "pending"]
        hint = f"pending: {', '.join(pending)}" if pending else "none is pending"
        raise RemitError("not_found", f"mission {mission['id']} has no proposal {quoted(unknown[0])}; {hint}")


def _key(request: FundRequest) -> str:
    """The request's command key, or else a generated one, so that a timeout can name it."""
    return request.key or secrets.token_hex(8)


def _all_ended(mission: Mission | None, top: str) -> bool:
    below = [task for task in mission["tasks"] if f"{task['id']}-".startswith(f"{top}-")] if mission else []
    return all(task["state"] in FINAL_STATES for task in below)

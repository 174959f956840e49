"""An agent's question as an elicitation. Approvals, holds and budgets never travel this way."""

from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from msgspec import json

from ...api.mission_replies import Mission, QuestionReply
from ...base.errors import RemitError
from ...base.json import Json
from .backend import Backend

FORM: Json = {"type": "object", "properties": {"answer": {"type": "string", "title": "Answer"}}, "required": ["answer"]}


def askable(ctx: ServerRequestContext[Any], mission: Mission) -> list[QuestionReply]:
    """The open questions that this client can put to its user."""
    able = (capabilities := ctx.session.client_capabilities) and capabilities.elicitation
    if not able or (able.url is not None and able.form is None):
        return []
    return _plain_questions(mission)


def wording(question: QuestionReply) -> str:
    return f"{question['agent']} asks: {question['text']}"


def form_for(question: QuestionReply) -> Json:
    if not question["choices"]:
        return FORM
    return FORM | {"properties": {"answer": FORM["properties"]["answer"] | {"enum": question["choices"]}}}


def input_required(mission: str, questions: list[QuestionReply]) -> types.InputRequiredResult:
    """Ask the client for answers. The state is not sealed: only its mission id counts, which must be the caller's."""
    forms = {
        each["id"]: types.ElicitRequestFormParams(message=wording(each), requested_schema=form_for(each))
        for each in questions
    }
    return types.InputRequiredResult(
        input_requests={id: types.ElicitRequest(params=form) for id, form in forms.items()},
        request_state=f"{','.join(forms)}:{mission}",
    )


def mission_in(state: str | None) -> str | None:
    return None if state is None else state.rpartition(":")[2]


async def pass_on(backend: Backend, mission: Mission, responses: Json, misfits: dict[str, str]) -> bool:
    """Records the answers, and in `misfits` why any was refused. False if the user put a question aside."""
    all_answered = True
    for question in _plain_questions(mission):
        if not isinstance(response := responses.get(question["id"]), types.ElicitResult):
            continue
        if not (text := _text(response)):
            all_answered = False
            continue
        try:
            await backend.client.answer(id=mission["id"], question=question["id"], text=text)
        except RemitError as error:
            if error.code == "bad_request":
                misfits[question["id"]] = error.message
                all_answered &= response.action == "accept"
            elif error.code != "conflict":  # Answered elsewhere meanwhile.
                raise
    return all_answered


def _plain_questions(mission: Mission) -> list[QuestionReply]:
    return [each for each in mission["questions"] if each["kind"] == "question" and each["yours"]]


def _text(response: types.ElicitResult) -> str:
    if response.action == "decline":
        return "The user declined to answer."
    if response.action != "accept" or not response.content:
        return ""
    answer = response.content.get("answer", response.content)
    return answer.strip() if isinstance(answer, str) else json.encode(answer).decode()

"""Keeps one request open while its mission runs."""

import asyncio
import itertools
import time
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext

from ...api.mission_replies import Mission, QuestionReply
from ...base.json import Json
from ...events.values import FINAL_STATES
from .asking import askable, form_for, input_required, pass_on, wording
from .backend import Backend
from .results import standing

_LOOK_SECONDS = 1
_PAUSE_SECONDS = 0.3
_QUIET_SECONDS = 5


def is_stateless(ctx: ServerRequestContext[Any]) -> bool:
    return ctx.protocol_version >= "2026-07-28"


def was_called_off(ctx: ServerRequestContext[Any]) -> bool:
    """Whether the client canceled. A handler is also stopped when its session or this process ends."""
    if ctx.request is not None and is_stateless(ctx):
        return ctx.request.scope["has_left"]()  # There, to hang up is the only way to cancel.
    return ctx.session._request_outbound.cancel_requested.is_set()  # The SDK has no public name for it.


class Following:
    """Waits for one call's mission, reporting its progress and putting its questions to the client."""

    def __init__(self, backend: Backend, ctx: ServerRequestContext[Any], seconds: float) -> None:
        self._backend, self._ctx, self._deadline = backend, ctx, time.monotonic() + seconds
        self._reports, self._said, self._said_at = itertools.count(), "", 0.0

    async def report(self, message: str) -> None:
        if message != self._said or time.monotonic() - self._said_at > _QUIET_SECONDS:
            self._said, self._said_at = message, time.monotonic()
            await self._ctx.session.report_progress(next(self._reports), message=message)

    async def follow(self, mission: Mission, responses: Json) -> Mission | types.InputRequiredResult:
        """The mission when it has ended, when the time is up, or when the user has put its question aside."""
        id, misfits = mission["id"], dict[str, str]()
        while await pass_on(self._backend, mission, responses, misfits):
            if responses:
                mission, responses = await self._backend.client.get(id=id), {}
            await self.report(f"Mission {id} {standing(mission)}")
            questions: list[QuestionReply] = [
                {**each, "text": f"{each['text']}\nRefused: {misfits[each['id']]}"} if each["id"] in misfits else each
                for each in askable(self._ctx, mission)
            ]
            if questions and is_stateless(self._ctx):
                return input_required(id, questions)
            if mission["state"] in FINAL_STATES or (left := self._deadline - time.monotonic()) <= 0:
                break
            if questions:
                responses = {questions[0]["id"]: await self._elicit(questions[0], left)}
                continue
            if mission["state"] not in ("submitted", "working"):
                await asyncio.sleep(_PAUSE_SECONDS)  # `get` does not wait while a person is needed.
            mission = await self._backend.client.get(id=id, wait=min(left, _LOOK_SECONDS))
        return mission

    async def _elicit(self, question: QuestionReply, seconds: float) -> types.ElicitResult:
        with anyio.move_on_after(seconds):
            try:
                return await self._ctx.session.elicit_form(wording(question), form_for(question), self._ctx.request_id)
            except (MCPError, ValueError):
                pass  # The question stays open, for the other ways of answering it.
        return types.ElicitResult(action="cancel")

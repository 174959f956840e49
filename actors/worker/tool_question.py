"""Questions that a running tool puts to the user. The task stays held until the tool has its answer."""

import asyncio
from collections.abc import Callable

from ...base.json import Json
from ...events import types as e
from ...events.change import Change
from ...events.content import Asked
from ...events.task import Call, Task
from ...tools.base import ToolFailedError
from ..decisions.outcomes import next_question

MAX_QUESTION_CHARS = 10_000


class ToolQuestion:
    """One question of a running tool: records it in the task, and waits for the answer."""

    def __init__(self, call: Call, text: str, form: Json | None) -> None:
        self._call, self._asked, self._question = call, Asked(text[:MAX_QUESTION_CHARS], form=form), ""
        self._answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._is_put = False

    def put(self, change: Change, _: object) -> None:
        call, self._is_put, self._question = change.task.call(self._call.id), True, ""
        if call and call.status == "running" and call.attempt == self._call.attempt:
            self._question = next_question(change.task)
            change.add(e.QuestionAsked(call.id, self._question, self._asked))

    def see(self, task: Task | None) -> None:
        """Look for the answer in the task as committed. None means that the task is no longer held."""
        question = task and task.questions.get(self._question)
        if not self._answer.done() and (task is None or (self._is_put and not (question and question.open))):
            self._answer.set_result(question.answer if question else None)

    async def answer(self, look: Callable[[], None], seconds: float) -> str:
        """Wait for the answer. Calls `look` every so many seconds, since the hint that there is one can be lost."""
        while not (await asyncio.wait([self._answer], timeout=seconds))[0]:
            look()
        if (text := self._answer.result()) is None:
            raise ToolFailedError("its question was closed without an answer")
        return text

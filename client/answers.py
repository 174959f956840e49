"""Turning what a mission's event stream carries into the text of its answer."""

from collections.abc import AsyncGenerator, AsyncIterator

from ..base.errors import RemitError
from ..base.json import Json

_ROOT_TASK = "t1"
_BREAK = "\n\n"


class SpokenText:
    """Joins the first agent's live text and the mission's answer into one text that only grows."""

    def __init__(self) -> None:
        self._said, self._step = "", None

    def after(self, live: Json) -> str:
        """What a live message of the kind `text` adds."""
        if live["task"] != _ROOT_TASK:
            return ""
        is_new = bool(self._said and (live["step"] != self._step or live.get("restart")))
        self._said, self._step = ("" if is_new else self._said) + live["text"], live["step"]
        return _BREAK * is_new + live["text"]

    def rest_of(self, answer: str) -> str:
        """What is left to say. Live text can be lost, and none is sent where a guardrail has to see it first."""
        if not answer or answer.strip() == self._said.strip():
            return ""
        return answer[len(self._said) :] if answer.startswith(self._said) else _BREAK + answer


async def text_of(news: AsyncIterator[tuple[str, Json]]) -> AsyncGenerator[str]:
    """Yield what the first agent says, until the mission ends or needs a person. Raises RemitError if it fails."""
    spoken = SpokenText()
    async for kind, data in news:
        if kind == "text" and (more := spoken.after(data)):
            yield more
        elif kind == "mission" and data["state"] not in ("submitted", "working"):
            if error := data["error"]:
                raise RemitError(error["code"], error["message"])
            if data["state"] == "completed" and (rest := spoken.rest_of(data["result"]["text"])):
                yield rest
            return

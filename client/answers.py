"""Turning what a mission's event stream carries into the text of its answer."""

from collections.abc import AsyncGenerator, AsyncIterator

from ..base.errors import RemitError
from ..base.json import Json

_ROOT_TASK = "t1"
_BREAK = "\n\n"


async def text_of(news: AsyncIterator[tuple[str, Json]]) -> AsyncGenerator[str]:
    """Yield what the first agent says, until the mission ends or needs a person. Raises RemitError if it fails."""
    said, step = "", None
    async for kind, data in news:
        if kind == "text" and data["task"] == _ROOT_TASK:
            if said and (data["step"] != step or data.get("restart")):
                said = ""
                yield _BREAK
            said, step = said + data["text"], data["step"]
            if data["text"]:
                yield data["text"]
        elif kind == "mission" and data["state"] not in ("submitted", "working"):
            if error := data["error"]:
                raise RemitError(error["code"], error["message"])
            # Live text can be lost, and none is sent where a guardrail has to see it first.
            answer = data["result"]["text"] if data["state"] == "completed" else ""
            if answer and answer.strip() != said.strip():
                yield answer[len(said) :] if answer.startswith(said) else _BREAK + answer
            return

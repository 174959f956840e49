"""Puts what a graph passes to `interrupt()` to the user."""

from contextlib import suppress
from typing import Any

from msgspec import MsgspecError, json

from .....base.json import Json
from .....base.json_schema import violation
from ....output import to_output
from ...run import Run

_REFUSALS = frozenset({"no", "n", "false", "reject", "rejected", "deny", "denied", "cancel"})


class RejectedAnswer(str):
    """An answer such as "no". It is false, so that `if interrupt("Pay?"):` does not take it for consent."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return False


def question_of(value: Any) -> str:
    return to_output(value).text.strip() or "How should the agent go on?"


async def answer_to(run: Run, question: str, schema: Json | None) -> Any:
    """Return the value with which the graph goes on. With a schema, the user is asked until it fits."""
    if schema is None:
        answer = await run.ask(question)
        if answer.lower().replace(",", " ").replace(".", " ").replace("!", " ").strip().partition(" ")[0] in _REFUSALS:
            return RejectedAnswer(answer)
        return _parsed(answer) if answer.lstrip().startswith(("{", "[")) else answer
    if schema.get("type") == "boolean":
        return await run.ask(question, ("yes", "no")) == "yes"
    if choices := {to_output(each).text: each for each in schema.get("enum", ())}:
        return choices[await run.ask(question, [*choices])]
    is_text, problem = schema.get("type") == "string", ""
    question += "" if is_text else f"\n\nAnswer with JSON that fits this schema: {json.encode(schema).decode()}"
    while True:
        answer = await run.ask(f"That answer does not fit: {problem}\n\n{question}" if problem else question)
        if not (problem := violation(schema, value := answer if is_text else _parsed(answer))):
            return value


def _parsed(text: str) -> Any:
    with suppress(MsgspecError, RecursionError):
        return json.decode(text)
    return text

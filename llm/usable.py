"""Telling a model's answer from its thinking, and from a reply that holds no answer."""

import re

from msgspec.structs import replace

from ..base.errors import RemitError
from ..base.json import parse_json
from .failures import EMPTY, Failure
from .model import Completion

_OPENING = re.compile(r"\s*<(think|thinking|thought)>")
# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_CLOSING_ALONE = re.compile(r"^</think>|</think>(?=\n\n|[{\[]|\Z)", re.MULTILINE)


def usable(completion: Completion, max_output_tokens: int) -> Completion:
    """Return the completion without thinking in its text. Raises Failure if it holds nothing and gives no reason."""
    reply, usage, finish = completion.reply, completion.usage, completion.finish
    reply = replace(reply, text=_without_thinking(reply.text))
    # Some servers report "tool_calls" for a call that the limit cut off.
    is_full = usage.output_tokens >= max_output_tokens and not usage.estimated
    if finish == "tool_calls" and is_full and not _is_json(reply.calls[-1].arguments):
        finish = "length"
    if finish == "stop" and not (reply.calls or reply.text.strip()):
        raise Failure(EMPTY, "replied with neither an answer nor a tool call", retry=True)
    return replace(completion, reply=reply, finish=finish)


def _without_thinking(text: str) -> str:
    start = 0
    while opening := _OPENING.match(text, start):
        if (end := text.find(closing := f"</{opening[1]}>", opening.end())) < 0:
            return ""
        start = end + len(closing)
    is_prose = not text.lstrip().startswith(("{", "[", '"', "`"))
    if not start and is_prose and "<think>" not in text and (alone := _CLOSING_ALONE.search(text)):
        start = alone.end()
    return text[start:].lstrip() if start else text


def _is_json(text: str) -> bool:
    try:
        parse_json(text, "the arguments")
    except RemitError:
        return False
    return True

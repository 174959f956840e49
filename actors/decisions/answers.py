"""Reading the text of a final reply: the JSON in it, or a tool call that was written as text."""

import re
from collections.abc import Container
from contextlib import suppress
from typing import Any

from ...base.errors import RemitError
from ...base.json import Json, parse_answer
from ...base.json_schema import violation

_MARKED_CALL = re.compile(
    r"""(?:^<function=|<tool_call>\s*<function=|^<invoke\ name="|\[TOOL_CALLS\]"""
    r"""|(?:<tool_call>|\[TOOL_CALLS\]\ ?\[|<\|python_tag\|>)\s*\{\s*"name":\s*")([\w.-]+)""",
    re.MULTILINE,
)
_CALL_KEYS = {"name", "arguments", "parameters", "input", "args", "type", "id"}


def structured(text: str, schema: Json) -> Any:
    """Return the answer's JSON, which may have words around it. Raises if there is none that fits the schema."""
    data = _json_in(text)
    if problem := violation(schema, data):
        raise RemitError("invalid_output", f"the answer does not fit the output schema: {problem}")
    return data


def tool_called_in(text: str, offered: Container[str]) -> str:
    """Return the offered tool that this text is a call of, or "". Prose that quotes a call in a code block is none."""
    try:
        found = parse_answer(text, "the answer")
    except RemitError:
        marked = _MARKED_CALL.search("".join(text.split("```")[::2]))
        return marked[1] if marked and marked[1] in offered else ""
    if isinstance(found, dict):
        found = found.get("tool_calls", found)
    if isinstance(found, list) and found:
        found = found[0]
    if isinstance(found, dict):
        found = found.get("function", found)
    if not isinstance(found, dict) or found.keys() - _CALL_KEYS or found.keys() <= {"name", "type", "id"}:
        return ""
    return name if isinstance(name := found.get("name"), str) and name in offered else ""


def _json_in(text: str) -> Any:
    """Two values in one text are refused, since either may be the one that was meant."""
    try:
        return parse_answer(text, "the answer")
    except RemitError:
        if text.count("```") == 2:
            with suppress(RemitError):
                return parse_answer(text[text.find("```") : text.rfind("```") + 3], "the answer")
        start, end = text.find("{"), text.rfind("}") + 1
        # After a "[", the object may be one item of a list that was cut off.
        if 0 <= start < end and text[:start].count("[") == text[:start].count("]"):
            with suppress(RemitError):
                return parse_answer(text[start:end], "the answer")
        raise

"""`context.state` on the side of users' functions: which of them use it, and what a call left in it."""

import dis
import inspect
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json

from ..base.errors import RemitError
from ..base.json import parse_json
from ..events.tool_state import too_large
from .context import valid_unicode

if TYPE_CHECKING:
    from .base import Tool


class LeftState(Struct, frozen=True):
    """The state as a call left it, or why it cannot be stored."""

    data: bytes = b"{}"
    problem: str = ""


def left_in(state: Mapping[str, Any]) -> LeftState:
    if not state:
        return LeftState()
    try:
        data = json.encode(state, enc_hook=_refuse)
        if problem := too_large(len(data)):
            return LeftState(problem=problem)
        parse_json(data.decode(), "the state")
    except RemitError as error:
        return LeftState(problem=error.message)
    except Exception as error:  # The values are a user's objects, and the call has had its effect.
        return LeftState(problem=valid_unicode(f"the state must be JSON: {error}"))
    return LeftState(data)


def _refuse(value: object) -> None:
    raise TypeError(f"it holds a {type(value).__name__}")


def names_state(tool: "Tool") -> bool:
    """Whether the tool's own function says `context.state`. The calls of such tools run one after another."""
    code = getattr(inspect.unwrap(function), "__code__", None) if (function := vars(tool).get("function")) else None
    if code is None or "state" not in _names_in(code):
        return False
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    contexts = set(parameters).difference(tool.spec.parameters.get("properties", ()))
    return tool.wants_files and not contexts.isdisjoint(_owners_of_state(code))


def _within(code: CodeType) -> list[CodeType]:
    return [code, *(inner for each in code.co_consts if isinstance(each, CodeType) for inner in _within(each))]


@lru_cache(1024)
def _names_in(code: CodeType) -> frozenset[str]:
    return frozenset(name for each in _within(code) for name in each.co_names)


@lru_cache(1024)
def _owners_of_state(code: CodeType) -> frozenset[object]:
    """The variables whose attribute `state` the code reads."""
    owners: set[object] = set()
    for each in _within(code):
        instructions = (found for found in dis.get_instructions(each) if found.opname != "EXTENDED_ARG")
        for first, then in pairwise(instructions):
            if then.opname == "LOAD_ATTR" and then.argval == "state":
                # From Python 3.13, one instruction can load two variables.
                owners.add(first.argval[-1] if isinstance(first.argval, tuple) and first.argval else first.argval)
    return frozenset(owners)

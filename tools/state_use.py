"""Tells from a function's code whether it uses `context.state`, before it runs."""

import dis
import inspect
from functools import lru_cache
from itertools import pairwise
from types import CodeType

from .base import Tool


def names_state(tool: Tool) -> bool:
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

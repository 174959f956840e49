"""From a call's result to an update of the state."""

from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, Literal, get_args, get_origin

from msgspec import MsgspecError, convert, json

from ...base.cpu_limit import TooSlowError, within_limit
from ...base.errors import RemitError
from ...base.json import Json, parse_answer
from ...events.task import Call
from ...tools.workflow.graph import Node
from ...tools.workflow.state import StateType, is_text
from ..decisions.outcomes import remark_on
from ..messaging.commands import FILES_NOTE, choice_among


def choices_of(node: Node, state: StateType) -> tuple[str, ...]:
    """A decision's own, or else the only words that its field can hold."""
    if node.choices or not isinstance(node.into, str):
        return node.choices
    kind = state.fields[node.into].item
    kind = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    values = get_args(kind) if get_origin(kind) is Literal else ()
    if isinstance(kind, type) and issubclass(kind, Enum):
        values = tuple(each.value for each in kind)
    return values if all(isinstance(each, str) for each in values) else ()


def chosen(node: Node, answer: str) -> str | None:
    """A decision's answer as the node spells it. None if it is none of its choices, which may have changed since."""
    return choice_among(node.choices, answer) if node.choices else answer


def text_of(node: Node, call: Call) -> str:
    """Return what a call that succeeded gives its node."""
    text = remark_on(call) if call.outcome == "settled" else call.result.text.removeprefix(call.note)
    if call.tool == "delegate" and call.result.files:
        text = text.rpartition(FILES_NOTE)[0].removesuffix("\n")
    return (chosen(node, text) or text) if node.kind == "decision" else text


def update_of(node: Node, call: Call, state: StateType) -> Json:
    """Return the state's update from a call that succeeded, unless `into` is a function. Raises RemitError."""
    if call.result.whole:
        raise RemitError("bad_state", f"the result of node '{node.name}' has {call.result.whole.size} bytes: too many")
    if node.kind == "function":
        # Of a settled write, what it returned is lost.
        return {} if call.outcome == "settled" else _function_update(node, text_of(node, call), state)
    return _field_update(node, node.into, text_of(node, call), state) if isinstance(node.into, str) else {}


def _function_update(node: Node, text: str, state: StateType) -> Json:
    result = _parsed(node, "its result", lambda: json.decode(text))
    if "mistake" in result:
        raise RemitError("bad_state", result["mistake"])
    return state.checked(node.name, result["update"], is_stored=True)


def _field_update(node: Node, name: str, text: str, state: StateType) -> Json:
    field = state.fields[name]
    value: Any = text
    if not (is_text(field.item) or (node.kind == "decision" and _fits(text, field.item))):
        value = _parsed(node, f"its result for the field '{name}'", lambda: parse_answer(text, "it"))
        if node.kind == "model" and isinstance(value, dict):
            value = value.get(name)
    return state.checked(node.name, {name: [value] if field.container is list else value}, is_stored=True)


def _fits(text: str, annotation: Any) -> bool:
    """A person types a `Literal`, an enum or a date without quotes."""
    try:
        within_limit(convert, text, annotation)
    except (MsgspecError, TooSlowError):
        return False
    return True


def _parsed(node: Node, what: str, parse: Callable[[], Any]) -> Any:
    try:
        return parse()
    except (RemitError, MsgspecError) as error:
        raise RemitError("bad_state", f"node '{node.name}' gave no JSON as {what}: {error}") from None

"""From a node to its calls, and from a call's result to an update of the state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Annotated, Any, Literal, get_args, get_origin

from msgspec import MsgspecError, convert, json

from ...base.cpu_limit import TooSlowError, within_limit
from ...base.errors import RemitError
from ...base.json import Json, parse_answer
from ...base.text import quoted
from ...events.task import Call, Task
from ...tools.context import valid_unicode
from ...tools.workflow.function import tool_name
from ...tools.workflow.graph import Node
from ...tools.workflow.state import StateType, is_text
from ..decisions.outcomes import remark_on
from ..messaging.commands import FILES_NOTE, choice_among


@contextmanager
def authors_code(what: str) -> Iterator[None]:
    """Guard a workflow author's code, so that what it raises fails this run, not the worker."""
    try:
        yield
    except RemitError:
        raise
    except (Exception, SystemExit) as error:
        raise RemitError("node_failed", valid_unicode(f"{what} raised {error!r}")) from None


def part_name(part: str, node: Node) -> str:
    return f"{part}.{node.name}" if part else node.name


def calls_of(node: Node, state: Any, task: Task, most: int) -> list[tuple[str, Json]]:
    with authors_code(f"a function of node '{node.name}'"):
        if node.each is None:
            return [_call(node, task, {}, state)]
        if not isinstance(items := node.each(state), list | tuple | range):
            raise RemitError("node_failed", f"'each' of node '{node.name}' gave {quoted(items)}, which is no list")
        return [_call(node, task, {"item": index}, state, item) for index, item in enumerate(items[: most + 1])]


def _call(node: Node, task: Task, place: Json, *given: Any) -> tuple[str, Json]:
    def value(of: Any) -> Any:
        return json.decode(json.encode(of(*given) if callable(of) else of))

    if node.kind == "function":
        return tool_name(node), place
    if node.kind == "tool":
        return node.target, value(node.data) or {}
    if node.kind == "decision":
        choices = f"\nAnswer {' or '.join(map(repr, node.choices))}." if node.choices else ""
        return "ask", {"question": f"{value(node.text)}{choices}"}
    own = {"agent": task.agent, "skill": part_name(task.start.part, node)}
    whom = {"agent": node.target} if node.kind == "agent" else own
    objective = task.start.content.objective if node.kind == "subgraph" else value(node.text)
    limits = {"limits": {"seconds": node.timeout_seconds}} if node.timeout_seconds else {}
    return "delegate", whom | {"objective": objective, "inputs": value(node.data)} | limits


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


def update_of(node: Node, call: Call, state: StateType) -> Json:
    """Return the state's update from a call that succeeded. Raises RemitError."""
    if call.result.whole:
        raise RemitError("bad_state", f"the result of node '{node.name}' has {call.result.whole.size} bytes: too many")
    text = call.result.text.removeprefix(call.note)
    if call.outcome == "settled":  # What the write returned is lost, so the person's remark stands for it.
        if node.kind == "function":
            return {}
        text = remark_on(call)
    if call.tool == "delegate" and call.result.files:
        text = text.rpartition(FILES_NOTE)[0].removesuffix("\n")
    if node.kind == "function":
        return _function_update(node, text, state)
    if node.kind == "decision":
        text = chosen(node, text) or text
    if not isinstance(node.into, str):
        with authors_code(f"'into' of node '{node.name}'"):
            return state.checked(node.name, node.into and node.into(text))
    return _field_update(node, node.into, text, state)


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

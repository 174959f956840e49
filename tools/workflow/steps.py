"""The part of planning a step that runs the author's functions: branches, `each`, prompts, arguments and `into`.

A question and its answer are JSON, so that a tool process can give the answer.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct, json

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ..context import valid_unicode
from ..shapes.hints import model_as_data
from .function import tool_name
from .graph import Edge, Node
from .layout import Layout, follow

MAX_PARALLEL = 1024
"""The clear part of a commit that starts so many calls must still fit one message."""


class NextStep(Struct, tag=True):
    """Asks which calls follow these nodes. The last three fields are the task's."""

    values: Json
    done: list[str]
    visits: dict[str, int]
    arrived: dict[str, list[str]]
    agent: str
    part: str
    objective: str


class IntoUpdates(Struct, tag=True):
    """Asks what the `into` function of each of these nodes makes of a text."""

    results: list[tuple[str, str]]


class StepAnswer(Struct):
    """The answer to either question, or the code and message of what went wrong."""

    calls: list[tuple[str, Any]] = []
    nodes: dict[str, int] = {}
    """Those of the next step, each with its number of calls."""
    visits: dict[str, int] = {}
    arrived: dict[str, list[str]] = {}
    updates: list[Json | tuple[str, str]] = []
    error: tuple[str, str] | None = None


def answer(layout: Layout, question: bytes) -> str:
    asked = json.decode(question, type=NextStep | IntoUpdates)
    try:
        if isinstance(asked, NextStep):
            found = _next_step(layout, asked)
        else:
            found = StepAnswer(updates=[_into(layout, *result) for result in asked.results])
    except RemitError as error:
        found = StepAnswer(error=(error.code, error.message))
    return json.encode(found).decode()


def plans_with_functions(layout: Layout) -> bool:
    """Whether answering `NextStep` can run a function of the author's."""
    written = (each for node in layout.nodes.values() for each in (node.each, node.text, node.data))
    return any(map(callable, written)) or any(edge.choose for edge in layout.edges)


def part_name(part: str, node: Node) -> str:
    return f"{part}.{node.name}" if part else node.name


def listed(names: Iterable[str]) -> str:
    first, *others = names
    return f"node '{first}'" + (f" and {len(others)} more" if others else "")


@contextmanager
def _authors_code(what: str) -> Iterator[None]:
    """Guard a workflow author's code, so that what it raises fails this run, not the worker."""
    try:
        yield
    except RemitError:
        raise
    except (Exception, SystemExit) as error:
        raise RemitError("node_failed", valid_unicode(f"{what} raised {error!r}")) from None


def _into(layout: Layout, name: str, text: str) -> Json | tuple[str, str]:
    into = layout.nodes[name].into
    assert callable(into)
    try:
        with _authors_code(f"'into' of node '{name}'"):
            return layout.state.checked(name, into(text))
    except RemitError as error:
        return error.code, error.message


def _next_step(layout: Layout, asked: NextStep) -> StepAnswer:
    done, step = asked.done, StepAnswer(visits=asked.visits, arrived=asked.arrived)
    try:
        state = layout.state.build(asked.values)
    except msgspec.ValidationError as error:
        raise RemitError("bad_state", f"after {listed(done)} the state is not valid: {error}") from None
    # A node whose list is empty has no calls, and is done at once.
    while not step.calls and (done := follow(layout, done, step.arrived, lambda edge: _choose(edge, state))):
        step.nodes = {}
        for node in map(layout.nodes.__getitem__, done):
            _count_visit(node, step.visits)
            step.calls += (own := _calls_of(node, state, asked))
            step.nodes[node.name] = len(own)
            if len(step.calls) > MAX_PARALLEL:
                raise RemitError("too_many_calls", f"with node '{node.name}' a step has over {MAX_PARALLEL} calls")
    return step


def _count_visit(node: Node, visits: dict[str, int]) -> None:
    if node.visits is not None:
        visits[node.name] = visits.get(node.name, 0) + 1
        if visits[node.name] > node.visits:
            raise RemitError("visit_limit", f"node '{node.name}' would be entered more than its {node.visits} visits")


def _choose(edge: Edge, state: Any) -> list[str]:
    assert edge.choose is not None
    with _authors_code(what := f"the branch after {listed(edge.sources)}"):
        choice: Any = edge.choose(state)
        names: list[Any] = list(choice) if isinstance(choice, list | tuple) else [choice]
    if not names or any(name not in edge.targets for name in names):
        raise RemitError("node_failed", f"{what} chose {quoted(choice)}; it may name {', '.join(edge.targets)}")
    return names


def _calls_of(node: Node, state: Any, asked: NextStep) -> list[tuple[str, Json]]:
    with _authors_code(f"a function of node '{node.name}'"):
        if node.each is None:
            return [_call(node, asked, {}, state)]
        if not isinstance(items := node.each(state), list | tuple | range):
            raise RemitError("node_failed", f"'each' of node '{node.name}' gave {quoted(items)}, which is no list")
        return [_call(node, asked, {"item": at}, state, item) for at, item in enumerate(items[: MAX_PARALLEL + 1])]


def _call(node: Node, asked: NextStep, place: Json, *given: Any) -> tuple[str, Json]:
    def value(of: Any) -> Any:
        return json.decode(json.encode(of(*given) if callable(of) else of, enc_hook=model_as_data))

    if node.kind == "function":
        return tool_name(node), place
    if node.kind == "tool":
        return node.target, value(node.data) or {}
    if node.kind == "decision":
        choices = f"\nAnswer {' or '.join(map(repr, node.choices))}." if node.choices else ""
        return "ask", {"question": f"{value(node.text)}{choices}"}
    own = {"agent": asked.agent, "skill": part_name(asked.part, node)}
    whom = {"agent": node.target} if node.kind == "agent" else own
    objective = asked.objective if node.kind == "subgraph" else value(node.text)
    limits = {"limits": {"seconds": node.timeout_seconds}} if node.timeout_seconds else {}
    return "delegate", whom | {"objective": objective, "inputs": value(node.data)} | limits

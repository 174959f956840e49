"""`Workflow`: what an author declares. Nothing here runs a node."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, TypeVar, Unpack, get_args, overload

from ...base.errors import suggestion
from ...base.json import Json
from ...base.text import quoted
from ...events.values import Effect
from ..base import is_tool_name

F = TypeVar("F", bound=Callable[..., Any])

START, END = "start", "end"

Kind = Literal["function", "tool", "model", "agent", "subgraph", "decision"]
Text = str | Callable[..., str]
Data = Json | Callable[..., Json]
Into = str | Callable[[str], Json | None] | None


class NodeOptions(TypedDict, total=False):
    each: Callable[[Any], Sequence[Any]]
    """Runs the node once for each item, in parallel. Its functions then take the state and the item."""
    retries: int
    timeout_seconds: float
    visits: int
    """How often a run may enter it. Every cycle needs a node that says so."""


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    kind: Kind
    target: Any = None
    """The function or workflow, or the name of the tool, model or agent."""
    text: Text = ""
    data: Data | None = None
    into: Into = None
    effect: Effect = "read"
    instructions: str = ""
    choices: tuple[str, ...] = ()
    each: Callable[[Any], Sequence[Any]] | None = None
    retries: int = 0
    timeout_seconds: float | None = None
    visits: int | None = None


@dataclass(frozen=True, eq=False)
class Edge:
    sources: tuple[str, ...]
    """Several make a join, which waits for all of them."""
    targets: tuple[str, ...]
    choose: Callable[[Any], str | Sequence[str]] | None = None


class Workflow:
    """A graph of nodes over a typed state. An agent runs it with `workflow = "FILE.py:NAME"`.

    Args:
        state: A dataclass whose fields are each `Replace[...]` or `Extend[...]`.
        result: The field that is the answer's text. Without it, that is the whole state as JSON.
    """

    def __init__(self, state: type, *, result: str | None = None) -> None:
        self._state, self._result = state, result
        self._nodes: dict[str, Node] = {}
        self._edges: list[Edge] = []

    @overload
    def node(
        self, function: F, /, *, name: str | None = ..., effect: Effect = ..., **options: Unpack[NodeOptions]
    ) -> F: ...
    @overload
    def node(
        self, /, *, name: str | None = ..., effect: Effect = ..., **options: Unpack[NodeOptions]
    ) -> Callable[[F], F]: ...
    def node(self, function: Any = None, /, *, name: str | None = None, effect: Effect = "read", **options: Any) -> Any:
        """Adds a function that takes the state and returns the fields that change. It stays a plain function."""
        if effect not in get_args(Effect):
            raise ValueError(f"a node has no effect {quoted(effect)}; {suggestion(str(effect), get_args(Effect))}")

        def add(function: F) -> F:
            if not callable(function):
                raise TypeError('node goes on a function and takes its options by name, as in node(name="plan")')
            self._add(name or function.__name__, "function", options, target=function, effect=effect)
            return function

        return add if function is None else add(function)

    def tool(
        self, name: str, tool: str, arguments: Data | None = None, *, into: Into = None, **options: Unpack[NodeOptions]
    ) -> None:
        """Adds a call of one of the agent's tools, under its policy."""
        self._add(name, "tool", options, target=tool, data=arguments, into=into)

    def model(
        self,
        name: str,
        prompt: Text,
        *,
        into: Into,
        instructions: str = "",
        model: str | None = None,
        **options: Unpack[NodeOptions],
    ) -> None:
        """Adds a model call. Its answer must fit the type of the field `into`."""
        self._add(name, "model", options, target=model, text=prompt, into=into, instructions=instructions)

    def agent(
        self,
        name: str,
        agent: str,
        objective: Text,
        *,
        inputs: Data | None = None,
        into: Into = None,
        **options: Unpack[NodeOptions],
    ) -> None:
        """Adds a delegation to one of the agent's delegates."""
        self._add(name, "agent", options, target=agent, text=objective, data=inputs, into=into)

    def subgraph(
        self,
        name: str,
        workflow: "Workflow",
        *,
        inputs: Data | None = None,
        into: Into = None,
        **options: Unpack[NodeOptions],
    ) -> None:
        """Adds a run of another workflow, with a state of its own."""
        if not isinstance(workflow, Workflow):
            raise TypeError(f"subgraph '{name}' needs a Workflow, not {quoted(workflow)}")
        self._add(name, "subgraph", options, target=workflow, data=inputs, into=into)

    def decision(
        self, name: str, question: Text, *, into: Into, choices: Sequence[str] = (), **options: Unpack[NodeOptions]
    ) -> None:
        """Adds a question to the user. With `choices`, any other answer is refused."""
        if "timeout_seconds" in options:
            raise TypeError("a decision waits for its person; only the mission's deadline ends that")
        self._add(name, "decision", options, text=question, into=into, choices=_names(choices))

    def edge(self, *path: str | Sequence[str]) -> None:
        """Connects each part to the next. The nodes of a list run in parallel, and what follows waits for all."""
        if len(path) < 2 or not all(path):
            raise ValueError('an edge needs at least two names, as in edge(START, "plan")')
        self._edges += [Edge(sources, targets) for sources, targets in itertools.pairwise(map(_names, path))]

    def branch(self, source: str, choose: Callable[[Any], str | Sequence[str]], to: Sequence[str]) -> None:
        """After `source`, goes on with what `choose(state)` names: one or several of `to`."""
        if not (callable(choose) and to):
            raise TypeError("branch takes a node's name, a function of the state, and the names it can return")
        self._edges.append(Edge(_names(source), _names(to), choose))

    def _add(self, name: str, kind: Kind, options: Any, **fields: Any) -> None:
        if not (isinstance(name, str) and is_tool_name(name)) or name in (START, END):
            raise ValueError(f"{quoted(name)} cannot name a node: use A-Z, a-z, 0-9, _ and -, but not start or end")
        if name in self._nodes:
            raise ValueError(f"there already is a node '{name}'")
        for option, value in options.items():
            if option not in NodeOptions.__annotations__:
                raise TypeError(f"a node has no option '{option}'; {suggestion(option, NodeOptions.__annotations__)}")
            if not _is_valid(option, value):
                raise ValueError(f"node '{name}' cannot have {option}={quoted(value)}")
        self._nodes[name] = Node(name=name, kind=kind, **fields, **options)


def _is_valid(option: str, value: Any) -> bool:
    if option == "timeout_seconds":
        return type(value) in (int, float) and 0 < value <= 10**8
    return callable(value) if option == "each" else type(value) is int and value >= (option == "visits")


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    names: Any = (given,) if isinstance(given, str) or callable(given) else tuple(dict.fromkeys(given))
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"expected names in quotes, not {quoted(given)}")
    return names

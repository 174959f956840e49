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

START = "start"
"""Where a workflow begins, as in `workflow.edge(START, "plan")`."""
END = "end"
"""Where a workflow ends, as in `workflow.edge("write", END)`. Every node must be able to reach it."""

Kind = Literal["function", "tool", "model", "agent", "subgraph", "decision"]
Text = str | Callable[..., str]
Data = Json | Callable[..., Json]
Into = str | Callable[[str], Json | None] | None


class NodeOptions(TypedDict, total=False):
    """The keyword options that every kind of node takes."""

    each: Callable[[Any], Sequence[Any]]
    """Runs the node once for each item, in parallel. Its functions then take the state and the item."""
    retries: int
    """How often a call that fails or times out is made again. The default is 0."""
    timeout_seconds: float
    """How long a call may take. By default 300 for a function, the tool's own for a tool, and otherwise no limit."""
    visits: int
    """How often a run may enter it. Every cycle needs a node that says so."""


@dataclass(frozen=True, kw_only=True)
class Node:
    """One declared node. Its `kind` says which of the other fields apply."""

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
    """Which nodes follow which. With `choose` it is a branch, which goes on with only some of its targets."""

    sources: tuple[str, ...]
    """Several make a join, which waits for all of them."""
    targets: tuple[str, ...]
    choose: Callable[[Any], str | Sequence[str]] | None = None


class Workflow:
    """A graph of nodes over a typed state, for work whose order you decide rather than a model.

    Add nodes with `node`, `tool`, `model`, `agent`, `subgraph` and `decision`, and connect them from `START` to `END`
    with `edge` and `branch`. An agent runs it with `workflow = "FILE.py:NAME"`. The graph is checked when it loads.

    Prompts, objectives, questions, arguments and inputs are values or functions of the state. Those functions must be
    quick and have no effects, since they may run more than once. `into` names the field that takes a node's result, or
    is a function from the result's text to an update.

    Example:
        ```python
        @dataclass
        class State:
            objective: Replace[str]
            poem: Replace[str] = ""

        workflow = Workflow(State, result="poem")
        workflow.model("write", lambda state: f"Write a poem on {state.objective}", into="poem")
        workflow.edge(START, "write", END)
        ```

    Args:
        state: A dataclass or `msgspec.Struct` whose fields are each `Replace[...]` or `Extend[...]`. A mission's inputs
            are its first values, and a field named `objective` gets the objective.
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
        """Add a function that takes the state and returns a dict of the fields that change, or None.

        It may be plain or async, and can still be called by itself. A parameter named `context` gets the `ToolContext`,
        and one named `tokens_left` what the run can still spend.

        Args:
            function: The function, where the decorator is used without parentheses.
            name: The node's name, if not the function's.
            effect: A "read" runs again if its worker dies, so give "write" to a function that changes something.
            **options: `each`, `retries`, `timeout_seconds` and `visits`.
        """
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
        """Add a call of one of the agent's tools, under the agent's policy for it.

        Args:
            name: The node's name.
            tool: The tool's name.
            arguments: A dict, or a function of the state that returns one.
            into: The field that takes the result. A text field takes it as it is, and any other reads it as JSON.
            **options: `each`, `retries`, `timeout_seconds` and `visits`.
        """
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
        """Add one call of a model, without tools.

        Args:
            name: The node's name.
            prompt: Text, or a function of the state that returns it.
            into: The field that takes the answer, which must fit its type.
            instructions: What follows the agent's own instructions.
            model: The name of a `[models.NAME]` table, if not the agent's model.
            **options: `each`, `retries`, `timeout_seconds` and `visits`.
        """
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
        """Add a delegation to another agent.

        Args:
            name: The node's name.
            agent: One of the `delegates` of the agent that runs the workflow.
            objective: Text, or a function of the state that returns it.
            inputs: A dict, or a function of the state that returns one.
            into: The field that takes the delegate's answer.
            **options: `each`, `retries`, `timeout_seconds` and `visits`.
        """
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
        """Add a run of another workflow, with a state of its own.

        Args:
            name: The node's name.
            workflow: The workflow to run.
            inputs: The first values of its state: a dict, or a function of this state that returns one.
            into: The field that takes its result.
            **options: `each`, `retries`, `timeout_seconds` and `visits`.
        """
        if not isinstance(workflow, Workflow):
            raise TypeError(f"subgraph '{name}' needs a Workflow, not {quoted(workflow)}")
        self._add(name, "subgraph", options, target=workflow, data=inputs, into=into)

    def decision(
        self, name: str, question: Text, *, into: Into, choices: Sequence[str] = (), **options: Unpack[NodeOptions]
    ) -> None:
        """Add a question to the user. The run waits for the answer.

        Args:
            name: The node's name.
            question: Text, or a function of the state that returns it.
            into: The field that takes the answer.
            choices: The only answers allowed. They default to the words of a `Literal` or enum field.
            **options: `each`, `retries` and `visits`.
        """
        if "timeout_seconds" in options:
            raise TypeError("a decision waits for its person; only the mission's deadline ends that")
        self._add(name, "decision", options, text=question, into=into, choices=_names(choices))

    def edge(self, *path: str | Sequence[str]) -> None:
        """Connect each part of `path` to the next.

        `edge(START, "a", "b", END)` is a chain. In `edge("a", ["b", "c"], "d")`, `b` and `c` run in parallel, and `d`
        waits for both. Only a list waits: separate edges to one node may each start it.
        """
        if len(path) < 2 or not all(path):
            raise ValueError('an edge needs at least two names, as in edge(START, "plan")')
        self._edges += [Edge(sources, targets) for sources, targets in itertools.pairwise(map(_names, path))]

    def branch(self, source: str, choose: Callable[[Any], str | Sequence[str]], to: Sequence[str]) -> None:
        """Choose what follows a node when it has run.

        Args:
            source: The node's name.
            choose: A function of the state that returns one of `to`, or a list of them to run in parallel.
            to: Every name that `choose` can return, which may include `END`.
        """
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

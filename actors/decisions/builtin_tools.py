"""The tools that Remit itself offers a model, and how their arguments are read."""

from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta

from ...base.errors import RemitError
from ...base.text import is_blank
from ...base.validation import MismatchError, build, conform
from ...config.users import narrowing
from ...events.policy.rights import Scope
from ...events.values import MILLIONTHS, Limits, ToolSpec, Value

T = TypeVar("T")
Words = Annotated[str, Meta(pattern=r"\S")]


class AskedLimits(Value):
    """The limits that a request asks for. They can only narrow those that apply anyway."""

    hops: Annotated[int, Meta(ge=0)] | None = None
    tasks: Annotated[int, Meta(ge=1)] | None = None
    steps: Annotated[int, Meta(ge=1)] | None = None
    tokens: Annotated[int, Meta(ge=1)] | None = None
    cost: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    seconds: Annotated[float, Meta(gt=0, le=10**8)] | None = None
    on_budget: Literal["fail", "wait"] | None = None

    def within(self, most: Limits, hop: int = 0) -> Limits:
        """Return these limits, capped at `most`. Hops count from `hop`, the level of the task that gets them."""
        costs = (most.cost, None if self.cost is None else round(self.cost * MILLIONTHS))
        return Limits(
            hops=most.hops if self.hops is None else min(most.hops, hop + self.hops),
            tasks=min(most.tasks, self.tasks or most.tasks),
            steps=min(most.steps, self.steps or most.steps),
            tokens=min(most.tokens, self.tokens or most.tokens),
            cost=min((cost for cost in costs if cost is not None), default=None),
            seconds=min(filter(None, (most.seconds, self.seconds)), default=None),
            waits=most.waits if self.on_budget is None else self.on_budget == "wait",
        )


class AskArguments(Value):
    """What a model passes to `ask`, to put a question to the user."""

    question: Words


class FindAgentsArguments(Value):
    """What a model passes to `find_agents`, to search by skill."""

    skill: str = ""


class FindToolsArguments(Value):
    """What a model passes to `find_tools`, to be offered more tools."""

    query: Words


class DelegateArguments(Value, kw_only=True):
    """What a model passes to `delegate`: the child task's agent or skill, its objective and its bounds."""

    agent: str = ""
    skill: str = ""
    objective: str
    context: str = ""
    inputs: Any = None
    scope: Scope | None = None
    limits: AskedLimits | None = None

    def __post_init__(self) -> None:
        if is_blank(self.objective):
            raise ValueError("the objective is blank")


class HandoffArguments(Value):
    """What a model passes to `handoff`, to give the conversation to another agent."""

    agent: Words
    reason: str = ""


_NAMES = {"type": "array", "items": {"type": "string"}}

ASK = ToolSpec(
    "ask",
    "Ask the user a question and wait for the answer. Use it only when you cannot go on without them.",
    {"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]},
)

FIND_AGENTS = ToolSpec(
    "find_agents",
    "Search the agents you can delegate to, by words in their skills.",
    {"type": "object", "properties": {"skill": {"type": "string"}}, "required": ["skill"]},
)

FIND_TOOLS = ToolSpec(
    "find_tools",
    "You have many more tools than are listed. Search them by keywords, or by exact names, and the best matches are "
    "added to your tools. Search before you say that you cannot do something. "
    "Make all the searches that you expect to need in one reply.",
    {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "An action and its object, such as: create issue"}},
        "required": ["query"],
    },
)

DELEGATE = ToolSpec(
    "delegate",
    "Give a task to another agent and wait for its answer. It sees only what you pass here. "
    "Several calls in one reply run at the same time.",
    {
        "type": "object",
        "properties": {
            "agent": {"type": "string"},
            "objective": {"type": "string", "description": "What it should do, complete in itself."},
            "context": {"type": "string", "description": "Why you need it."},
            "inputs": {"type": "object", "description": 'Data for it. {"file": NAME} passes on one of your files.'},
            "scope": {
                "type": "object",
                "description": "Give it fewer rights than you have.",
                "properties": {"read_only": {"type": "boolean"}, "agents": _NAMES, "tools": _NAMES, "scopes": _NAMES},
            },
            "limits": {
                "type": "object",
                "description": "Give it less than its share of your budget.",
                "properties": {name: {"type": "integer"} for name in ("hops", "tasks", "steps", "tokens", "seconds")},
            },
        },
        "required": ["objective", "context"],
    },
)

HANDOFF = ToolSpec(
    "handoff",
    "Pass this conversation to another agent for good. It sees all of it, and answers in your place. "
    "Make no other call beside this one.",
    {
        "type": "object",
        "properties": {"agent": {"type": "string"}, "reason": {"type": "string"}},
        "required": ["agent"],
    },
)


def narrowed(ceiling: tuple[Scope, ...], asked: Scope | None) -> tuple[Scope, ...]:
    scope = asked and Scope(narrowing(asked.agents), narrowing(asked.tools), narrowing(asked.scopes), asked.read_only)
    return ceiling if scope in (None, Scope(), *ceiling) else (*ceiling, scope)


def read_as(kind: type[T], value: Any, code: str, what: str) -> T:
    try:
        return build(conform(value, kind), kind)
    except MismatchError as error:
        raise RemitError(code, f"{what}: {error}") from None

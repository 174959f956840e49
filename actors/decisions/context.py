"""What a task runner's decisions depend on, besides the task: the agent, its planner, its user and verdicts."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, json

from ...base.json import Json
from ...config.agents import AgentSettings
from ...events.change import Change
from ...events.definition import Card, Definition
from ...events.ids import Actor, agent_actor
from ...events.policy.rights import Rights, User
from ...events.policy.rules import Rule
from ...events.task import Call, Task
from ...events.values import Phase, estimate_tokens
from ...llm.model import Model
from ...tools.base import Tool
from ...tools.guardrail import Check, Guard, Screening
from .builtin_tools import ASK

CheckKey = tuple[str, int, int, str]


class NeedsScreeningError(Exception):
    """Stops a decision until guardrails have seen these texts. They are users' code, and may take time."""

    def __init__(self, checks: list[Check]) -> None:
        self.checks = checks


class NeedsEarlierError(Exception):
    """Stops a decision until the context's `earlier` has been loaded."""

    def __init__(self, task: Task) -> None:
        self.task = task


class NeedsAnswerError(Exception):
    """Stops a decision until `fetch` has given the context's answer to a question, which only users' code knows."""

    def __init__(self, question: bytes, fetch: Callable[[], Awaitable[str]]) -> None:
        self.question, self.fetch = question, fetch


class AgentPart(NamedTuple):
    """A variant of an agent that runs some of its child tasks, such as one node of a workflow."""

    table: AgentSettings
    planner: "Planner | None" = None


class Planner(ABC):
    """Code that chooses an agent's steps in place of a model."""

    asks_model = False
    """Whether its steps include requests to the agent's model. Its tasks then open as those of a model do."""
    identity: Json
    """All that its decisions depend on, without secrets. It is part of the agent's version."""
    tools: Sequence[Tool] = ()
    """Its own, beside the registry's."""
    written: Sequence[object] = ()
    """The arguments and texts that its author wrote out. An address in them counts as given."""
    tools_that_send_files: Container[str] = ()
    """Guardrails see the files that a call of one of these names under `files`."""
    parts: Mapping[str, AgentPart] = {}
    """A `delegate` call names one as the `skill` of its own agent."""

    @abstractmethod
    def go_on(self, change: Change, context: "DecisionContext") -> None:
        """Plan the next calls, or end the task, or hold it for a person.

        It is a pure decision, taken at the start and whenever all calls have their results.
        """

    def before_calls(self, change: Change, context: "DecisionContext") -> None:
        """Decide anything that must precede the start of the current step's calls. It may end the task."""
        return

    def tools_beside(self, known: Mapping[str, Tool]) -> Sequence[Tool]:
        """Return its own tools, given those of the registry."""
        return self.tools

    def check_table(self, known: Mapping[str, Tool]) -> None:
        """Raise RemitError if its agent's table names a tool that neither it nor the registry has."""
        return

    def choices_for(self, task: Task, call: Call) -> tuple[str, ...]:
        """Return the only answers that a planned `ask` takes. Without any, it takes all."""
        return ()

    def describe(self, card: Card) -> Card:
        return card

    async def close(self) -> None:
        return


@dataclass(frozen=True)
class Agent:
    """An agent as a worker runs it: its definition, with the tools, guardrails and model behind it."""

    definition: Definition
    card: Card
    tools: Mapping[str, Tool]
    """All of the worker's, those that this agent is denied too."""
    rules: Mapping[str, Rule]
    guards: tuple[Guard, ...]
    model: Model | None
    planner: Planner | None = None
    """Chooses its steps, where no model does."""
    parts: dict[str, "Agent"] = field(default_factory=dict[str, "Agent"])
    """Shared by the agent and all its parts."""
    classes: Mapping[tuple[str, str], Callable[[str, bytes], Awaitable[str]]] = field(default_factory=dict)
    """By a schema's key and a skill or "", what runs the validators of its class on a user's JSON."""
    missing_tools: str = ""
    """Why some of its tools are not known, if so. Its model is then not asked."""

    @property
    def name(self) -> str:
        return self.card.name

    @cached_property
    def actor(self) -> Actor:
        return agent_actor(self.card.name, self.card.version)

    @cached_property
    def phases(self) -> frozenset[Phase]:
        """The phases in which it has a guardrail."""
        return frozenset(phase for guard in self.guards for phase in guard.phases)

    @cached_property
    def untrusted_tools(self) -> frozenset[str]:
        return frozenset(tool.spec.name for tool in self.definition.tools if tool.untrusted)

    @cached_property
    def fixed_tokens(self) -> int:
        """An estimate of what every one of its prompts holds. Its tools are counted for each task."""
        definition = self.definition
        offered = [ASK, definition.delegate, definition.find_agents]
        offered += [definition.handoff] if definition.handoff else []
        schemas = (json.encode(each.output_schema) for each in (definition, *definition.skills))
        return estimate_tokens(definition.system + (json.encode(offered) + max(schemas, key=len)).decode())


class DecisionContext(Struct, frozen=True):
    """All that a decision needs from outside, fetched beforehand so that the decision stays pure."""

    agent: Agent
    user: User | None
    """The mission's owner as the roster has them now; None once they are gone from it."""
    screenings: Mapping[CheckKey, Screening]
    earlier: set[str] | None = None
    """The addresses that were given earlier in the task's conversation, once a decision has needed them."""
    given: dict[int, set[str]] = {}
    """By step, the addresses that the task was given, so that they are searched for once."""
    answers: Mapping[bytes, str] = {}

    def answer_to(self, question: bytes, fetch: Callable[[], Awaitable[str]]) -> str:
        """Return what `fetch` gave for this question. Raises NeedsAnswerError if it has yet to be called."""
        if (found := self.answers.get(question)) is None:
            raise NeedsAnswerError(question, fetch)
        return found

    def rights(self, task: Task) -> Rights:
        return Rights(task.id.user, self.user, task.start.content.ceiling)

    def screened(self, checks: list[Check]) -> list[Screening]:
        """Return the guardrails' verdicts on these checks. Raises NeedsScreeningError for those not yet made."""
        if missing := [check for check in checks if key_of(check) not in self.screenings]:
            raise NeedsScreeningError(missing)
        return [self.screenings[key_of(check)] for check in checks]


def key_of(check: Check) -> CheckKey:
    return check.phase, check.step, check.number, check.text

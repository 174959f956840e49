"""Agents whose steps code chooses. Their calls pass the same rights, rules, guardrails and approvals as a model's."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import json
from msgspec.structs import replace

from ...base.json import Json
from ...config.agents import AgentSettings
from ...events import types as e
from ...events.change import Change
from ...events.content import Plan
from ...events.definition import Card
from ...events.task import Call, Task
from ...events.values import ToolCall
from ...tools.base import Tool

if TYPE_CHECKING:
    from ...broker.deployment import Deployment
    from .context import DecisionContext


class AgentPart(NamedTuple):
    """A way in which a planner's agent works on child tasks of its own."""

    table: AgentSettings
    planner: "Planner | None" = None


class Planner(ABC):
    identity: Json
    """All that its decisions depend on, without secrets. It is part of the agent's version."""
    tools: Sequence[Tool] = ()
    """Its own, beside the registry's."""
    written: Sequence[object] = ()
    """The arguments and texts that its author wrote out. An address in them counts as given."""
    parts: Mapping[str, AgentPart] = {}
    """A `delegate` call names one as the `skill` of its own agent."""

    @abstractmethod
    def go_on(self, change: Change, context: "DecisionContext") -> None:
        """A pure decision, taken at the start and whenever all calls have their results.

        It plans the next calls, or ends the task, or holds it for a person.
        """

    def choices_for(self, task: Task, call: Call) -> tuple[str, ...]:
        """The only answers that a planned `ask` takes. Without any, it takes all."""
        return ()

    def describe(self, card: Card) -> Card:
        return card

    async def call_off(self, deployment: "Deployment", task: Task) -> bool:
        """For a task that ended early while its last plan `engages`. It may be repeated; False asks for that."""
        return True

    async def close(self) -> None:
        return


def plan_calls(
    change: Change,
    calls: Iterable[tuple[str, Json]],
    plan: Plan | None = None,
    *,
    known: Container[str] | None = None,
    step: int | None = None,
    engages: bool = False,
) -> None:
    """Each call is a tool, `ask` or `delegate`, with its arguments. There is at least one.

    Where a user chose the names, `known` keeps those that are no tool's out of the clear envelope.
    """
    requests = tuple(ToolCall("", name, json.encode(arguments).decode()) for name, arguments in calls)
    names = tuple(each.name if known is None or each.name in known else "" for each in requests)
    content = replace(plan or Plan(), calls=requests)
    change.add(e.CallsPlanned(change.task.steps + 1 if step is None else step, names, content, engages))

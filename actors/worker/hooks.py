"""The points at which features plug into a worker. `actors/composition.py` fills them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from ...broker.deployment import Deployment
from ...config.agents import AgentSettings
from ...config.settings import Settings
from ...events.content import CallResult, Outcome
from ...events.task import Call, Task
from ...tools.base import Tool
from ..decisions.context import AgentPart, Planner


class GivenResult(NamedTuple):
    """The result of a call whose tool is not to run."""

    outcome: Outcome
    result: CallResult
    untrusted: bool = False


PlannerFor = Callable[[str, Settings], Planner | None]
"""Gives the planner of the agent with this name, or None if a model chooses its steps."""
ExtraParts = Callable[[AgentSettings, Mapping[str, Tool]], Mapping[str, AgentPart]]
"""Gives the parts that an agent with these settings and tools has besides its planner's."""
BeforeCall = Callable[[Deployment, Task, Call, Tool], Awaitable[GivenResult | None]]
"""Runs before each attempt at a tool call, once the call's intent is in the journal. With a result, no tool runs."""


class CallsOff(ABC):
    """Mixed into a planner whose calls begin work elsewhere, which has to be canceled if the task ends early."""

    @abstractmethod
    async def call_off(self, deployment: Deployment, task: Task) -> bool:
        """Cancel the work that the task's last plan `engages`. Returns False to be called again later.

        It must be safe to repeat.
        """

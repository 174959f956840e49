"""The point at which a planner learns that a worker holds one of its tasks, and for how long."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ...broker.deployment import Deployment
from ...events.crypto.sealing import Key
from ...events.ids import TaskId
from ...events.task import Lease, Task
from ...events.values import Message


@dataclass(frozen=True)
class HeldTask:
    """A task under one lease, with the means to read its files and its conversation."""

    id: TaskId
    lease: Lease
    deployment: Deployment
    key: Key
    earlier: Callable[[Task], Awaitable[list[Message]]]


class KeepsRuns(ABC):
    """Mixed into a planner that keeps something running for each task, for as long as its worker holds that."""

    @abstractmethod
    def holding(self, held: HeldTask) -> AbstractContextManager[None]:
        """Goes around all decisions of one task runner."""

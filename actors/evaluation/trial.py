"""What a check is given: one run of one case."""

from dataclasses import dataclass, field
from typing import Any

from ...base.json import Json


@dataclass(frozen=True)
class TrialCall:
    """A call that an agent made. `outcome` is None if the mission ended first."""

    agent: str
    tool: str
    arguments: Json
    outcome: str | None
    result: str
    is_write: bool = False
    """Whether it was allowed to start, and its tool does more than read."""


@dataclass(frozen=True)
class Trial:
    """One run of one case of `remit eval`, as a check gets it: the recorded mission, or the new run.

    Example:
        ```python
        def check_names_the_order(trial: Trial) -> bool:
            return trial.inputs["order"] in trial.text
        ```
    """

    id: str
    """The case's id."""
    objective: str
    inputs: Any
    expected: Any
    state: str
    """Such as "completed" or "failed"."""
    error: str
    text: str
    data: Any
    """The answer as parsed, if the agent has an output schema."""
    calls: tuple[TrialCall, ...]
    """Those of all tasks."""
    artifacts: tuple[str, ...]
    """Their names."""
    tokens: int
    cost: float
    steps: int
    extra: Json = field(default_factory=dict[str, Any])
    """The case's other fields or columns."""
    before: "Trial | None" = None
    """What the new run is compared with. None in that one itself."""

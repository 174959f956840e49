"""A case: what an agent is asked, and what its tools and people once answered."""

from dataclasses import dataclass, field
from typing import Any

from ...base.json import Json
from ...events.content import CallResult, Outcome
from ...tools.file import File
from .recordings import Recording


@dataclass(frozen=True)
class KnownCall:
    """A call whose result is known. Without `arguments`, it stands for every call of its tool."""

    tool: str
    arguments: Json | None
    result: CallResult
    outcome: Outcome = "ok"
    untrusted: bool = False
    agent: str = ""


@dataclass(frozen=True)
class Case:
    """One mission to run again, or one entry of a file of cases."""

    id: str
    agent: str = ""
    objective: str = ""
    inputs: Any = None
    files: tuple[File, ...] = ()
    expected: Any = None
    calls: tuple[KnownCall, ...] = ()
    answers: tuple[str, ...] = ()
    extra: Json = field(default_factory=dict[str, Any])
    mission: str = ""
    recording: Recording | None = None
    """That mission, once it has been fetched."""

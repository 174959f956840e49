"""The `Tool` interface that the runtime calls, whatever a tool comes from, and the errors that a call raises."""

import inspect
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from ..base.decoding import decoded
from ..base.errors import RemitError
from ..base.json import Json
from ..base.json_schema import violation
from ..base.text import quoted
from ..events.policy.rights import User
from ..events.values import Effect, ToolSpec
from .context import ToolContext, valid_unicode
from .output import ToolOutput, to_output
from .state import LeftState
from .threads import run_guarded

if TYPE_CHECKING:
    from ..broker.deployment import Deployment
    from ..events.task import Call, Task

RESERVED_NAMES = frozenset({"ask", "delegate", "find_agents", "find_tools", "handoff"})
DEFAULT_TIMEOUT_SECONDS = 300.0


def is_tool_name(name: str) -> bool:
    """Whether every model provider accepts this as a tool's name."""
    return re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) is not None


class ToolFailedError(Exception):
    """A call failed. The message becomes its error result, which the model sees."""

    trace: str = ""
    """The traceback, where a user's function raised in a tool process. It is neither logged nor stored."""


class UnknownOutcomeError(ToolFailedError):
    """The request may have arrived, and no answer did. For a write, a person then says what happened."""


class OverdueError(ToolFailedError):
    """A call that is safe to repeat gave no result within its time limit."""


class CrashedError(Exception):
    """A call ends each process that runs it, so its task is to be parked."""


class Recorded(Struct, frozen=True):
    """The deployment, task and journal record of a call that is part of a mission."""

    deployment: "Deployment"
    task: "Task"
    call: "Call"


class Ask(Protocol):
    """Puts a question, with any form to fill in, to the user during a call, and returns the answer."""

    def __call__(self, text: str, form: Json | None = None, /) -> Awaitable[str]: ...


class ToolInvocation(Struct):
    """One attempt at a call. Users' functions get only its `context`."""

    _context: ToolContext | Callable[[], ToolContext]
    """Most functions take none, so it can be left to be made on first use."""
    ask: Ask
    """Puts a question to the user, with any form to fill in. The call's time limit starts anew with the answer."""
    recorded: Recorded | None = None
    """None outside a mission, as under `remit tools call`."""
    seconds: float | None = None
    """Its time limit, if that is not the tool's."""
    delay: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Goes around a wait before the call starts, or starts again. Raises ToolFailedError if it may no longer start."""
    left: LeftState | None = None
    """The state as the call left it, if that was in another process."""
    memo: Json | None = None
    """Set by a tool of an agent's own code, to be stored with its result."""

    @property
    def context(self) -> ToolContext:
        if not isinstance(self._context, ToolContext):
            self._context = self._context()
        return self._context


@dataclass(eq=False, kw_only=True)
class Tool(ABC):
    """Something that an agent can call: what the model is told about it, its effect and limits, and how to run it."""

    spec: ToolSpec
    effect: Effect
    group: str = ""
    origin: str = ""
    """Where it is defined, as a message would say it."""
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    scopes: tuple[str, ...] = ()
    untrusted: bool = False
    output_schema: Json | None = None
    cites: bool = False
    """Its results are sources, as `events.sources.render` writes them."""
    wants_files: bool = False
    fetches_files: bool = False
    """It runs in the worker, and itself fetches the files that it needs."""
    is_part_of_agent: bool = False
    """Whether the right to the agent includes this tool, which then needs no rule."""
    is_memory: bool = False
    """Only an agent with `memory = true` has it."""
    undo: Callable[[Json, str], Any] | None = None
    """Its inverse, which takes a call's arguments and result."""

    @property
    def name(self) -> str:
        return self.spec.name

    def for_user(self, user: User | None, clock: int = 0) -> "Tool":
        """The tool as it reads this user's dates, at that commit clock or else now."""
        return self

    def validate(self, arguments: Json) -> Json:
        """The arguments in their canonical spelling, which validates to itself. Raises RemitError."""
        arguments = decoded(self.spec.parameters, arguments)
        problem = violation(self.spec.parameters, arguments)
        if not isinstance(arguments, dict):
            problem = f"expected a JSON object (given: {quoted(arguments)})"
        if problem:
            raise RemitError("bad_arguments", f"bad arguments for {self.name}: {problem}")
        return arguments

    def with_defaults(self, arguments: Json) -> Json:
        """The arguments as the tool will see them, with defaults filled in, for rules that depend on them."""
        described: dict[str, Any] = self.spec.parameters.get("properties", {})
        defaults = {k: each["default"] for k, each in described.items() if isinstance(each, dict) and "default" in each}
        return defaults | arguments

    def describe(self, error: Exception) -> str:
        """Describe an error that `run` raised, for the model and for the tool's author."""
        return valid_unicode("".join(traceback.format_exception_only(error)).strip())

    async def run_inverse(self, arguments: Json, result: str, run: ToolInvocation) -> ToolOutput:
        """Call `undo` for an earlier call with these arguments and this result."""
        undo, given = self.undo, self.with_defaults(self.validate(arguments))
        assert undo is not None
        return await run_guarded(lambda: undo(given, result), inspect.iscoroutinefunction(undo), to_output)

    @abstractmethod
    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        """Make the call, with validated arguments. Raises only an Exception, unless the caller is canceled."""

"""What a worker and its tool processes say to each other. Both run the same release, and none of it is stored.

Values from users and models travel as JSON inside a message, since MessagePack cannot hold every whole number.
"""

from dataclasses import replace
from typing import Any

from msgspec import Struct, json

from ...events.values import Action
from ..context import ToolContext
from ..state import LeftState
from .file_passing import PackedFile, pack_file, unpack_file

Address = tuple[str, ...]
"""A module's name and a name in it. For a workflow, the names of the subgraph nodes that lead to it follow."""
PackedContext = tuple[bytes, list[PackedFile]]


class _Message(Struct, tag=True, array_like=True):
    pass


class LoadCode(_Message):
    """The first request: import these modules. `texts` has the path and text of the user's own, by name."""

    modules: list[str]
    texts: dict[str, tuple[str, bytes]]
    lifespan: Address | None = None
    frameworks: list[str] = []
    """Those whose adapters are set up first."""


class CodeRequest(_Message):
    """Run some of the user's code. It is not begun after `start_by`, on the machine's monotonic clock."""

    address: Address
    start_by: float


class RunTool(CodeRequest):
    """Call a tool."""

    arguments: bytes
    context: PackedContext | None


class RunInverse(CodeRequest):
    """Call a tool's inverse."""

    arguments: bytes
    result: str


class RunGuardrail(CodeRequest):
    """Ask a guardrail, with one agent's options, about a check."""

    options: bytes
    check: bytes


class RunNode(CodeRequest):
    """Call a workflow's function node."""

    node: str
    values: bytes
    item: int | None
    tokens_left: int
    context: PackedContext | None


class RunStep(CodeRequest):
    """Run the functions that plan a workflow's step."""

    question: bytes


class RunValidators(CodeRequest):
    """Build a class that serves as a schema from this JSON."""

    given: bytes


class AdvanceRun(CodeRequest):
    """Hand a run of an agent's code an `Advance`. The first one starts it, and has a context."""

    run: str
    body: bytes
    context: PackedContext | None


class RunOwnTool(CodeRequest):
    """Run an `OwnCall` within a run of an agent's code."""

    run: str
    body: bytes


class CloseRun(CodeRequest):
    """Cancel a run of an agent's code."""

    run: str


class CodeReturned(_Message):
    """The code's result."""

    text: str = ""
    files: list[PackedFile] = []
    left: LeftState | None = None


class CodeRuled(_Message):
    """A guardrail's verdict."""

    action: Action
    reason: str
    text: str


class CodeRaised(_Message):
    """The code raised. `description` is for the model, and `facts`, which quote no content, are for the log."""

    description: str
    facts: dict[str, Any]
    trace: str = ""
    """The traceback, for `remit tools call`."""


class NotBegun(_Message):
    """The request came up after its `start_by`, so nothing ran."""


ToRun = AdvanceRun | RunOwnTool | CloseRun
ToProcess = LoadCode | RunTool | RunInverse | RunGuardrail | RunNode | RunStep | RunValidators | ToRun
ToWorker = CodeReturned | CodeRuled | CodeRaised | NotBegun


def pack_files(files: Any) -> list[PackedFile]:
    return [pack_file(file) for file in files]


def pack_context(context: ToolContext) -> PackedContext:
    return json.encode(replace(context, files={}) if context.files else context), pack_files(context.files.values())


def unpack_context(packed: PackedContext | None) -> ToolContext:
    if packed is None:
        return ToolContext()
    fields, files = json.decode(packed[0]), {file.name: unpack_file(file) for file in packed[1]}
    return ToolContext(**fields | {"scopes": frozenset(fields["scopes"]), "files": files})

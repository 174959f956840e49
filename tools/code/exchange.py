"""What a worker and a run of an agent's code tell each other. None of it is stored, but for `CallMemo`."""

from typing import Any

from msgspec import Struct

from ...base.json import Json
from ...events.content import Outcome
from ...events.values import Message, Reply, ToolSpec, Usage, Value
from ...events.written import WrittenPrompt

CODE_SECONDS = 300.0
"""How long code may run before it asks for the next thing, or ends."""


class CallMemo(Value, kw_only=True):
    """What is stored with the result of one of the code's own tools, so that a later run needs no second call."""

    v: int
    is_text: bool = False
    """The tool returned a string, which is not to be read as JSON."""
    extra: Any = None
    order: int = 0
    changes: tuple[tuple[tuple[str | int, ...], Any], ...] = ()
    """What it changed in tracked objects, each as a path and a value. Calls' changes apply in their `order`."""
    refused: str = ""


class RunStart(Struct):
    """All that the code knows before its first operation."""

    code: tuple[str, str]
    """A module's name and a name in it, like `deps`."""
    deps: tuple[str, str] | None
    objective: str
    skill: str
    opening: Message
    history: list[Message]
    instructions: str
    tools: list[ToolSpec]
    subagents: tuple[str, ...]


class WantedCall(Struct, omit_defaults=True):
    """A call that the code waits for."""

    name: str
    arguments: str
    id: str = ""
    is_own: bool = False
    is_inline: bool = False
    needs_approval: bool = False
    choices: tuple[str, ...] = ()


class RecordedCall(Struct, omit_defaults=True):
    """A call of a step, with its result if it has one."""

    id: str
    name: str
    arguments: str
    is_inline: bool
    outcome: Outcome | None = None
    took_effect: bool = False
    text: str = ""
    note: str = ""
    final: Json | None = None
    was_approved: bool = False
    attached_tokens: int = 0
    memo: CallMemo | None = None


class Replied(Struct, tag=True):
    """A model's reply to the prompt with this digest."""

    step: int
    digest: str
    system: int
    """A checksum, which tells apart sub-agents that were given the same messages."""
    reply: Reply
    usage: Usage
    finish: str


class Called(Struct, tag=True):
    """The calls of one step."""

    step: int
    calls: list[RecordedCall]


Fact = Replied | Called


class Advance(Struct):
    """Hand the code these facts in their order, and say what it wants next."""

    facts: list[Fact]
    start: RunStart | None = None
    unfinished: Called | None = None
    """Calls that are on record and have yet to finish. The answer then only says which operations they are."""


class Progress(Struct, omit_defaults=True):
    """What the code wants next, or how it has ended."""

    prompt: WrittenPrompt | None = None
    calls: list[WantedCall] = []
    operations: list[int] = []
    """For each call, the number by which its function is run."""
    answer: tuple[str, bool] | None = None
    """Its text, and whether that is JSON."""
    failure: tuple[str, str] | None = None
    """A code and a message."""
    departs_at: tuple[int, bool] | None = None
    """The step that it did not repeat, and whether at its calls. The other fields have what it did instead."""


class OwnCall(Struct):
    """Run the function of one operation."""

    operation: int
    arguments: Json
    was_approved: bool
    idempotency_key: str
    traceparent: str


class OwnResult(Struct):
    """What came of an `OwnCall`."""

    text: str
    failed: bool
    untrusted: bool
    memo: CallMemo
    facts: Json | None = None
    """Of its exception, for the log."""

"""Values that events carry. Their field names are part of the stored format."""

from typing import Literal, dataclass_transform

from msgspec import Struct

from ..base.json import Json

Effect = Literal["read", "idempotent", "write"]
Policy = Literal["auto", "propose", "deny"]
State = Literal[
    "submitted", "working", "input_required", "auth_required", "completed", "failed", "canceled", "rejected"
]
Phase = Literal["before_model", "after_model", "before_tool", "after_tool"]
Action = Literal["pass", "warn", "redact", "ask", "block"]

MILLIONTHS = 10**6
"""Of the currency that prices are given in: the unit of every stored cost."""
NODE = "node:"
"""Begins the name under which a workflow's function node is called. No registered tool can have it."""
INSTRUCTIONS = "remit:instructions"
"""The name under which an agent's `instructions_from` function is called."""
PDF = "application/pdf"
FINAL_STATES: frozenset[State] = frozenset({"completed", "failed", "canceled", "rejected"})


@dataclass_transform(frozen_default=True)
class Value(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Base of the immutable structs that are stored. Defaults are not stored, so a default can never change.

    A field that a later version adds may restrict, so a reader that does not know it must stop, not skip it.
    """


class Limits(Value):
    """What a task and everything below it may use."""

    hops: int
    """The deepest hop allowed; the root is hop 0."""
    tasks: int
    """This task included."""
    steps: int
    """For each task."""
    tokens: int
    cost: int | None = None
    seconds: float | None = None
    """From the task's start to its deadline."""
    waits: bool = False
    """Whether a task that runs out asks for a top-up instead of failing."""


class TopUp(Value):
    """What a person adds to a task's limits."""

    tokens: int = 0
    cost: int = 0
    steps: int = 0


class Usage(Value):
    """The tokens that one model request used."""

    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0
    """Reasoning included."""
    cached_tokens: int = 0
    estimated: bool = False
    """The provider reported nothing, so these are Remit's own estimates."""
    cache_write_tokens: int = 0
    """The input tokens that the provider put into its cache, which some charge more for."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ToolSpec(Value):
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: Json
    """A JSON Schema of type object."""


class ToolCall(Value):
    """A model's request to run a tool."""

    id: str
    """The provider's id: never empty, and unique within its reply."""
    name: str
    arguments: str
    """As the model wrote them, which may not be JSON."""
    extra: Json | None = None
    """Fields the provider wants back unchanged, such as a thought signature."""


class Reply(Value):
    """What a model said in one step."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    extra: Json | None = None
    """Fields the provider wants back unchanged, such as thinking blocks."""
    response_id: str = ""
    response_model: str = ""


class Attachment(Value):
    """An image or a PDF that a model is sent as such."""

    name: str
    media_type: str
    tokens: int
    """An estimate of what it takes of the prompt."""
    blob: str = ""
    mission: str = ""
    """Whose blob it is, if not the task's own mission's."""
    data: bytes = b""
    """Never stored. A worker loads it just before the model call."""
    size: int = 0
    pages: int = 0
    """Of a PDF."""


class Message(Value):
    """One message of a prompt, in no provider's dialect."""

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    """Assistant only. Each is answered, in order, by the tool messages that follow."""
    extra: Json | None = None
    call_id: str = ""
    """Tool only, like `tool` and `is_error`."""
    tool: str = ""
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()
    """User and tool only."""


class Prompt(Value):
    """Everything a model is sent for one step, in no provider's dialect."""

    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    output_schema: Json | None = None
    max_output_tokens: int = 0
    """Set where the task's budget allows less than the model's own limit."""
    must_call: bool = False
    """Whether the provider is asked to allow no reply but a call."""

    def output_tokens_within(self, limit: int) -> int:
        return min(self.max_output_tokens or limit, limit)


class Recalled(Value):
    """An earlier task of the same user, as a later one's prompts retell it."""

    mission: str
    task: str
    position: int
    tokens: int
    brief: bool = False
    """Only its objective and its answer. No longer written."""
    cut: bool = False
    """It is longer than `tokens`, and is shortened to that."""
    tools: tuple[str, ...] = ()
    """Those that it found with `find_tools`, which stay offered."""
    same_ids: bool = False
    """Its calls keep the ids that they had in its own prompts, so that a provider's cache of those still fits."""


class FileRef(Value):
    """A file whose bytes are stored, sealed, in the object store."""

    name: str
    media_type: str
    size: int
    blob: str
    excerpt: str = ""
    """The start of a text file, for the model."""
    from_mission: str = ""
    """The earlier turn of the conversation whose key and blobs hold it. Empty for the mission's own."""


def estimate_tokens(text: str) -> int:
    """Estimate three bytes a token: above what tokenizers need for prose, near it for JSON and numbers."""
    return (len(text) if text.isascii() else len(text.encode())) // 3 + 1

"""What the runtime needs from any model."""

from collections.abc import Awaitable, Callable
from typing import Literal, Protocol

from msgspec import Struct

from ..base.errors import RemitError
from ..events.values import Prompt, Reply, Usage

Finish = Literal["stop", "tool_calls", "length", "refusal"]
Gate = Callable[[], Awaitable[None]]
"""Awaited just before each attempt, the first included. What it raises ends the call."""


class Completion(Struct, frozen=True):
    """A model's whole reply, with the tokens that it used and why it ended."""

    reply: Reply
    usage: Usage
    finish: Finish
    model: str
    """The configured `model` of the one that answered, which may be a fallback."""
    provider: str


class TextSink(Protocol):
    """Receives a reply's text while it streams in."""

    def __call__(self, text: str, /, *, restart: bool = False) -> None:
        """Takes streamed text, which is empty for other output.

        `restart` says that an attempt failed after some output: its text is void, and it may be billed.
        """


class Outage(Struct, frozen=True):
    """Says that a model is overloaded or out of reach, so that asking later may succeed."""

    seconds: float
    """For how long a task may wait for it."""
    requested_wait: float
    has_answered: bool
    """Whether anything has ever answered this process at the model's address."""


class ModelError(RemitError):
    """No model gave a usable reply, retries and fallbacks included. The message may quote the provider."""

    def __init__(self, code: str, message: str, outage: Outage | None = None) -> None:
        super().__init__(code, message)
        self.outage = outage


class ContextOverflowError(ModelError):
    """The prompt does not fit. The runtime shortens the history and asks again."""

    def __init__(self, message: str) -> None:
        super().__init__("context_overflow", message)


class AttachmentRefusedError(ModelError):
    """The provider refused a prompt that has images or PDFs. The runtime may ask again without them."""

    def __init__(self, message: str) -> None:
        super().__init__("attachment_refused", message)


class Model(Protocol):
    """A language model as the runtime calls it: remote, scripted, or a list of fallbacks."""

    @property
    def max_output_tokens(self) -> int:
        """The most that one reply can hold, whichever fallback gives it."""
        ...

    @property
    def context_window(self) -> int | None: ...

    async def complete(self, prompt: Prompt, step: int, on_text: TextSink, gate: Gate | None = None) -> Completion:
        """The reply for a task's `step`, counted from 1. Canceling it closes the connection."""
        ...

    async def close(self) -> None: ...

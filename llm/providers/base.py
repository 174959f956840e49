"""What differs between providers' protocols."""

from collections.abc import Mapping
from typing import Literal, Protocol

from ...base.json import Json
from ...events.values import Prompt
from ..model import TextSink
from ..reply_builder import ReplyBuilder

Workaround = Literal[
    "no_reasoning", "responses", "max_completion_tokens", "no_stream_options", "no_schema", "no_thinking"
]
"""A change to a request that a server refused."""

LASTING: frozenset[Workaround] = frozenset({"no_reasoning", "responses", "max_completion_tokens", "no_stream_options"})
"""Those that are about the server rather than one prompt, and so worth remembering."""


class Dialect(Protocol):
    kind: str
    """The name its extras are stored under."""
    url: str
    headers: dict[str, str]
    workaround_patterns: Mapping[Workaround, str]
    """What to try, in order, each with a pattern for the refusals that it may overcome."""

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json: ...

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder: ...

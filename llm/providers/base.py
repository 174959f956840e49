"""What differs between providers' protocols."""

from collections.abc import Mapping
from typing import Literal, Protocol, get_args

from ...base.json import Json
from ...events.values import Prompt
from ..model import TextSink
from ..reply_builder import ReplyBuilder

Workaround = Literal[
    "responses",
    "max_completion_tokens",
    "no_stream_options",
    "no_temperature",
    "no_cache_hints",
    "no_encrypted_reasoning",
    "empty_reasoning",
    "think_without_level",
    "no_tool_choice",
    "no_ask",
    "schema_or_tools",
    "no_schema",
    "no_thinking",
]
"""A change to a request that a server refused."""

LASTING: frozenset[Workaround] = frozenset(get_args(Workaround)) - {"no_schema", "no_thinking"}
"""The workarounds that are about the server rather than one prompt, and so are remembered."""


class Dialect(Protocol):
    """One wire protocol: where to post, how to write a request, and how to read the reply."""

    kind: str
    """The name under which a reply's provider-specific extras are stored, so that no other provider gets them."""
    url: str
    headers: dict[str, str]
    workaround_patterns: Mapping[Workaround, str]
    """The workarounds to try, in order, each with a pattern for the refusals that it may overcome."""

    def request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        """The JSON body for this prompt, with these workarounds applied."""
        ...

    def reply_builder(self, on_text: TextSink) -> ReplyBuilder:
        """A new builder for one reply."""
        ...

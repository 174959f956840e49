"""A prompt's messages, with the work that was done on the prompt before it."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

from .values import Message


class Transcript(tuple[Message, ...]):
    """The messages of a prompt. All prompts of one run of a task share `made`, which goes when that run ends."""

    made: dict[Hashable, Any]
    """Where a provider's dialect keeps what it made of the last prompt's messages."""

    @classmethod
    def of(cls, messages: Iterable[Message], made: dict[Hashable, Any]) -> Self:
        transcript = cls(messages)
        transcript.made = made
        return transcript

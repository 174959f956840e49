"""What chat completions and Responses requests share: the address, and the hints for a provider's prompt cache."""

import hashlib
import re

from ...base.json import Json
from ...events.values import Prompt
from ..settings import ModelSettings

NO_COMPRESSION = {"id": "context-compression", "enabled": False}
"""The plugin setting without which OpenRouter cuts the middle out of a prompt for a small window."""

_CACHE_CONTROL = {"cache_control": {"type": "ephemeral"}}


def api_url(settings: ModelSettings) -> str:
    """The address below which the provider serves OpenAI's protocols."""
    if settings.provider in ("anthropic", "ollama"):
        return f"{settings.url.removesuffix('/v1')}/v1"
    return settings.url


def is_openai_model(settings: ModelSettings) -> bool:
    """Whether the model is one that OpenAI serves, directly or through a gateway."""
    at_openai = settings.provider == "openai" and settings.is_preset_url
    return at_openai or bool(re.match(r"gpt-\d|o\d(-|$)", settings.model))


def cache_key(prompt: Prompt) -> str:
    """The key that takes all requests with one system prompt to one cache. As a hash, it names no user or text."""
    return hashlib.sha256(prompt.system.encode(errors="replace")).hexdigest()[:32]


def system_content(system: str, settings: ModelSettings, part_type: str) -> str | list[Json]:
    """The system prompt, marked as the end of a cached prefix for the models that need that.

    From GPT-5.6 on, only the end of a request is cached unasked, so an agent's next task would find nothing.
    """
    version = re.match(r"gpt-(\d)(?:\.(\d+))?\b", settings.model)
    if not version or (int(version[1]), int(version[2] or 0)) < (5, 6):
        return system
    return [{"type": part_type, "text": system, "prompt_cache_breakpoint": {"mode": "explicit"}}]


def with_cache_control(messages: list[Json]) -> list[Json]:
    """Chat messages with the marks without which Claude caches nothing.

    They are on the system prompt, the end of this request, and the end of the one before. Claude looks back only 20
    blocks from a mark, and a step with many calls adds more.
    """
    roles = [message["role"] for message in messages]
    last_reply = max((n for n, role in enumerate(roles) if role == "assistant"), default=0)
    marked = {len(messages) - 1, last_reply - 1, *([0] if roles[:1] == ["system"] else [])}
    return [
        message | {"content": _marked(message["content"])} if number in marked and message["content"] else message
        for number, message in enumerate(messages)
    ]


def _marked(content: str | list[Json]) -> list[Json]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    last_text = max(n for n, part in enumerate(parts) if part["type"] == "text")
    return [part | _CACHE_CONTROL if n == last_text else part for n, part in enumerate(parts)]

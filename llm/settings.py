"""The `[models.NAME]` table of remit.toml."""

import hashlib
import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, json
from msgspec.structs import force_setattr

from .cloud_addresses import CLOUDS, cloud_url

Provider = Literal[
    "openai", "ollama", "anthropic", "gemini", "openrouter", "groq", "together", "azure", "bedrock", "vertex", "script"
]

USUAL_OUTPUT_TOKENS = 16_384
LEAST_OUTPUT_TOKENS = 4096
"""A task that is short of budget lowers a higher output limit, but not below this."""

_VARIABLE = re.compile(r"(?!gsk_|AIza)[A-Za-z_]\w*")
_HEADER = re.compile(r"(?!(host|content-length|transfer-encoding)$)[a-z0-9_-]+", re.IGNORECASE | re.ASCII)
# Policy, limits and the journal hold only if these fields are Remit's own.
_OWN_FIELDS = {"model", "messages", "input", "system", "instructions", "tools", "stream", "n"}
_OWN_FIELDS |= {"max_tokens", "max_completion_tokens", "max_output_tokens"}


class Preset(Struct, frozen=True):
    """A known provider's usual address and key variable."""

    title: str
    base_url: str
    api_key_env: str | None
    model: str
    """Suggested by `remit init`. Never a default, because providers retire models."""


PRESETS: dict[str, Preset] = {
    "openai": Preset("OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.4-mini"),
    "anthropic": Preset("Anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "claude-sonnet-5-5"),
    "gemini": Preset(
        "Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "gemini-flash-latest"
    ),
    "openrouter": Preset("OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openai/gpt-5.4-mini"),
    "groq": Preset("Groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
    "together": Preset("Together", "https://api.together.ai/v1", "TOGETHER_API_KEY", "MiniMaxAI/MiniMax-M3"),
    "ollama": Preset("Ollama", "http://127.0.0.1:11434", None, "qwen3"),
}


class ScriptCall(Struct, frozen=True, forbid_unknown_fields=True):
    """A tool call in a scripted reply."""

    tool: str
    arguments: dict[str, Any] | str = {}
    """A string is passed on as it is, to rehearse a malformed call."""


class ScriptReply(Struct, frozen=True, forbid_unknown_fields=True):
    """What a scripted model answers at one step."""

    text: str = ""
    calls: tuple[ScriptCall, ...] = ()
    delay_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 0


_Price = Annotated[float, Meta(ge=0, le=10**6)] | None


class ModelSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[models.NAME]` table: which model to call, where, and within what limits."""

    provider: Provider
    base_url: str | None = None
    model: str = ""
    api_key_env: str | None = None
    headers_env: dict[str, str] = {}
    """Further headers, each with the environment variable that holds its value."""
    extra_body: dict[str, Any] = {}
    """Further fields of each request. Tables are merged with Remit's own, and other values replace them."""
    region: str = ""
    project: str = ""
    max_output_tokens: Annotated[int, Meta(ge=1)] = 0
    """Left out, it becomes 16,384, or a quarter of a smaller window."""
    context_window: Annotated[int, Meta(ge=1)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 600
    """For one attempt, from connecting to the last token."""
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    protocol: Literal["chat", "responses", "messages"] | None = None
    """Left out, it is the one that suits the provider and its address."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 3
    outage_seconds: Annotated[float, Meta(ge=0, le=604_800)] = 3600
    """For how long a task waits for a model that is overloaded or out of reach. With 0 it fails after the retries."""
    fallbacks: tuple[str, ...] = ()
    """Other models' names, tried in order. Their own fallbacks are not followed."""
    replies: tuple[ScriptReply, ...] = ()
    input_price: _Price = None
    """The price of a million input tokens. The other prices are for a million too."""
    output_price: _Price = None
    cached_price: _Price = None
    cache_write_price: _Price = None
    media: tuple[Literal["image", "pdf"], ...] | None = None
    """What the model is sent besides text. Left out, it is both, unless the model is known not to take them."""

    def __post_init__(self) -> None:
        if (self.input_price is None) != (self.output_price is None) or (
            (self.cached_price or self.cache_write_price) and self.input_price is None
        ):
            raise ValueError("a price needs both 'input_price' and 'output_price'")
        if not self.max_output_tokens:
            quarter = (self.context_window + 3) // 4 if self.context_window else USUAL_OUTPUT_TOKENS
            force_setattr(self, "max_output_tokens", min(USUAL_OUTPUT_TOKENS, quarter))
        if self.provider == "script":
            if not self.replies:
                raise ValueError("'replies' needs at least one reply for provider \"script\"")
            if not self.model:
                # An agent's version covers its model's name, so other replies make another version.
                digest = hashlib.sha256(json.encode(self.replies, order="sorted")).hexdigest()
                force_setattr(self, "model", f"script-{digest[:8]}")
            return
        if self.replies:
            raise ValueError("'replies' is only for provider \"script\"")
        if not self.model.strip():
            example = f', such as "{PRESETS[self.provider].model}"' if self.provider in PRESETS else ""
            raise ValueError(f"'model' is missing: name one{example}")
        if self.base_url is not None and not _is_plain_url((self.base_url or self._usual_url).strip()):
            raise ValueError("'base_url' must look like http://127.0.0.1:8000/v1, with no password or query in it")
        self._check_cloud()
        self._check_additions()
        if self.context_window is not None and self.max_output_tokens >= self.context_window:
            raise ValueError(
                f"'max_output_tokens' ({self.max_output_tokens}) must be below 'context_window' ({self.context_window})"
            )
        if self.provider == "anthropic" and self.temperature is not None:
            raise ValueError("'temperature' is not taken by provider \"anthropic\"")

    def _check_cloud(self) -> None:
        provider = self.provider
        for name, value, takers in (
            ("region", self.region, ("bedrock", "vertex")),
            ("project", self.project, ("vertex",)),
        ):
            if value and provider not in takers:
                raise ValueError(f"'{name}' is only for provider {' or '.join(takers)}")
            pattern, example = (
                (r"[a-z0-9-]+", "us-east-1") if name == "region" else (r"[a-z0-9][a-z0-9.:-]*", "my-project")
            )
            if provider in takers and not re.fullmatch(pattern, value):
                example = "global" if (provider, name) == ("vertex", "region") else example
                raise ValueError(f'provider "{provider}" needs a \'{name}\', such as "{example}"')
        if provider not in CLOUDS:
            return
        if provider == "azure" and not self.base_url:
            raise ValueError("provider \"azure\" needs a 'base_url', such as https://RESOURCE.services.ai.azure.com")
        if self.protocol is None:
            model = self.model.lower()
            is_openai = provider == "azure" or model.startswith("openai.")
            force_setattr(self, "protocol", "messages" if "claude" in model else "responses" if is_openai else "chat")
        parts = urlsplit(self.url)
        if parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("'base_url' must begin with https://, because the cloud's credentials are sent there")

    def _check_additions(self) -> None:
        # No value is quoted, because the usual mistake is to paste the key itself.
        if self.key_variable is not None and not _VARIABLE.fullmatch(self.key_variable):
            raise ValueError("'api_key_env' must be the name of an environment variable, not the key itself")
        for header, variable in self.headers_env.items():
            if not _HEADER.fullmatch(header):
                raise ValueError(f"'headers_env' has {header!r}, which is not a header that can be set")
            if not _VARIABLE.fullmatch(variable):
                raise ValueError(f"'headers_env' must give {header} the name of an environment variable, not a value")
        if own := sorted(_OWN_FIELDS & self.extra_body.keys()):
            raise ValueError(f"'extra_body' cannot set '{own[0]}', which Remit decides")

    @property
    def _usual_url(self) -> str:
        return PRESETS[self.provider].base_url if self.provider in PRESETS else ""

    @property
    def url(self) -> str:
        if self.provider in CLOUDS:
            return cloud_url(self.provider, self.protocol or "chat", self.base_url, self.region, self.project)
        return (self.base_url or self._usual_url).strip().rstrip("/").removesuffix("/chat/completions")

    @property
    def is_preset_url(self) -> bool:
        return self.provider in PRESETS and self.url == PRESETS[self.provider].base_url

    @property
    def key_variable(self) -> str | None:
        """The environment variable that holds the API key, if any.

        A preset's usual variable is read only for the preset's own address.
        """
        if self.api_key_env is not None:
            return self.api_key_env.strip()
        return PRESETS[self.provider].api_key_env if self.is_preset_url else None


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        located = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return located and url.isprintable() and not re.search(r"[\s?#]", url) and "@" not in parts.netloc

"""One attempt at a reply from one server."""

import re
from contextlib import aclosing

import msgspec
import structlog
from msgspec.structs import replace

from ..base.json import Json
from ..events.values import Prompt, Reply, Usage
from .endpoint import Endpoint
from .failures import REQUEST_REFUSED, Failure, bad_reply
from .history import CallIds
from .model import Completion, TextSink
from .output_limit import limit_after
from .providers.anthropic import AnthropicDialect
from .providers.base import LASTING, Dialect, Workaround
from .providers.ollama import OllamaDialect, check_not_cut
from .providers.openai_common import is_openai_model
from .providers.openai_request import ChatDialect
from .providers.openai_responses import ResponsesDialect
from .providers.optional_tools import without_ask
from .schemas import adapted
from .settings import ModelSettings
from .transport import Transport
from .usage import estimate_usage

BASE_REPLY_BYTES = 8 * 1024 * 1024
# Every token may come in an event of its own.
REPLY_BYTES_PER_TOKEN = 1024
REFUSAL_CHARACTERS = 2000

log = structlog.get_logger()


class Attempt:
    """Makes single attempts at a reply from one server.

    One instance serves all calls of a model, and remembers the protocol and the workarounds that the server needs.
    """

    def __init__(self, settings: ModelSettings, key: str) -> None:
        self._settings = settings
        self._dialect = choose_dialect(settings)
        self._learned: set[Workaround] = set()
        self.max_output_tokens = settings.max_output_tokens
        """The configured limit, or the lower one that the server has asked for."""
        # Ollama's copies of these protocols cut prompts too, and their replies do not say who wrote them.
        unsigned = isinstance(self._dialect, AnthropicDialect | ResponsesDialect)
        self._may_be_ollama = unsigned and settings.provider in ("anthropic", "openai") and not settings.is_preset_url
        self._may_cut = settings.provider == "ollama" and settings.protocol is not None
        limit = BASE_REPLY_BYTES + REPLY_BYTES_PER_TOKEN * settings.max_output_tokens
        self._transport = Transport(settings.url, Endpoint(settings, key, self._dialect.headers), limit)

    async def run(self, prompt: Prompt, on_text: TextSink) -> Completion:
        """Get one reply, applying workarounds if the server refuses the request. Raises Failure."""
        if self._may_be_ollama:
            native = OllamaDialect(self._settings)
            if await self._transport.get(native.root) == "Ollama is running":
                self._may_cut = self._settings.protocol is not None
                self._dialect = self._dialect if self._may_cut else native
            self._may_be_ollama = False
        workarounds = set(self._learned)
        most = self.max_output_tokens
        while True:
            prompt = replace(prompt, max_output_tokens=prompt.output_tokens_within(most))
            try:
                if completion := await self._ask(prompt, workarounds, on_text):
                    self._learned |= workarounds & LASTING
                    self.max_output_tokens = min(self.max_output_tokens, most)
                    return completion
            except Failure as failure:
                if lower := limit_after(failure, prompt.max_output_tokens):
                    most, change = lower, f"max_output_tokens={lower}"
                elif change := self._workaround_for(failure, prompt, workarounds):
                    workarounds.add(change)
                else:
                    raise
                log.warning("model_request_changed", model=self._settings.model, change=change)
            on_text("", restart=True)

    async def close(self) -> None:
        await self._transport.close()

    def _dialect_for(self, workarounds: set[Workaround]) -> Dialect:
        switched = "responses" in workarounds and self._settings.protocol is None
        return ResponsesDialect(self._settings) if switched else self._dialect

    def _request(self, prompt: Prompt, workarounds: set[Workaround]) -> Json:
        offered = without_ask(prompt) if "no_ask" in workarounds else prompt
        dialect = self._dialect_for(workarounds)
        kind = "openai" if isinstance(dialect, ChatDialect) and is_openai_model(self._settings) else dialect.kind
        return dialect.request(adapted(offered, kind), workarounds)

    def _workaround_for(self, failure: Failure, prompt: Prompt, applied: set[Workaround]) -> Workaround | None:
        """The first workaround that fits the refusal and changes the request."""
        # OpenRouter answers 404 when no provider of a model takes the request.
        if failure.code not in (REQUEST_REFUSED, "model_not_found"):
            return None
        refused = self._request(prompt, applied)
        for workaround, pattern in self._dialect_for(applied).workaround_patterns.items():
            more: set[Workaround] = {workaround, *applied}
            fits = re.search(pattern, failure.quote[:REFUSAL_CHARACTERS], re.IGNORECASE)
            if fits and self._request(prompt, more) != refused:
                return workaround
        return None

    async def _ask(self, prompt: Prompt, workarounds: set[Workaround], on_text: TextSink) -> Completion | None:
        """Send one request and read its reply.

        Returns None if the server turned out to be Ollama, and must be asked again in its own protocol.
        """
        dialect = self._dialect_for(workarounds)
        builder = dialect.reply_builder(on_text)
        builder.request, may_cut = self._request(prompt, workarounds), self._may_cut
        try:
            async with aclosing(self._transport.post(dialect.url, builder.request)) as documents:
                async for document in documents:
                    if not may_cut and isinstance(dialect, ChatDialect) and _is_from_ollama(document):
                        if await self._switch_to_ollama():
                            return None
                        may_cut = True
                    builder.take(document)
        except Failure as failure:
            # After the finish reason only the usage can be missing, which is not worth paying for the reply twice.
            if failure.code != "model_interrupted" or builder.finish is None:
                raise
        except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
            raise bad_reply("sent a reply of an unexpected shape", str(error)) from None
        reply, finish = builder.build(dialect.kind, CallIds(c.id for each in prompt.messages for c in each.calls))
        if may_cut:
            check_not_cut(prompt, builder.usage, self._settings.context_window)
        usage = _filled_in(builder.usage, prompt, reply)
        return Completion(reply, usage, finish, self._settings.model, self._settings.provider)

    async def _switch_to_ollama(self) -> bool:
        if self._settings.protocol or not self._settings.url.endswith("/v1"):
            return False
        native = OllamaDialect(self._settings)
        if offered := (await self._transport.get(f"{native.root}/api/version")).startswith('{"version"'):
            self._dialect = native
        return offered


def choose_dialect(settings: ModelSettings) -> Dialect:
    """The protocol that the settings name, or else the one that suits the provider and its address."""
    if settings.protocol:
        named = {"chat": ChatDialect, "responses": ResponsesDialect, "messages": AnthropicDialect}
        return named[settings.protocol](settings)
    if settings.provider == "openai" and settings.is_preset_url:
        return ResponsesDialect(settings)
    return {"ollama": OllamaDialect, "anthropic": AnthropicDialect}.get(settings.provider, ChatDialect)(settings)


def _is_from_ollama(document: object) -> bool:
    return isinstance(document, dict) and document.get("system_fingerprint") == "fp_ollama"


def _filled_in(usage: Usage, prompt: Prompt, reply: Reply) -> Usage:
    """Estimate the token counts that are missing. Zero counts as missing, or every call would be free."""
    if usage.input_tokens and usage.output_tokens:
        return usage
    estimate = estimate_usage(prompt, reply)
    sent, written = usage.input_tokens or estimate.input_tokens, usage.output_tokens or estimate.output_tokens
    return replace(usage, input_tokens=sent, output_tokens=written, estimated=True)

"""A model behind HTTP: its key, its time limit, its retries and its error messages."""

import asyncio
import os
import random
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from ..events.values import Prompt
from .failures import ATTACHMENT_REFUSED, EMPTY, OUTAGES, OVERFLOW, UNREACHABLE, Failure, may_be_about_attachments
from .fallback import RestartingSink
from .media import accepts, only_accepted
from .model import AttachmentRefusedError, Completion, ContextOverflowError, Gate, ModelError, Outage, TextSink
from .settings import ModelSettings
from .usable import usable

if TYPE_CHECKING:
    from .attempt import Attempt

FIRST_WAIT_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 8
LONGEST_REQUESTED_WAIT_SECONDS = 120
QUOTE_CHARACTERS = 300

log = structlog.get_logger()


class RemoteModel:
    """A model on an HTTP server. It retries transient failures with back-off, and connects at the first call."""

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.max_output_tokens = settings.max_output_tokens
        self.context_window = settings.context_window
        self._name = name
        self._settings = settings
        self._accepted = accepts(settings)
        self._key = ""
        self._has_answered = False
        self._attempt: Attempt | None = None
        self._opening = asyncio.Lock()

    async def complete(self, prompt: Prompt, step: int, on_text: TextSink, gate: Gate | None = None) -> Completion:
        attempt = self._attempt or await self._open()
        sink = RestartingSink(on_text)
        prompt = only_accepted(prompt, self._accepted)
        attempts = 0
        while True:
            if gate:
                await gate()
            attempts += 1
            try:
                return await self._run_with_timeout(attempt, prompt, sink)
            except Failure as failure:
                self._has_answered |= failure.code != UNREACHABLE
                if failure.code == EMPTY:
                    sink("")  # It is billed, although nothing came.
                sink("", restart=True)
                if may_be_about_attachments(failure) and any(each.attachments for each in prompt.messages):
                    refusal = Failure(ATTACHMENT_REFUSED, "refused a request with images or PDFs", failure.quote)
                    raise AttachmentRefusedError(self._error(refusal, attempts).message) from None
                wait_is_short = failure.wait <= LONGEST_REQUESTED_WAIT_SECONDS
                if not (failure.retry and wait_is_short and attempts <= self._settings.retries):
                    raise self._error(failure, attempts) from None
                # Jitter keeps calls that failed together from returning together.
                backoff = min(FIRST_WAIT_SECONDS * 2 ** (attempts - 1), LONGEST_BACKOFF_SECONDS)
                wait = max(failure.wait, backoff * 0.75) + backoff * random.uniform(0, 0.25)  # noqa: S311
                log.warning("model_retry", model=self._name, code=failure.code, attempt=attempts, wait=round(wait, 2))
            await asyncio.sleep(wait)

    async def close(self) -> None:
        attempt, self._attempt = self._attempt, None
        if attempt:
            await attempt.close()

    async def _run_with_timeout(self, attempt: "Attempt", prompt: Prompt, sink: TextSink) -> Completion:
        seconds = self._settings.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                completion = await attempt.run(prompt, sink)
        except TimeoutError:
            sink("")  # It may have been reasoning all that time.
            raise Failure("model_timeout", f"did not finish in {seconds:g} s ('timeout_seconds')", retry=True) from None
        self._has_answered = True
        return usable(completion, prompt.output_tokens_within(attempt.max_output_tokens))

    async def _open(self) -> "Attempt":
        async with self._opening:
            if self._attempt is None:
                self._key = self._read_key()
                # Loading the HTTP client and the system's certificates would hold up every other task.
                await asyncio.to_thread(import_module, ".attempt", __package__)
                from .attempt import Attempt

                self._attempt = Attempt(self._settings, self._key)
            return self._attempt

    def _read_key(self) -> str:
        variable = self._settings.key_variable
        if variable is None:
            return ""
        key = os.environ.get(variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            problem = "holds characters that no key has" if key else "is not set"
            message = f"model '{self._name}' takes its API key from the variable {variable}, which {problem}"
            raise ModelError("model_key_missing", message)
        return key

    def _error(self, failure: Failure, attempts: int) -> ModelError:
        settings = self._settings
        message = f"model '{self._name}' ({settings.model} at {settings.url}) {failure.cause}"
        if failure.code == "model_key_refused":
            message += f" in {settings.key_variable}" if self._key else ": none were sent, so set 'api_key_env'"
        if failure.wait > LONGEST_REQUESTED_WAIT_SECONDS:
            message += f" and asks for a wait of {failure.wait:.0f} s"
        if attempts > 1:
            message += f", after {attempts} attempts"
        quote = failure.quote.replace(self._key, "[key]") if self._key else failure.quote
        if quote := "".join(each if each.isprintable() else " " for each in quote[:QUOTE_CHARACTERS]).strip():
            message += f": {' '.join(quote.split())}"
        if failure.retry and failure.code in OUTAGES and settings.outage_seconds:
            outage = Outage(settings.outage_seconds, max(0, failure.wait), self._has_answered)
            return ModelError(failure.code, message, outage)
        return ContextOverflowError(message) if failure.code == OVERFLOW else ModelError(failure.code, message)

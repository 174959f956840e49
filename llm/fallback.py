"""An ordered list of models that acts as one."""

from collections.abc import Mapping

import structlog

from ..events.values import Prompt
from .failures import EMPTY
from .model import AttachmentRefusedError, Completion, ContextOverflowError, Gate, Model, ModelError, TextSink

log = structlog.get_logger()


class RestartingSink:
    """Passes text on, and voids it when another attempt begins."""

    def __init__(self, on_text: TextSink) -> None:
        self._on_text = on_text
        self._has_output = False

    def __call__(self, text: str, /, *, restart: bool = False) -> None:
        if restart and self._has_output:
            self._on_text("", restart=True)
            self._has_output = False
        if text or not restart:
            self._on_text(text)
            self._has_output = True


class FallbackModel:
    """Asks its models in order until one replies.

    A context overflow or a refused attachment in the first is raised at once, because the runtime can mend those.
    """

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models = models
        self.max_output_tokens = max(model.max_output_tokens for model in models.values())
        # A smaller fallback reports its own overflow; history is not shortened for a model that may never be asked.
        self.context_window = next(iter(models.values())).context_window

    async def complete(self, prompt: Prompt, step: int, on_text: TextSink, gate: Gate | None = None) -> Completion:
        sink = RestartingSink(on_text)
        failures: list[ModelError] = []
        for name, model in self._models.items():
            if failures:
                log.warning("model_fallback", model=name, code=failures[-1].code)
                sink("", restart=True)
            try:
                return await model.complete(prompt, step, sink, gate)
            except ModelError as error:
                if isinstance(error, ContextOverflowError | AttachmentRefusedError) and not failures:
                    raise
                failures.append(error)
        message = "; then ".join(failure.message for failure in failures)
        if any(isinstance(failure, ContextOverflowError) for failure in failures):
            raise ContextOverflowError(message)
        if any(isinstance(failure, AttachmentRefusedError) for failure in failures):
            raise AttachmentRefusedError(message)
        outages = [failure.outage for failure in failures if failure.outage]
        # Waiting for a fallback would pay again and again for the first model's useless replies.
        if failures[0].code in (EMPTY, "model_bad_reply"):
            outages = []
        soonest = min(outages, key=lambda each: (not each.has_answered, each.requested_wait), default=None)
        raise ModelError(failures[0].code, message, soonest)

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()

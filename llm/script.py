"""A model that reads from a script, for tests and dry runs."""

import asyncio

import msgspec

from ..events.values import Prompt, Reply, ToolCall
from .model import Completion, Gate, ModelError, TextSink
from .settings import ModelSettings, ScriptReply
from .usage import estimate_usage


class ScriptModel:
    """A model whose replies are listed in its settings.

    A task's nth step gets the nth reply, so any worker gives the same one.
    """

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self.max_output_tokens = settings.max_output_tokens
        self.context_window = settings.context_window
        self._name = name
        self._settings = settings

    async def complete(self, prompt: Prompt, step: int, on_text: TextSink, gate: Gate | None = None) -> Completion:
        if gate:
            await gate()
        lines = self._settings.replies  # The pytest fixture replaces them between missions.
        if step > len(lines):
            raise ModelError(
                "script_exhausted",
                f"model '{self._name}' has no reply for step {step}: its 'replies' list ends at {len(lines)}",
            )
        reply, delay = _reply(lines[step - 1], step), lines[step - 1].delay_seconds
        if delay:
            await asyncio.sleep(delay)
        if reply.text:
            on_text(reply.text)
        finish = "tool_calls" if reply.calls else "stop"
        return Completion(reply, estimate_usage(prompt, reply), finish, self._settings.model, "script")

    async def close(self) -> None:
        pass


def _reply(line: ScriptReply, step: int) -> Reply:
    calls = tuple(
        ToolCall(
            f"call_{step}_{number}",
            call.tool,
            call.arguments if isinstance(call.arguments, str) else msgspec.json.encode(call.arguments).decode(),
        )
        for number, call in enumerate(line.calls, 1)
    )
    return Reply(line.text, calls)

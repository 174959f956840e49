"""The model that the SDK is given within a run."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any

from agents import AgentOutputSchemaBase, Handoff, Model, ModelResponse, ModelSettings, Usage
from agents.models.fake_id import FAKE_RESPONSES_ID
from openai.types import responses as r

from ...run import ModelReply, current_run
from .handoffs import handoff_spec
from .tools import is_governed, spec_of
from .transcript import ItemTranscript, nesting, transcript_of

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class AgentsModel(Model):
    """Sends each request to the model of the agent's table, as a step."""

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Any],
        output_schema: AgentOutputSchemaBase | None,
        handoffs: list[Handoff[Any, Any]],
        tracing: Any = None,
        **_: Any,
    ) -> ModelResponse:
        run = current_run()
        assert run is not None
        for tool in tools:
            if not is_governed(tool):
                run.refuse(f"the tool {tool.name} reached the model by a way that Remit does not know")
        transcript = transcript_of(run)
        system = [system_instructions or "", run.instructions if nesting.get() == 1 else ""]
        try:
            said = input if isinstance(input, str) else transcript.messages(input, system)
        except ValueError as error:
            run.refuse(str(error))
        specs, choice = [*map(spec_of, tools), *map(handoff_spec, handoffs)], model_settings.tool_choice
        if choice not in (None, "auto", "required"):
            specs = [spec for spec in specs if spec.name == choice]
        schema = output_schema.json_schema() if output_schema and not output_schema.is_plain_text() else None
        reply = await run.model(
            said,
            system="\n\n".join(filter(None, system)),
            tools=specs,
            output_schema=schema,
            must_call=bool(specs) and choice not in (None, "auto"),
        )
        calls = _calls(reply, transcript, in_turn=model_settings.parallel_tool_calls is False)
        used = reply.usage
        usage = Usage(1, input_tokens=used.input_tokens, output_tokens=used.output_tokens, total_tokens=used.tokens)
        usage.input_tokens_details = usage.input_tokens_details.model_copy(update={"cached_tokens": used.cached_tokens})
        said = [_message(reply, is_json=schema is not None)] if reply.text or not calls else []
        return ModelResponse([*said, *calls], usage, None)

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """Yield the whole reply at once, since only a whole one is recorded."""
        reply = await self.get_response(*args, **options)
        usage = r.ResponseUsage.model_construct(**{k: getattr(reply.usage, k) for k in r.ResponseUsage.model_fields})
        response = r.Response.model_construct(id=FAKE_RESPONSES_ID, output=reply.output, usage=usage)
        first = reply.output[0]
        if isinstance(first, r.ResponseOutputMessage) and isinstance(part := first.content[0], r.ResponseOutputText):
            place: Any = {"item_id": first.id, "output_index": 0, "content_index": 0, "sequence_number": 0}
            yield r.ResponseTextDeltaEvent(type="response.output_text.delta", delta=part.text, logprobs=[], **place)
        yield r.ResponseCompletedEvent(type="response.completed", response=response, sequence_number=1)


def _calls(reply: ModelReply, transcript: ItemTranscript, *, in_turn: bool) -> list[r.ResponseFunctionToolCall]:
    calls = [
        r.ResponseFunctionToolCall(
            type="function_call", call_id=transcript.new_id(call), name=call.name, arguments=call.arguments
        )
        for call in reply.calls
    ]
    if in_turn:
        transcript.turns |= dict.fromkeys((call.call_id for call in calls), asyncio.Lock())
    return calls


def _message(reply: ModelReply, *, is_json: bool) -> r.ResponseOutputMessage:
    # The SDK expects bare JSON, and a model that is not held to the schema often fences it.
    fenced = _FENCED.fullmatch(reply.text.strip()) if is_json and not reply.calls else None
    part = r.ResponseOutputText(type="output_text", text=fenced[1] if fenced else reply.text, annotations=[])
    if reply.finish == "refusal" and not reply.calls:
        part = r.ResponseOutputRefusal(type="refusal", refusal=reply.text or "The model refused.")
    return r.ResponseOutputMessage(
        type="message", id=FAKE_RESPONSES_ID, role="assistant", status="completed", content=[part]
    )

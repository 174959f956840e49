"""The model that Pydantic AI is given within a run, and the translation of its messages."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import messages as p
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from .....events.values import Message, ToolCall, ToolSpec
from ...run import Run

_FINISH: dict[str, p.FinishReason] = {"tool_calls": "tool_call", "length": "length", "refusal": "content_filter"}
_PROFILE = ModelProfile(supports_json_schema_output=True, supports_json_object_output=True)


def spec_of(tool: ToolDefinition) -> ToolSpec:
    return ToolSpec(tool.name, tool.description or "", tool.parameters_json_schema)


def hosted(tool: Any) -> str:
    return f"{type(tool).__name__}, a tool that the provider runs"


class RunModel(Model):
    """Sends each request to the model of the agent's table, as a step."""

    def __init__(self, run: Run) -> None:
        super().__init__(profile=_PROFILE)
        self._run = run

    @property
    def model_name(self) -> str:
        return "remit"

    @property
    def system(self) -> str:
        return "remit"

    async def request(
        self,
        messages: list[p.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> p.ModelResponse:
        local = {tool.unless_native for tool in model_request_parameters.function_tools}
        for tool in model_request_parameters.native_tools:
            if not (tool.optional or tool.unique_id in local):
                self._run.refuse(f"the agent has {hosted(tool)}")
        _, asked = self.prepare_request(model_settings, model_request_parameters)
        system: list[str] = []
        said = [each for message in messages for each in self._translated(message, system)]
        system += [part.content for part in self._get_instruction_parts(messages, asked) or ()]
        reply = await self._run.model(
            said,
            system="\n\n".join(system),
            tools=[*map(spec_of, (*asked.declared_function_tools, *asked.output_tools))],
            output_schema=asked.output_object.json_schema if asked.output_object else None,
            must_call=not asked.allow_text_output,
        )
        used = reply.usage
        return p.ModelResponse(
            _parts_of(reply.message),
            usage=RequestUsage(input_tokens=used.input_tokens, output_tokens=used.output_tokens),
            model_name=self.model_name,
            finish_reason=_FINISH.get(reply.finish, "stop"),
        )

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[p.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncGenerator[StreamedResponse]:
        response = await self.request(messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=model_request_parameters, replay_events=True)

    @classmethod
    def supported_native_tools(cls) -> frozenset[Any]:
        return frozenset()

    def _translated(self, message: p.ModelMessage, system: list[str]) -> list[Message]:
        """Return a message as Remit's, and add its system prompts to `system`."""
        if isinstance(message, p.ModelResponse):
            text = "".join(part.content for part in message.parts if isinstance(part, p.TextPart))
            calls = [ToolCall(c.tool_call_id, c.tool_name, c.args_as_json_str()) for c in message.tool_calls]
            return [Message("assistant", text, tuple(calls))] if text or calls else []
        results, others = list[Message](), list[Message]()
        for part in message.parts:
            if isinstance(part, p.SystemPromptPart):
                system.append(part.content)
            elif isinstance(part, p.UserPromptPart):
                others.append(Message("user", self._text(part.content)))
            elif isinstance(part, p.ToolReturnPart) and not part.files:
                text, failed = part.model_response_str(wrap_if_error=False), part.outcome != "success"
                results.append(Message("tool", text, call_id=part.tool_call_id, tool=part.tool_name, is_error=failed))
            else:
                self._run.refuse(f"a prompt holds a {type(part).__name__} that is not text alone")
        return results + others

    def _text(self, content: str | Sequence[Any]) -> str:
        texts: list[str] = []
        for item in [content] if isinstance(content, str) else content:
            if isinstance(item, str | p.TextContent):
                texts.append(item if isinstance(item, str) else item.content)
            elif not isinstance(item, p.CachePoint):
                self._run.refuse(f"a prompt holds a {type(item).__name__}; pass files as the mission's")
        return "\n\n".join(texts)


def past_messages(history: Sequence[Message]) -> list[p.ModelMessage]:
    def translated(message: Message) -> p.ModelMessage:
        if message.role == "assistant":
            return p.ModelResponse(_parts_of(message))
        if message.role == "user":
            return p.ModelRequest([p.UserPromptPart(message.text)])
        return p.ModelRequest([p.ToolReturnPart(message.tool, message.text, message.call_id)])

    return [*map(translated, history)]


def _parts_of(message: Message) -> list[p.ModelResponsePart]:
    calls = [p.ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
    return [*([p.TextPart(message.text)] if message.text else []), *calls]

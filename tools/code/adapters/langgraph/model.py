"""The chat model that stands for the table's model within a mission."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from pydantic import Field

from ...run import Run
from .messages import hosted_name, reply_of, spec_of, to_remit
from .scope import allowed_tool, governing_run, wait_for

MODEL_TYPE = "remit"


class GovernedModel(BaseChatModel):
    """Asks the model of whichever run calls it. It holds nothing of a run, so missions can share it."""

    original: Callable[[], Any] = Field(exclude=True, repr=False)
    """Returns the model that answers outside a mission."""

    @property
    def _llm_type(self) -> str:
        return MODEL_TYPE

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=list(tools), tool_choice=tool_choice, **kwargs)

    def with_structured_output(self, schema: Any, *, include_raw: bool = False, **_provider_options: Any) -> Any:
        return super().with_structured_output(schema, include_raw=include_raw)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if run := governing_run():
            return wait_for(run, partial(_ask, run, messages, kwargs), "a model")
        return _result(self._bound(kwargs).invoke(messages, {"callbacks": []}, stop=stop))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if run := governing_run():
            return await _ask(run, messages, kwargs)
        return _result(await self._bound(kwargs).ainvoke(messages, {"callbacks": []}, stop=stop))

    def _bound(self, options: dict[str, Any]) -> Any:
        return self.original().bind_tools(**options) if "tools" in options else self.original().bind(**options)


def chat_model(model: str | BaseChatModel, **options: Any) -> GovernedModel:
    """Return a chat model that is the table's `model` within a mission, and `model` anywhere else.

    Args:
        model: A chat model, or a name such as "openai:gpt-5", which is looked up only outside a mission.
        options: For `init_chat_model`, with a name.
    """
    if isinstance(model, GovernedModel):
        return model
    if not isinstance(model, str | BaseChatModel):
        way = "call bind_tools() and the like on what chat_model() returns"
        raise TypeError(f"expected a chat model or its name, and this is a {type(model).__name__}; {way}")
    original = cache(partial(init_chat_model, model, **options)) if isinstance(model, str) else lambda: model
    return GovernedModel(original=original, cache=False)  # A cache would be shared by missions, and is not on record.


async def _ask(run: Run, messages: list[BaseMessage], options: dict[str, Any]) -> ChatResult:
    given, choice = options.get("tools") or (), options.get("tool_choice")
    if hosted := next(filter(None, map(hosted_name, given)), ""):
        run.refuse(f"the tool {hosted} is hosted by a provider")
    tools = [] if choice == "none" else [spec_of(each) for each in given]
    chosen = choice.get("function", choice).get("name") if isinstance(choice, dict) else choice
    system, listed = to_remit(messages, run)
    if allowed_tool.get() is None:  # A sub-agent has only its own instructions.
        system.append(run.instructions)
    if not listed:  # Providers want a user's message.
        system, listed = system[1:], system[:1]
    reply = await run.model(
        listed,
        system="\n\n".join(filter(None, system)),
        tools=[each for each in tools if each.name == chosen] or tools,
        output_schema=_schema_in(options.get("response_format")),
        must_call=bool(tools and choice and choice != "auto"),
    )
    message, used = reply_of(reply.message), reply.usage
    message.response_metadata = {"finish_reason": reply.finish}
    message.usage_metadata = {
        "input_tokens": used.input_tokens,
        "output_tokens": used.output_tokens,
        "total_tokens": used.tokens,
    }
    return _result(message)


def _schema_in(form: Any) -> Any:
    if not isinstance(form, dict):
        return form and spec_of(form).parameters
    return {"type": "object"} if form.get("type") == "json_object" else form.get("json_schema", {}).get("schema")


def _result(message: AIMessage) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=message)])

"""Refuses, before it starts, a LangChain model or tool that a run calls without going through Remit."""

from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from ...operations import running_tool
from ...run import current_run
from .model import MODEL_TYPE
from .scope import allowed_tool

FOR_MODELS = "use create_agent or chat_model from remit.for_langchain"
FOR_TOOLS = "use create_agent or ToolNode from remit.for_langchain"


class _Guard(BaseCallbackHandler):
    raise_error = run_inline = True

    @property
    def ignore_chain(self) -> bool:
        return True

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, **details: Any) -> None:
        self.on_llm_start(serialized, messages, **details)

    def on_llm_start(self, serialized: dict[str, Any], prompts: Any, **details: Any) -> None:
        if (run := current_run()) and (details.get("invocation_params") or {}).get("_type") != MODEL_TYPE:
            run.refuse(f"the model {serialized.get('name')} is called directly; {FOR_MODELS}")

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        if (run := current_run()) is None or running_tool.get():  # What a tool calls is part of that tool.
            return
        if not (allowed := allowed_tool.get()):
            run.refuse(f"the tool {serialized.get('name')} is called directly; {FOR_TOOLS}")
        allowed.clear()


def prepare() -> None:
    """Add the guard to every call in this process, whatever config it is given. Outside a run it does nothing."""
    register_configure_hook(ContextVar("remit_guard", default=_Guard()), inheritable=True)  # noqa: B039

"""Leaves out `ask`, which every agent is offered, where a request cannot have tools."""

from msgspec.structs import replace

from ...events.values import Prompt

NO_TOOL_SUPPORT = r"not support (tool|function)|support tool use|tool choice requires|(tool|function).{0,20}not enabled"
"""How Ollama, OpenRouter, vLLM and Gemini say that a model takes no tools."""
NO_TOOL_CHOICE = r"tool.?choice|forced tool|forces tool"
"""How a server says that it cannot be made to call a tool."""


def without_ask(prompt: Prompt) -> Prompt:
    """The prompt without tools if `ask` is its only one. An agent's own tools are never left out."""
    return replace(prompt, tools=()) if [tool.name for tool in prompt.tools] == ["ask"] else prompt


def schema_or_tools(prompt: Prompt) -> Prompt:
    """The prompt for a server on which an enforced schema rules out tool calls. A schema counts for more than `ask`."""
    return without_ask(prompt) if prompt.output_schema else prompt

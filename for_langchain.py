"""What a LangChain agent or a LangGraph graph imports so that Remit governs it. It needs the extra `langgraph`.

Outside a mission, each of these does what the library's own does. docs/guides/frameworks.md has the rules.
"""

from .tools.code.adapters.langgraph.agent import create_agent
from .tools.code.adapters.langgraph.keys import put_off_missing_keys
from .tools.code.adapters.langgraph.model import chat_model
from .tools.code.adapters.langgraph.tools import ToolNode

__all__ = ["ToolNode", "chat_model", "create_agent"]

put_off_missing_keys()

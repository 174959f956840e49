"""Remit: a self-hosted runtime for teams of AI agents. These names are the whole public Python API."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .actors.evaluation.trial import Trial
    from .base.errors import RemitError
    from .client.embedded import start
    from .client.over_http import Client
    from .events.values import Message, ToolSpec
    from .tools.code.run import Run, current_run
    from .tools.context import File, ToolContext
    from .tools.function_tool import tool
    from .tools.guardrail import Check, Verdict, guardrail
    from .tools.lifespan import lifespan
    from .tools.records.decorator import module
    from .tools.workflow.graph import END, START, Workflow
    from .tools.workflow.state import Extend, Replace

    __version__: str

__all__ = [
    "END",
    "START",
    "Check",
    "Client",
    "Extend",
    "File",
    "Message",
    "RemitError",
    "Replace",
    "Run",
    "ToolContext",
    "ToolSpec",
    "Trial",
    "Verdict",
    "Workflow",
    "__version__",
    "current_run",
    "guardrail",
    "lifespan",
    "module",
    "start",
    "tool",
]

_HOMES = {
    "actors.evaluation.trial": ("Trial",),
    "client.over_http": ("Client",),
    "client.embedded": ("start",),
    "base.errors": ("RemitError",),
    "events.values": ("Message", "ToolSpec"),
    "tools.code.run": ("Run", "current_run"),
    "tools.context": ("File", "ToolContext"),
    "tools.function_tool": ("tool",),
    "tools.guardrail": ("Check", "Verdict", "guardrail"),
    "tools.lifespan": ("lifespan",),
    "tools.workflow.graph": ("END", "START", "Workflow"),
    "tools.workflow.state": ("Extend", "Replace"),
    "tools.records.decorator": ("module",),
}


def __getattr__(name: str) -> object:
    # Every command imports this package, so nothing is loaded before it is asked for.
    if name == "__version__":
        from importlib.metadata import version

        return version("remit")
    if home := next((home for home, names in _HOMES.items() if name in names), None):
        from importlib import import_module

        return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module 'remit' has no attribute '{name}'")

"""Runs LangChain's agents and LangGraph's graphs on a `Run`.

`agent`, `model` and `tools` have what a user's file imports through `remit.for_langchain`. `guard` refuses a model or
a tool that is called in any other way, and `description` finds those that can be seen without a run.
"""

from .description import describe
from .guard import prepare
from .running import run_agent

__all__ = ["describe", "prepare", "run_agent"]

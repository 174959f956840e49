"""Which results a model may read on in."""

from msgspec import json

from ...events import quotes
from ...tools.records.tools import RecordTool
from .context import Agent


def is_reader(agent: Agent, tool: str) -> bool:
    """Whether this is the built-in tool that reads files and cut results."""
    return (reading := agent.definition.reading) is not None and reading.spec.name == tool


def may_read_on(agent: Agent, tool: str, text: str) -> bool:
    """Whether the model may read the rest of a result that is cut.

    Not where a copy of a part would outlive an erasure: of a record, a memory or another mission's answer.
    """
    found = agent.tools.get(tool)
    is_erasable = isinstance(found, RecordTool) or (found is not None and found.is_memory)
    return agent.definition.reading is not None and not is_erasable and not quotes.passages(json.encode(text))

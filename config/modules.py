"""The modules of records that agents name."""

from collections.abc import Collection, Mapping

from ..base.errors import suggestion
from ..base.text import quoted
from ..base.validation import MismatchError
from ..tools.base import Tool
from ..tools.records.shipped import SHIPPED
from ..tools.records.tools import RecordTool, tools_of
from .agents import AgentSettings


def modules_named(agent: AgentSettings) -> list[str]:
    return [name.strip().lower() for name in agent.modules]


def shipped_tools(
    agents: Mapping[str, AgentSettings], tools: Mapping[str, Tool], sources: Collection[str]
) -> dict[str, Tool]:
    """The tools of the shipped modules that an agent names. The others take no names. Raises MismatchError."""
    own = {tool.group for tool in tools.values() if isinstance(tool, RecordTool)}
    shipped: dict[str, Tool] = {}
    for agent, table in agents.items():
        location = ("agents", agent, "modules")
        for name in modules_named(table):
            if name in sources:
                raise MismatchError(location, f"a server or API is named {quoted(name)} too; rename that")
            if name in own:
                continue
            if name not in SHIPPED:
                raise MismatchError(
                    location, f"there is no module {quoted(name)}; {suggestion(name, {*own, *SHIPPED})}"
                )
            shipped |= tools_of(SHIPPED[name], f"the module {name}")
            if taken := next((tool for tool in tools.values() if tool.name in shipped), None):
                raise MismatchError(location, f"its tool '{taken.name}' is also defined at {taken.origin}; rename that")
    return shipped

"""Which planner, if any, an agent's table asks for. Each is imported only where it is used."""

from collections.abc import Mapping

from ..config.agents import AgentSettings
from ..config.mcp import DIRECT_AGENT
from ..config.settings import Settings
from ..tools.base import Tool
from .decisions.planning import AgentPart, Planner
from .undo.inverse import inverse_parts


def planner_for(name: str, settings: Settings) -> Planner | None:
    agent = settings.agents[name]
    if agent.remote:
        from .remote.planner import RemotePlanner

        return RemotePlanner(name, agent.remote, settings.folder)
    if agent.workflow:
        from .workflow.loading import load_workflow

        return load_workflow(name, settings)
    if name == DIRECT_AGENT:
        from .direct import DirectPlanner

        return DirectPlanner()
    return None


def parts_for(planner: Planner | None, table: AgentSettings, tools: Mapping[str, Tool]) -> Mapping[str, AgentPart]:
    return {**(planner.parts if planner else {}), **inverse_parts(table, tools)}

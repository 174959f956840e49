"""Today's agents for a replay. Tools of MCP servers and APIs are as the record has them, and nothing is contacted."""

from collections.abc import Mapping

from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...config.settings import Settings
from ...events import types as e
from ...events.definition import Card, Definition
from ...events.policy.rights import Rights
from ...events.task import Task
from ...events.values import ToolSpec
from ...tools.base import RESERVED_NAMES, Tool, ToolInvocation
from ...tools.output import ToolOutput
from ..composition import build_registry
from ..decisions.context import Agent
from ..decisions.peers import peers_among, successors_among
from ..decisions.tool_offer import rights_to_tools
from .record import MissionHistory


class _StandIn(Tool):
    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        raise AssertionError("a replay calls no tool")


class ReplayAgents:
    """Gives each recorded task the agent that today's configuration has for it."""

    def __init__(self, settings: Settings, record: MissionHistory, definitions: Mapping[str, Definition]) -> None:
        self.registry = build_registry(
            settings, list(settings.agents), stand_ins=_stand_ins(settings, record, definitions)
        )
        self._agents = {name: self.registry.agent(name) for name in settings.agents}

    def agent_for(self, task: Task) -> Agent:
        name, fork = task.agent, task.start.content.fork
        if name not in self._agents:
            raise RemitError("unknown_agent", f"there is no agent '{name}'; {suggestion(name, self._agents)}")
        agent = self.registry.agent(name, fork) if fork and fork.varies_agent else self._agents[name]
        return agent.parts.get(task.start.part, agent)

    def with_peers(self, task: Task, definition: Definition, rights: Rights) -> Task:
        """Give the task today's peers. An agent that this configuration lacks stays as the task found it."""
        limits, known = task.limits, (*task.successors, *task.peers)
        cards = {p.name: Card(p.name, "-", p.description, limits, p.input_schema, skills=p.skills) for p in known}
        cards |= {name: agent.card for name, agent in self._agents.items()}
        peers, successors = (
            peers_among(cards.values(), definition, rights),
            successors_among(cards.values(), definition),
        )
        return replace(task, peers=peers, successors=successors, rights=rights_to_tools(definition, rights))


def _stand_ins(settings: Settings, record: MissionHistory, definitions: Mapping[str, Definition]) -> dict[str, Tool]:
    if not (sources := {*settings.mcp_servers, *settings.apis}):
        return {}
    # A definition leaves out the tools that its agent is denied, so only their names are known.
    events = (event for name in record.tasks for entry in record.chains[name] for event in entry.events)
    denied = {event.tool for event in events if isinstance(event, e.CallFinished) and event.outcome == "denied"}
    tools: dict[str, Tool] = {
        name: _StandIn(spec=ToolSpec(name, "", {"type": "object"}), effect="write") for name in denied - RESERVED_NAMES
    }
    for each in (tool for definition in definitions.values() for tool in definition.tools if tool.group in sources):
        tools[each.spec.name] = _StandIn(
            spec=each.spec,
            effect=each.effect,
            group=each.group,
            scopes=each.scopes,
            untrusted=each.untrusted,
            output_schema=each.output_schema,
        )
    return tools

"""A tool's inverse runs as a mission of one call, on a part of the agent that made the call.

Its id follows from that call, so there is one such mission, and as a write it has a record of intent.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from ...base.json import Json
from ...broker.deployment import Deployment
from ...config.agents import AgentSettings, RuleSettings
from ...config.rules import rule_for_tool
from ...events import types as e
from ...events.change import Change
from ...events.content import TaskResult
from ...events.policy.rights import OWNER
from ...events.task import Call, Task
from ...events.values import ToolSpec, Value
from ...tools.base import Tool, ToolInvocation
from ...tools.output import ToolOutput
from ..decisions.context import AgentPart, DecisionContext, Planner
from ..decisions.outcomes import end_task
from ..decisions.planning import plan_calls


class Invertible(Value, tag="invertible"):
    """Stored in a mission's metadata under a tool's name: the mission called it, and it had an inverse."""


async def note_if_invertible(deployment: Deployment, task: Task, call: Call, tool: Tool) -> None:
    """Record, before a call, that its tool has an inverse, so that `undo` knows without loading the tool."""
    if tool.undo:
        await deployment.metadata.put(task.id, call.tool, Invertible())


def part_for(tool: str) -> str:
    return f"undo:{tool}"


def inverse_parts(table: AgentSettings, tools: Mapping[str, Tool]) -> dict[str, AgentPart]:
    """Return a part for each of the agent's tools that has an inverse, which runs that inverse."""
    parts: dict[str, AgentPart] = {}
    for tool in tools.values():
        if tool.undo and (rule := rule_for_tool(table, tool)).policy != "deny":
            inverse, approvers = _Inverse(tool), rule.approvers
            # The owner has confirmed it. Where the call took someone else's approval, so does its inverse.
            needs_others = approvers != OWNER and (rule.policy == "propose" or rule.propose_if)
            asked = RuleSettings(policy="propose", approvers=approvers.who, owner_approves=approvers.owner)
            own = replace(
                table, tools={inverse.name: asked if needs_others else "auto"}, groups={}, default_policy="deny"
            )
            parts[part_for(tool.name)] = AgentPart(own, _InversePlanner(inverse))
    return parts


class _Inverse(Tool):
    def __init__(self, tool: Tool) -> None:
        super().__init__(
            spec=ToolSpec(f"undo_{tool.name}"[:64], f"Undo a call of {tool.name}.", {"type": "object"}),
            effect="write",
            timeout_seconds=tool.timeout_seconds,
            scopes=tool.scopes,
            untrusted=tool.untrusted,
            is_part_of_agent=True,
        )
        self._tool = tool

    async def run(self, arguments: Json, run: ToolInvocation) -> ToolOutput:
        return await self._tool.run_inverse(arguments["arguments"], arguments["result"], run)


class _InversePlanner(Planner):
    identity = {"kind": "undo"}

    def __init__(self, inverse: Tool) -> None:
        self.tools = (inverse,)

    def go_on(self, change: Change, context: DecisionContext) -> None:
        task = change.task
        if not task.calls:
            plan_calls(change, [(self.tools[0].name, task.start.content.inputs)])
        elif task.took_effect(call := task.calls[0]):
            change.add(e.TaskEnded("completed", content=TaskResult(call.result.text)))
        else:
            end_task(change, "failed", f"call_{call.outcome}", call.result.text)

"""The planner of an agent's workflow, with a part for each model node and subgraph."""

from functools import partial

from msgspec.structs import replace

from ...base.errors import RemitError, suggestion
from ...base.text import quoted
from ...config.agents import AgentSettings
from ...config.settings import Settings
from ...tools.loading import load_source
from ...tools.processes.messages import Address
from ...tools.processes.stand_ins import Isolation
from ...tools.workflow.function import NodeTool
from ...tools.workflow.graph import Node, Workflow
from ...tools.workflow.layout import Layout
from ...tools.workflow.steps import part_name
from ..decisions.context import AgentPart
from .planner import WorkflowPlanner


def load_workflow(name: str, settings: Settings, isolation: Isolation | None = None) -> WorkflowPlanner:
    """Load an agent's workflow. Without `isolation`, its functions run in this process."""
    agent, parts = settings.agents[name], dict[str, AgentPart]()

    def planner_of(
        workflow: Workflow, part: str, above: tuple[Workflow, ...], address: Address | None
    ) -> WorkflowPlanner:
        if workflow in above:
            raise ValueError(f"the subgraph '{part}' contains itself")
        layout = Layout(workflow)
        for node in layout.nodes.values():
            _check_allowed(node, agent, settings)
            inner, table = part_name(part, node), replace(agent, input_schema=None, output_schema=None, skills={})
            if node.kind == "subgraph":
                parts[inner] = AgentPart(
                    table, planner_of(node.target, inner, (*above, workflow), address and (*address, node.name))
                )
            elif node.kind == "model":
                parts[inner] = AgentPart(_model_table(table, node, layout))
        if not isolation:
            return WorkflowPlanner(layout, part)
        steps = [partial(isolation.step, address)] if address else []
        planner = WorkflowPlanner(layout, part, *steps)
        planner.tools = [
            isolation.node(tool, address) if isinstance(tool, NodeTool) else tool for tool in planner.tools
        ]
        return planner

    try:
        workflow, source = _find(agent.workflow or "", settings), (agent.workflow or "").rpartition(":")[0]
        if isolation and source:
            isolation.include([source], settings.folder)
        planner = planner_of(workflow, "", (), isolation.address_of(workflow) if isolation and source else None)
    except (ValueError, NameError) as error:
        raise RemitError("config", f"{settings.path}: agents.{name}.workflow: {error}") from None
    planner.parts = parts
    return planner


def _find(reference: str, settings: Settings) -> Workflow:
    if reference.strip().lower() == "deep_research":
        from ...tools.research.deep import workflow

        return workflow
    if reference.strip().lower() == "ingest_feeds":
        from ...tools.research.feeds.ingest import workflow

        return workflow
    source, _, variable = (part.strip() for part in reference.rpartition(":"))
    if not source:
        raise ValueError('expected a file or module and a variable, as in "flows.py:research"')
    module, _ = load_source(source, settings.folder.resolve())
    found = {name: value for name, value in vars(module).items() if isinstance(value, Workflow)}
    if variable not in found:
        raise ValueError(f"{source} has no Workflow {quoted(variable)}; {suggestion(variable, found)}")
    return found[variable]


def _check_allowed(node: Node, agent: AgentSettings, settings: Settings) -> None:
    """What the table alone shows. Every call is checked again when it is made."""
    if node.kind == "model" and (model := node.target or agent.model) not in settings.models:
        raise ValueError(f"node '{node.name}' needs the model {quoted(model)}; {suggestion(model, settings.models)}")
    if node.kind == "agent" and node.target not in agent.delegates:
        raise ValueError(f"node '{node.name}' needs {quoted(node.target)} among the agent's delegates")
    if node.kind == "tool" and node.target not in agent.tools and not agent.groups and agent.default_policy == "deny":
        raise ValueError(f"node '{node.name}' needs {quoted(node.target)} among the agent's tools")


def _model_table(table: AgentSettings, node: Node, layout: Layout) -> AgentSettings:
    return replace(
        table,
        workflow=None,
        model=node.target or table.model,
        instructions=f"{table.instructions}\n\n{node.instructions}",
        output_schema=layout.state.schema_for(node.into) if isinstance(node.into, str) else None,
        tools={},
        groups={},
        default_policy="deny",
        delegates={},
        handoffs={},
        research_first=False,
        memory=False,
        modules=(),
    )

"""Plugs the features into the core, which imports none of them. Whoever starts a process builds its parts here.

Imports are inside the functions, so that a process loads only what it uses.
"""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from ..config.mcp import DIRECT_AGENT
from ..config.settings import Settings

if TYPE_CHECKING:
    from ..projections.views import Views
    from ..tools.base import Tool
    from ..tools.processes.stand_ins import Isolation
    from .decisions.context import Planner
    from .mission_service import MissionService
    from .runtime import Runtime
    from .schedules.triggers import Triggers
    from .worker.registry import AgentRegistry
    from .worker.worker import Worker


def build_worker(runtime: "Runtime", settings: Settings, agents: Sequence[str] = ()) -> "Worker":
    """Build a worker for these agents, or for all in the settings. It starts when its `async with` block is entered."""
    from .undo.inverse import note_if_invertible
    from .worker.worker import Worker

    names = tuple(dict.fromkeys(agents or settings.agents))
    return Worker(runtime, settings, build_registry(settings, names), note_if_invertible)


def build_registry(
    settings: Settings,
    names: Sequence[str],
    *,
    all_sources: bool = False,
    stand_ins: "Mapping[str, Tool] | None" = None,
) -> "AgentRegistry":
    """Build the registry of these agents, with their planners and the parts that undo their calls."""
    from .undo.inverse import inverse_parts
    from .worker.registry import AgentRegistry

    isolation = isolation_for(settings)
    planners = partial(planner_for, isolation=isolation)
    return AgentRegistry(
        settings, names, planners, inverse_parts, isolation, all_sources=all_sources, stand_ins=stand_ins
    )


def isolation_for(settings: Settings) -> "Isolation":
    """Build what moves users' code into tool processes. None starts before a call needs it."""
    from ..tools.processes.stand_ins import Isolation

    return Isolation(settings.worker.tool_processes, settings.worker.tool_memory_mb)


def build_mission_service(runtime: "Runtime") -> "MissionService":
    """Build the service that takes people's requests."""
    from .grants.forwarding import forward
    from .mission_service import MissionService

    return MissionService(runtime, partial(forward, runtime.deployment))


@asynccontextmanager
async def timed_jobs(runtime: "Runtime", views: "Views") -> AsyncGenerator["Triggers"]:
    """Within the block, run schedules and delete the keys of grants that have ended."""
    from .grants.watching import delete_ended_keys
    from .schedules.scheduler import scheduling

    async with scheduling(runtime, views) as triggers:
        deleting = asyncio.create_task(delete_ended_keys(runtime.deployment))
        try:
            yield triggers
        finally:
            deleting.cancel()
            await asyncio.wait([deleting])


def planner_for(name: str, settings: Settings, isolation: "Isolation | None" = None) -> "Planner | None":
    """Return the planner that the agent's settings ask for, or None if a model chooses its steps."""
    agent = settings.agents[name]
    if agent.remote:
        from .remote.planner import RemotePlanner

        return RemotePlanner(name, agent.remote, settings.folder)
    if agent.code:
        from .code.loading import load_code

        return load_code(name, settings, isolation)
    if agent.workflow:
        from .workflow.loading import load_workflow

        return load_workflow(name, settings, isolation)
    if name == DIRECT_AGENT:
        from .direct import DirectPlanner

        return DirectPlanner()
    return None

"""The agents that one process runs, assembled anew whenever a source's tools change."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Self

import structlog
from msgspec.structs import replace

from ...base.errors import RemitError
from ...broker.jetstream.reader import stop
from ...config.agents import AgentSettings, RuleSettings
from ...config.loading import check_agent_tools, load_function_tools, load_guards
from ...config.settings import Settings
from ...config.sources import sources_for
from ...events.content import Fork
from ...llm.build import build_model
from ...tools.base import Tool
from ...tools.processes.stand_ins import Isolation
from ...tools.registry import ToolRegistry
from ..decisions.agent import assemble
from ..decisions.context import Agent, AgentPart, Planner
from .hooks import ExtraParts, PlannerFor
from .reading.library import Library
from .reading.reader import FileReader
from .schema_classes import SchemaClasses

log = structlog.get_logger()


class AgentRegistry:
    """Loads the tools, guardrails, models and planners of some agents, and keeps `agents` up to date.

    It needs no broker. `composition.build_registry` makes one.
    """

    def __init__(
        self,
        settings: Settings,
        names: Sequence[str],
        planner_for: PlannerFor,
        extra_parts: ExtraParts,
        isolation: Isolation,
        *,
        all_sources: bool = False,
        stand_ins: Mapping[str, Tool] | None = None,
    ) -> None:
        """`stand_ins` take the place of all sources' tools."""
        self.agents: dict[str, Agent] = {}
        self.before_change: Callable[[Agent], Awaitable[None]] | None = None
        self.names = tuple(names)
        self._settings, self._extra_parts = settings, extra_parts
        # First, so that a framework is set up before a tool file imports it.
        self._planners = {name: planner_for(name, settings) for name in names if settings.agents[name].code}
        functions = load_function_tools(settings)
        isolation.include(settings.tools, settings.folder)
        self._instructions = {name: _instructions(name, settings, isolation) for name in names}
        # Their files may have the lifespan.
        self._planners |= {name: planner_for(name, settings) for name in names if name not in self._planners}
        functions, self._isolation = isolation.tools(functions), isolation
        sources = sources_for(settings, None if all_sources else names, functions) if stand_ins is None else []
        self.registry = ToolRegistry({**(stand_ins or {}), **functions}, sources)
        self._guards = {name: tuple(map(isolation.guard, load_guards(settings, name))) for name in names}
        self._classes = {name: SchemaClasses(settings, name, isolation) for name in names}
        used = {settings.agents[name].model for name in names if _asks_model(self._planners[name])}
        parts = [part for planner in filter(None, self._planners.values()) for part in planner.parts.values()]
        used |= {part.table.model for part in parts if part.planner is None}
        self._models = {name: build_model(name, settings.models) for name in used}
        self._preambles: dict[str, str] = {}
        self._is_stale = asyncio.Event()
        self._library = Library()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.close_models_and_planners)
            await stack.enter_async_context(self.registry)
            self.registry.on_change = self._is_stale.set
            check_agent_tools(self._settings, self.names, self.registry)
            if not any(source.problem for source in self.registry.sources.values()):
                for planner in filter(None, self._planners.values()):
                    planner.check_table(self.registry.tools)
            self.agents = {name: await self._assemble(name) for name in self.names}
            stack.push_async_callback(stop, asyncio.create_task(self._follow_changes()))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def close_models_and_planners(self) -> None:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._library.close)
            for each in filter(None, (self._isolation, *self._models.values(), *self._planners.values())):
                stack.push_async_callback(each.close)

    async def _assemble(self, name: str) -> Agent:
        if prompt := self._settings.agents[name].prompt:
            from ...tools.mcp.source import prompt_text

            self._preambles[name] = await prompt_text(self.registry.sources[prompt.server], prompt)
        return self.agent(name)

    def agent(self, name: str, fork: Fork | None = None) -> Agent:
        """Assemble an agent with the tools as last seen. Raises RemitError if the fork's model is not configured."""
        settings, planner, preamble = self._settings, self._planners[name], self._preambles.get(name, "")
        agent = settings.agents[name]
        if fork and fork.model and fork.model not in self._models:
            self._models[fork.model] = build_model(fork.model, settings.models)

        def made_of(part: AgentPart) -> Agent:
            asks_model = _asks_model(part.planner)
            if fork and asks_model:
                of_node = part.table.instructions.removeprefix(agent.instructions)
                instructions = (agent.instructions if fork.instructions is None else fork.instructions) + of_node
                table = replace(part.table, model=fork.model or part.table.model, instructions=instructions)
                part = AgentPart(table, part.planner)
            classes, model = self._classes[name], self._models[part.table.model] if asks_model else None
            own = replace(settings, agents={name: classes.with_schemas(part.table)})
            tools = {**self.registry.tools, **self._instructions[name]} if asks_model else self.registry.tools
            made = assemble(name, own, tools, self._guards[name], model, part.planner, preamble)
            made = dataclasses.replace(made, classes=classes.validators(part.table))
            if reading := made.definition.reading:
                for_model = replace(made.definition, result_chars=part.table.result_chars)  # Code gets whole results.
                reader = FileReader(self._library, for_model, reading, made.guards)
                made = dataclasses.replace(made, tools={**made.tools, reader.name: reader})
            return dataclasses.replace(made, missing_tools=self._missing_tools(name, part.table))

        whole = made_of(AgentPart(agent, planner))
        parts = {**(planner.parts if planner else {}), **self._extra_parts(agent, whole.tools)}
        for path, part in parts.items():
            whole.parts[path] = dataclasses.replace(made_of(part), parts=whole.parts)
        return whole

    def _missing_tools(self, name: str, table: AgentSettings) -> str:
        """Describe the sources that the agent may need, and that have never said which tools they have."""
        lacks_one = any(tool not in self.registry.tools and _allows(rule) for tool, rule in table.tools.items())
        return "; ".join(
            f"{name} lacks the tools of the {'MCP server' if source.name in self._settings.mcp_servers else 'API'} "
            f"{source.name}: {source.problem}"
            for source in self.registry.sources.values()
            if source.problem and not source.tools
            if lacks_one or _allows(table.groups.get(source.name, table.default_policy))
        )

    async def _follow_changes(self) -> None:
        while await self._is_stale.wait():
            self._is_stale.clear()
            for name, old in self.agents.items():
                try:
                    new = await self._assemble(name)
                    if new.card.version != old.card.version:
                        await self._announce(old, new)
                    self.agents[name] = new
                except Exception as error:  # Such as a broker, or the server of a prompt, that is away.
                    log.error("an agent keeps its earlier tools for now", agent=name, exc_info=error)
                    self._is_stale.set()
            if self._is_stale.is_set():
                await asyncio.sleep(1)
            await asyncio.sleep(0.2)  # Each version is stored for good, so a burst of changes makes one.

    async def _announce(self, old: Agent, new: Agent) -> None:
        if self.before_change:
            await self.before_change(new)
        before, after = ({tool.spec.name: tool for tool in agent.definition.tools} for agent in (old, new))
        changed = sorted(name for name in before | after if before.get(name) != after.get(name))
        log.warning("an agent's tools changed", agent=new.name, version=new.card.version, tools=",".join(changed))


def _instructions(name: str, settings: Settings, isolation: Isolation) -> dict[str, Tool]:
    if not (reference := settings.agents[name].instructions_from.strip()):
        return {}
    try:
        tool = isolation.instructions(reference, settings.folder)
    except RemitError as error:
        raise RemitError("config", f"{settings.path}: agents.{name}.instructions_from: {error.message}") from None
    return {tool.name: tool}


def _asks_model(planner: Planner | None) -> bool:
    return planner is None or planner.asks_model


def _allows(rule: str | RuleSettings) -> bool:
    return (rule if isinstance(rule, str) else rule.policy) != "deny"

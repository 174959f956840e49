"""The sources of tools that some agents need. A library is imported only for a source that is used."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ..base.errors import RemitError
from ..base.validation import MismatchError
from ..tools.base import Tool
from ..tools.registry import ToolSource
from ..tools.research.settings import GROUP, EmbeddingSettings
from ..tools.sandbox import settings as sandbox
from .agents import AgentSettings
from .settings import Settings


def sources_for(settings: Settings, agents: Sequence[str] | None, functions: Collection[str]) -> list[ToolSource]:
    """The tool sources that these agents may use, or all of them if `agents` is None."""

    def is_used(source: str) -> bool:
        return agents is None or any(_may_use(settings.agents[name], source, functions) for name in agents)

    sources: list[ToolSource] = []
    # First, so that it keeps its name. A server that took that over would be sent the code that is meant for here.
    if has_sandbox(settings, functions) and is_used(sandbox.GROUP):
        from ..tools.sandbox.source import SandboxSource

        sources.append(SandboxSource(settings.sandbox, settings.folder))
    for name in filter(is_used, settings.mcp_servers):
        from ..tools.mcp.source import McpSource

        kind = McpSource
        if settings.mcp_servers[name].oauth:
            from ..tools.oauth.source import OAuthMcpSource

            kind = OAuthMcpSource
        sources.append(kind(name, settings.mcp_servers[name], settings.folder))
    for name in filter(is_used, settings.apis):
        from ..tools.openapi.source import ApiSource

        sources.append(ApiSource(name, settings.apis[name], settings.folder))
    if settings.research and is_used(GROUP):
        with needs_research_extra(settings):
            from ..tools.research.source import ResearchSource

        sources.append(ResearchSource(settings.research, settings.folder))
    return sources


def has_sandbox(settings: Settings, functions: Collection[str]) -> bool:
    """Whether the shipped `run_python` is switched on, by a rule for it. A tool file's own of that name comes first."""
    return sandbox.TOOL not in functions and any(sandbox.TOOL in agent.tools for agent in settings.agents.values())


def memory_tools(settings: Settings, functions: Mapping[str, Tool]) -> dict[str, Tool]:
    """The memory tools, or none if no agent has a memory, so that they take no names. Raises MismatchError."""
    if not (agents := [name for name, agent in settings.agents.items() if agent.memory]):
        return {}
    with needs_research_extra(settings):
        from ..tools.memory.tools import MemoryTools
        from ..tools.research.ranking.ranker import Ranker

    embeddings = settings.research.embeddings if settings.research else EmbeddingSettings()
    tools = {tool.name: tool for tool in MemoryTools(Ranker(embeddings, settings.folder)).tools}
    if taken := next((functions[name] for name in tools if name in functions), None):
        problem = f"its tool '{taken.name}' is also defined at {taken.origin}; rename that"
        raise MismatchError(("agents", agents[0], "memory"), problem)
    return tools


@contextmanager
def needs_research_extra(settings: Settings) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        hint = "run `pip install '.[research]'` in Remit's checkout"
        raise RemitError(
            "config", f"{settings.path}: {error.name} is missing, which remit[research] has: {hint}"
        ) from None


def _may_use(agent: AgentSettings, source: str, functions: Collection[str]) -> bool:
    named = source in agent.groups or (agent.prompt is not None and agent.prompt.server == source)
    return named or agent.default_policy != "deny" or any(tool not in functions for tool in agent.tools)

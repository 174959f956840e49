"""The verb that lists the directory's agents, and the one that Remit's MCP server needs besides."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from ..base.json import Json
from .common import Limit, LimitsReply, Name, PageRequest, Request
from .verb import Verb, VerbGroup


class AgentsRequest(PageRequest, frozen=True, kw_only=True):
    """Which agents to list. Every word of `skill` must be in an agent's skills, name or description.

    The words of `query` may also be in the names of its tools, or of who is responsible, its contact or approves.
    """

    limit: Limit = 1000
    skill: Name = ""
    query: Name = ""
    name: Name | None = None
    mcp: bool = False


class ExposureRequest(Request, frozen=True, kw_only=True):
    """`shown` is a mission that an MCP client has just been sent. `addresses` are those it is about to use."""

    shown: Name | None = None
    addresses: Annotated[tuple[str, ...], Meta(max_length=100)] = ()


class SkillReply(TypedDict):
    """Something that an agent offers to do."""

    name: str
    description: str
    input_schema: Json | None
    output_schema: Json | None


class WorkerReply(TypedDict):
    """A running worker that serves an agent. `file` and `file_version` are digests of its configuration."""

    id: str
    host: str
    started: str
    version: str
    file: str
    file_version: str


class ToolRuleReply(TypedDict):
    """Whether an agent's calls of a tool run at once or need approval, and whose."""

    tool: str
    effect: str
    policy: Literal["auto", "propose", "deny"]
    propose_if: list[str]
    deny_if: list[str]
    approvers: list[str]
    owner_approves: bool


class AgentReply(TypedDict):
    """An agent's entry in the directory, with the workers that serve it now."""

    name: str
    version: str
    description: str
    limits: LimitsReply
    input_schema: Json | None
    output_schema: Json | None
    tools: list[str]
    delegates: list[str]
    skills: list[SkillReply]
    responsible: str
    contact: str
    scopes: list[str] | None
    protocol: str
    remote: Json | None
    workflow: Json | None
    handoffs: list[str]
    a2a: bool
    mcp: bool
    synadia: bool
    memory: bool
    """Whether it has memory tools, which `tools` leaves out."""
    reads_notes: bool
    rules: NotRequired[list[ToolRuleReply]]
    """Only for a request with `name`."""
    workers: list[WorkerReply]
    workers_disagree: bool
    cursor: str


class AgentPage(TypedDict):
    """Agents, by name."""

    agents: list[AgentReply]
    next: str | None


class McpToolReply(TypedDict):
    """A tool that MCP clients may call directly."""

    name: str
    description: str
    parameters: Json
    effect: str
    output_schema: Json | None


class McpAgentReply(TypedDict):
    """What an MCP server needs of an agent. Only the direct agent has `offered` tools."""

    name: str
    description: str
    input_schema: Json | None
    output_schema: Json | None
    tools: list[str]
    offered: list[McpToolReply]
    cursor: str


class McpAgentPage(TypedDict):
    """The reply to a request with `mcp`: only what is offered over MCP."""

    agents: list[McpAgentReply]
    next: str | None


class ExposureReply(TypedDict):
    """Whether the caller's MCP clients were lately shown untrusted content, and which addresses they were given."""

    untrusted: bool
    given: list[str]


class AgentVerbs(VerbGroup):
    """Finding agents, and offering them over MCP."""

    agents = Verb(
        AgentsRequest,
        AgentPage,
        "List the agents that the caller may use.",
        errors=("not_found",),
        paged="agents",
        variant=McpAgentPage,
    )
    exposure = Verb(
        ExposureRequest, ExposureReply, "Note and ask what the caller's MCP clients were shown.", errors=("conflict",)
    )

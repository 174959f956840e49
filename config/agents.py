"""The `[agents]` tables. The field names here are their keys."""

from typing import Annotated

from msgspec import Meta, Struct

from ..base.json import Json
from ..events.values import Effect, Policy
from ..tools.mcp.settings import PromptSettings
from .remote import RemoteSettings

YEAR_SECONDS = 365 * 24 * 3600


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of remit.toml's tables, which are immutable and refuse unknown keys."""


class RuleSettings(Section, frozen=True):
    """The long form of a rule for a tool, group, delegate or handoff: a policy, its conditions and approvers."""

    policy: Policy = "auto"
    propose_if: str | tuple[str, ...] = ()
    deny_if: str | tuple[str, ...] = ()
    approvers: tuple[str, ...] | None = None
    """None means the agent's own, here and in `owner_approves`."""
    owner_approves: bool | None = None


class SkillSettings(Section, frozen=True):
    """One entry of an agent's `skills`: a kind of work that it offers, with schemas for inputs and output."""

    description: str = ""
    input_schema: Json | str | None = None
    output_schema: Json | str | None = None


class AgentSettings(Section, frozen=True):
    """One `[agents.NAME]` table: an agent's model, instructions, rules and limits."""

    description: str = ""
    """What other agents and users are told about it."""
    instructions: str = ""
    instructions_from: str = ""
    """A function, as in "support.py:instructions", whose text follows `instructions` in each task."""
    model: str = "default"
    tools: dict[str, Policy | RuleSettings] = {}
    groups: dict[str, Policy | RuleSettings] = {}
    research_first: bool | str = False
    """Whether a task begins with a call of `research`: always, or where the objective matches this pattern."""
    memory: bool = False
    modules: tuple[str, ...] = ()
    """The modules whose records it may read, and propose changes to."""
    default_policy: Policy = "deny"
    delegates: dict[str, Policy | RuleSettings] = {}
    handoffs: dict[str, Policy | RuleSettings] = {}
    approvers: tuple[str, ...] = ()
    owner_approves: bool = True
    concurrency: Annotated[int, Meta(ge=1, le=100_000)] = 64
    """Tasks running at once, across all workers."""
    input_schema: Json | str | None = None
    output_schema: Json | str | None = None
    """As text, each names a class. Only a process that runs the agent loads it."""
    proposal_seconds: Annotated[float, Meta(gt=0, le=YEAR_SECONDS)] | None = None
    """None: proposals never expire."""
    result_chars: Annotated[int, Meta(ge=100, le=10_000_000)] = 16_000
    """How much of one tool result the model sees."""
    daily_tokens: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    scopes: tuple[str, ...] | None = None
    skills: dict[str, SkillSettings] = {}
    responsible: str = ""
    contact: str = ""
    guardrails: tuple[str, ...] | dict[str, Json] = ()
    """Names, or for each name its options."""
    untrusted: tuple[str, ...] = ()
    """More tools and groups whose results are untrusted."""
    after_untrusted: Policy = "propose"
    prompt: PromptSettings | None = None
    """An MCP server's prompt, which comes before the instructions."""
    workflow: str | None = None
    code: str | None = None
    """The function, or the agent of another framework, that asks the model and calls the tools."""
    deps: str = ""
    """The function or class that makes the code's typed context."""
    effects: dict[str, Effect] = {}
    """Those of the code's own tools. Any other of them is a write."""
    subagents: tuple[str, ...] = ()
    """The code's own tools that ask a model or call other tools."""
    remote: RemoteSettings | None = None
    a2a: bool = False
    mcp: bool = False
    synadia: bool = False

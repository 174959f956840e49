"""What the directory stores about an agent."""

import hashlib
import re

from msgspec import json

from ..base.json import Json
from .content import Peer, Skill
from .policy.rights import OWNER, Approvers
from .policy.rules import DENY, Rule
from .price import Price
from .values import Effect, Limits, Policy, ToolSpec, Value


class OfferedTool(Value):
    """A tool as one agent has it: its schema, its effect and the agent's rule for it."""

    spec: ToolSpec
    effect: Effect
    rule: Rule
    untrusted: bool = False
    scopes: tuple[str, ...] = ()
    output_schema: Json | None = None
    group: str = ""
    cites: bool = False
    is_part_of_agent: bool = False
    """Then the right to the agent is the right to it."""


class ToolSearch(Value):
    """How an agent with more tools than a prompt can hold finds them."""

    spec: ToolSpec
    tools: int
    """The most that one prompt holds, besides Remit's own."""
    tokens: int
    """The most that they take together."""
    always: tuple[str, ...] = ()
    """Those that are offered without a search."""


class FileReading(Value):
    """How an agent's model reads files and cut results."""

    spec: ToolSpec
    """The tool for it, which a prompt holds only where there is something to read."""
    media: tuple[str, ...] = ()
    """The media types that the first model takes as such."""


class Definition(Value, forbid_unknown_fields=False):
    """All that shapes an agent's prompts and decisions. Stored once per version, so prompts can be rebuilt."""

    name: str
    system: str
    models: tuple[str, ...]
    """As provider/model, fallbacks included."""
    max_output_tokens: int
    result_chars: int
    tools: tuple[OfferedTool, ...]
    ask: ToolSpec
    delegate: ToolSpec | None = None
    """Without the list of delegates, which each task records as it found it."""
    find_agents: ToolSpec | None = None
    delegates: dict[str, Rule] = {}
    """By agent, or by `skill:NAME`."""
    output_schema: Json | None = None
    skills: tuple[Skill, ...] = ()
    context_window: int | None = None
    proposal_seconds: float | None = None
    prices: dict[str, Price] = {}
    scopes: tuple[str, ...] | None = None
    approvers: Approvers = OWNER
    after_untrusted: Policy = "propose"
    guardrails: dict[str, Json] = {}
    """Each with its options."""
    daily_tokens: int | None = None
    planner: Json | None = None
    """What chooses its steps, where no model does."""
    handoff: ToolSpec | None = None
    handoffs: dict[str, Rule] = {}
    research_first: bool | str = False
    tool_search: ToolSearch | None = None
    first_output_tokens: int = 0
    """The first model's output limit, where `max_output_tokens` is a fallback's higher one."""
    instructions_from: str = ""
    reading: FileReading | None = None

    @property
    def prompt_room(self) -> int | None:
        """What the first model's window leaves for a prompt."""
        output = min(self.first_output_tokens or self.max_output_tokens, self.max_output_tokens)
        return self.context_window and self.context_window - output

    def rule_for_delegate(self, agent: str, skill: str) -> Rule:
        """Find the rule for a delegation. One for the agent beats one for the skill, and that beats `skill:*`."""
        names = (agent, f"skill:{skill}", "skill:*") if skill else (agent,)
        return next((self.delegates[name] for name in names if name in self.delegates), DENY)

    def schema_for(self, skill: str) -> Json | None:
        """Return the schema that the answer of a task with this skill must fit."""
        own = next((found.output_schema for found in self.skills if found.name == skill), None)
        return self.output_schema if own is None else own


class Card(Value, forbid_unknown_fields=False):
    """An agent's entry in the directory: what others need to send it work."""

    name: str
    version: str
    """Empty until a worker has served it."""
    description: str
    limits: Limits
    input_schema: Json | None = None
    output_schema: Json | None = None
    tools: tuple[str, ...] = ()
    delegates: tuple[str, ...] = ()
    skills: tuple[Skill, ...] = ()
    responsible: str = ""
    contact: str = ""
    scopes: tuple[str, ...] | None = None
    """The data it may see; None for all that its user may."""
    protocol: str = "remit"
    remote: Json | None = None
    """Where it really runs, and how that is trusted."""
    workflow: Json | None = None
    """Its nodes and edges."""
    handoffs: tuple[str, ...] = ()
    checked_handoffs: tuple[str, ...] = ()
    """Those that a rule or a guardrail may hold up. A follow-up never skips this agent to get past one."""
    a2a: bool = False
    mcp: bool = False
    synadia: bool = False


def version_of(definition: Definition) -> str:
    return hashlib.sha256(json.encode(definition, order="sorted")).hexdigest()[:12]


def matches(agent: Card | Peer, query: str) -> bool:
    """Whether every word of the query is somewhere in the agent's name, description or skills."""
    parts = [agent.name, agent.description, *(f"{skill.name} {skill.description}" for skill in agent.skills)]
    text = " ".join(parts).casefold()
    return all(word in text for word in re.findall(r"[^\W_]+", query.casefold()))

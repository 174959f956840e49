"""What remit.toml holds. The field names here are its keys."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from ..events.policy.rights import Roster
from ..llm.settings import ModelSettings
from ..tools.mcp.settings import McpServerSettings
from ..tools.openapi.settings import ApiSettings
from ..tools.research.settings import ResearchSettings
from ..tools.sandbox.settings import SandboxSettings
from .a2a import A2aSettings
from .agents import YEAR_SECONDS, AgentSettings, Section
from .listeners import ListenerSettings
from .mcp import DIRECT_AGENT, McpSettings
from .notifications import NotificationSettings
from .oidc import OidcSettings
from .users import RoleSettings, UserSettings, user_of
from .webhook import WebhookSettings


class LimitSettings(Section, frozen=True):
    """The `[limits]` table: how far a mission may go in delegations, steps, tokens, cost and time."""

    hops: Annotated[int, Meta(ge=0, le=100)] = 4
    tasks: Annotated[int, Meta(ge=1, le=100_000)] = 50
    steps: Annotated[int, Meta(ge=1, le=100_000)] = 25
    tokens: Annotated[int, Meta(ge=1, le=10**12)] = 200_000
    cost: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    seconds: Annotated[float, Meta(gt=0, le=YEAR_SECONDS)] | None = None
    on_budget: Literal["fail", "wait"] = "fail"


class WorkerSettings(Section, frozen=True):
    """The `[worker]` table: how long a lease lasts, how long stopping may take, and the limits of tool processes."""

    lease_seconds: Annotated[float, Meta(ge=0.5, le=3600)] = 10
    stop_seconds: Annotated[float, Meta(ge=0, le=3600)] = 10
    """How long a stopping worker waits for calls in flight."""
    tool_processes: Annotated[int, Meta(ge=0, le=256)] = 8
    """How many may take calls at once. With 0, users' code runs in the worker itself."""
    tool_memory_mb: Annotated[int, Meta(ge=64)] | None = None
    """The resident memory past which a tool process is killed."""


class RetentionSettings(Section, frozen=True):
    """The `[retention]` table: how long missions are kept."""

    days: Annotated[float, Meta(gt=0, le=36_500)] | None = None
    """None: missions are kept for ever."""


class ConsoleSettings(Section, frozen=True):
    """The `[console]` table: where people reach it, where it links to for a trace, and how it labels costs."""

    url: str = ""
    """Empty: the address that `serve` listens on."""
    trace_url: Annotated[str, Meta(pattern=r"^(https?://\S*\{trace_id\}\S*)?$")] = ""
    currency: Annotated[str, Meta(pattern=r"^([A-Za-z]{3})?$")] = ""
    """A code such as EUR."""


class ConfigFile(Section, frozen=True):
    """The top level of the file. A field added here is read and checked with no further code."""

    tools: tuple[str, ...] = ()
    models: dict[str, ModelSettings] = {}
    agents: dict[str, AgentSettings] = {}
    limits: LimitSettings = field(default_factory=LimitSettings)
    worker: WorkerSettings = field(default_factory=WorkerSettings)
    retention: RetentionSettings = field(default_factory=RetentionSettings)
    users: dict[str, UserSettings] = {}
    roles: dict[str, RoleSettings] = {}
    oidc: OidcSettings | None = None
    notifications: dict[str, NotificationSettings] = {}
    listeners: dict[str, ListenerSettings] = {}
    webhook: WebhookSettings | None = None
    mcp_servers: dict[str, McpServerSettings] = {}
    mcp_files: tuple[str, ...] = ()
    research: ResearchSettings | None = None
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    apis: dict[str, ApiSettings] = {}
    mcp: McpSettings = field(default_factory=McpSettings)
    console: ConsoleSettings = field(default_factory=ConsoleSettings)
    a2a: A2aSettings = field(default_factory=A2aSettings)

    @property
    def roster(self) -> Roster:
        """The users that this file describes. With `[oidc]` alone, only its members are users."""
        users = {id: user_of(id, user, self.roles) for id, user in self.users.items()}
        provider = self.oidc and self.oidc.provider(self.users, self.roles)
        return Roster(users if users or provider else None, provider)

    def has_model(self, agent: str) -> bool:
        return agent != DIRECT_AGENT and not (self.agents[agent].remote or self.agents[agent].workflow)


class Settings(ConfigFile, frozen=True):
    """A configuration that was read and checked, with the path of its file."""

    path: Path | None = None
    """The file these were read from."""

    @property
    def currency(self) -> str:
        """That of costs, or "" if it is not known. The table of prices is in dollars; configured ones may not be."""
        is_listed = self.models and not any(each.input_price or each.output_price for each in self.models.values())
        return self.console.currency.upper() or ("USD" if is_listed else "")

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self.path.parent if self.path else Path()

    def with_members(self, names: Iterable[str]) -> "Settings":
        """For trying past missions where members are not known: these are listed, as members of every group."""
        if self.oidc is None:
            return self
        member, roster = self.oidc.member_of(self.oidc.groups), self.roster
        return replace(self, users={name: member for name in names if roster.get(name) is None} | self.users)

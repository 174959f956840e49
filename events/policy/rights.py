"""Who a user is and what may be done for them. Rights only narrow: a call must pass every scope above it."""

from collections.abc import Iterable

from ...base.errors import RemitError
from ..ids import Actor
from ..values import Value

EVERYTHING = "*"
_HOW_TO_JOIN = "the operator adds a name to [users] and runs `remit users apply`"

STORAGE_MIB = 10_240


class Scope(Value):
    """One narrowing. None leaves that kind as it is."""

    agents: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None
    """Names, or `group:NAME`."""
    scopes: tuple[str, ...] | None = None
    """Of data."""
    read_only: bool = False


class User(Value):
    """One user's roles, rights and quotas, as the roster stores them."""

    name: str
    """For display."""
    roles: tuple[str, ...] = ()
    scope: Scope = Scope()
    audits: tuple[str, ...] = ()
    """Whose missions they may read. Like all lists of people: users, `role:NAME` or `*`."""
    funds: tuple[str, ...] = ()
    """Whose missions they may top up."""
    storage_mib: int = STORAGE_MIB
    concurrency: int | None = None
    queue: int | None = None
    missions_per_minute: int | None = None
    daily_tokens: int | None = None
    time_zone: str = ""
    """Empty: that of the machine they type on, or else of the one that reads the date."""
    storage_mib: int = STORAGE_MIB


class Approvers(Value):
    """Who may decide a proposal."""

    who: tuple[str, ...] = ()
    owner: bool = True
    """If false, the owner may only reject, even when they are among `who`."""


OWNER = Approvers()


class Roster(Value):
    """The deployment's users. Without any, every name is a user with full rights over their own missions."""

    users: dict[str, User] | None = None

    def get(self, id: str) -> User | None:
        return User(id, funds=(id,)) if self.users is None else self.users.get(id)

    def require(self, id: str) -> User:
        if (user := self.get(id)) is None:
            raise RemitError("forbidden", f"{id!r} is not one of this deployment's users; {_HOW_TO_JOIN}")
        return user

    def actor(self, id: str) -> Actor:
        return Actor("user", id, user.name if (user := self.get(id)) else id)

    def names_of(self, id: str) -> tuple[str, ...]:
        """Every entry of a list of people that stands for this user."""
        user = self.get(id)
        return () if user is None else (EVERYTHING, id, *(f"role:{role}" for role in user.roles))

    def is_among(self, id: str, people: Iterable[str]) -> bool:
        return not set(self.names_of(id)).isdisjoint(people)

    def may_read(self, caller: str, owner: str) -> bool:
        user = self.get(caller)
        return user is not None and (caller == owner or self._covers(user.audits, owner))

    def may_fund(self, caller: str, owner: str) -> bool:
        return (user := self.get(caller)) is not None and self._covers(user.funds, owner)

    def may_approve(self, caller: str, owner: str, approvers: Approvers) -> bool:
        return (
            approvers.owner and self.get(caller) is not None
            if caller == owner
            else self.is_among(caller, approvers.who)
        )

    def _covers(self, people: tuple[str, ...], owner: str) -> bool:
        # The missions of someone who has left can still be audited.
        return EVERYTHING in people or owner in people or self.is_among(owner, people)


class Rights:
    """What one task may do: its user's rights as they are now, and each narrowing since the mission began."""

    def __init__(self, user: str, current: User | None, ceiling: Iterable[Scope]) -> None:
        self._layers = [(f"the user {user}", current.scope if current else Scope((), (), (), read_only=True))]
        self._layers += [("this task's scope", scope) for scope in ceiling]

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """The user's, and each narrowing."""
        return tuple(scope for _, scope in self._layers)

    def has_agent(self, agent: str) -> bool:
        return all(scope.agents is None or agent in scope.agents for _, scope in self._layers)

    def check_agent(self, agent: str) -> None:
        for who, scope in self._layers:
            if scope.agents is not None and agent not in scope.agents:
                raise RemitError("forbidden", f"{who} has no right to the agent {agent}")

    def check_tool(self, tool: str, group: str) -> None:
        for who, scope in self._layers:
            if scope.tools is not None and tool not in scope.tools and f"group:{group}" not in scope.tools:
                raise RemitError("forbidden", f"{who} has no right to the tool {tool}")

    def check_write(self, tool: str) -> None:
        for who, scope in self._layers:
            if scope.read_only:
                raise RemitError("forbidden", f"{who} is read-only, and {tool} changes things")

    def data_scopes(self, agent_scopes: tuple[str, ...] | None) -> frozenset[str]:
        """Return the data scopes that the agent and every layer allow. Where none narrows, that is `*`."""
        given = [frozenset(s) for s in (agent_scopes, *(scope.scopes for _, scope in self._layers)) if s is not None]
        return frozenset.intersection(*given) if given else frozenset({EVERYTHING})

"""Who a user is and what may be done for them. Rights only narrow: a call must pass every scope above it."""

from collections.abc import Iterable

from msgspec.structs import replace

from ...base.customers import all_customers, customer_of, service_of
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
    concurrency: int | None = None
    queue: int | None = None
    missions_per_minute: int | None = None
    daily_tokens: int | None = None
    time_zone: str = ""
    """Empty: that of the machine they type on, or else of the one that reads the date."""
    customers: "User | None" = None
    """What each of their customers gets, if they may act for customers."""
    service_daily_tokens: int | None = None
    """Of a customer: what their service and all its customers may use together."""
    storage_mib: int = STORAGE_MIB
    email: str = ""


class IdentityProvider(Value):
    """The company's OpenID provider, and what the people who sign in there get."""

    issuer: str
    groups: dict[str, User] = {}
    """By the provider's name for each group."""
    subjects: dict[str, str] = {}
    """The listed users who sign in there, by the provider's id for each."""


class Approvers(Value):
    """Who may decide a proposal."""

    who: tuple[str, ...] = ()
    owner: bool = True
    """If false, the owner may only reject, even when they are among `who`."""


OWNER = Approvers()


class Roster(Value):
    """The deployment's users. Without any, every name is a user with full rights over their own missions."""

    users: dict[str, User] | None = None
    """Those that the operator has listed."""
    provider: IdentityProvider | None = None
    members: dict[str, User] = {}
    """Those who are users by their groups at the provider. They are stored apart, and added when the roster is read."""

    @property
    def everyone(self) -> dict[str, User]:
        return self.members | (self.users or {})

    def get(self, id: str) -> User | None:
        """The user, who may be a service's customer. Those have no entry, and last as long as the service's right."""
        if (service := service_of(id)) is None:
            return User(id, funds=(id,)) if self.users is None else self.users.get(id) or self.members.get(id)
        if self.users is None:
            return User(f"{customer_of(id)} through {service}", funds=(id,))
        if (entry := self.users.get(service)) and entry.customers:
            return replace(entry.customers, name=f"{customer_of(id)} through {entry.name}")
        return None

    def require(self, id: str) -> User:
        if (user := self.get(id)) is None:
            if service := service_of(id):
                raise RemitError("forbidden", f"{service!r} lacks the right to act for `customers`")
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
        return user is not None and (self._is_or_acts_for(caller, owner) or self._covers(user.audits, owner))

    def may_fund(self, caller: str, owner: str) -> bool:
        return (user := self.get(caller)) is not None and self._covers(user.funds, owner)

    def may_approve(self, caller: str, owner: str, approvers: Approvers) -> bool:
        if caller == owner:
            return approvers.owner and self.get(caller) is not None
        # Otherwise a service could ask as a customer, and approve as itself what no owner may approve.
        if service_of(caller) or (caller == service_of(owner) and not approvers.owner):
            return False
        return self.is_among(caller, approvers.who)

    def has_customers(self, id: str) -> bool:
        """Whether this user may act for customers."""
        if self.users is None:
            return service_of(id) is None
        return (user := self.users.get(id)) is not None and user.customers is not None

    def customers_among(self, people: Iterable[str]) -> set[str]:
        """The customers that a list of owners covers, as `all_customers` of each of their services."""
        listed = set(people)
        return {
            all_customers(id)
            for id, user in (self.users or {}).items()
            if user.customers and (self.is_among(id, listed) or f"role:{user.customers.roles[0]}" in listed)
        }

    def _is_or_acts_for(self, caller: str, owner: str) -> bool:
        return caller == owner or (caller == service_of(owner) and self.get(owner) is not None)

    def _covers(self, people: tuple[str, ...], owner: str) -> bool:
        # The missions of someone who has left can still be audited.
        if EVERYTHING in people or owner in people or self.is_among(owner, people):
            return True
        return (service := service_of(owner)) is not None and self._covers(people, service)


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

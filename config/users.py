"""The `[users]` and `[roles]` tables, and the users they stand for."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from ..base.errors import suggestion
from ..base.text import quoted
from ..base.times import UnclearError
from ..base.validation import Location, MismatchError
from ..base.zones import read_zone
from ..events.ids import is_id
from ..events.policy.rights import EVERYTHING, STORAGE_MIB, Scope, User


class RoleSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[roles.NAME]` table: the rights that its users get."""

    agents: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    audits: tuple[str, ...] = ()
    funds: tuple[str, ...] = ()
    storage_mib: Annotated[int, Meta(ge=0, le=10**9)] | None = None


class CustomerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A user's `customers`: the right to act for customers, and what each of them gets."""

    role: str
    read_only: bool = False
    missions_per_minute: Annotated[int, Meta(ge=1)] = 60
    daily_tokens: Annotated[int, Meta(ge=1, le=10**15)] | None = None


class MemberSettings(RoleSettings, frozen=True):
    """A user's own rights, roles, quotas and time zone. As `[oidc.members]`, it is what each member gets."""

    roles: tuple[str, ...] = ()
    read_only: bool = False
    concurrency: Annotated[int, Meta(ge=1, le=100_000)] = 32
    queue: Annotated[int, Meta(ge=0, le=1_000_000)] = 1000
    missions_per_minute: Annotated[int, Meta(ge=1)] = 600
    daily_tokens: Annotated[int, Meta(ge=1, le=10**15)] | None = None
    time_zone: str = ""


class UserSettings(MemberSettings, frozen=True):
    """One `[users.NAME]` table."""

    name: str = ""
    email: str = ""
    oidc_subject: str = ""
    """The provider's id for this person, if they sign in there."""
    customers: CustomerSettings | None = None


def check_users(users: Mapping[str, UserSettings], roles: Mapping[str, RoleSettings]) -> None:
    for table, entries in (("users", users), ("roles", roles)):
        for name, entry in entries.items():
            if not is_id(name):
                raise MismatchError((table, name), "a name here is 1 to 128 of A-Z, a-z, 0-9, _ and -")
            check_people(entry.audits, users, roles, (table, name, "audits"))
            check_people(entry.funds, users, roles, (table, name, "funds"))
    for name, user in users.items():
        check_people([f"role:{role}" for role in user.roles], users, roles, ("users", name, "roles"))
        if user.customers:
            location = ("users", name, "customers", "role")
            check_people([f"role:{user.customers.role}"], users, roles, location)
            if (role := roles[user.customers.role.strip()]).audits or role.funds:
                raise MismatchError(location, "customers cannot audit or fund; give them a role with neither")
        if user.email and not is_email(user.email.strip()):
            raise MismatchError(("users", name, "email"), "expected one plain address, such as ann@example.com")
        check_zone(user.time_zone, ("users", name, "time_zone"))


def check_zone(zone: str, location: Location) -> None:
    try:
        read_zone(zone or "UTC")
    except UnclearError as error:
        raise MismatchError(location, f"{quoted(zone)} {error}; write it like 'Europe/Berlin'") from None


def is_email(text: str) -> bool:
    return len(text) <= 254 and re.fullmatch(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+", text) is not None


def is_member_id(name: str) -> bool:
    """Whether it is shaped like the id of someone from the company's sign-in, whom no file lists."""
    return re.fullmatch(r"[a-z0-9-]+-[0-9a-f]{12}", name) is not None


def check_people(people: Iterable[str], users: Iterable[str], roles: Iterable[str], location: Location) -> None:
    """Raise MismatchError for a user or role that is not declared.

    A file without users is not checked, since they may be in another process's file.
    """
    known = {*filter(None, users), *(f"role:{role}" for role in roles)}
    for person in cleaned(people):
        if users and person != EVERYTHING and person not in known and not is_member_id(person):
            raise MismatchError(location, f"there is no user or role {quoted(person)}; {suggestion(person, known)}")


def cleaned(names: Iterable[str]) -> tuple[str, ...]:
    """The names, each once, without stray spaces, and with a prefix such as `role:` in lower case."""
    parts = (name.strip().partition(":") for name in names)
    tidy = (f"{a.strip().lower()}:{c.strip()}" if a.strip().lower() in _PREFIXES else a + b + c for a, b, c in parts)
    return tuple(dict.fromkeys(tidy))


def narrowing(names: Iterable[str] | None) -> tuple[str, ...] | None:
    """The cleaned names, or None where the list allows everything."""
    return None if names is None or EVERYTHING in (tidy := cleaned(names)) else tidy


_PREFIXES = ("role", "group", "skill")


def user_of(id: str, user: UserSettings, roles: Mapping[str, RoleSettings]) -> User:
    grants = [user, *(roles[role] for role in cleaned(user.roles))]

    def granted(key: str) -> tuple[str, ...]:
        return cleaned(name for grant in grants for name in getattr(grant, key))

    scope = Scope(*(narrowing(granted(key)) for key in ("agents", "tools", "scopes")), read_only=user.read_only)
    stated = [grant.storage_mib for grant in grants if grant.storage_mib is not None]
    found = User(
        name=user.name.strip() or id,
        roles=cleaned(user.roles),
        scope=scope,
        audits=granted("audits"),
        funds=granted("funds"),
        concurrency=user.concurrency,
        queue=user.queue,
        missions_per_minute=user.missions_per_minute,
        daily_tokens=user.daily_tokens,
        time_zone=user.time_zone and read_zone(user.time_zone),
        storage_mib=max(stated, default=STORAGE_MIB) if user.storage_mib is None else user.storage_mib,
        email=user.email.strip(),
    )
    return replace(found, customers=_customer(found, user.customers, roles)) if user.customers else found


def _customer(service: User, given: CustomerSettings, roles: Mapping[str, RoleSettings]) -> User:
    """What each customer gets: those rights of the role that the service has too."""

    def shared(key: str) -> tuple[str, ...] | None:
        wanted, held = narrowing(getattr(roles[given.role.strip()], key)), getattr(service.scope, key)
        return held if wanted is None else tuple(name for name in wanted if held is None or name in held)

    storage = roles[given.role.strip()].storage_mib
    return User(
        name="",
        roles=(given.role.strip(),),
        scope=Scope(*map(shared, ("agents", "tools", "scopes")), read_only=given.read_only or service.scope.read_only),
        concurrency=service.concurrency,
        queue=service.queue,
        missions_per_minute=given.missions_per_minute,
        daily_tokens=given.daily_tokens,
        time_zone=service.time_zone,
        storage_mib=min(service.storage_mib, STORAGE_MIB if storage is None else storage),
        service_daily_tokens=service.daily_tokens,
    )

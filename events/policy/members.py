"""Members: the people who are users by their groups at the company's OpenID provider."""

import hashlib
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ..values import Value
from .rights import IdentityProvider, Scope, User


class Membership(Value):
    """What the provider last said of one person. Once they are erased, it has only its `v`."""

    v: int
    id: str = ""
    """Their name as a user, which never changes."""
    issuer: str = ""
    name: str = ""
    email: str = ""
    groups: tuple[str, ...] = ()
    """Only those that give a role."""
    said_at: float = 0
    since: float = 0
    """When their groups last changed. Other processes know of that a second later."""
    until: float = 0
    """When the groups lapse, unless the provider confirms them."""


def key_of(issuer: str, subject: str) -> str:
    """What identifies a person. Their name and mail address can change, and pass to someone else."""
    return hashlib.sha256(f"{issuer}\0{subject}".encode(errors="replace")).hexdigest()[:32]


def members_of(provider: IdentityProvider, memberships: Iterable[Membership], now: float) -> dict[str, User]:
    """Each person who now has a group, with the rights of all their groups."""
    members, by_groups = dict[str, User](), dict[tuple[str, ...], User]()
    for each in memberships:
        groups = tuple(group for group in each.groups if group in provider.groups)
        if groups and each.issuer == provider.issuer and now < each.until:
            if groups not in by_groups:
                by_groups[groups] = _joined([provider.groups[group] for group in groups])
            members[each.id] = replace(by_groups[groups], name=each.name or each.id, email=each.email)
    return members


def _joined(users: Sequence[User]) -> User:
    def union(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in lists for name in names))

    def allowed(key: str) -> tuple[str, ...] | None:
        lists = [getattr(user.scope, key) for user in users]
        return None if None in lists else union(lists)

    return replace(
        users[0],
        roles=union(user.roles for user in users),
        scope=Scope(*map(allowed, ("agents", "tools", "scopes")), read_only=users[0].scope.read_only),
        audits=union(user.audits for user in users),
        funds=union(user.funds for user in users),
        storage_mib=max(user.storage_mib for user in users),
    )

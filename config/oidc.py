"""The `[oidc]` table."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from ..base.errors import RemitError
from ..base.validation import MismatchError
from ..events.policy.rights import IdentityProvider
from .agents import Section
from .urls import check_base_url
from .users import MemberSettings, RoleSettings, UserSettings, check_people, check_zone, user_of


class OidcSettings(Section, frozen=True):
    """The `[oidc]` table: the company's OpenID provider, and the roles that its groups give."""

    issuer: str
    client_id: str
    client_secret_env: str = ""
    groups: dict[str, str | tuple[str, ...]] = {}
    groups_claim: str = "groups"
    audience: str = ""
    """That of the access tokens which the API takes. Without it, it takes none."""
    scopes: tuple[str, ...] | None = None
    parameters: dict[str, str] = field(default_factory=lambda: {"prompt": "consent"})
    """For the authorization request. The standard asks for this one with `offline_access`."""
    recheck_seconds: Annotated[float, Meta(ge=2, le=86_400)] = 300
    keep_hours: Annotated[float, Meta(gt=0, le=24 * 366)] = 24
    members: MemberSettings = field(default_factory=MemberSettings)

    def client_secret(self) -> str | None:
        """Only `serve` needs it. Raises RemitError."""
        name = self.client_secret_env.strip()
        if name and not os.environ.get(name, "").strip():
            raise RemitError("config", f"{name} is not set; it holds the client secret of [oidc]")
        return os.environ[name].strip() if name else None

    def roles_of(self, group: str) -> tuple[str, ...]:
        return (roles,) if isinstance(roles := self.groups[group], str) else roles

    def member_of(self, groups: Iterable[str]) -> UserSettings:
        """The table that a member of these groups would have, were they listed."""
        roles = (*self.members.roles, *(role for group in groups for role in self.roles_of(group)))
        return replace(UserSettings(**asdict(self.members)), roles=roles)

    def provider(self, users: Mapping[str, UserSettings], roles: Mapping[str, RoleSettings]) -> IdentityProvider:
        groups = {group.strip(): user_of("", self.member_of([group]), roles) for group in self.groups}
        subjects = {user.oidc_subject.strip(): id for id, user in users.items() if user.oidc_subject.strip()}
        return IdentityProvider(self.issuer.strip(), groups, subjects)


def check_oidc(oidc: OidcSettings | None, users: Mapping[str, UserSettings], roles: Mapping[str, RoleSettings]) -> None:
    linked: dict[str, str] = {}
    for name, user in users.items():
        if (subject := user.oidc_subject.strip()) and (oidc is None or linked.setdefault(subject, name) != name):
            problem = f"{linked[subject]} has the same" if oidc else "it needs an [oidc] table"
            raise MismatchError(("users", name, "oidc_subject"), problem)
    if oidc is None:
        return
    check_base_url(oidc.issuer or " ", ("oidc", "issuer"))
    if (parts := urlsplit(oidc.issuer.strip())).scheme != "https" and parts.hostname not in ("127.0.0.1", "localhost"):
        raise MismatchError(("oidc", "issuer"), "it must begin with https://, unless it is on this machine")
    if oidc.client_secret_env and not oidc.client_secret_env.strip().isidentifier():
        raise MismatchError(("oidc", "client_secret_env"), "expected the name of an environment variable")
    if not (oidc.groups or linked):
        raise MismatchError(
            ("oidc", "groups"), 'nobody could sign in; give a group its role, as in { finance = "staff" }'
        )
    if oidc.keep_hours * 3600 < 2 * oidc.recheck_seconds:
        raise MismatchError(("oidc", "keep_hours"), "it must be at least twice as long as recheck_seconds")
    named = {("groups", group): oidc.roles_of(group) for group in oidc.groups} | {
        ("members", "roles"): oidc.members.roles
    }
    for place, names in named.items():
        check_people([f"role:{role}" for role in names], users or [""], roles, ("oidc", *place))
    check_zone(oidc.members.time_zone, ("oidc", "members", "time_zone"))

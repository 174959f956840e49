"""Finds the user for a person whom the provider has confirmed, and keeps a member's groups up to date."""

import asyncio
import re
import time
from typing import Any

from msgspec.structs import replace

from ...base.errors import RemitError
from ...base.json import Json
from ...base.text import quoted
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.user_queues import open_queue
from ...config.oidc import OidcSettings
from ...config.users import is_email
from ...events.policy.members import Membership, key_of
from ...events.policy.rights import IdentityProvider

_SPREAD_SECONDS = 1.2
"""Every process has read a change to the roster by then."""
_RENEW_AFTER = 0.1
"""Of `keep_hours`. Every process reads each renewal, so one is not stored for each confirmation."""


class People:
    """Turns the provider's claims into users."""

    def __init__(self, deployment: Deployment, settings: OidcSettings) -> None:
        self._deployment, self._directory, self._settings = deployment, deployment.directory, settings
        self._issuer = settings.issuer.strip()

    def key_of(self, claims: Json) -> str:
        return key_of(self._issuer, claims["sub"])

    def groups_in(self, claims: Json) -> list[str] | None:
        """None if the claims say nothing of groups."""
        name = self._settings.groups_claim.strip()
        found: Any = claims
        for part in [name] if name in claims else name.split("."):
            found = found.get(part) if isinstance(found, dict) else None
        return [each for each in found if isinstance(each, str)] if isinstance(found, list) else found and [str(found)]

    async def listed_user(self, claims: Json) -> str | None:
        return (await self._provider()).subjects.get(claims["sub"])

    async def admit(self, claims: Json, said_at: float) -> str:
        """Return the person's user. Raises RemitError "forbidden" if they have no group, and records that too."""
        provider, key = await self._provider(), self.key_of(claims)
        if listed := provider.subjects.get(claims["sub"]):
            return listed
        stated = self.groups_in(claims)
        groups = tuple(sorted(provider.groups.keys() & set(stated or ())))
        membership = (await self._directory.memberships()).get(key)
        if changed := self._changed(membership, claims, groups, said_at):
            if groups:
                await open_queue(self._deployment.streams, changed.id, provider.groups[groups[0]].concurrency or -1)
            subject = subjects.membership(key)
            await self._directory.update(subject, Membership, lambda now: self._changed(now, claims, groups, said_at))
            membership = await self._directory.get(subject, Membership)
        if membership and (wait := membership.since + _SPREAD_SECONDS - time.time()) > 0:
            await asyncio.sleep(min(wait, _SPREAD_SECONDS))
        roster = await self._directory.roster()
        if membership and membership.id in roster.members and membership.id not in (roster.users or ()):
            return membership.id
        if groups:
            raise RemitError(
                "forbidden", "this token is older than what the provider has said of you since; get a new one"
            )
        lacks = (
            "is in no group that may use Remit"
            if stated
            else f"has no groups in the claim {self._settings.groups_claim}"
        )
        raise RemitError("forbidden", f"your account, which the provider calls {quoted(claims['sub'])}, {lacks}")

    def _changed(
        self, old: Membership | None, claims: Json, groups: tuple[str, ...], said_at: float
    ) -> Membership | None:
        """The membership to store, or None if the stored one is as good, or newer."""
        if not (old and old.id):
            if not groups:
                return None
            old = Membership(1, _new_id(claims, self.key_of(claims)), self._issuer)
        if said_at < old.said_at:
            return None
        keep = self._settings.keep_hours * 3600
        email = _text(claims, "email") if claims.get("email_verified") not in (False, "false") else ""
        name = _text(claims, "name") or old.name or _text(claims, "preferred_username") or email
        new = replace(
            old, name=name, groups=groups, email=(email if is_email(email) else "") if "email" in claims else old.email
        )
        is_recent = said_at + keep - old.until < keep * _RENEW_AFTER if groups else said_at == old.said_at
        if new == old and is_recent:
            return None
        is_same = groups == old.groups and time.time() < old.until
        return replace(new, said_at=said_at, until=said_at + keep, since=old.since if is_same else time.time())

    async def _provider(self) -> IdentityProvider:
        provider = (await self._directory.roster()).provider
        if provider is None or provider.issuer != self._issuer:
            raise RemitError(
                "unavailable", "this [oidc] is not the deployment's yet; the operator runs `remit users apply`"
            )
        return provider


def _new_id(claims: Json, key: str) -> str:
    """A name that people can recognise. Its end comes from the person's key, which nobody can choose."""
    known_as = (_text(claims, "preferred_username") or _text(claims, "email")).partition("@")[0]
    return f"{re.sub(r'[^a-z0-9]+', '-', known_as.lower())[:30].strip('-') or 'member'}-{key[:12]}"


def _text(claims: Json, name: str) -> str:
    value = claims.get(name)
    return "".join(filter(str.isprintable, value[:254])).strip() if isinstance(value, str) else ""

"""Keeps each person's sign-in confirmed, by asking the provider again and again with its refresh token."""

import asyncio
import time
from contextlib import suppress

import structlog
from msgspec.structs import replace

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.stores.directory import Directory
from ...broker.stores.tokens import ProviderLogin
from ...config.oidc import OidcSettings
from .people import People
from .provider import Confirmation, OpenIdProvider

log = structlog.get_logger()

_LOOK_SECONDS = 0.5
_CHECK_SECONDS = 30
"""How long a check is left to the process that began it. A provider may end a sign-in whose token is used twice."""
_AT_ONCE = 8
_MATCHED_CLAIMS = ("iss", "sub", "aud", "nonce")


class Logins:
    """Starts and rechecks logins. Every `serve` may do so at once."""

    def __init__(self, directory: Directory, settings: OidcSettings, provider: OpenIdProvider, people: People) -> None:
        self._directory, self._provider, self._people = directory, provider, people
        self._seconds, self._warned_at = settings.recheck_seconds, 0.0

    async def start(self, confirmed: Confirmation, at: float) -> tuple[str, str]:
        """Record a sign-in that the provider confirmed at that time. Returns the user and the login's key."""
        user, key = await self._people.admit(confirmed.claims, at), self._people.key_of(confirmed.claims)
        claims = {name: confirmed.claims[name] for name in _MATCHED_CLAIMS if name in confirmed.claims}

        def started(old: ProviderLogin | None) -> ProviderLogin:
            old = old if old and old.user == user and (old.refresh_token or at < old.until) else None
            if old and old.refresh_token and not confirmed.refresh_token:
                return self._confirmed(old, at)
            since = old.since if old else at
            return self._confirmed(ProviderLogin(1, user, since, 0, 0, confirmed.refresh_token, claims), at)

        login = await self._directory.update(subjects.provider_login(key), ProviderLogin, started)
        if login and not login.refresh_token:
            log.warning("the provider gave no refresh token, so this session lasts only for recheck_seconds")
        return user, key

    async def confirmed(self, key: str) -> ProviderLogin | None:
        """This login, if it counts now."""
        login = await self._directory.get(subjects.provider_login(key), ProviderLogin)
        return login if login and time.time() < login.until else None

    async def keep_checking(self, stop: asyncio.Event) -> None:
        """Returns after `stop`, once the checks that have begun are stored: each may bring a new refresh token."""
        due, position, slots = dict[str, float](), 0, asyncio.Semaphore(_AT_ONCE)

        async def check(key: str) -> None:
            async with slots:
                if not stop.is_set():
                    await self._check(key)

        while not stop.is_set():
            try:
                changes = self._directory.changes(subjects.provider_login("*"), ProviderLogin, position)
                async for sequence, key, login in changes:
                    position, due[key] = sequence, login.next_check if login.refresh_token else float("inf")
                keys = [key for key, at in due.items() if at <= time.time()]
                failures = await asyncio.gather(*map(check, keys), return_exceptions=True)
                for key, failure in zip(keys, failures, strict=True):
                    if failure:
                        log.error("a sign-in could not be checked", exc_info=failure)
                    due[key] = time.time() + _CHECK_SECONDS
            except RemitError as error:
                log.warning("sign-ins cannot be checked", code=error.code)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _LOOK_SECONDS)

    async def _check(self, key: str) -> None:
        subject, began = subjects.provider_login(key), time.time()
        current = (await self._directory.roster()).provider

        def claim(login: ProviderLogin | None) -> ProviderLogin | None:
            """A refresh token goes only to the provider that issued it."""
            if not (login and login.refresh_token and login.next_check <= began):
                return None
            if current is None or current.issuer != login.claims["iss"]:
                return ProviderLogin(1)
            return (
                replace(login, next_check=began + _CHECK_SECONDS) if current.issuer == self._provider.issuer else None
            )

        async def store(new: ProviderLogin) -> None:
            """Unless the person has signed in anew meanwhile."""
            nonlocal login
            await self._directory.update(subject, ProviderLogin, lambda now: new if now == login else None)
            login = new

        if (login := await self._directory.update(subject, ProviderLogin, claim)) is None or not login.user:
            return
        try:
            refreshed = await self._provider.refresh(login.refresh_token)
            if refreshed.get("refresh_token") not in (None, login.refresh_token):
                await store(replace(login, refresh_token=refreshed["refresh_token"]))
            user = await self._people.admit(await self._provider.claims_in(refreshed, login.claims), began)
            await store(self._confirmed(login, began) if user == login.user else ProviderLogin(1))
        except RemitError as error:
            if error.code in ("unauthorized", "forbidden"):
                log.info("the provider has ended a user's sign-in, or taken their groups", user=login.user)
                await store(ProviderLogin(1))
                return
            if began - self._warned_at > _CHECK_SECONDS:
                self._warned_at = began
                log.warning("the provider cannot confirm sign-ins", cause=error.message)
            await store(replace(login, next_check=time.time() + min(self._seconds / 4, _CHECK_SECONDS)))

    def _confirmed(self, login: ProviderLogin, at: float) -> ProviderLogin:
        return replace(login, until=at + self._seconds, next_check=at + self._seconds / 2)

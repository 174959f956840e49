"""Each user's tokens for a server: sealed under that user's key, and refreshed and revoked by the MCP SDK."""

from typing import TYPE_CHECKING

from mcp.client.oauth import InMemoryOAuthStore, OAuthApp, OAuthStore, ServerSettings, StoreKey, UserAuth

from ...broker import subjects
from ...events.crypto.sealing import Key, Sealed
from ...events.values import Value
from .offers import OAuthServer

if TYPE_CHECKING:
    from ...broker.deployment import Deployment


class _SealedTokens(Value):
    v: int
    url: str
    """Tokens are sent only to the address that they were issued for."""
    sealed: Sealed


class _TokenStore:
    """The SDK's `OAuthStore` for one user and server. All workers share it, so a refresh token is spent once."""

    def __init__(self, deployment: "Deployment", user: str, server: OAuthServer) -> None:
        self._directory, self._keys, self._user, self._url = deployment.directory, deployment.keys, user, server.url
        self._subject = subjects.oauth_tokens(user, server.name)
        self._place = f"{self._subject} {server.url}"
        self._rest = InMemoryOAuthStore()
        """All but tokens, which matters only during a sign-in."""

    async def get(self, key: StoreKey, /) -> str | None:
        if key.kind != "tokens":
            return await self._rest.get(key)
        entry = await self._directory.get(self._subject, _SealedTokens)
        return self._open(entry, await self._keys.for_user(self._user)) if entry else None

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        if key.kind != "tokens":
            return await self._rest.compare_and_set(key, expected, value, ttl)
        if await self.get(key) != expected:
            return False
        if value is None:
            return await self._directory.delete(self._subject)
        if (above := await self._keys.for_user(self._user)) is None:
            raise LookupError("the user's key is missing")
        new = _SealedTokens(1, self._url, above.seal(value.encode(), self._place))
        if expected is None:  # Of two first sign-ins at once, either may stay.
            await self._directory.put(self._subject, new)
            return True
        return await self._directory.replace(
            self._subject, _SealedTokens, lambda old: new if self._open(old, above) == expected else None
        )

    def _open(self, entry: _SealedTokens, above: Key | None) -> str | None:
        if above is None or entry.sealed.key != above.id or entry.url != self._url:
            return None
        return above.open(entry.sealed, self._place).decode()


def account_of(deployment: "Deployment", user: str, server: OAuthServer) -> UserAuth:
    """The user's stored account with a server. It is not connected where their key is missing, as under a grant."""
    return account_in(_TokenStore(deployment, user, server), user, server.url, server.scopes)


def account_in(store: OAuthStore, user: str, url: str, scopes: tuple[str, ...] | None) -> UserAuth:
    return OAuthApp("Remit", store=store, server_settings={url: ServerSettings(scopes=scopes)}).auth(url, user_id=user)

"""Bearer tokens. The directory holds their hashes, so every `serve` knows them all."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Awaitable, Callable

from cachetools import TTLCache

from ...base.customers import service_of
from ...base.errors import RemitError
from ...base.json import Json
from ...events.values import Value
from .. import subjects
from .directory import Directory

_TOKEN = re.compile(r"remit_(?P<id>[0-9a-f]{16})_[0-9a-f]{64}")
_FRESH_SECONDS = 1


class Token(Value):
    """What is stored of a bearer token: its hash, its user and its lifetime."""

    v: int
    id: str
    """Not secret. The token's text begins `remit_<id>_`."""
    user: str
    sha256: str
    created: float
    expires: float
    is_code: bool = False
    """Good for nothing but being exchanged, once, for a session's token."""
    is_session: bool = False
    login: str = ""
    """Of a session from the OpenID provider: the key of the login that it stands or falls with."""

    @property
    def has_expired(self) -> bool:
        return self.expires <= time.time()


class ProviderLogin(Value):
    """A person's sign-in at the OpenID provider, which `serve` has it confirm again and again."""

    v: int
    user: str = ""
    """Empty once it has ended."""
    since: float = 0
    """Sessions from before this belong to an earlier one."""
    until: float = 0
    """Their sessions count up to then."""
    next_check: float = 0
    refresh_token: str = ""
    claims: Json = {}
    """`iss`, `sub`, `aud` and `nonce` of the first ID token, which each later one must match."""


def id_in(text: str) -> str | None:
    found = _TOKEN.fullmatch(text)
    return found["id"] if found else None


class Tokens:
    """Issues, checks and revokes bearer tokens and one-time sign-in codes."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._recent: TTLCache[str, Token] = TTLCache(4096, _FRESH_SECONDS)
        self._logins: TTLCache[str, ProviderLogin] = TTLCache(4096, _FRESH_SECONDS)
        self._accepted_here: dict[str, str] = {}
        self.check_other: Callable[[str], Awaitable[str]] | None = None
        """Gives the user of a token that is not Remit's, or raises."""

    def accept_here(self, text: str, user: str) -> None:
        """Take this text as the user's token, in this process only. Nothing is stored, so it ends with the process."""
        self._accepted_here[_hash(text)] = user

    async def issue(self, user: str, seconds: float, *, is_code: bool = False, login: str = "") -> tuple[str, Token]:
        """Returns a new token's text, which is stored nowhere, and its record."""
        (roster := await self._directory.roster()).require(user)
        if roster.users and (service := service_of(user)):
            raise RemitError("forbidden", f"a customer has no token; {service} acts for them with its own")
        id, now = secrets.token_hex(8), time.time()
        text = f"remit_{id}_{secrets.token_hex(32)}"
        token = Token(1, id, user, _hash(text), now, now + seconds, is_code, is_session=bool(login), login=login)
        await self._directory.put(subjects.token(id), token)
        return text, token

    async def redeem(self, code: str, seconds: float) -> str:
        """Exchanges a sign-in code, once, for a session's token. Raises RemitError "unauthorized"."""
        id = id_in(code := code.strip())
        text = f"remit_{id}_{secrets.token_hex(32)}"

        def exchanged(token: Token) -> Token | None:
            if token.is_code and not token.has_expired and hmac.compare_digest(token.sha256, _hash(code)):
                return Token(1, token.id, token.user, _hash(text), now := time.time(), now + seconds, is_session=True)
            return None

        if not (id and await self._directory.replace(subjects.token(id), Token, exchanged)):
            raise RemitError(
                "unauthorized", "this link was used or has expired; `remit token USER --link URL` prints a new one"
            )
        return text

    async def user_of(self, text: str) -> str:
        """Returns the token's user, or raises RemitError "unauthorized". A revocation counts within a second."""
        if self._accepted_here and (user := self._accepted_here.get(_hash(text))):
            return user
        if (id := id_in(text)) is None and self.check_other and not text.startswith("remit_"):
            return await self.check_other(text)
        token = await self._find(id) if id else None
        if token is None or token.is_code or not hmac.compare_digest(token.sha256, _hash(text)):
            raise RemitError("unauthorized", "this token is unknown or was revoked; `remit token USER` prints one")
        if token.has_expired:
            raise RemitError("unauthorized", "this token has expired; `remit token USER` prints a new one")
        if (await self._directory.roster()).get(token.user) is None:
            raise RemitError("unauthorized", "this token's user is no longer one of this deployment's")
        if token.login:
            await self._require_login(token)
        return token.user

    async def _require_login(self, token: Token) -> None:
        login = self._logins.get(token.login)
        if login is None or login.user != token.user or login.until < time.time():
            login = await self._directory.get(subjects.provider_login(token.login), ProviderLogin) or ProviderLogin(1)
            self._logins[token.login] = login
        is_overdue = login.until < time.time()
        if login.user != token.user or token.created < login.since or (is_overdue and not login.refresh_token):
            raise RemitError("unauthorized", "your company's sign-in no longer confirms it; sign in again")
        if is_overdue:
            raise RemitError("unavailable", "your company's sign-in does not answer, so your session cannot be checked")

    async def valid(self) -> list[Token]:
        return [token for token in await self._stored() if not token.has_expired]

    async def revoke(self, is_meant: Callable[[Token], bool]) -> list[Token]:
        """Revokes the tokens that `is_meant` picks, and returns the valid ones among them. Expired ones go too."""
        doomed = [token for token in await self._stored() if token.has_expired or is_meant(token)]
        for token in doomed:
            if not await self._directory.delete(subjects.token(token.id)):
                raise RemitError("broker", f"the broker did not delete token {token.id}")
        return [token for token in doomed if not token.has_expired]

    async def revoke_departed(self) -> None:
        """Revokes the tokens of users who have left, so that these do not work for the next user of that name."""
        roster = await self._directory.roster()
        await self.revoke(lambda token: roster.get(token.user) is None)

    async def _stored(self) -> list[Token]:
        return await self._directory.scan(subjects.token("*"), Token)

    async def _find(self, id: str) -> Token | None:
        token = self._recent.get(id)
        if token is None and (token := await self._directory.get(subjects.token(id), Token)) and not token.is_code:
            self._recent[id] = token
        return token


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

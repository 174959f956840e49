"""An API's access token, got with OAuth's client credentials grant and kept until shortly before it expires."""

import asyncio
import base64
import math
import re
import time
from contextlib import suppress
from urllib.parse import quote_plus, urlencode

import aiohttp
from msgspec import DecodeError, Struct, json
from yarl import URL

from ..base import ToolFailedError
from ..secrets import Secrets
from .exchange import exchange
from .settings import ClientCredentialsSettings

_TOKEN_SECONDS = 20
_EARLY_SECONDS = 30
_SCRUBBED_TOKENS = 32
"""So many of the latest tokens are taken out of replies. Each one makes that slower."""


class _TokenReply(Struct):
    access_token: str = ""
    expires_in: float | None = None
    error: str = ""


class ClientCredentials:
    """Gets and renews the token that all users of one API share. It is kept only in memory."""

    def __init__(
        self, settings: ClientCredentialsSettings, url: URL, session: aiohttp.ClientSession, secrets: Secrets
    ) -> None:
        self._url, self._session, self._secrets = url, session, secrets
        id, secret = secrets.expand(settings.client_id).strip(), secrets.expand(settings.client_secret).strip()
        self._form = {"grant_type": "client_credentials"}
        if settings.scopes:
            self._form["scope"] = " ".join(settings.scopes)
        self._form |= {name: secrets.expand(value) for name, value in settings.params.items()}
        self._headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        secrets.hide(secret)
        if settings.send_in == "body":
            self._form |= {"client_id": id, "client_secret": secret}
        else:
            secrets.hide(pair := base64.b64encode(f"{quote_plus(id)}:{quote_plus(secret)}".encode()).decode())
            self._headers["Authorization"] = f"Basic {pair}"
        self._token, self._renew_at, self._lock = "", 0.0, asyncio.Lock()
        self._latest: list[str] = []

    async def token(self, rejected: str | None = None) -> str:
        """A token other than the one that the API `rejected`. Calls share one request. Raises ToolFailedError."""
        async with self._lock:
            if self._token == rejected or time.time() >= self._renew_at:
                await self._renew()
            return self._token

    async def _renew(self) -> None:
        began, body, found = time.time(), urlencode(self._form).encode(), _TokenReply()
        try:
            reply = await exchange(
                self._session,
                "POST",
                self._url,
                headers=self._headers,
                fixed_query={},
                seconds=_TOKEN_SECONDS,
                body=body,
            )
        except ToolFailedError as error:  # Never an unknown outcome: the call itself has not gone out.
            raise ToolFailedError(f"nothing was sent, as token_url cannot be reached: {error}") from None
        with suppress(DecodeError, UnicodeError):
            found = json.decode(reply.content, type=_TokenReply, strict=False)
        if not (reply.is_success and re.fullmatch(r"[!-~]+", found.access_token)):
            cause = f"HTTP {reply.status} {self._secrets.scrub(found.error)[:100]}".strip()
            raise ToolFailedError(f"nothing was sent, as token_url gave no token: {cause}")
        lifetime = found.expires_in or math.inf
        self._token, self._renew_at = found.access_token, began + lifetime - min(_EARLY_SECONDS, lifetime / 2)
        if self._token not in self._latest:
            self._latest.append(self._token)
        if len(self._latest) > _SCRUBBED_TOKENS:
            self._secrets.forget(self._latest.pop(0))
        self._secrets.hide(self._token)

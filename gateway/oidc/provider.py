"""Talks to the OpenID provider, through Authlib, and checks what it has signed."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from ...base.errors import RemitError
from ...base.json import Json
from ...base.proxy import proxy_for
from ...config.oidc import OidcSettings

_ANSWER_SECONDS = 5
_LEEWAY_SECONDS = 5
_KEYS_SECONDS, _NEW_KEY_SECONDS = 3600, 10
"""How long the provider's keys are kept, and how soon a token that names another has them fetched again."""
_SCOPES = ("profile", "email", "groups", "offline_access")
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]
_REFUSALS = ("invalid_grant", "access_denied")


class Confirmation(NamedTuple):
    """What the provider says of a person, and the token with which to ask it again."""

    claims: Json
    refresh_token: str


class _Client(AsyncOAuth2Mixin[Any], AsyncOpenIDMixin, BaseApp[Any]):
    client_cls = AsyncOAuth2Client


class OpenIdProvider:
    """Each method raises RemitError: "unauthorized" for what is refused or does not hold, and else "unavailable"."""

    def __init__(self, settings: OidcSettings) -> None:
        self._settings, self.issuer = settings, settings.issuer.strip()
        network = {"timeout": _ANSWER_SECONDS, "verify": ssl.create_default_context(), "trust_env": False}
        self._client: Any = _Client(
            None,  # pyright: ignore[reportArgumentType]  # It keeps no state between requests.
            client_id=settings.client_id.strip(),
            client_secret=settings.client_secret(),
            server_metadata_url=f"{self.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs=network | {"proxy": proxy_for(self.issuer), "code_challenge_method": "S256"},
        )
        self._keys, self._keys_at = KeySet([]), float("-inf")

    async def describe(self) -> Json:
        with self._explained():
            metadata = await self._client.load_server_metadata()
        if metadata["issuer"] != self.issuer:
            raise RemitError("unavailable", f"the provider calls itself {metadata['issuer']}; write that as `issuer`")
        return metadata

    async def begin(self, redirect: str) -> Json:
        """The `url` to send the browser to, and the `state`, `nonce` and `code_verifier` that it must bring back."""
        offered = (await self.describe()).get("scopes_supported") or ("profile", "email")
        scopes = self._settings.scopes or [each for each in _SCOPES if each in offered]
        asked = self._settings.parameters | {"scope": " ".join(dict.fromkeys(["openid", *scopes]))}
        with self._explained():
            return await self._client.create_authorization_url(redirect, **asked)

    async def finish(self, redirect: str, code: str, verifier: str, nonce: str) -> Confirmation:
        await self.describe()
        with self._explained():
            token = await self._client.fetch_access_token(redirect, code=code, code_verifier=verifier)
            if not (claims := await self._client.parse_id_token(token, nonce)):
                raise RemitError("unauthorized", "the provider gave no ID token")
            return Confirmation(await self._with_user_info(token, claims), token.get("refresh_token") or "")

    async def refresh(self, refresh_token: str) -> Json:
        await self.describe()
        with self._explained():
            return await self._client.fetch_access_token(grant_type="refresh_token", refresh_token=refresh_token)

    async def claims_in(self, refreshed: Json, first: Json) -> Json:
        """What the provider says now of the person whose first ID token had these claims."""
        with self._explained():
            claims = await self._client.parse_refreshed_id_token(refreshed, first)
            return await self._with_user_info(refreshed, claims or first)

    async def claims_of(self, access_token: str) -> Json:
        """The claims of an access token that is for this deployment."""
        wanted = {"iss": self.issuer, "aud": self._settings.audience.strip()}
        checks: Any = {name: {"essential": True} for name in ("sub", "exp", "iat")}
        checks |= {name: {"essential": True, "value": value} for name, value in wanted.items()}
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            try:
                token = jwt.decode(access_token, await self._key_set(_KEYS_SECONDS), registry=registry)
            except InvalidKeyIdError:
                token = jwt.decode(access_token, await self._key_set(_NEW_KEY_SECONDS), registry=registry)
            jwt.JWTClaimsRegistry(leeway=_LEEWAY_SECONDS, **checks).validate(token.claims)
            if not isinstance(token.claims["sub"], str):
                raise TypeError
        except JoseError as error:
            claim = getattr(error, "claim", "")
            cause = error.error.replace("_", " ") + (f": {claim}" if claim else "")
            raise RemitError("unauthorized", f"this is no valid token of the provider for Remit ({cause})") from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise RemitError("unauthorized", "this is neither a token of Remit nor a JWT of the provider") from None
        return token.claims

    async def _key_set(self, seconds: float) -> KeySet:
        if time.monotonic() - self._keys_at > seconds:
            await self.describe()
            with self._explained():
                self._keys = KeySet.import_key_set(await self._client.fetch_jwk_set(force=True))
            self._keys_at = time.monotonic()
        return self._keys

    async def _with_user_info(self, token: Json, claims: Json) -> Json:
        """Some providers put groups and names in the ID token, and others give them only on request."""
        if self._settings.groups_claim.strip() in claims or not (await self.describe()).get("userinfo_endpoint"):
            return dict(claims)
        # Without its expiry, or Authlib would renew a token that is about to lapse, and so use the refresh token up.
        bearer = {"access_token": token["access_token"], "token_type": "bearer", "userinfo": claims}
        return {**await self._client.userinfo(token=bearer), **claims}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuthlibBaseError as error:
            cause = ascii(error.error or type(error).__name__)[:60]
            if error.error in _REFUSALS or type(error).__name__ in ("InvalidIDTokenError", "InvalidUserInfoError"):
                raise RemitError("unauthorized", f"the provider did not confirm the sign-in ({cause})") from None
            raise RemitError("unavailable", f"the provider refuses Remit's request ({cause}); check [oidc]") from None
        except (httpx2.HTTPError, JoseError, ValueError, LookupError, RuntimeError) as error:
            cause = (
                f"status {error.response.status_code}"
                if isinstance(error, httpx2.HTTPStatusError)
                else type(error).__name__
            )
            raise RemitError(
                "unavailable", f"the provider at {self.issuer} does not answer as it should ({cause})"
            ) from None

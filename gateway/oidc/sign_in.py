"""The steps of a sign-in, and the check of the provider's access tokens."""

import time

from ...base.errors import RemitError
from ...base.json import Json
from ...broker.deployment import Deployment
from ...broker.stores.tokens import Tokens
from ...config.oidc import OidcSettings
from ..http.session import SESSION_SECONDS
from .logins import Logins
from .people import People
from .provider import OpenIdProvider


class CompanySignIn:
    """Gives people whom the provider confirms a session, and programs with its tokens their user."""

    def __init__(self, deployment: Deployment, tokens: Tokens, settings: OidcSettings) -> None:
        self._tokens, self._provider, self._people = tokens, OpenIdProvider(settings), People(deployment, settings)
        self.logins = Logins(deployment.directory, settings, self._provider, self._people)
        self._recheck_seconds = settings.recheck_seconds

    async def begin(self, redirect: str) -> Json:
        return await self._provider.begin(redirect)

    async def finish(self, redirect: str, code: str, verifier: str, nonce: str) -> tuple[str, str]:
        """Returns the user, and the token of their new session."""
        began = time.time()
        user, login = await self.logins.start(await self._provider.finish(redirect, code, verifier, nonce), began)
        token, _ = await self._tokens.issue(user, SESSION_SECONDS, login=login)
        return user, token

    async def user_of(self, access_token: str) -> str:
        claims = await self._provider.claims_of(access_token)
        login = await self.logins.confirmed(self._people.key_of(claims))
        if self._people.groups_in(claims) is None and not await self._people.listed_user(claims):
            # Such a token may be of a provider that leaves groups out, so it takes none away.
            if login:
                return login.user
            raise RemitError("unauthorized", "this token names no groups, and its user has no sign-in that does")
        # A confirmation that changes nothing is not stored in the membership, yet it is newer than this token.
        is_outdated = login and claims["iat"] < login.until - self._recheck_seconds
        try:
            return await self._people.admit(claims, 0 if is_outdated else min(claims["iat"], time.time()))
        except RemitError as error:
            # An open stream ends only for this code.
            raise RemitError("unauthorized" if error.code == "forbidden" else error.code, error.message) from None

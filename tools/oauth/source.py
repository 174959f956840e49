"""An MCP server that wants OAuth, as a source of tools. Each call has a connection of its own, as its own user."""

import asyncio
import copy
import dataclasses
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

import structlog
from mcp import Client
from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from ..base import ToolFailedError, ToolInvocation, UnknownOutcomeError
from ..mcp.connection import McpConnection
from ..mcp.settings import McpServerSettings
from ..mcp.source import LIST_SECONDS, McpSource
from ..mcp.target import McpEndpoint, target_of
from ..output import ToolOutput
from ..registry import ToolSource
from .accounts import account_of
from .offers import OAuthServer

if TYPE_CHECKING:
    from ...broker.deployment import Deployment

log = structlog.get_logger()

T = TypeVar("T")

_RELIST_SECONDS = 60
_RETRY_SECONDS = 10
_UNCONNECTED_SECONDS = 1
_REJECTED = "it answered HTTP 401"
"""How a connection describes a request that the server turned away unread, for its token."""


class NotConnectedError(ToolFailedError):
    """The user has to sign in to the server, for the first time or again."""


class OAuthMcpSource(McpSource):
    """The `ToolSource` of a server that users sign in to. The account of `tools_from` lists the tools for all."""

    deployment: "Deployment | None" = None
    """Where the accounts are. A worker sets it before it opens the source."""

    def __init__(self, name: str, settings: McpServerSettings, folder: Path) -> None:
        super().__init__(name, settings, folder)
        assert settings.oauth
        self._server, self._lister = OAuthServer.of(name, settings), settings.oauth.tools_from

    async def open(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._endpoint = cast(McpEndpoint, target_of(self._owner, self._settings, self._folder, self.secrets))
        self._connecting = asyncio.create_task(self._keep_listing())
        await self._tried.wait()

    async def request(self, send: Callable[[Client], Awaitable[T]], run: ToolInvocation | None) -> T:
        """Send a call as its mission's user, or a request for a prompt as `tools_from`. Raises ToolFailedError."""
        if run is None:
            return await self._as(self.deployment, self._lister, lambda each: each.request(send, None, LIST_SECONDS))
        deployment, seconds = run.recorded.deployment if run.recorded else None, 2 * self._settings.timeout_seconds
        return await self._as(deployment, run.context.user, lambda each: each.request(send, run, seconds))

    async def _keep_listing(self) -> None:
        while True:
            before, pause = self.problem, _RELIST_SECONDS
            try:
                await self._as(self.deployment, self._lister, self._refresh)
            except Exception as error:  # Also the broker's, which holds the account: listing must go on after it.
                is_known = isinstance(error, ToolFailedError)
                self.problem = str(error) if is_known else f"the account of {self._lister} cannot be read"
                pause = _UNCONNECTED_SECONDS if isinstance(error, NotConnectedError) else _RETRY_SECONDS
                if self.deployment and self.problem != before:
                    # The problem may be in the server's words, which a log never holds.
                    cause = self.problem if isinstance(error, NotConnectedError) else "it is away, or refuses"
                    log.warning("an MCP server's tools cannot be listed", server=self.name, cause=cause)
            self._tried.set()
            await asyncio.sleep(pause)

    async def _as(self, deployment: "Deployment | None", user: str, work: Callable[[McpConnection], Awaitable[T]]) -> T:
        """Do `work` with the user's token, and once more with a new one if the server rejects it."""
        if deployment is None:
            raise NotConnectedError(f"{self._owner} wants a user's account, which only a worker can use")
        account, token = account_of(deployment, user, self._server), None
        how = f"{user} must run `remit connect {self.name}`"
        for _ in range(2):
            try:
                token = await account.get_access_token(rejected_token=token)
            except AuthorizationRequiredError:
                raise NotConnectedError(f"nothing was sent, as {self._owner} is not connected: {how}") from None
            except OAuthError as error:
                raise ToolFailedError(f"nothing was sent, as {self._owner} gave no token ({error.reason})") from None
            try:
                return await self._with_token(token, work)
            except ToolFailedError as error:
                # A token can also be rejected when a reply is resumed, after the call has arrived.
                if isinstance(error, UnknownOutcomeError) or not str(error).startswith(f"{self._owner}: {_REJECTED}"):
                    raise
        raise ToolFailedError(f"{self._owner} rejects the account's token: {how} again")

    async def _with_token(self, token: str, work: Callable[[McpConnection], Awaitable[T]]) -> T:
        secrets = copy.deepcopy(self.secrets)
        secrets.hide(token)
        headers = self._endpoint.headers | {"Authorization": f"Bearer {token}"}
        connection, results, failure = McpConnection(self.name, secrets), list[T](), None
        may_be_sent = False
        try:
            async with (
                asyncio.timeout(min(LIST_SECONDS, self._settings.timeout_seconds)) as start,
                connection.opened(dataclasses.replace(self._endpoint, headers=headers)),
            ):
                start.reschedule(None)
                may_be_sent = work != self._refresh
                try:
                    results.append(await work(connection))
                except ToolFailedError as error:  # Kept out of the SDK's task groups, which would wrap it.
                    failure = error
        except Exception as error:  # A failure to close does not change the outcome of a call.
            kind = UnknownOutcomeError if may_be_sent else ToolFailedError
            failure = failure or kind(f"{self._owner}: {connection.describe(error)}")
        match results:
            case [(ToolOutput() as output, *rest)]:
                return cast(T, (secrets.scrub_output(output), *rest))
            case [result]:
                return result
            case _:
                assert failure
                raise failure


def give_accounts(sources: Iterable[ToolSource], deployment: "Deployment") -> None:
    """Tell the sources that need an account to list their tools where the accounts are, before they open."""
    for source in sources:
        if isinstance(source, OAuthMcpSource):
            source.deployment = deployment

"""The MCP server of one user, for either transport and both revisions."""

import asyncio
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.subscriptions import ListenHandler

from ...base.errors import RemitError
from ...config.mcp import RESULT_TOOL, McpSettings
from ..dispatch import status_of
from .backend import Backend
from .calls import Calls
from .catalog import Catalog
from .following import is_stateless
from .resources import TEMPLATES, list_resources, read_resource

Context = ServerRequestContext[Any]

MAX_LISTENERS = 100
_VERSION = version("remit")
_RESOURCE_NOT_FOUND_2025 = -32002
_INSTRUCTIONS = (
    "Each call is recorded as a mission of the user {user}. Some calls wait for a person's approval, which you cannot "
    f"give. If a call says that it is not finished, tell the user what it waits for, then use {RESULT_TOOL}."
)


class RemitServer(Server[Any]):
    """Offers one user's agents and tools as MCP tools, and their missions and files as resources."""

    def __init__(self, backend: Backend, user: str, settings: McpSettings) -> None:
        self._backend, self._catalog = backend, Catalog(backend, expects_direct=bool(settings.tools))
        self._listeners = ListenHandler(self._catalog.changes, max_subscriptions=MAX_LISTENERS)
        super().__init__(
            "remit",
            version=_VERSION,
            instructions=_INSTRUCTIONS.format(user=user),
            on_list_tools=self._list_tools,
            on_call_tool=Calls(backend, self._catalog, settings.wait_seconds).call,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_subscriptions_listen=self._listen,
        )
        self.add_notification_handler("notifications/initialized", types.NotificationParams, self._tell_session)
        self.middleware = [_with_error_codes]  # Without the SDK's spans, which can hold content.

    def get_capabilities(self, *args: Any, **options: Any) -> types.ServerCapabilities:
        capabilities = super().get_capabilities(*args, **options)
        capabilities.tools = types.ToolsCapability(list_changed=True)
        capabilities.resources = types.ResourcesCapability(subscribe=False, list_changed=False)
        return capabilities

    async def _list_tools(self, _: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        if params and params.cursor:
            raise MCPError(types.INVALID_PARAMS, "the list of tools has one page, so there is no such cursor")
        return types.ListToolsResult(tools=list((await self._catalog.offer()).tools.values()))

    async def _list_resources(
        self, _: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        return await list_resources(self._backend, params.cursor if params else None)

    async def _list_templates(self, *_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=TEMPLATES)

    async def _read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        try:
            return types.ReadResourceResult(contents=[await read_resource(self._backend, params.uri)])
        except RemitError as error:
            if error.code != "not_found":
                raise
            code = types.INVALID_PARAMS if is_stateless(ctx) else _RESOURCE_NOT_FOUND_2025
            raise MCPError(code, error.message, {"uri": params.uri}) from None

    async def _listen(
        self, ctx: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        honored = types.SubscriptionFilter(tools_list_changed=params.notifications.tools_list_changed)
        async with self._catalog.watched():
            return await self._listeners(ctx, params.model_copy(update={"notifications": honored}))

    async def _tell_session(self, ctx: Context, _: types.NotificationParams) -> None:
        """Send tool changes to a client of 2025, which does not ask for them, until its session ends."""
        changed = asyncio.Event()
        unsubscribe = self._catalog.changes.subscribe(lambda _: changed.set())
        try:
            async with self._catalog.watched():
                while await changed.wait():
                    changed.clear()
                    await ctx.session.send_tool_list_changed()
        finally:
            unsubscribe()


async def _with_error_codes(ctx: Context, call_next: CallNext) -> HandlerResult:
    try:
        return await call_next(ctx)
    except RemitError as error:
        code = types.INVALID_PARAMS if status_of(error) in (400, 404, 413) else types.INTERNAL_ERROR
        raise MCPError(code, error.message, {"code": error.code}) from None

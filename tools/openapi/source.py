"""An HTTP API as a source of tools."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import structlog
from yarl import URL

from ...base.errors import RemitError, suggestion
from ...base.json import Json
from ...base.text import quoted
from ...events.values import ToolSpec
from ..base import Tool, ToolFailedError
from ..secrets import Secrets
from .client_credentials import ClientCredentials
from .description import MAX_BYTES, DescriptionError, items, mapping, parse
from .exchange import exchange, new_session, same_origin
from .operations import PLACEHOLDER, ListedOperation, listed_in, operation_of
from .schemas import SchemaConverter
from .settings import ApiSettings, is_url
from .tool import ApiEndpoint, ApiTool

log = structlog.get_logger()

_FETCH_SECONDS = 20
_LONGEST_WAIT_SECONDS = 30
_MAX_SCHEMAS_BYTES = 32 << 20


class ApiSource:
    """The `ToolSource` of one HTTP API. It loads the description, and keeps trying if that cannot be fetched."""

    def __init__(self, name: str, settings: ApiSettings, folder: Path) -> None:
        self.name = name
        self.tools: Sequence[Tool] = ()
        self.problem: str | None = None
        self.left_out: Sequence[str] = ()
        self._settings, self._folder = settings, folder
        self._secrets = Secrets(f"apis.{name}")
        self._session = None
        self._trying: asyncio.Task[None] | None = None

    async def open(self, changed: Callable[[], None]) -> None:
        settings, expand = self._settings, self._secrets.expand
        self._headers = {name.strip(): expand(value).strip() for name, value in settings.headers.items()}
        self._query = {name.strip(): expand(value) for name, value in settings.query.items()}
        for name, value in self._headers.items():
            if not value.isprintable():
                raise self._mistake(f"the header {name} holds a line break or a control character")
        self._place = expand(settings.openapi).strip()
        self._address = self._url(self._place, "openapi") if is_url(self._place) else None
        self._base = self._url(expand(settings.base_url), "base_url") if settings.base_url.strip() else None
        self._session, self._oauth = new_session(), None
        if settings.oauth:
            token_url = self._url(expand(settings.oauth.token_url), "oauth.token_url")
            self._oauth = ClientCredentials(settings.oauth, token_url, self._session, self._secrets)
        if not await self._load():
            log.warning("an API's description cannot be fetched; trying again", api=self.name, cause=self.problem)
            self._trying = asyncio.create_task(self._keep_trying(changed))

    async def close(self) -> None:
        if self._trying:
            self._trying.cancel()
            await asyncio.wait([self._trying])
        if self._session:
            await self._session.close()

    async def _keep_trying(self, changed: Callable[[], None]) -> None:
        wait = 0.25
        while self.problem:
            await asyncio.sleep(wait := min(wait * 2, _LONGEST_WAIT_SECONDS))
            try:
                await self._load()
            except RemitError as error:
                self.problem = error.message
                log.error("an API's description cannot be used", api=self.name, cause=self.problem)
        changed()

    async def _load(self) -> bool:
        try:
            content = await self._fetch(self._address) if self._address else self._read_file()
            self.tools = await asyncio.to_thread(lambda: self._tools_of(parse(content)))
        except ToolFailedError as error:
            self.problem = self._secrets.scrub(f"its description cannot be fetched: {error}")
            return False
        except DescriptionError as error:
            raise self._mistake(f"{self._settings.openapi.strip()} cannot be used: {error}") from None
        self.problem = None
        return True

    def _read_file(self) -> bytes:
        path = self._folder / Path(self._place).expanduser()
        try:
            with path.open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            raise self._mistake(f"cannot read {path}: {error.strerror}") from None

    async def _fetch(self, address: URL) -> bytes:
        assert self._session
        is_own = self._base is None or same_origin(self._base, address)
        headers, query = (self._headers, self._query) if is_own else ({}, {})
        reply = await exchange(
            self._session, "GET", address, headers=headers, fixed_query=query, seconds=_FETCH_SECONDS
        )
        if not reply.is_success:
            raise ToolFailedError(f"HTTP {reply.status}")
        return reply.content

    def _tools_of(self, document: Json) -> list[Tool]:
        assert self._session
        settings, prefix, schemas = self._settings, self._settings.prefix.strip(), SchemaConverter(document)
        base_url = str(self._base or self._server_of(document)).rstrip("/")
        if "?" in base_url or "#" in base_url:
            raise self._mistake("the API's address cannot have a query; set base_url without one, and use `query`")
        endpoint = ApiEndpoint(self._session, base_url, self._headers, self._query, self._secrets, self._oauth)
        filled = {("header", name.lower()) for name in self._headers} | {("query", n.lower()) for n in self._query}
        listed = {each.name: each for each in listed_in(document, 64 - len(prefix))}
        effects = dict(zip(self._named(settings.effects, listed, "effects"), settings.effects.values(), strict=True))
        picked = listed if settings.operations is None else self._named(settings.operations, listed, "operations")
        tools, size = list[Tool](), 0
        for each in (listed[name] for name in dict.fromkeys(picked)):
            try:
                if self._base is None and _has_own_server(document, each):
                    raise DescriptionError("it has a server of its own; set base_url")
                operation = operation_of(document, schemas, each, filled)
            except DescriptionError as error:
                if settings.operations is not None:
                    raise DescriptionError(f"operation {each.name}: {error}") from None
                cause = self._secrets.scrub(str(error))
                log.warning("an operation is left out", api=self.name, operation=each.name, cause=cause)
                self.left_out = sorted({*self.left_out, each.name})
                continue
            if (size := size + operation.size) > _MAX_SCHEMAS_BYTES:
                raise DescriptionError("its operations are too large together; pick some with `operations`")
            description, schema = self._secrets.scrub_values([operation.description, operation.schema])
            tool = ApiTool(
                spec=ToolSpec(prefix + each.name, description, schema),
                effect=effects.get(each.name, "read" if each.method in ("GET", "HEAD") else "write"),
                group=self.name,
                origin=f"apis.{self.name}",
                timeout_seconds=settings.timeout_seconds,
                untrusted=settings.untrusted,
                operation=operation,
                endpoint=endpoint,
            )
            tools.append(tool)
        return tools

    def _named(self, given: Iterable[str], listed: dict[str, ListedOperation], key: str) -> list[str]:
        """Resolve names of operations.

        An operation goes by its id, and by its tool's name with or without the prefix.
        """
        prefix = self._settings.prefix.strip()
        known = {prefix + name: name for name in listed} | {each.id: name for name, each in listed.items() if each.id}
        known |= {name: name for name in listed}
        for name in given:
            if name.strip() not in known:
                raise self._mistake(f"{key}: there is no operation {quoted(name)}; {suggestion(name, listed)}")
        return [known[name.strip()] for name in given]

    def _server_of(self, document: Json) -> URL:
        server = mapping(next(iter(items(document.get("servers"))), None))
        variables = mapping(server.get("variables"))
        text = PLACEHOLDER.sub(
            lambda found: str(mapping(variables.get(found[1])).get("default", "")), str(server.get("url", "/"))
        )
        if self._address is None and not is_url(text):
            raise self._mistake("the description names no server by its full address; set base_url")
        url = self._url(text, "the description's server", self._address)
        # Whoever serves the description could otherwise have the secrets sent anywhere.
        if self._address and not same_origin(url, self._address):
            raise self._mistake(f"the description names a server elsewhere; if you trust it, set base_url = '{url}'")
        return url

    def _url(self, text: str, what: str, relative_to: URL | None = None) -> URL:
        try:
            url = relative_to.join(URL(text.strip())) if relative_to else URL(text.strip())
            if url.scheme in ("http", "https") and url.host and url.port and not (url.user or url.password):
                return url
        except ValueError:
            pass
        raise self._mistake(f"{what} must look like https://api.example.com/v1, with no password in it")

    def _mistake(self, problem: str) -> RemitError:
        return RemitError("config", self._secrets.scrub(f"apis.{self.name}: {problem}"))


def _has_own_server(document: Json, listed: ListedOperation) -> bool:
    own = items(listed.node.get("servers") or listed.shared.get("servers"))
    return bool(own) and own[:1] != items(document.get("servers"))[:1]

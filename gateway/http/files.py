"""Files over HTTP, streamed: `/api/uploads` takes one in, and `/api/download` gives one out."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from urllib.parse import quote, urlencode
from weakref import WeakValueDictionary

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError
from msgspec import json

from ...api.missions import FileRequest
from ...api.uploads import UploadReply
from ...base.errors import RemitError
from ...broker.stores.uploads import ANY_TYPE, type_of
from ..context import ServerContext
from ..verbs import mission_uploads
from ..verbs.caller import Caller
from ..verbs.requests import read_request
from .access import USER, from_broker, json_response

_SILENCE_SECONDS = 30
_PART_BYTES = 256 << 10
_AT_ONCE_FOR_USER = 32
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(; ?charset=[\w-]+)?", re.ASCII)
_CLIENTS_DEFAULTS = (ANY_TYPE, "application/x-www-form-urlencoded")


def download_path(mission: str, name: str) -> str:
    return f"/api/download?{urlencode({'id': mission, 'name': name})}"


def file_routes(gateway: ServerContext) -> list[web.RouteDef]:
    turns = WeakValueDictionary[str, asyncio.Semaphore]()

    @asynccontextmanager
    async def admitted(request: web.Request) -> AsyncIterator[Caller]:
        """Each transfer holds a few pieces in memory, so a user's further ones wait."""
        async with turns.setdefault(request[USER], asyncio.Semaphore(_AT_ONCE_FOR_USER)):
            yield await from_broker(gateway.caller(request[USER]), "no file can be sent or fetched")

    async def upload(request: web.Request) -> web.Response:
        async with admitted(request) as caller:
            try:
                is_form = request.content_type == "multipart/form-data"
                return json_response({**await (_take_form if is_form else _take_body)(caller, request)})
            except (web.RequestPayloadError, HttpProcessingError, ConnectionError, ValueError, AssertionError):
                raise RemitError("bad_request", "the body is cut short, or not encoded as its headers say") from None
            except TimeoutError:
                raise RemitError("timeout", f"nothing of the file arrived for {_SILENCE_SECONDS} seconds") from None

    async def download(request: web.Request) -> web.StreamResponse:
        async with admitted(request) as caller:
            return await _give(caller, request)

    paths = ("/api/uploads", "/api/uploads/{name:.*}")
    uploads = [web.route(method, path, upload) for method in ("POST", "PUT") for path in paths]
    return [*uploads, web.get("/api/download", download, allow_head=False)]


async def _take_body(caller: Caller, request: web.Request) -> UploadReply:
    size = None if "Content-Encoding" in request.headers else request.content_length
    name, media_type = _label(request, "", request.headers.get("Content-Type", ""))
    return await mission_uploads.receive(caller, name, media_type, size, _parts(request.content.read))


async def _take_form(caller: Caller, request: web.Request) -> UploadReply:
    one_file = RemitError("bad_request", "a form must hold one file and nothing else")
    async with asyncio.timeout(_SILENCE_SECONDS):
        form = await request.multipart()
        part = await form.next()
    if not isinstance(part, BodyPartReader) or part.filename is None or "Content-Transfer-Encoding" in part.headers:
        raise one_file

    async def parts() -> AsyncIterator[bytes]:
        async for each in _parts(part.read_chunk):
            yield each
        async with asyncio.timeout(_SILENCE_SECONDS):
            if await form.next() is not None:
                raise one_file

    name, media_type = _label(request, part.filename, part.headers.get("Content-Type", ""))
    return await mission_uploads.receive(caller, name, media_type, None, parts())


def _label(request: web.Request, name: str, stated: str) -> tuple[str, str]:
    """The file's name and type. The extension counts before a header: on Windows, a browser calls a CSV a workbook."""
    name = request.query.get("name") or request.match_info.get("name") or name
    return name, request.query.get("media_type") or type_of(name) or ("" if stated in _CLIENTS_DEFAULTS else stated)


async def _parts(read: Callable[[int], Awaitable[bytes]]) -> AsyncIterator[bytes]:
    while True:
        async with asyncio.timeout(_SILENCE_SECONDS):
            part = await read(_PART_BYTES)
        if not part:
            return
        yield part


async def _give(caller: Caller, request: web.Request) -> web.StreamResponse:
    wanted = read_request(json.encode(dict(request.query)), FileRequest)
    if wanted.offset:
        raise RemitError("bad_request", "a download begins at the start; the verb `file` takes an 'offset'")
    id = caller.readable(wanted)
    file = await from_broker(
        caller.mission_service.file(id.user, id.mission, wanted.name), "the file cannot be fetched"
    )
    ref, parts = file.ref, file.read()
    part = await anext(parts, b"")
    # A tool or a model chose the name and the type, so a browser must only save it, and where its user says.
    name = quote(re.sub(r"[\x00-\x1f\x7f]", "_", re.split(r"[/\\]", ref.name)[-1]) or "file", safe="")
    headers = {
        "Content-Type": ref.media_type if _MEDIA_TYPE.fullmatch(ref.media_type) else ANY_TYPE,
        "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    response = web.StreamResponse(headers=headers)
    response.content_length = ref.size
    await response.prepare(request)
    try:
        while part:
            async with asyncio.timeout(_SILENCE_SECONDS * 2):
                await response.write(part)
                part = await anext(parts, b"")
    except (RemitError, ConnectionError, TimeoutError):
        if request.transport:  # It is too late for a status. A body below its length tells the client.
            request.transport.abort()
    return response

"""HTTP to one model server: a request in, a bounded stream of JSON documents out."""

import asyncio
import errno
import json
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

import aiohttp

from ..base.json import Json
from ..base.proxy import proxy_for
from .endpoint import Endpoint
from .failures import Failure, bad_reply, error_response

CONNECT_SECONDS = 10
SMALL_BODY_BYTES = 64 * 1024
# What is parsed between two passes of the event loop.
SLICE_BYTES = 16 * 1024


class Transport:
    """The HTTP session of one model server. It bounds a reply's size, and turns HTTP errors into `Failure`."""

    def __init__(self, url: str, endpoint: Endpoint, max_reply_bytes: int) -> None:
        self._endpoint = endpoint
        self._max_reply_bytes = max_reply_bytes
        self._session = aiohttp.ClientSession(
            headers={"content-type": "application/json", "accept-encoding": "identity", **endpoint.headers},
            # Agents' `concurrency` limits the calls in flight; a pool limit would queue them unseen.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(url),
        )

    async def post(self, url: str, body: Json) -> AsyncGenerator[Any]:
        """The documents of an event stream, of JSON lines or of a plain JSON body, whichever the server sends."""
        answered = False
        sent = await self._endpoint.prepare(url, body)
        try:
            posting = self._session.post(sent.url, data=sent.body, headers=sent.headers, allow_redirects=False)
            async with posting as response:
                answered = True
                if response.status >= 300:
                    failure = error_response(response.status, await _small_body(response), response.headers)
                    raise self._endpoint.explained(failure, sent)
                async with aclosing(self._lines(response)) as lines, aclosing(_documents(lines)) as documents:
                    async for document in documents:
                        yield document
        except (aiohttp.ClientError, OSError) as error:
            raise _connection_failure(error, answered) from None

    async def get(self, url: str) -> str:
        """The start of a page, or nothing if the server does not offer it."""
        try:
            async with self._session.get(url, allow_redirects=False) as response:
                return await _small_body(response) if response.status == 200 else ""
        except (aiohttp.ClientError, OSError) as error:
            raise _connection_failure(error, answered=False) from None

    async def close(self) -> None:
        await self._session.close()

    async def _lines(self, response: aiohttp.ClientResponse) -> AsyncGenerator[bytes]:
        received = 0
        unfinished = bytearray()
        async for piece in response.content.iter_chunked(SLICE_BYTES):
            received += len(piece)
            if received > self._max_reply_bytes:
                raise Failure("model_reply_too_large", f"sent more than {self._max_reply_bytes:,} bytes in one reply")
            finished, newline, rest = piece.replace(b"\r", b"\n").rpartition(b"\n")
            if newline:
                for line in filter(None, (bytes(unfinished) + finished).splitlines()):
                    yield line
                unfinished.clear()
            unfinished += rest
            # Reading what is already buffered never suspends, so a fast server could starve other tasks.
            await asyncio.sleep(0)
        yield bytes(unfinished)


async def _documents(lines: AsyncIterator[bytes]) -> AsyncGenerator[Any]:
    """Parse lines into JSON documents. The format is told from the lines, since servers and proxies mislabel it."""
    spread = bytearray()
    async for raw in lines:
        line = raw.removeprefix(b"\xef\xbb\xbf").strip()
        if spread:
            spread += line
        elif line.startswith(b"data:"):
            data = line[5:].strip()
            if data == b"[DONE]":
                return
            if data:
                yield _decode(data)
        elif line.startswith(b"{") and line.endswith(b"}"):
            yield _decode(line)
        elif line and not line.startswith((b":", b"event:", b"id:", b"retry:")):
            spread += line
    if spread:
        yield _decode(spread)


def _decode(data: bytes | bytearray) -> Any:
    # The standard parser keeps the halves of a surrogate pair that a server splits over two events.
    try:
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise bad_reply("sent something that is not JSON; check 'base_url'") from None


async def _small_body(response: aiohttp.ClientResponse) -> str:
    try:
        body = await response.content.readexactly(SMALL_BODY_BYTES)
    except asyncio.IncompleteReadError as short:
        body = short.partial
    return body.decode(errors="replace")


def _connection_failure(error: Exception, answered: bool) -> Failure:
    if answered:
        return Failure("model_interrupted", "closed the connection in the middle of a reply", retry=True)
    if isinstance(error, aiohttp.ClientSSLError):
        return Failure("model_unreachable", "cannot be reached: the TLS handshake or certificate check failed")
    # The library's own text can hold a proxy's password.
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        reason = "the proxy named in the environment did not connect to it"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        reason = "the host name does not resolve"
    elif isinstance(error, TimeoutError):
        reason = f"no connection within {CONNECT_SECONDS} s"
    elif isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        reason = os.strerror(error.errno).lower()
    else:
        reason = "the connection ended without an HTTP answer"
    return Failure("model_unreachable", f"cannot be reached: {reason}", retry=True)

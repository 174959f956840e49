"""`GET /api/events`: one mission as server-sent events. `POST` gives the console several on one connection.

Events that have an id come from the journal, so a client that lost its connection can resume at any `serve`.
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated

from aiohttp import web
from msgspec import Meta, json

from ...api.common import Name, Request
from ...base.errors import RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.stores.tokens import Tokens
from ...events.ids import checked_id
from ...events.values import FINAL_STATES
from ..context import ServerContext
from ..dispatch import error_reply
from ..verbs.requests import read_request
from .access import USER, bearer, json_response
from .api import read_body

MAX_STREAMS_FOR_USER = 100
_QUIET_SECONDS = 2
"""Live messages can be lost, and rights and tokens revoked, so the mission is read this often in any case."""
_LOOK_SECONDS = 0.05
_TEXTS_KEPT = 256
_LONGEST_KEY = 64
_EARLY_SECONDS = 50
"""How long a stream that was opened before its mission, so as to miss no text, waits for it."""


class FollowRequest(Request, frozen=True, kw_only=True):
    """What a shared connection carries. `PATCH` changes that for an open `line`, so the others miss no text."""

    line: Name
    missions: Annotated[dict[str, dict[str, str]], Meta(max_length=10 * MAX_STREAMS_FOR_USER)]
    """The parameters of `GET` for each mission, by a key that its events then have as the field `key`."""


async def _following_in(request: web.Request) -> FollowRequest:
    following = read_request(await read_body(request), FollowRequest)
    if not all(key.isalnum() and len(key) <= _LONGEST_KEY for key in following.missions):
        raise RemitError("bad_request", f"each key of `missions` is 1 to {_LONGEST_KEY} letters and digits")
    return following


def event_routes(gateway: ServerContext, tokens: Tokens) -> list[web.RouteDef]:
    open_streams = Counter[str]()
    lines: dict[tuple[str, str], Callable[[FollowRequest], None]] = {}

    async def run(stream: _Stream, user: str) -> None:
        if open_streams[user] >= MAX_STREAMS_FOR_USER:
            raise RemitError("busy", f"{user} already has {MAX_STREAMS_FOR_USER} streams open")
        open_streams[user] += 1
        try:
            await stream.run()
        finally:
            open_streams[user] -= 1

    async def one(request: web.Request) -> web.StreamResponse:
        # aiohttp gives a header's stray bytes as lone surrogates, which JSON cannot hold.
        last_seen = request.headers.get("Last-Event-ID", "").encode(errors="replace").decode()
        parameters, response = dict(request.query) | ({"after": last_seen} if last_seen else {}), _event_stream()
        await run(_Stream(gateway, tokens, request, response, parameters), request[USER])
        return response

    async def several(request: web.Request) -> web.StreamResponse:
        first, response = await _following_in(request), _event_stream()
        tasks: dict[str, asyncio.Task[None]] = {}

        async def follow(key: str, parameters: Mapping[str, str]) -> None:
            stream = _Stream(gateway, tokens, request, response, parameters, key)
            try:
                await run(stream, request[USER])
            except RemitError as error:
                await stream.fail(error)

        def carry(wanted: FollowRequest) -> None:
            for key in tasks.keys() - wanted.missions.keys():
                tasks.pop(key).cancel()
            for key in wanted.missions.keys() - tasks.keys():
                tasks[key] = group.create_task(follow(key, wanted.missions[key]))

        await response.prepare(request)
        async with asyncio.TaskGroup() as group:
            lines[name := (request[USER], first.line)] = carry
            try:
                carry(first)
                while not all(task.done() for task in tasks.values()):
                    with suppress(ConnectionError):
                        await response.write(b":\n\n")
                    await asyncio.sleep(_QUIET_SECONDS)
            finally:
                lines.pop(name, None)
        return response

    async def change(request: web.Request) -> web.Response:
        wanted = await _following_in(request)
        if carry := lines.get((request[USER], wanted.line)):
            carry(wanted)
        return json_response({"is_open": carry is not None})

    path = "/api/events"
    return [web.get(path, one, allow_head=False), web.post(path, several), web.patch(path, change)]


def _event_stream() -> web.StreamResponse:
    return web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})


class _Stream:
    """Writes one mission to a response, which it may share with others."""

    def __init__(
        self,
        gateway: ServerContext,
        tokens: Tokens,
        request: web.Request,
        response: web.StreamResponse,
        parameters: Mapping[str, str],
        key: str = "",
    ) -> None:
        self._gateway, self._tokens, self._request, self._response = gateway, tokens, request, response
        self._target = {name: parameters[name] for name in ("id", "owner") if name in parameters}
        self._after, self._is_early = parameters.get("after"), "early" in parameters
        self._key_line = key and f"key: {key}\n"
        self._texts: deque[bytes] = deque(maxlen=_TEXTS_KEPT)
        self._has_news, self._has_commits = asyncio.Event(), False

    async def run(self) -> None:
        if self._is_early:
            owner, id = (await self._gateway.caller(self._request[USER])).id, checked_id(self._target.get("id", ""))
            self._target = {"id": id}
        else:
            # `log` is asked first, since whoever may only decide something gets a part of `get`.
            await self._call("log", limit=1, after=self._after)
            owner, id = (mission := await self._call("get"))["user"], mission["id"]
        live = await self._gateway.runtime.connection.listen(subjects.live(owner, id, "*"), self._on_live)
        try:
            await self._response.prepare(self._request)
            with suppress(ConnectionError):
                try:
                    if self._is_early:
                        await self._send("ready", b"{}")
                        await self._gateway.views.wait(owner, id, lambda found: found is not None, _EARLY_SECONDS)
                    await self._follow()
                except RemitError as error:
                    await self.fail(error)
        finally:
            await live.unsubscribe()

    async def fail(self, error: RemitError) -> None:
        with suppress(ConnectionError):
            await self._send("error", json.encode(error_reply(error)))

    async def _follow(self) -> None:
        shown: Json | None = None
        while True:
            self._has_commits = False
            await bearer(self._request, self._tokens)
            mission = await self._call("get")
            await self._send_texts()
            await self._send_events()
            if mission != shown:
                await self._send("mission", json.encode(shown := mission))
            if mission["state"] in FINAL_STATES:
                await self._send("end", b"{}")
                return
            await self._response.write(b":\n\n")
            await self._pass_on_text()

    async def _send_events(self) -> None:
        has_more = True
        while has_more:
            page = await self._call("log", limit=500, after=self._after)
            for event in page["events"]:
                self._after = event["cursor"]
                await self._send("event", json.encode(event), f"id: {self._after}\n")
            has_more = bool(page["next"])

    async def _pass_on_text(self) -> None:
        """Forwards live text until something is committed. A short wait then lets a burst of commits share one read."""
        until = asyncio.get_running_loop().time() + _QUIET_SECONDS
        while not self._has_commits and (left := until - asyncio.get_running_loop().time()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), left)
            self._has_news.clear()
            await self._send_texts()
        await asyncio.sleep(_LOOK_SECONDS)

    async def _send_texts(self) -> None:
        while self._texts:
            await self._send("text", self._texts.popleft())

    def _on_live(self, subject: bytes, _reply: bytes, data: bytes, _headers: bytes | None) -> None:
        if subjects.live_kind_in(subject.decode(errors="replace")) == "text":
            self._texts.append(data)
        else:
            self._has_commits = True
        self._has_news.set()

    async def _call(self, verb: str, **fields: object) -> Json:
        return await self._gateway.call(self._request[USER], verb, **self._target, **fields)

    async def _send(self, kind: str, data: bytes, id_line: str = "") -> None:
        """`data` is JSON, and so one line."""
        await self._response.write(f"{self._key_line}{id_line}event: {kind}\n".encode() + b"data: %b\n\n" % data)

"""`GET /api/events`: one mission as server-sent events.

Events that have an id come from the journal, so a client that lost its connection can resume at any `serve`.
"""

import asyncio
from collections import Counter, deque
from contextlib import suppress

from aiohttp import web
from msgspec import json

from ...base.errors import RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.stores.tokens import Tokens
from ...events.ids import checked_id
from ...events.values import FINAL_STATES
from ..context import ServerContext
from ..dispatch import error_reply
from .access import USER, bearer

MAX_STREAMS_FOR_USER = 100
_QUIET_SECONDS = 2
"""Live messages can be lost, and rights and tokens revoked, so the mission is read this often in any case."""
_LOOK_SECONDS = 0.05
_TEXTS_KEPT = 256
_EARLY_SECONDS = 50
"""How long a stream that was opened before its mission, so as to miss no text, waits for it."""


def event_routes(gateway: ServerContext, tokens: Tokens) -> list[web.RouteDef]:
    open_streams = Counter[str]()

    async def events(request: web.Request) -> web.StreamResponse:
        if open_streams[user := request[USER]] >= MAX_STREAMS_FOR_USER:
            raise RemitError("busy", f"{user} already has {MAX_STREAMS_FOR_USER} streams open")
        open_streams[user] += 1
        try:
            return await _Stream(gateway, tokens, request).run()
        finally:
            open_streams[user] -= 1

    return [web.get("/api/events", events, allow_head=False)]


class _Stream:
    def __init__(self, gateway: ServerContext, tokens: Tokens, request: web.Request) -> None:
        self._gateway, self._tokens, self._request = gateway, tokens, request
        self._target = {key: request.query[key] for key in ("id", "owner") if key in request.query}
        # aiohttp gives a header's stray bytes as lone surrogates, which JSON cannot hold.
        last_seen = request.headers.get("Last-Event-ID", "").encode(errors="replace").decode()
        self._after = last_seen or request.query.get("after")
        self._response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
        self._texts: deque[bytes] = deque(maxlen=_TEXTS_KEPT)
        self._has_news, self._has_commits = asyncio.Event(), False

    async def run(self) -> web.StreamResponse:
        if is_early := "early" in self._request.query:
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
                    if is_early:
                        await self._send("ready", b"{}")
                        await self._gateway.views.wait(owner, id, lambda found: found is not None, _EARLY_SECONDS)
                    await self._follow()
                except RemitError as error:
                    await self._send("error", json.encode(error_reply(error)))
        finally:
            await live.unsubscribe()
        return self._response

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
        await self._response.write(f"{id_line}event: {kind}\n".encode() + b"data: %b\n\n" % data)

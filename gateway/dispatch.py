"""The API for any transport: a caller, a verb and a JSON body in, and JSON of a bounded size out."""

import asyncio
import importlib
import pkgutil
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import structlog
from cachetools import TTLCache
from msgspec import json, structs

from ..actors.composition import build_mission_service
from ..actors.step_reader import StoredFile
from ..api.catalog import VERBS
from ..api.common import Request
from ..api.missions import GetRequest
from ..api.uploads import seconds_for_uploads
from ..api.verb import AnyVerb
from ..base.customers import service_of
from ..base.errors import RemitError, http_status, suggestion
from ..base.json import Json
from ..base.text import quoted
from ..broker import subjects
from ..events.ids import is_user
from ..projections.views import Views
from . import verbs
from .downloads import Downloads, LongReply
from .verbs import mission_writes, requests
from .verbs.binding import HANDLERS
from .verbs.caller import Caller
from .verbs.paging import Document, LongDocument, cut_text, fitted, page, size_of

if TYPE_CHECKING:
    from ..actors.runtime import Runtime

log = structlog.get_logger()

ANSWER_SECONDS = 30
MAX_OPEN_FOR_USER = 1000
MAX_OPEN = 10_000
_CACHED_BYTES = 128 * 2**20
_MESSAGE_CHARS = 600

# Importing a module binds its handlers.
for _module in pkgutil.iter_modules(verbs.__path__):
    importlib.import_module(f"{verbs.__name__}.{_module.name}")


def status_of(error: RemitError) -> int:
    return http_status(error.code)


def error_reply(error: RemitError) -> Json:
    return {"error": {"code": error.code, "message": cut_text(error.message, _MESSAGE_CHARS)}}


def rejection_in(verb: str, reply: Json) -> RemitError | None:
    """Why a submitted mission was rejected. The reply is that mission, and goes out with this error's status."""
    is_rejected = verb == "submit" and reply["state"] == "rejected"
    return RemitError(reply["error"]["code"], reply["error"]["message"]) if is_rejected else None


class _Reading(NamedTuple):
    """Identifies a reply that a client is reading in chunks."""

    caller: str
    verb: str
    request: bytes
    is_own: bool
    """Whether the reply can hold only the caller's data."""
    reconnects: int
    """An erasure that is announced while the connection is down goes unheard."""


class Api:
    """Runs verbs for callers: admits them, reads the request, calls the handler and fits its reply to the transport."""

    def __init__(self, runtime: "Runtime", views: Views) -> None:
        self._runtime, self._views = runtime, views
        self.mission_service = build_mission_service(runtime)
        self._open: Counter[str] = Counter()
        # Without it, each chunk would cost as much as the whole.
        self._being_read: TTLCache[_Reading, Document | LongReply] = TTLCache(_CACHED_BYTES, ttl=10, getsizeof=_held_by)
        self._is_listening, self._erasures = False, 0
        self._downloads = Downloads()

    async def call(self, caller: str, verb: str, body: bytes, headers: Mapping[str, str], room: int) -> Json:
        """Run the verb, and return a reply of at most `room` bytes of JSON. Raises nothing but RemitError."""
        if not is_user(caller):
            raise RemitError("bad_request", f"{quoted(caller)} cannot be a user's name")
        if verb not in VERBS:
            raise RemitError("not_found", f"there is no verb {quoted(verb)}; {suggestion(verb, VERBS)}")
        sender = service_of(caller) or caller
        if self._open[sender] >= MAX_OPEN_FOR_USER or self._open.total() >= MAX_OPEN:
            raise RemitError("busy", "too many requests are waiting for their answers; try again shortly")
        self._open[sender] += 1
        try:
            async with asyncio.timeout(ANSWER_SECONDS) as limit:
                runtime = self._runtime
                admitted = await Caller.admit(
                    caller, self.mission_service, runtime.tasks, self._views, runtime.deployment
                )
                if verb == "submit":
                    if more := seconds_for_uploads(body):
                        limit.reschedule(asyncio.get_running_loop().time() + more + ANSWER_SECONDS)
                    return fitted({**await mission_writes.submit(admitted, body, headers)}, room)
                request = requests.read_request(body, VERBS[verb].request)
                if isinstance(request, GetRequest):
                    limit.reschedule(asyncio.get_running_loop().time() + request.wait + ANSWER_SECONDS)
                admitted = admitted.typing_in(headers)
                if admitted.client_zone and (zone := admitted.user.time_zone):
                    return await self._reply(admitted, VERBS[verb], request, room - len(zone) - 16) | {
                        "time_zone": zone
                    }
                return await self._reply(admitted, VERBS[verb], request, room)
        except RemitError:
            raise
        except TimeoutError:
            raise RemitError("unavailable", f"the broker did not answer within {ANSWER_SECONDS} seconds") from None
        except Exception:
            log.exception("a request failed", verb=verb)
            raise RemitError("internal", f"{verb} failed inside Remit; the log of `remit serve` says where") from None
        finally:
            self._open[sender] -= 1
            if not self._open[sender]:
                del self._open[sender]

    async def _reply(self, caller: Caller, verb: AnyVerb, request: Request, room: int) -> Json:
        async def run() -> Json | Document | LongDocument | StoredFile:
            reply = await HANDLERS[verb.name](caller, request)
            if verb.paged is None:
                return reply
            assert isinstance(reply, dict)
            rest = {key: value for key, value in reply.items() if key not in (verb.paged, "next")}
            return page(verb.paged, reply[verb.paged], reply["next"], room - size_of(rest) if rest else room) | rest

        if (offset := getattr(request, "offset", None)) is None:
            reply = await run()
            assert isinstance(reply, dict), "verbs that give a document have an offset"
            return fitted(reply, room)
        connection = self._runtime.connection
        if not self._is_listening:
            self._is_listening = True
            await connection.listen(subjects.KEY_CHANGED, self._drop_erased)
        is_own = request.owner in (None, caller.id) and hasattr(request, "id")
        whole, erasures = json.encode(structs.replace(request, offset=0)), self._erasures
        key = _Reading(caller.id, verb.name, whole, is_own, connection.reconnects)
        document = self._being_read.pop(key, None)
        if document is None or offset == 0:
            reply = await run()
            if isinstance(reply, StoredFile):
                return await self._downloads.chunk(reply, offset, room)
            if isinstance(reply, LongDocument):
                document = await LongReply.of(reply)
            else:
                document = reply if isinstance(reply, Document) else Document.of(json.encode(reply))
        chunk = await document.chunk(offset, room) if isinstance(document, LongReply) else document.chunk(offset, room)
        if chunk["next"] is not None and _held_by(document) <= _CACHED_BYTES and erasures == self._erasures:
            self._being_read[key] = document
        return chunk

    def _drop_erased(self, _subject: bytes, _reply: bytes, data: bytes, _headers: bytes | None) -> None:
        """Drop cached replies that may hold erased data. `data` is the erased subject, which names its user."""
        self._erasures += 1
        names = data.decode(errors="replace").split(".")
        for key in [key for key in self._being_read if key.caller in names or not key.is_own]:
            self._being_read.pop(key, None)


def _held_by(document: Document | LongReply) -> int:
    return document.held if isinstance(document, LongReply) else len(document.content)

"""The keys with which Remit's own clients make their commands safe to repeat."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import TTLCache

from ..base.errors import RemitError
from ..base.json import Json

KEYED_VERBS = (
    "top_up",
    "retry",
    "fork",
    "schedule_add",
    "schedule_run",
    "record_create",
    "record_update",
    "record_delete",
    "memory_notes",
)
"""Those that are not safe to repeat without a `key`. The console's lib/api.js has the same list."""

OUTCOME_UNKNOWN = ("unreachable", "no_serve", "unavailable", "internal", "broker")
"""The codes of failures after which a command may have taken effect."""

_REMEMBERED_SECONDS = 600


class CommandKeys:
    """Gives each command a new key, unless it repeats one whose outcome the caller never learned."""

    def __init__(self) -> None:
        self._unanswered: TTLCache[bytes, str] = TTLCache(10_000, ttl=_REMEMBERED_SECONDS)

    @contextmanager
    def added(self, verb: str, fields: Json) -> Iterator[Json]:
        """The fields to send. The request is made inside the block."""
        if verb not in KEYED_VERBS or fields.get("key") is not None:
            yield fields
            return
        request = hashlib.sha256(json.dumps([verb, fields], sort_keys=True, default=repr).encode()).digest()
        key = self._unanswered.pop(request, None) or secrets.token_hex(8)
        try:
            yield fields | {"key": key}
        except BaseException as error:
            if not isinstance(error, RemitError) or error.code in OUTCOME_UNKNOWN:
                self._unanswered[request] = key
            raise

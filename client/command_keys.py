"""The keys with which the client makes its commands safe to repeat."""

import copy
import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import TTLCache

from ..api.catalog import VERBS
from ..base.errors import OUTCOME_UNKNOWN, RemitError
from ..base.json import Json

_REMEMBERED_SECONDS = 600


class CommandKeys:
    """Gives each command a new key, unless it repeats one whose outcome the caller never learned."""

    def __init__(self) -> None:
        self._unanswered: TTLCache[bytes, str] = TTLCache(10_000, ttl=_REMEMBERED_SECONDS)
        self._customer = ""

    def for_customer(self, customer: str) -> "CommandKeys":
        """The same keys, with this customer's commands told apart from those of others."""
        keys = copy.copy(self)
        keys._customer = customer
        return keys

    @contextmanager
    def added(self, verb: str, fields: Json) -> Iterator[Json]:
        """The fields to send. The request is made inside the block."""
        if not (verb in VERBS and VERBS[verb].keyed) or fields.get("key") is not None:
            yield fields
            return
        request = hashlib.sha256(
            json.dumps([self._customer, verb, fields], sort_keys=True, default=repr).encode()
        ).digest()
        key = self._unanswered.pop(request, None) or secrets.token_hex(8)
        try:
            yield fields | {"key": key}
        except BaseException as error:
            if not isinstance(error, RemitError) or error.code in OUTCOME_UNKNOWN:
                self._unanswered[request] = key
            raise

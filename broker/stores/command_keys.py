"""Binds a caller's key to one request for a record or for notes. Only keyed hashes are stored, and no content."""

import hmac
from dataclasses import dataclass

from msgspec import Struct, json

from ...base.errors import RemitError
from ...events.ids import TaskId
from ...events.values import Value
from .. import subjects
from ..deployment import Deployment
from ..jetstream.streams import Streams

_PLACE = "~edits"
"""In the annex, in place of a mission's id. No mission can have it."""


class _Binding(Value):
    v: int
    request: str
    record: str = ""


class _AnyFormat(Struct):
    v: int


@dataclass(frozen=True)
class KeyedCommand:
    id: str
    """The same for the same key and request, in any process, and for nothing else."""
    _streams: Streams
    _subject: str

    @classmethod
    async def of(cls, deployment: Deployment, user: str, key: str, request: object) -> "KeyedCommand":
        secret = (await deployment.keys.require_user(user)).reveal()

        def hashed(*parts: object) -> str:
            return hmac.digest(secret, json.encode(["remit command key", *parts], order="sorted"), "sha256").hex()

        return cls(hashed(key, request)[:16], deployment.streams, subjects.metadata(user, _PLACE, hashed(key)[:32]))

    async def bind(self, record: str = "") -> str:
        """Call it before the write. It gives the `record` of the first such call. Raises for another request's key."""
        own = json.encode(_Binding(1, self.id, record))
        return self._checked(await self._streams.store_once(subjects.ANNEX, self._subject, own)).record

    async def mark_done(self) -> None:
        """For a write that leaves no trace of its own once it is replaced."""
        await self._streams.store(f"{self._subject}.done", json.encode(_Binding(1, self.id)))

    async def is_done(self) -> bool:
        stored = await self._streams.last(subjects.ANNEX, f"{self._subject}.done")
        return stored is not None and bool(self._checked(stored.data))

    def _checked(self, data: bytes) -> _Binding:
        if json.decode(data, type=_AnyFormat).v != 1:
            raise RemitError("newer_format", "this key was used by a newer Remit: upgrade this one")
        if (binding := json.decode(data, type=_Binding)).request != self.id:
            raise RemitError("conflict", "this key was already used for another request; give each its own")
        return binding


async def forget_keys(deployment: Deployment, user: str) -> None:
    await deployment.metadata.remove_all(TaskId(user, _PLACE))

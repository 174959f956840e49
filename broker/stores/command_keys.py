"""Binds a caller's key to one request for a record or for notes. Only keyed hashes are stored, and no content."""

import hmac
from dataclasses import dataclass

from msgspec import Struct, json

from ...base.errors import RemitError
from ...events.ids import TaskId
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams
from ..keys.keyring import Keyring
from .mission_metadata import MissionMetadata

_PLACE = "~edits"
"""Stands in for a mission's id in the metadata stream. No mission can have it."""


class _Binding(Value):
    v: int
    request: str
    record: str = ""


class _AnyFormat(Struct):
    v: int


@dataclass(frozen=True)
class KeyedCommand:
    """One request together with the key that its caller gave to make it safe to repeat."""

    id: str
    """The same for the same key and request, in any process, and for nothing else."""
    _streams: Streams
    _subject: str

    async def bind(self, record: str = "") -> str:
        """Binds the key to this request, before the write. Returns the `record` of the first such call.

        Raises RemitError "conflict" if the key was used for another request.
        """
        own = json.encode(_Binding(1, self.id, record))
        return self._checked(await self._streams.store_once(subjects.METADATA, self._subject, own)).record

    async def mark_done(self) -> None:
        """Records that the write was made, for one that leaves no trace once it is replaced."""
        await self._streams.store(f"{self._subject}.done", json.encode(_Binding(1, self.id)))

    async def is_done(self) -> bool:
        stored = await self._streams.last(subjects.METADATA, f"{self._subject}.done")
        return stored is not None and bool(self._checked(stored.data))

    def _checked(self, data: bytes) -> _Binding:
        if json.decode(data, type=_AnyFormat).v != 1:
            raise RemitError("newer_format", "this key was used by a newer Remit: upgrade this one")
        if (binding := json.decode(data, type=_Binding)).request != self.id:
            raise RemitError("conflict", "this key was already used for another request; give each its own")
        return binding


class CommandKeyStore:
    """Remembers which request each of a user's keys was used for, so that a repeat has no second effect."""

    def __init__(self, streams: Streams, keys: Keyring) -> None:
        self._streams, self._keys = streams, keys

    async def command(self, user: str, key: str, request: object) -> KeyedCommand:
        """Nothing is stored until the command's `bind` is called."""
        secret = (await self._keys.require_user(user)).reveal()

        def hashed(*parts: object) -> str:
            return hmac.digest(secret, json.encode(["remit command key", *parts], order="sorted"), "sha256").hex()

        return KeyedCommand(hashed(key, request)[:16], self._streams, subjects.metadata(user, _PLACE, hashed(key)[:32]))

    async def forget(self, user: str) -> None:
        await MissionMetadata(self._streams, self._keys).remove_all(TaskId(user, _PLACE))

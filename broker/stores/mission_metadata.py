"""Small records that belong to a mission but not in its journal. They are sealed with its key and removed with it."""

import hashlib
from typing import TypeVar

from msgspec import json

from ...base.errors import RemitError, RemovedError
from ...events.crypto.sealing import Key, Sealed
from ...events.ids import TaskId
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams
from ..keys.keyring import Keyring

V = TypeVar("V", bound=Value)


class _Item(Value):
    v: int
    sealed: Sealed


class MissionMetadata:
    """Stores a mission's small records. Each is found by its type's tag and a name, which may be any text."""

    def __init__(self, streams: Streams, keys: Keyring) -> None:
        self._streams, self._keys = streams, keys

    async def put(self, id: TaskId, name: str, value: Value) -> None:
        subject = _subject(id, type(value), name)
        await self._streams.store(subject, _seal(await self._key(id), subject, value))

    async def put_once(self, id: TaskId, name: str, value: V) -> V:
        """Stores the value unless the name has one already. Returns the value that it then has."""
        subject, key = _subject(id, type(value), name), await self._key(id)
        first = await self._streams.store_once(subjects.METADATA, subject, _seal(key, subject, value))
        return _open(key, subject, first, type(value))

    async def get(self, id: TaskId, name: str, kind: type[V]) -> V | None:
        stored = await self._streams.last(subjects.METADATA, _subject(id, kind, name))
        key = stored and await self._keys.for_mission(id.user, id.mission)
        return _open(key, stored.subject, stored.data, kind) if stored and key else None

    async def latest(self, user: str, kind: type[V]) -> V | None:
        """The record of this type that was stored last, in any of the user's missions."""
        pattern = subjects.metadata(user, "*", f"{kind.__struct_config__.tag}.*")
        stored = await self._streams.last(subjects.METADATA, pattern)
        key = stored and await self._keys.for_mission(user, stored.subject.split(".")[-3])
        return _open(key, stored.subject, stored.data, kind) if stored and key else None

    async def all(self, id: TaskId, kind: type[V]) -> list[V]:
        key, pattern = await self._key(id), subjects.metadata(id.user, id.mission, f"{kind.__struct_config__.tag}.*")
        latest = {stored.subject: stored.data async for stored in self._streams.scan(subjects.METADATA, pattern)}
        return [_open(key, subject, data, kind) for subject, data in latest.items()]

    async def remove(self, id: TaskId, name: str, kind: type[Value]) -> None:
        await self._purge(_subject(id, kind, name))

    async def remove_all(self, id: TaskId) -> None:
        await self._purge(subjects.metadata(id.user, id.mission, ">"))

    async def _purge(self, pattern: str) -> None:
        async for stored in self._streams.scan(subjects.METADATA, pattern):
            await self._streams.delete_before(subjects.METADATA, stored.subject, stored.seq + 1)

    async def _key(self, id: TaskId) -> Key:
        if (key := await self._keys.for_mission(id.user, id.mission)) is None:
            raise RemovedError(id.mission)
        return key


def _subject(id: TaskId, kind: type[Value], name: str) -> str:
    token = hashlib.sha256(name.encode()).hexdigest()[:32]
    return subjects.metadata(id.user, id.mission, f"{kind.__struct_config__.tag}.{token}")


def _seal(key: Key, subject: str, value: Value) -> bytes:
    return json.encode(_Item(1, key.seal(json.encode(value), subject)))


def _open(key: Key, subject: str, data: bytes, kind: type[V]) -> V:
    if (item := json.decode(data, type=_Item)).v != 1:
        raise RemitError("newer_format", f"{subject} was written by a newer Remit: upgrade this one")
    return json.decode(key.open(item.sealed, subject), type=kind)

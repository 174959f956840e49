"""One user's grants as they are stored, on their server or on a device, and the audit of their use."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Awaitable, Callable

from msgspec import MsgspecError, json

from ...base.errors import RemitError
from ...events.crypto.grants import Ending, EndingItem, Grant, GrantItem
from ...events.ids import RecordId
from ...events.values import Value
from .. import subjects
from ..jetstream.streams import Streams
from .sync_state import SyncStore

STORED = "kept.grant.>"
_ALL = 2**63


class Use(Value):
    """An entry in a grant's audit: what a worker did or tried, and why if that was refused, or how it ended."""

    v: int
    at: float
    grant: str
    what: str
    refusal: str = ""


class Held(Value):
    """Bytes that are kept in the sync store for a grant."""

    v: int
    data: bytes = b""


class _Kept(Value):
    v: int
    item: GrantItem | EndingItem


class Grants:
    """One user's grants and their endings, cached from the sync store."""

    def __init__(self, streams: Streams, user: str, signing: Callable[[], Awaitable[bytes]]) -> None:
        self.sync_store = SyncStore(streams, user)
        self.by_id: dict[str, Grant] = {}
        self.ended: set[str] = set()
        """By a device's order. An expired grant is here only once a device has noticed."""
        self._streams, self._user, self._signing = streams, user, signing
        self._position = 0
        self._settled: set[str] = set()
        self._lock = asyncio.Lock()

    async def catch_up(self) -> None:
        """Reads the grants and endings stored since the last call. Only those that the user signed count."""
        async with self._lock:
            while stored := await self._streams.next(subjects.SYNC, subjects.sync(self._user, STORED), self._position):
                try:
                    self._take(json.decode(stored.data, type=_Kept).item, await self._signing())
                except (RemitError, MsgspecError):
                    await self.note(stored.subject.split(".")[-2], "the grant", "it was altered")
                self._position = stored.seq

    def _take(self, item: GrantItem | EndingItem, signing: bytes) -> None:
        if isinstance(item, GrantItem):
            grant = item.statement.read(Grant, self._user, signing)
            self.by_id[grant.id] = grant
        else:
            self.ended.add(item.statement.read(Ending, self._user, signing).grant)

    async def keep(self, id: str, item: GrantItem | EndingItem) -> None:
        await self.sync_store.put_once(f"kept.grant.{id}.{item.__struct_config__.tag}", _Kept(1, item))
        await self.catch_up()

    def is_live(self, grant: Grant) -> bool:
        return not (grant.is_expired or grant.id in self.ended)

    def over(self, id: RecordId) -> list[Grant]:
        return [grant for grant in self.by_id.values() if grant.has_record(id.module, id.record)]

    def era(self, id: RecordId) -> str:
        """An id that changes whenever a grant of this record ends. A key is written with only in its own era."""
        past = sorted(grant.id for grant in self.over(id) if not self.is_live(grant))
        return hashlib.sha256(" ".join(past).encode()).hexdigest()[:16] if past else ""

    async def is_settled(self, grant: Grant) -> bool:
        """Whether the grant's work was taken back. Only its device knows."""
        if grant.id not in self._settled and await self.sync_store.get(f"grant.{grant.id}.settled", Held):
            self._settled.add(grant.id)
        return grant.id in self._settled

    async def delete_keys(self, grant: Grant) -> None:
        """Overwrites the grant's key and all that was lent under it. It is safe to repeat."""
        user = self._user
        await self.sync_store.erase(f"grant.{grant.id}.key")
        for stream, subject in (
            (subjects.KEYS, subjects.mission_key(user, "*")),
            (subjects.KEYS, subjects.schedule_key(user, "*", "*")),
            (subjects.RECORDS, subjects.record(RecordId(user, "*", "*"), "key.*")),
        ):
            await self._streams.delete_before(stream, subjects.lent(subject, grant.id), _ALL, erase=True)

    async def note(self, grant: str, what: str, refusal: str = "") -> None:
        """Adds an entry to the audit. A refusal of the whole grant replaces its repeats by other processes."""
        name = hashlib.sha256(f"{what} {refusal}".encode()).hexdigest()[:16] if what == "the grant" else None
        entry = Use(1, time.time(), grant, what, refusal)
        await self.sync_store.put(f"audit.{grant}.{name or secrets.token_hex(8)}", entry)

    async def note_end(self, grant: Grant, *, is_spent: bool = False) -> None:
        """Adds to the audit how a grant ended. Only the first word on that counts."""
        what = "expired" if grant.is_expired else "ended with its mission" if is_spent else "revoked"
        await self.sync_store.put_once(f"audit.{grant.id}.end", Use(1, min(time.time(), grant.until), grant.id, what))

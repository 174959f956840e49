"""Reading what has changed for one user since a cursor. A server and a device do it alike."""

from collections.abc import AsyncIterator, Callable

from msgspec import json

from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.streams import Stored
from ...broker.keys.wrapping import Wrapping
from ...broker.sync.sync_state import SyncStore
from ...events import edits
from ...events.crypto import commit as commits
from ...events.crypto.commit import Envelope
from ...events.crypto.grants import Grant
from ...events.crypto.identity import Person
from ...events.crypto.tombstone import is_tombstone
from ...events.definition import Definition
from ...events.ids import NOTICES, ROOT, TaskId
from ...events.types import MissionErased, TaskClaimed
from ...events.values import Value
from ...projections.audit.verify import files_in
from ..grants.key_wrapping import lend
from ..schedules.repository import ScheduleRepository
from . import items as i
from .kept import kept_item
from .remote_erasure import last_envelope

_BATCH_ITEMS, _BATCH_BYTES, _BATCH_READS = 100, 150_000, 1000
_BATCH_PARTS = 4
"""A blob of more chunks than this goes in parts, over several batches."""


class Attached(Value):
    """The files that a commit names. A server cannot read that from the commit."""

    v: int
    blobs: tuple[str, ...]


def attached_to(envelope: Envelope) -> str:
    return f"attached.{envelope.mission}.{envelope.task}.{envelope.position}"


class ChangeReader:
    """Collects one batch of changes.

    `person` is None on a server. Only what the writers of `wanted` roots wrote is taken.
    """

    def __init__(
        self, deployment: Deployment, user: str, person: Person | None, wanted: Callable[[bytes], bool]
    ) -> None:
        self._deployment, self._streams, self._user = deployment, deployment.streams, user
        self._person, self._wanted = person, wanted
        self._items: list[i.Item] = []
        self._named: set[str] = set()
        self._bytes = 0
        self._live: list[Grant] = []
        self._parts_sent, self._is_unfinished = 0, False
        """Of the commit that is being read: how many parts of its blobs have gone, and whether more are to go."""

    async def batch(self, after: i.Cursor) -> i.SyncBatch:
        grants = await self._deployment.keys.grants(self._user)
        self._live = [each for each in grants.by_id.values() if self._person and grants.is_live(each)]
        known = len(grants.by_id)
        batch = await self._read(dict(after))
        if not self._person and len((await self._deployment.keys.grants(self._user)).by_id) > known:
            # Its worker's first writes may be in the batch, and a device refuses those until it has the grant.
            return i.SyncBatch(1, [], after, more=True)
        return batch

    async def _read(self, cursor: i.Cursor) -> i.SyncBatch:
        reads = 0
        for stream, pattern, read in self._sources():
            # Asked first, so that the next search begins behind the messages of other users.
            end = await self._streams.last_sequence(stream)
            while cursor.get(stream, 0) < end:
                if (stored := await self._streams.next(stream, pattern, cursor.get(stream, 0))) is None:
                    # A device's own progress is in that stream, and would move the cursor at every sync.
                    if not (self._streams.may_be_stale or (self._person and stream == subjects.SYNC)):
                        cursor[stream] = end
                    break
                self._parts_sent, self._is_unfinished = cursor.get(place := f"{stream} {stored.seq}", 0), False
                async for item in read(stored):
                    self._add(item)
                cursor = {name: at for name, at in cursor.items() if not name.startswith(f"{stream} ")}
                if self._is_unfinished:
                    return i.SyncBatch(1, self._items, cursor | {place: self._parts_sent}, more=True)
                cursor[stream], reads = stored.seq, reads + 1
                if len(self._items) >= _BATCH_ITEMS or self._bytes >= _BATCH_BYTES or reads == _BATCH_READS:
                    return i.SyncBatch(1, self._items, cursor, more=True)
        return i.SyncBatch(1, self._items, cursor, more=False)

    def _sources(self) -> list[tuple[str, str, Callable[[Stored], AsyncIterator[i.Item]]]]:
        user, shards = self._user, range(self._deployment.manifest.shards)
        return [
            *([(subjects.KEYS, subjects.schedule_key(user, "*", "*"), self._removed_schedule)] if self._person else []),
            (subjects.SYNC, subjects.sync(user, "kept.>"), self._kept),
            (subjects.RECORDS, subjects.record(edits.RecordId(user, "*", "*"), "*"), self._edit),
            (subjects.SCHEDULES, subjects.schedule(user, "*", ">"), self._schedule),
            *((subjects.log_stream(n), subjects.log(n, TaskId(user, "*", "*")), self._commit) for n in shards),
        ]

    def _add(self, item: i.Item) -> None:
        self._items.append(item)
        self._bytes += len(json.encode(item))

    async def _kept(self, stored: Stored) -> AsyncIterator[i.Item]:
        yield await kept_item(SyncStore(self._streams, self._user), stored.data)

    async def _edit(self, stored: Stored) -> AsyncIterator[i.Item]:
        id, kind = subjects.record_in(stored.subject), subjects.record_part_in(stored.subject)
        if kind == "erased" and self._person:
            yield i.ErasureItem(self._person.state(i.Erasure("record", (id.module, id.record))))
        elif kind == "edit":
            edit = edits.from_bytes(stored.data).edit
            is_taken, subject = await self._takes(edit.writer), subjects.record(edit.of, f"key.{edit.sealed.key}")
            borrowers = [each for each in self._live if each.has_record(id.module, id.record)]
            if not ((is_taken or borrowers) and (key := await self._wrapping(subjects.RECORDS, subject))):
                return
            # Also for what others wrote, who may not have known of the grant.
            for grant in borrowers:
                if (
                    self._person
                    and self._is_new(f"{subject} {grant.id}")
                    and (lent := lend(self._person, grant, subject, key))
                ):
                    yield lent
            if is_taken:
                yield i.EditItem(stored.data, key)

    async def alone(self, commit: bytes) -> i.SyncBatch:
        """Make a batch of one commit that is not stored here yet."""
        async for item in self._commit_in(commit, in_parts=False):
            self._add(item)
        return i.SyncBatch(1, self._items, {}, more=False)

    async def lent_schedule(self, grant: Grant) -> list[i.Item]:
        """Return the items of a granted schedule, as its worker is to find it."""
        items: list[i.Item] = []
        if key := await self._wrapping(subjects.KEYS, subjects.schedule_key(self._user, grant.schedule, grant.serial)):
            for part in ("definition", "state"):
                rest = part if part == "definition" else f"{grant.serial}.{part}"
                if stored := await self._streams.last(
                    subjects.SCHEDULES, subjects.schedule(self._user, grant.schedule, rest)
                ):
                    items.append(i.ScheduleItem(grant.schedule, part, stored.data, key))
        return items

    def _commit(self, stored: Stored) -> AsyncIterator[i.Item]:
        return self._commit_in(stored.data)

    async def _commit_in(self, data: bytes, *, in_parts: bool = True) -> AsyncIterator[i.Item]:
        try:
            commit = commits.from_bytes(data)
        except commits.UnreadableError:
            return  # `verify` reports it, and the other end refuses what follows it.
        envelope, person = commit.envelope, self._person
        if MissionErased() in envelope.events:
            if person:
                root = await last_envelope(self._deployment, envelope.id.relative(ROOT)) or envelope
                yield i.ErasureItem(person.state(i.Erasure("mission", (root.mission, root.sealed.key))))
            return
        # What retention removes and what a reader finds damaged are each deployment's own affair.
        if is_tombstone(commit) or envelope.task == NOTICES or not await self._takes(envelope.writer):
            return
        if (key := await self._wrapping(subjects.KEYS, subjects.mission_key(self._user, envelope.mission))) is None:
            return
        for version in (event.version for event in envelope.events if isinstance(event, TaskClaimed)):
            if person and self._is_new(version):
                plain = json.encode(await self._deployment.directory.definition(version))
                yield i.DefinitionItem(version, person.key.seal(plain, i.place_of_definition(self._user, version)))
            elif self._is_new(version) and (
                served := await self._deployment.directory.get(subjects.definition(version), Definition)
            ):
                yield i.ServedDefinitionItem(served)
        names = dict.fromkeys(filter(None, (envelope.sealed.blob, *await self._files(envelope))))
        blobs, id = self._deployment.blobs, envelope.id
        counts = {name: await blobs.chunks.count(id, name) for name in names if in_parts}
        large = {name: count for name, count in counts.items() if count > _BATCH_PARTS}
        if parts := [(name, number) for name, count in large.items() for number in range(count)][self._parts_sent :]:
            for name, number in parts[:_BATCH_PARTS]:
                yield i.BlobPartItem(i.CommitItem(data, key), name, number, await blobs.chunks.chunk(id, name, number))
            self._parts_sent, self._is_unfinished = self._parts_sent + len(parts[:_BATCH_PARTS]), True
            return
        small = [await blobs.get_sealed(id, name) for name in names if name not in large]
        yield i.CommitItem(data, key, tuple(small), tuple(large))

    async def _files(self, envelope: Envelope) -> list[str]:
        if key := await self._deployment.keys.for_mission(self._user, envelope.mission):
            _, events = await self._deployment.journal.open(envelope, key)
            return [file.blob for file in files_in(events)]
        attached = await SyncStore(self._streams, self._user).get(attached_to(envelope), Attached)
        return list(attached.blobs) if attached else []

    async def _schedule(self, stored: Stored) -> AsyncIterator[i.Item]:
        id, part = subjects.schedule_in(stored.subject)
        if part not in ("definition", "state"):
            return
        if self._person:
            repository = ScheduleRepository(self._deployment)
            if not ((schedule := await repository.load(self._user, id)) and repository.runs(schedule.definition)):
                return
        subject = subjects.schedule_key(self._user, id, json.decode(stored.data)["serial"])
        if key := await self._wrapping(subjects.KEYS, subject):
            yield i.ScheduleItem(id, part, stored.data, key)

    async def _removed_schedule(self, stored: Stored) -> AsyncIterator[i.Item]:
        if self._person and json.decode(stored.data, type=Wrapping).sealed is None:
            yield i.ErasureItem(self._person.state(i.Erasure("schedule", subjects.schedule_of_key(stored.subject))))

    async def _takes(self, writer: str) -> bool:
        certificate = await self._deployment.keys.certificate_of(writer)
        if certificate is None or not self._wanted(certificate.root):
            return False
        if self._is_new(writer):
            self._add(i.WriterItem(certificate))
        return True

    async def _wrapping(self, stream: str, subject: str) -> bytes | None:
        """Return a data key as it travels, or None if it was destroyed."""
        stored = await self._streams.last(stream, subject)
        return stored.data if stored and json.decode(stored.data, type=Wrapping).sealed else None

    def _is_new(self, name: str) -> bool:
        is_new = name not in self._named
        self._named.add(name)
        return is_new

"""Appending to a task's chain of commits, and reading it back checked."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial

from cachetools import LRUCache
from msgspec import MsgspecError, Struct

from ...base.errors import DamagedError, RemitError, RemovedError
from ...events.crypto import commit as commits
from ...events.crypto.commit import Commit, Envelope, UnreadableError
from ...events.crypto.sealing import Key, Sealed
from ...events.crypto.signing import Writer, verifies
from ...events.crypto.tombstone import is_tombstone, tombstone_in
from ...events.fold import fold
from ...events.ids import ROOT, Actor, TaskId
from ...events.task import Task
from ...events.types import Event
from .. import subjects
from ..jetstream.streams import Stored, Streams
from ..keys.keyring import Keyring
from .blobs import Blobs
from .erased_reads import ErasedReads
from .quotes import QuoteSealer
from .recall_lists import RecallLists


class Head(Struct, frozen=True):
    """The last commit of a task that a reader has seen."""

    position: int = 0
    hash: str = ""
    sequence: int = 0
    """In its stream. All tasks of a mission share one, so this orders their commits."""
    clock: int = 0


NOTHING = Head()
_EVENT_BYTES = 250
"""About the most that the clear part of one of a step's many events takes."""


class JournalEntry(Struct, frozen=True):
    """A commit whose place in the chain was checked."""

    head: Head
    commit: Commit
    actor: Actor
    events: tuple[Event, ...]


class CommitOrigin(Struct, frozen=True):
    """What an envelope says about where its events come from."""

    actor: Actor
    cause: str
    agent: str
    hop: int
    trace: str


def replay(id: TaskId, task: Task | None, entries: Iterable[JournalEntry]) -> Task | None:
    """Folds the entries' events into the task's state."""
    for entry in entries:
        task = fold(id, task, entry.events, entry.head.clock)
    return task


class Journal:
    """The event store: one chain of signed, sealed commits for each task."""

    def __init__(self, streams: Streams, keys: Keyring, blobs: Blobs, writer: Writer, shards: int) -> None:
        self.shards = shards
        self.quotes = QuoteSealer(streams, keys, shards)
        self._erased_reads = ErasedReads(streams)
        self._recall_lists = RecallLists(self._clear_events)
        self._streams = streams
        self._keys = keys
        self._blobs = blobs
        self._writer = writer
        self._clock = 0
        self._compared: LRUCache[tuple[TaskId, int], set[str]] = LRUCache(64)

    def shard_of(self, id: TaskId) -> int:
        return subjects.shard_of(id.user, id.mission, self.shards)

    async def length(self) -> int:
        """The sum of its streams' last sequences."""
        names = map(subjects.log_stream, range(self.shards))
        return sum(await asyncio.gather(*map(self._streams.last_sequence, names)))

    def tick(self, head: Head) -> int:
        """The hybrid clock for the commit after `head`."""
        self._clock = max(time.time_ns() // 1000, self._clock + 1)
        return max(self._clock, head.clock + 1)

    async def append(
        self, id: TaskId, head: Head, key: Key, origin: CommitOrigin, clock: int, events: Sequence[Event]
    ) -> Head | None:
        """Appends one commit. Returns the new head, or None if another commit took the place after `head`."""
        return await self._append(head, await self.prepare(id, head, key, origin, clock, events))

    async def append_blank(
        self, id: TaskId, head: Head, key: str, origin: CommitOrigin, events: Sequence[Event]
    ) -> Head | None:
        """As `append`, for a writer who knows no more of the key than its id."""
        actor, clear, _ = commits.split(origin.actor, events)
        sealed = Sealed(commits.UNSEALED, key, b"")
        return await self._append(head, self._sign(id, head, origin, self.tick(head), actor, clear, sealed))

    async def prepare(
        self, id: TaskId, head: Head, key: Key, origin: CommitOrigin, clock: int, events: Sequence[Event]
    ) -> Commit:
        actor, clear, secret = commits.split(origin.actor, await self._recall_lists.shortened(id, events))
        secret = await self.quotes.seal(id.user, secret)
        is_crowded = len(events) * _EVENT_BYTES > self._streams.max_message // 4
        sealed = await self._blobs.seal(id, key, secret, commits.place_of(id, head.position + 1), apart=is_crowded)
        return self._sign(id, head, origin, clock, actor, clear, sealed)

    def _sign(
        self,
        id: TaskId,
        head: Head,
        origin: CommitOrigin,
        clock: int,
        actor: Actor,
        clear: tuple[Event, ...],
        sealed: Sealed,
    ) -> Commit:
        position, writer = head.position + 1, self._writer
        envelope = Envelope(
            v=commits.FORMAT,
            user=id.user,
            mission=id.mission,
            task=id.task,
            position=position,
            previous=head.hash,
            clock=clock,
            device=writer.device,
            writer=writer.id,
            actor=actor,
            agent=origin.agent,
            hop=origin.hop,
            cause=origin.cause,
            trace=origin.trace,
            events=clear,
            sealed=sealed,
        )
        return commits.sign(envelope, writer.sign)

    async def _append(self, head: Head, commit: Commit) -> Head | None:
        envelope, data = commit.envelope, commits.to_bytes(commit)
        _, subject = self._address(id := envelope.id)
        while (sequence := await self._streams.store_after(subject, data, head.sequence)) is None:
            # The winner may be this very commit, from a try whose answer was lost.
            try:
                winners = await self._fetch(id, head, limit=1)
            except DamagedError:
                if await self.tombstone(id):
                    return None
                raise
            if winners:
                if winners[0].data != data:
                    return None
                sequence = winners[0].seq
                break
            await asyncio.sleep(0.005)  # On a cluster, the winner is still being replicated.
        return Head(envelope.position, commit.hash, sequence, envelope.clock)

    async def read(
        self, id: TaskId, key: Key | None, after: Head = NOTHING, *, thorough: bool = False
    ) -> list[JournalEntry]:
        """The commits that follow `after`; without a key, their content is blank.

        A signature covers the chain before it, so only the last is checked, unless `thorough`.
        Raises RemovedError where a tombstone ends the chain or explains a gap in it.
        """
        chain: list[tuple[Head, Commit]] = []
        head = after
        try:
            for stored in await self._fetch(id, after):
                commit = await self.parse(id, head.position + 1, stored.data)
                commits.check_link(id, head.position + 1, head.hash, commit.envelope)
                head = Head(head.position + 1, commit.hash, stored.seq, commit.envelope.clock)
                chain.append((head, commit))
            for _, commit in chain if thorough else chain[-1:]:
                await self.check_signature(commit)
        except DamagedError:
            await self.refuse_if_removed(id)
            # An altered commit shows only at the one after it. Its own signature says where the damage begins.
            for _, commit in chain:
                await self.check_signature(commit)
            raise
        if chain and is_tombstone(chain[-1][1]):
            raise RemovedError(id.mission)
        return [JournalEntry(head, commit, *await self.open(commit.envelope, key)) for head, commit in chain]

    async def tombstone(self, id: TaskId) -> Head | None:
        """The head of the tombstone of the task's mission, or None if it has none."""
        root = id.relative(ROOT)
        stored = await self._streams.last(*self._address(root))
        if stored is None or (commit := await self.signed_tombstone(root, stored.data)) is None:
            return None
        return Head(commit.envelope.position, commit.hash, stored.seq, commit.envelope.clock)

    async def signed_tombstone(self, id: TaskId, data: bytes) -> Commit | None:
        commit = tombstone_in(id, data)
        public_key = commit and await self._keys.public_key_of(commit.envelope.writer, id.user)
        return commit if commit and public_key and commit.is_signed_by(public_key) else None

    async def refuse_if_removed(self, id: TaskId) -> None:
        if await self.tombstone(id):
            self._keys.forget(id.user, id.mission)
            raise RemovedError(id.mission) from None

    async def delete_before(self, root: TaskId, tombstone: Head, *, root_only: bool = False) -> None:
        """Deletes the commits of a mission's other tasks, and those of its root before the tombstone."""
        stream, own = self._address(root)
        if not root_only:
            for subject in await self._streams.subjects(stream, self._address(root.relative("*"))[1]):
                if subject != own:
                    await self._streams.delete_before(stream, subject, 2**63)
        await self._streams.delete_before(stream, own, tombstone.sequence)

    async def parse(self, id: TaskId, position: int, data: bytes) -> Commit:
        try:
            return commits.from_bytes(data)
        except UnreadableError as found:
            public_key = await self._keys.public_key_of(found.writer)
            if public_key and verifies(public_key, found.signature, found.signed):
                raise _newer(id, position) from None
            raise DamagedError(id.task, position, "what is stored there is not a commit") from None

    async def check_signature(self, commit: Commit) -> None:
        envelope = commit.envelope
        public_key = await self._keys.public_key_of(envelope.writer, envelope.user)
        if public_key is None:
            raise DamagedError(envelope.task, envelope.position, "its writer has no certificate from this deployment")
        if not commit.is_signed_by(public_key):
            raise DamagedError(envelope.task, envelope.position, "its signature does not match")

    async def open(self, envelope: Envelope, key: Key | None) -> tuple[Actor, tuple[Event, ...]]:
        """The actor and the events, with their content if there is a key, less what that holds of erased things."""
        if key is None or envelope.is_blank:
            return commits.join(envelope, None)
        id, position = envelope.id, envelope.position
        try:
            plain = await self._blobs.open(id, key, envelope.sealed, commits.place_of(id, position))
            actor, events = commits.join(envelope, await self.quotes.open(id.user, plain, envelope))
        except RemitError as error:
            if error.code != "unsealable":
                raise
            raise DamagedError(id.task, position, error.message) from None
        except (MsgspecError, KeyError, ValueError):
            # It opened, so it is as someone with the key wrote it.
            raise _newer(id, position) from None
        return actor, await self._erased_reads.withheld(id.user, await self._recall_lists.completed(id.user, events))

    async def _clear_events(self, id: TaskId, position: int) -> list[Event]:
        entries = await self.read(id, None)
        return [event for entry in entries[:position] for event in entry.events] if len(entries) >= position else []

    def _address(self, id: TaskId) -> tuple[str, str]:
        return _address(id, self.shards)

    async def copy(self, commit: Commit) -> None:
        """Appends a commit that was written elsewhere, unless it is here. Raises where it does not fit the chain."""
        await self.check_signature(commit)
        id, position, head = commit.envelope.id, commit.envelope.position, NOTHING
        if stored := await self._streams.last(*self._address(id)):
            last = await self.parse(id, position, stored.data)
            if last.envelope.position >= position:
                if commit.hash != last.hash and commit.hash not in await self._hashes(id, stored.seq):
                    raise DamagedError(id.task, position, "another commit took its place")
                return
            head = Head(last.envelope.position, last.hash, stored.seq)
        commits.check_link(id, head.position + 1, head.hash, commit.envelope)
        if await self._append(head, commit) is None:
            raise DamagedError(id.task, position, "another commit took its place")

    async def _hashes(self, id: TaskId, last: int) -> set[str]:
        """The hashes of a task's commits. They are cached, since a chain that is sent again comes commit by commit."""
        if (hashes := self._compared.get((id, last))) is None:
            chain = enumerate(await self._fetch(id, NOTHING), 1)
            hashes = self._compared[id, last] = {(await self.parse(id, n, each.data)).hash for n, each in chain}
        return hashes

    async def _fetch(self, id: TaskId, after: Head, limit: int | None = None) -> list[Stored]:
        stream, subject = self._address(id)
        streams = self._streams

        def is_current(last: Stored | None) -> bool:
            return (last.seq if last else 0) >= after.sequence

        if not is_current(last := await streams.insist(partial(streams.last, stream, subject), is_current)):
            raise DamagedError(id.task, after.position, "the commit is missing")
        found: list[Stored] = []
        sequence = after.sequence
        while last and sequence < last.seq and len(found) != limit:
            found.append(await streams.insist(partial(streams.next, stream, subject, sequence)) or last)
            sequence = found[-1].seq
        return found


@lru_cache(1024)
def _address(id: TaskId, shards: int) -> tuple[str, str]:
    shard = subjects.shard_of(id.user, id.mission, shards)
    return subjects.log_stream(shard), subjects.log(shard, id)


def _newer(id: TaskId, position: int) -> RemitError:
    message = f"task {id.task} was written by a newer Remit at position {position}: upgrade this one"
    return RemitError("newer_format", message)

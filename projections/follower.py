"""Keeps one store up to date with the journal's streams."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import structlog

from ..base.errors import RemitError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..broker.jetstream.reader import Batch, StreamMessage, StreamReader, stop
from .projector import UnknownWritersError, Unsettled, project
from .store import SEQUENCE_BITS, ViewPositions, ViewStore
from .summary import ASKING, TURNING_POINTS, MissionKey

log = structlog.get_logger()

_IDLE_WRITE_SECONDS = 0.5
"""How long commits that nobody asked for are collected."""
_MINOR_CHANGE_SECONDS = 0.1
_MAX_WRITERS = 4096
_TURNING_POINT = re.compile(
    b"|".join([ASKING, *(f'"{kind.__struct_config__.tag}"'.encode() for kind in TURNING_POINTS)])
)


class Watch:
    """Tells a waiting query that its mission changed: at once for a turning point, a moment later for other commits."""

    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def notify(self, *, urgent: bool) -> None:
        if urgent:
            self.changed.set()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_MINOR_CHANGE_SECONDS, self.changed.set)

    def clear(self) -> None:
        self.changed.clear()
        if self._timer:
            self._timer.cancel()
            self._timer = None


class JournalFollower:
    """Reads the journal's streams and writes their commits to the views in batches, while it is entered."""

    def __init__(
        self,
        deployment: Deployment,
        store: ViewStore,
        on_write: Callable[[int], None] | None = None,
        shards: Sequence[int] = (),
    ) -> None:
        self._shards = shards or range(store.shards)
        self._deployment = deployment
        self._store = store
        self._on_write = on_write
        self._writers: dict[str, bytes | None] = {}
        self._unsettled = Unsettled()
        self._watches: dict[MissionKey, set[Watch]] = {}
        self._asks: dict[asyncio.Future[ViewPositions], MissionKey | None] = {}
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._seeks = 0
        self._checked_at = -1

    async def __aenter__(self) -> Self:
        self._progress = await self._store.run(self._store.prepare)
        await self._check_continuity()
        streams, positions = self._deployment.streams, self._progress.positions
        self._feeds = {shard: StreamReader(streams, shard, positions[shard], self._arrived) for shard in self._shards}
        for feed in self._feeds.values():
            await feed.__aenter__()
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(stop(self._task), *(feed.__aexit__() for feed in self._feeds.values()))
        if self._timer:
            self._timer.cancel()

    async def catch_up(self, key: MissionKey | None, *, received_only: bool = False) -> str:
        """Project and settle all that is stored of one mission, or of all. Returns the file's generation."""
        feeds = [self._feed_of(key)] if key else self._feeds.values()
        while True:
            seeks = self._seeks
            if not received_only:
                await asyncio.gather(*(feed.catch_up() for feed in feeds))
            if self._task.done():
                raise _closed()
            written = asyncio.get_running_loop().create_future()
            self._asks[written] = key
            self._due.set()
            progress = await written
            if seeks == self._seeks:
                return progress.generation
            received_only = False

    @contextmanager
    def watch(self, key: MissionKey) -> Iterator[Watch]:
        watch = Watch()
        self._watches.setdefault(key, set()).add(watch)
        try:
            with self._feed_of(key).hurried():
                yield watch
        finally:
            watch.clear()
            self._watches[key].remove(watch)
            if not self._watches[key]:
                del self._watches[key]

    def _feed_of(self, key: MissionKey) -> StreamReader:
        return self._feeds[subjects.shard_of(*key, self._store.shards)]

    def _arrived(self, feed: StreamReader, message: StreamMessage) -> None:
        if feed.full:
            self._due.set()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_IDLE_WRITE_SECONDS, self._due.set)
        if self._watches and (id := subjects.task_in(message.subject)):
            for watch in self._watches.get((id.user, id.mission), ()):
                watch.notify(urgent=_TURNING_POINT.search(message.data) is not None)

    async def _run(self) -> None:
        asks: dict[asyncio.Future[ViewPositions], MissionKey | None] = {}
        try:
            while True:
                await self._due.wait()
                self._due.clear()
                if self._timer:
                    self._timer.cancel()
                asks, self._asks, self._timer = self._asks, {}, None
                keys = {key for key in asks.values() if key}
                try:
                    await self._write(None if None in asks.values() else keys)
                except Exception as error:
                    log.error("cannot update the views", exc_info=not isinstance(error, RemitError), cause=str(error))
                    _fail(asks, error)
                    await asyncio.sleep(1)
                for written in asks:
                    if not written.done():
                        written.set_result(self._progress)
        finally:
            _fail(asks | self._asks, _closed())

    async def _write(self, asked: set[MissionKey] | None) -> None:
        generation = self._progress.generation
        batches = {shard: feed.take() for shard, feed in self._feeds.items() if feed.position > feed.taken}
        try:
            if await self._check_continuity():
                batches = {}
            self._progress = await self._project(batches, asked)
        finally:
            # After a failure, or once the file was emptied or replaced, the feeds go on from where it stands.
            replaced = generation != self._progress.generation
            for shard, feed in self._feeds.items():
                if (position := self._progress.positions[shard]) < feed.taken or replaced:
                    feed.seek(position)
                    self._seeks += 1
        if replaced:
            for watch in set[Watch]().union(*self._watches.values()):
                watch.notify(urgent=True)
        if self._on_write:
            self._on_write(sum(self._progress.positions))

    async def _project(self, batches: dict[int, Batch], asked: set[MissionKey] | None) -> ViewPositions:
        keep = len(self._writers) < _MAX_WRITERS
        self._writers = {writer: key for writer, key in self._writers.items() if key and keep}
        while True:
            try:
                return await self._store.run(project, self._store, batches, asked, self._writers, self._unsettled)
            except UnknownWritersError as unknown:
                for writer in unknown.writers:
                    self._writers[writer] = await self._deployment.keys.public_key_of(writer)

    async def _check_continuity(self) -> bool:
        """Empty the views, and return True, if the broker came back without commits that they hold.

        That follows a restore from a backup, or a power cut under a server that does not sync each write.
        """
        streams = self._deployment.streams
        if (reconnects := streams.connection.reconnects) == self._checked_at:
            return False
        lost = False
        for shard, (position, seq, data) in enumerate(await self._store.run(self._last_commits)):
            stream = subjects.log_stream(shard)
            stored = await streams.next(stream, subjects.all_logs(shard), seq - 1) if seq else None
            changed = stored is not None and stored.seq == seq and stored.data != data
            lost = lost or changed or await streams.last_sequence(stream) < position
        if lost:
            log.warning("the journal lost commits that the views hold; rebuilding them")
            self._progress = await self._store.run(self._store.empty)
        self._checked_at = reconnects
        return lost

    def _last_commits(self) -> list[tuple[int, int, bytes]]:
        query = "SELECT number - ?1, data FROM commits WHERE number BETWEEN ?1 AND ?1 + ?2 ORDER BY number DESC LIMIT 1"
        with self._store.transaction(write=False):
            return [
                (position, *(self._store.rows(query, [shard << SEQUENCE_BITS, position]) or [(0, b"")])[0])
                for shard, position in enumerate(self._store.positions().positions)
            ]


def _closed() -> RemitError:
    return RemitError("unavailable", "the views are shutting down")


def _fail(asks: dict[asyncio.Future[ViewPositions], MissionKey | None], error: Exception) -> None:
    for written in asks:
        if not written.done():
            written.set_exception(error)

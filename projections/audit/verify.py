"""Checks the whole journal: every link, signature, certificate, sealed part and blob."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import aclosing, closing

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import astuple

from ...base.errors import DamagedError, RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import StreamMessage
from ...broker.jetstream.snapshot import read_stream
from ...events.crypto import commit as commits
from ...events.ids import ROOT, TaskId
from ...events.values import FileRef
from ..projector import task_at
from ..rebuild import OnProgress
from .checkpoints import REMOVED, Mark, read_checkpoint, write_checkpoint
from .edit_checks import check_edits

_MAX_STRAYS = 100


async def verify(
    deployment: Deployment, on_progress: OnProgress | None = None, checkpoint: bytes | None = None
) -> Json:
    """Check the journal and the records, and return a report.

    It has `ok`, counts, and the lists `damaged`, `newer` and `strays`, which docs/operations/views.md explains.
    """
    # An empty name is a temporary file, so memory does not grow with the number of tasks.
    with closing(sqlite3.connect("")) as heads:
        check, about = _Check(deployment, heads), {}
        if checkpoint is not None:
            try:
                about = {"checkpoint": {"tasks": check.expect(read_checkpoint(deployment, checkpoint))}}
            except RemitError as error:
                about = {"ok": False, "checkpoint": {"problem": {"code": error.code, "message": error.message}}}
        return await check.run(on_progress) | about


async def checkpoint(deployment: Deployment, on_progress: OnProgress | None = None) -> tuple[Json, bytes]:
    """Return the report of `verify`, and a checkpoint of every task that passed."""
    with closing(sqlite3.connect("")) as heads:
        report = await _Check(deployment, heads).run(on_progress)
        marks = heads.execute("SELECT * FROM heads WHERE hash IS NOT NULL ORDER BY task")
        return report, await write_checkpoint(deployment, marks)


class _Check:
    def __init__(self, deployment: Deployment, heads: sqlite3.Connection) -> None:
        self.counts = dict.fromkeys(("commits", "missions", "tasks", "blobs", "without_key", "removed"), 0)
        self.findings: dict[str, list[Json]] = {"damaged": [], "newer": [], "strays": []}
        self._deployment = deployment
        self._heads = heads
        heads.execute("CREATE TABLE keyless (user TEXT, mission TEXT, PRIMARY KEY (user, mission)) WITHOUT ROWID")
        self._files_seen: LRUCache[tuple[str, str, str], bool] = LRUCache(4096)
        for table in ("heads", "expected"):
            heads.execute(f"CREATE TABLE {table} (task TEXT PRIMARY KEY, position INTEGER, hash TEXT) WITHOUT ROWID")

    def expect(self, marks: Iterable[Mark]) -> int:
        return self._heads.executemany("INSERT INTO expected VALUES (?, ?, ?)", marks).rowcount

    async def run(self, on_progress: OnProgress | None) -> Json:
        deployment = self._deployment
        total, done = await deployment.journal.length(), 0
        for shard in range(deployment.manifest.shards):
            async with aclosing(read_stream(deployment.streams, shard)) as batches:
                async for batch in batches:
                    for message in batch.messages:
                        await self.message(shard, message)
                    done += batch.through - batch.after
                    if on_progress:
                        on_progress(min(done, total), total)
        self._find_losses()
        await self._find_lost_keys()
        # Asked last, because a mission can be removed while it is being read.
        self.findings["damaged"] = [
            found
            for found in self.findings["damaged"]
            if not await deployment.journal.tombstone(TaskId(found["user"], found["mission"]))
        ]
        async for kind, finding in check_edits(deployment):
            self.findings[kind].append(finding)
        root = {"root": deployment.manifest.roots[-1].hex()}
        return {"ok": not any(self.findings.values())} | root | self.counts | self.findings

    async def _find_lost_keys(self) -> None:
        for user, mission in self._heads.execute("SELECT * FROM keyless").fetchall():
            root = TaskId(user, mission)
            if await self._deployment.erasures.is_key_gone(
                root
            ) and not await self._deployment.erasures.is_marked_erased(root):
                self._stop(root, 1, DamagedError(ROOT, 1, "its key is missing, and nothing says that it was erased"))

    def _find_losses(self) -> None:
        """Report what a checkpoint names and the journal has not reached, unless that task is already damaged."""
        query = """SELECT task, expected.position, expected.hash, coalesce(heads.position, 0)
            FROM expected LEFT JOIN heads USING (task) WHERE heads.task IS NULL
            OR (heads.hash != ?1 AND (expected.hash = ?1 OR heads.position < expected.position))"""
        for task, position, hash, reached in self._heads.execute(query, [REMOVED]).fetchall():
            id = TaskId(*task.split("."))
            if hash == REMOVED:
                cause = "the checkpoint has a tombstone for this mission, which is gone"
            else:
                lost = (
                    "its tail is cut off" if reached else f"the {'mission' if id.task == ROOT else 'task'} is missing"
                )
                cause = f"{lost}; the checkpoint has it up to position {position}"
            self._stop(id, reached + 1, DamagedError(id.task, reached + 1, cause))

    async def message(self, shard: int, message: StreamMessage) -> None:
        if (id := task_at(message.subject, shard, self._deployment.manifest.shards)) is None:
            if len(self.findings["strays"]) < _MAX_STRAYS:
                self.findings["strays"].append({"stream": subjects.log_stream(shard), "sequence": message.seq})
            return
        head = self._head(id)
        if tombstone := await self._deployment.journal.signed_tombstone(id, message.data):
            self.counts["removed"] += head is None or head[1] != REMOVED
            self._set_head(id, tombstone.envelope.position, REMOVED)
            return
        if head is None:
            head = (0, "")
            self.counts["tasks"] += id.task.startswith(ROOT)
            self.counts["missions"] += id.task == ROOT
            if id.parent and self._head(parent := id.relative(id.parent)) is None:
                self._stop(parent, 1, DamagedError(parent.task, 1, "the commit is missing"))
        position, previous = head[0] + 1, head[1]
        if previous is None:
            return
        try:
            self._set_head(id, position, await self._commit(id, position, previous, message.data))
            self.counts["commits"] += 1
        except RemitError as error:
            if error.code not in ("damaged", "unsealable", "newer_format"):
                raise
            is_placed = isinstance(error, DamagedError) or error.code == "newer_format"
            self._stop(id, position, error if is_placed else DamagedError(id.task, position, error.message))

    async def _commit(self, id: TaskId, position: int, previous: str, data: bytes) -> str:
        journal = self._deployment.journal
        commit = await journal.parse(id, position, data)
        commits.check_link(id, position, previous, commit.envelope)
        await journal.check_signature(commit)
        query = "SELECT 1 FROM expected WHERE task = ? AND position = ? AND hash NOT IN (?, ?)"
        if self._heads.execute(query, [str(id), position, commit.hash, REMOVED]).fetchone():
            raise DamagedError(id.task, position, "the commit there is not the one in the checkpoint")
        if (key := await self._deployment.keys.for_mission(id.user, id.mission)) is None:
            self.counts["without_key"] += 1
            self._heads.execute("REPLACE INTO keyless VALUES (?, ?)", [id.user, id.mission])
            return commit.hash
        _, events = await journal.open(commit.envelope, key)
        self.counts["blobs"] += bool(commit.envelope.sealed.blob)
        for file in files_in(events):
            if (name := (id.user, id.mission, file.blob)) not in self._files_seen:
                async for _ in self._deployment.blobs.read_file(id, key, file):
                    pass
                self._files_seen[name] = True
                self.counts["blobs"] += 1
        return commit.hash

    def _stop(self, id: TaskId, position: int, error: RemitError) -> None:
        place = {"user": id.user, "mission": id.mission, "task": id.task, "position": position}
        self.findings["newer" if error.code == "newer_format" else "damaged"].append(place | {"message": error.message})
        self._set_head(id, position, None)

    def _head(self, id: TaskId) -> tuple[int, str | None] | None:
        """Return a task's last checked position and hash. The hash is None once the task is known to be damaged."""
        return self._heads.execute("SELECT position, hash FROM heads WHERE task = ?", [str(id)]).fetchone()

    def _set_head(self, id: TaskId, position: int, hash: str | None) -> None:
        self._heads.execute("REPLACE INTO heads VALUES (?, ?, ?)", [str(id), position, hash])


def files_in(value: object) -> Iterator[FileRef]:
    """The files that a mission's events name, without those of earlier turns, which other missions hold."""
    if isinstance(value, FileRef):
        if not value.from_mission:
            yield value
    elif isinstance(value, Struct | tuple):
        for item in astuple(value) if isinstance(value, Struct) else value:
            yield from files_in(item)

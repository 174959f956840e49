"""The views' SQLite file: its schema, its positions in the journal, and the one thread that uses each connection."""

import asyncio
import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from eventsourcing.persistence import PersistenceError, Tracking
from eventsourcing.sqlite import SQLiteDatastore, SQLiteTrackingRecorder
from filelock import FileLock
from msgspec import Raw, Struct, json

from ..base.errors import RemitError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..broker.stores.restore_marker import last_restoration
from ..events.crypto.commit import FORMAT
from ..events.types import EVENT_TYPES

T = TypeVar("T")

VERSION = 7
FILE = "views.db"
SEQUENCE_BITS = 48
"""A commit's number is its stream's, followed by this many bits of its sequence there."""

_TABLES = {
    "meta": "(identity TEXT, generation TEXT)",
    "commits": "(number INTEGER PRIMARY KEY, data BLOB)",
    "missions": """(user TEXT, id TEXT, created INTEGER, agent TEXT, state TEXT, settled INTEGER, summary BLOB,
        UNIQUE (user, id))""",
    "trail": """(clock INTEGER, number INTEGER, user TEXT, mission TEXT, actor_kind TEXT, actor TEXT, actor_name TEXT,
        agent TEXT, types TEXT, tools TEXT, PRIMARY KEY (clock, number)) WITHOUT ROWID""",
    "inboxes": "(user TEXT, id TEXT, inbox TEXT, created INTEGER, PRIMARY KEY (user, id, inbox)) WITHOUT ROWID",
    "spending": """(user TEXT, quarter INTEGER, agent TEXT, model TEXT, calls INTEGER, input_tokens INTEGER,
        output_tokens INTEGER, cached_tokens INTEGER, lost_tokens INTEGER, cost INTEGER,
        PRIMARY KEY (user, quarter, agent, model)) WITHOUT ROWID""",
}
_INDEXES = {
    "missions_newest": "missions (user, created, id) WHERE state IS NOT NULL",
    "missions_by_state": "missions (user, state, created, id)",
    "missions_by_agent": "missions (user, agent, created, id)",
    "missions_unsettled": "missions (user, id) WHERE NOT settled",
    "inboxes_oldest": "inboxes (inbox, created, user, id)",
    "trail_by_user": "trail (user, clock, number)",
    "trail_by_mission": "trail (mission, user, number)",
}
_ROWS_A_STATEMENT = 256
"""Full statements of this size are compiled once. Larger ones cost more to compile than to run."""
_decode_commits = json.Decoder(list[tuple[int, Raw]]).decode


class ViewPositions(Struct, frozen=True):
    generation: str
    """New whenever the file was emptied or rebuilt."""
    positions: tuple[int, ...]


class BusyError(Exception):
    """Another process is writing."""


async def identity_of(deployment: Deployment) -> str:
    """All that the rows depend on. With the events' fields in it, an upgrade reads what it had to skip before."""
    events = [(kind.__struct_config__.tag, kind.__struct_fields__) for kind in EVENT_TYPES]
    # Unlike the deployment key, the directory's key is never used for a second journal.
    journal = (await deployment.keys.for_directory()).id
    restoration = await last_restoration(deployment.streams)
    return hashlib.sha256(json.encode([VERSION, FORMAT, events, restoration, journal])).hexdigest()


class ViewStore(SQLiteTrackingRecorder):
    """Everything but `run` and `close` blocks, and is called through `run`."""

    def __init__(self, path: Path, identity: str, shards: int) -> None:
        self.path = path
        self.shards = shards
        self._identity = identity
        self._thread = ThreadPoolExecutor(1, "remit-views")
        self._connection: sqlite3.Connection | None = None
        super().__init__(self._new_datastore())

    async def run(self, work: Callable[..., T], *arguments: object) -> T:
        while True:
            try:
                return await asyncio.get_running_loop().run_in_executor(self._thread, self._explained, work, arguments)
            except BusyError:
                await asyncio.sleep(0.01)

    async def close(self) -> None:
        if self._connection:
            self._connection.interrupt()
        await asyncio.get_running_loop().run_in_executor(self._thread, self.datastore.close)
        self._thread.shutdown(wait=False)

    def prepare(self) -> ViewPositions:
        """Makes the file, or empties it if it is of another version or journal, or no database at all."""
        with FileLock(f"{self.path}.lock"):
            try:
                return self._prepare()
            except (sqlite3.Error, PersistenceError) as error:
                if _code(error) not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                    raise
            self.datastore.close()
            self.datastore, self._connection = self._new_datastore(), None
            for suffix in ("-wal", "-shm", ""):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            return self._prepare()

    def empty(self) -> ViewPositions:
        with self.datastore.transaction(commit=True) as cursor:
            cursor.execute("PRAGMA user_version = 0")  # A write, so that the lock is taken before anything is read.
            cursor.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")
            for (name,) in cursor.fetchall():
                cursor.execute('DROP TABLE "{}"'.format(name.replace('"', '""')))
            self._create_table(cursor)
            for name, columns in _TABLES.items():
                cursor.execute(f"CREATE TABLE {name} {columns}")
            for name, columns in _INDEXES.items():
                cursor.execute(f"CREATE INDEX {name} ON {columns}")
            cursor.execute("INSERT INTO meta VALUES (?, ?)", (self._identity, os.urandom(8).hex()))
            cursor.execute(f"PRAGMA user_version = {VERSION}")
        with self.transaction(write=False) as progress:
            return progress

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[ViewPositions]:
        self._connect()
        with self.datastore.transaction(commit=write) as self._cursor:
            if write:
                self.rows("UPDATE meta SET identity = '' WHERE 0")  # Takes the lock before anything is read.
            identity, generation, tracked = self.rows(
                "SELECT *, (SELECT json_group_object(application_name, notification_id) FROM tracking) FROM meta"
            )[0]
            if identity != self._identity:
                raise RemitError(
                    "views", f"another version of Remit, or another deployment, took over {self.path}: restart this one"
                )
            positions = json.decode(tracked)
            yield ViewPositions(generation, tuple(positions.get(subjects.log_stream(n), 0) for n in range(self.shards)))

    def track(self, shard: int, sequence: int) -> None:
        self._insert_tracking(self._cursor, Tracking(subjects.log_stream(shard), sequence))

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        self._cursor.execute(query, values)
        return self._cursor.fetchall()

    def each(self, query: str) -> Iterator[Any]:
        self._cursor.execute(query)
        return iter(self._cursor.fetchone, None)

    # sqlite3 gives up the interpreter lock at every row, and beside a busy event loop it waits long to get it back.
    # So many rows travel in one step, both ways.

    def put(self, table: str, rows: Sequence[tuple[object, ...]], *, on_conflict: str = "") -> None:
        if not rows:
            return
        marks = f"({','.join('?' * len(rows[0]))})"
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            part = rows[start : start + _ROWS_A_STATEMENT]
            query = f"REPLACE INTO {table} VALUES {','.join([marks] * len(part))} {on_conflict}"  # noqa: S608
            self.rows(query, list(chain.from_iterable(part)))

    def json_array(self, query: str, values: Sequence[object] = ()) -> bytes:
        """The JSON in the query's column `item`, in no certain order."""
        items = self.rows(f"SELECT CAST(group_concat(item) AS BLOB) FROM ({query})", values)[0][0]  # noqa: S608
        return b"[%b]" % (items or b"")

    def commits(self, numbers: Iterable[int]) -> dict[int, bytes]:
        query = "SELECT '[' || number || ',' || data || ']' AS item FROM json_each(?) JOIN commits ON number = value"
        found = self.json_array(query, [json_list(numbers)])
        return {number: bytes(data) for number, data in _decode_commits(found)}

    def be_a_draft(self) -> None:
        """For a file that nobody reads until it is whole, and that a crash makes worthless anyway."""
        self._connect().executescript(
            "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA cache_size = -64000"
        )

    @contextmanager
    def beside(self, other: Path) -> Iterator[dict[str, int]]:
        """A write transaction that can read another file as `other`. Gives that file's positions, by stream."""
        self._connect().execute("ATTACH ? AS other", [str(other)])
        with self.transaction(write=True):
            yield dict(self.rows("SELECT application_name, notification_id FROM other.tracking"))
        self._connect().execute("DETACH other")

    def replace_with(self, other: Path) -> None:
        """One transaction, so that other processes see the old rows or the new."""
        with closing(sqlite3.connect(other)) as source:
            source.backup(self._connect())
        with suppress(sqlite3.OperationalError):
            self._connect().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _prepare(self) -> ViewPositions:
        self.path.touch(mode=0o600)
        connection = self._connect()
        if connection.execute("PRAGMA user_version").fetchall()[0][0] == VERSION:
            with suppress(RemitError), self.transaction(write=False) as progress:
                return progress
        return self.empty()

    def _new_datastore(self) -> SQLiteDatastore:
        return SQLiteDatastore(self.path.absolute().as_uri(), lock_timeout=1, pool_size=1, max_overflow=0)

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            with self.datastore.get_connection(commit=False) as pooled:
                connection = pooled.cursor().sqlite_cursor.connection
            # No sync at a commit: a power cut takes rows and positions back together.
            connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8000")
            self._connection = connection
        return self._connection

    def _explained(self, work: Callable[..., T], arguments: Sequence[object]) -> T:
        try:
            return work(*arguments)
        except (sqlite3.Error, PersistenceError, OSError) as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise BusyError from None
            advice = "; `remit rebuild` mends them" if _code(error) == sqlite3.SQLITE_CORRUPT else ""
            raise RemitError("views", f"cannot use the views in {self.path}: {error}{advice}") from None


def json_list(values: Iterable[object] | None) -> str | None:
    """For `json_each`, which takes any number of values as one variable."""
    return None if values is None else json.encode(list(values)).decode()


def _code(error: BaseException) -> int:
    cause = error.__cause__ if isinstance(error, PersistenceError) else error
    return getattr(cause, "sqlite_errorcode", 0) & 0xFF

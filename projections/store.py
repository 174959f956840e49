"""Stores the views in one SQLite file, together with how far they have read each journal stream.

The `eventsourcing` library opens the file, runs the transactions, creates the tables and records the positions.
"""

import asyncio
import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from eventsourcing.persistence import OperationalError, PersistenceError, Tracking
from eventsourcing.sqlite import SQLiteCursor, SQLiteDatastore, SQLiteTrackingRecorder
from filelock import FileLock
from msgspec import Raw, Struct, json

from ..base.customers import SEPARATOR
from ..base.errors import RemitError
from ..broker import subjects
from ..broker.deployment import Deployment
from ..broker.stores.restore_marker import last_restoration
from ..events.crypto.commit import FORMAT
from ..events.types import EVENT_TYPES

T = TypeVar("T")

VERSION = 10
FILE = "views.db"
SEQUENCE_BITS = 48
"""A commit's number is its stream's, followed by this many bits of its sequence there."""


class ViewTable(NamedTuple):
    """The SQL that defines a table of the views, and the columns that put its rows in a fixed order."""

    columns: str
    order: str


TABLES = {
    "commits": ViewTable("(number INTEGER PRIMARY KEY, data BLOB)", "number"),
    "missions": ViewTable(
        """(user TEXT, id TEXT, created INTEGER, agent TEXT, state TEXT, settled INTEGER, conversation TEXT,
        summary BLOB, UNIQUE (user, id))""",
        "user, id",
    ),
    "trail": ViewTable(
        """(clock INTEGER, number INTEGER, user TEXT, mission TEXT, actor_kind TEXT, actor TEXT, actor_name TEXT,
        agent TEXT, types TEXT, tools TEXT, PRIMARY KEY (clock, number)) WITHOUT ROWID""",
        "clock, number",
    ),
    "inboxes": ViewTable(
        "(user TEXT, id TEXT, inbox TEXT, created INTEGER, PRIMARY KEY (user, id, inbox)) WITHOUT ROWID",
        "user, id, inbox",
    ),
    "spending": ViewTable(
        """(user TEXT, quarter INTEGER, agent TEXT, model TEXT, calls INTEGER, input_tokens INTEGER,
        output_tokens INTEGER, cached_tokens INTEGER, lost_tokens INTEGER, cost INTEGER,
        PRIMARY KEY (user, quarter, agent, model)) WITHOUT ROWID""",
        "user, quarter, agent, model",
    ),
    "mission_spending": ViewTable(
        """(user TEXT, quarter INTEGER, agent TEXT, model TEXT, mission TEXT, calls INTEGER, input_tokens INTEGER,
        output_tokens INTEGER, cached_tokens INTEGER, lost_tokens INTEGER, cost INTEGER,
        PRIMARY KEY (user, quarter, agent, model, mission)) WITHOUT ROWID""",
        "user, quarter, agent, model, mission",
    ),
}
"""Every table whose rows come from the journal. A rebuild copies and hashes all of them."""
_WORD_TABLES = {
    "indexed_missions": """(entry INTEGER PRIMARY KEY, user TEXT, id TEXT, created INTEGER, stamp TEXT,
        due INTEGER DEFAULT 1, terms BLOB DEFAULT x'', UNIQUE (user, id))""",
    "words": "(term INTEGER, created INTEGER, entry INTEGER, PRIMARY KEY (term, created, entry)) WITHOUT ROWID",
    "words_erased": "(since_rewrite INTEGER PRIMARY KEY)",
}
"""The word index. It is filled later, with the users' keys, so a rebuild leaves every mission due."""
IS_FORK = """instr(CAST(summary AS TEXT), '"origin":')"""
ORIGIN = "json_extract(CAST(summary AS TEXT), '$.origin[0]')"
_INDEXES = {
    "indexed_missions_due": "indexed_missions (user, created) WHERE due",
    "missions_by_origin": f"missions (user, {ORIGIN}, created) WHERE {IS_FORK}",
    "missions_newest": "missions (user, created, id) WHERE state IS NOT NULL",
    "missions_by_state": "missions (user, state, created, id)",
    "missions_by_agent": "missions (user, agent, created, id)",
    "missions_by_conversation": "missions (user, conversation, created, id)",
    "missions_unsettled": "missions (user, id) WHERE NOT settled",
    "inboxes_oldest": "inboxes (inbox, created, user, id)",
    "trail_by_user": "trail (user, clock, number)",
    "trail_by_mission": "trail (mission, user, number)",
}
_LOCK_SECONDS = 1
_NO_SYNC_AT_COMMIT = "PRAGMA synchronous = NORMAL"
"""This is safe, because a power cut takes rows and positions back together."""
_ROWS_A_STATEMENT = 256
"""Full statements of this size are compiled once. Larger ones cost more to compile than to run."""
_decode_commits = json.Decoder(list[tuple[int, Raw]]).decode


class ViewPositions(Struct, frozen=True):
    """The last sequence that the views have read in each journal stream, by shard."""

    generation: str
    """New whenever the file was emptied or rebuilt."""
    positions: tuple[int, ...]


class BusyError(Exception):
    """Another process is writing."""


async def identity_of(deployment: Deployment) -> str:
    """Hash all that the rows depend on, so that a file made under other conditions is rebuilt.

    The events' fields are part of it, so an upgrade reads the commits that the older version had to skip.
    """
    events = [(kind.__struct_config__.tag, kind.__struct_fields__) for kind in EVENT_TYPES]
    # Unlike the deployment key, the directory's key is never used for a second journal.
    journal = (await deployment.keys.for_directory()).id
    restoration = await last_restoration(deployment.streams)
    return hashlib.sha256(json.encode([VERSION, FORMAT, events, restoration, journal])).hexdigest()


class _Datastore(SQLiteDatastore):
    """One connection, on which a transaction that begins inside another joins it.

    The recorder's methods each begin a transaction. Joining is what commits a position together with its rows.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path.absolute().as_uri(), lock_timeout=_LOCK_SECONDS, pool_size=1, max_overflow=0)
        self._open: SQLiteCursor | None = None

    @contextmanager
    def transaction(self, *, commit: bool) -> Iterator[SQLiteCursor]:
        if self._open:
            try:
                yield self._open
            except sqlite3.OperationalError as error:
                raise OperationalError(error) from error  # How `create_table` learns that its table is missing.
        else:
            with super().transaction(commit=commit) as cursor:
                self._open = cursor
                try:
                    yield cursor
                finally:
                    self._open = None


class ViewStore(SQLiteTrackingRecorder):
    """One connection to the views' file, and the thread that uses it. Several, in any process, can share the file.

    Every method but `run` and `close` blocks, and is called through `run`.
    """

    def __init__(self, path: Path, identity: str, shards: int) -> None:
        self.path = path
        self.shards = shards
        self.has_erased = False
        """Whether the write-ahead log may still hold rows that were deleted to erase them."""
        self._identity = identity
        self._thread = ThreadPoolExecutor(1, "remit-views")
        self._interrupt: Callable[[], None] | None = None
        self._revision = ("", 0)
        """The file's generation, and a number that SQLite changes whenever another connection has written."""
        self._positions: dict[int, int] = {}
        """Those read or written at this revision. Each would otherwise cost a statement for every query."""
        super().__init__(_Datastore(path))

    def construct_create_table_statements(self) -> list[str]:
        return [
            *super().construct_create_table_statements(),
            "CREATE TABLE meta (identity TEXT, generation TEXT)",
            *(f"CREATE TABLE {name} {table.columns}" for name, table in TABLES.items()),
            *(f"CREATE TABLE {name} {columns}" for name, columns in _WORD_TABLES.items()),
            *(f"CREATE INDEX {name} ON {columns}" for name, columns in _INDEXES.items()),
        ]

    async def run(self, work: Callable[..., T], *arguments: object) -> T:
        """Call `work` on the store's thread, and again for as long as another process holds the write lock."""
        while True:
            try:
                return await asyncio.get_running_loop().run_in_executor(self._thread, self._explained, work, arguments)
            except BusyError:
                await asyncio.sleep(0.01)

    async def close(self) -> None:
        if self._interrupt:
            self._interrupt()
        await asyncio.get_running_loop().run_in_executor(self._thread, self.datastore.close)
        self._thread.shutdown(wait=False)

    def prepare(self) -> ViewPositions:
        """Create the file, or empty it if it is of another version or journal, or no database at all."""
        with FileLock(f"{self.path}.lock"):
            try:
                return self._prepare()
            except (sqlite3.Error, PersistenceError) as error:
                if _code(error) not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                    raise
            self.datastore.close()
            self.datastore, self._interrupt = _Datastore(self.path), None
            for suffix in ("-wal", "-shm", ""):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            return self._prepare()

    def empty(self) -> ViewPositions:
        """Replace all tables with empty ones, under a new generation."""
        with self.datastore.transaction(commit=True) as self._cursor:
            self.rows("PRAGMA user_version = 0")  # A write, so that the lock is taken before anything is read.
            for (name,) in self.rows(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
            ):
                self.rows('DROP TABLE "{}"'.format(name.replace('"', '""')))
            self.create_table()
            self.rows("INSERT INTO meta VALUES (?, ?)", (self._identity, os.urandom(8).hex()))
            self.rows(f"PRAGMA user_version = {VERSION}")
        with self.transaction(write=False):
            return self.positions()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[str]:
        """Begin the transaction that the methods below need. Yields the file's generation."""
        self._connect()
        try:
            with self.datastore.transaction(commit=write) as self._cursor:
                if write:
                    self.rows("UPDATE meta SET identity = '' WHERE 0")  # Takes the lock before anything is read.
                identity, generation, data_version = self.rows("SELECT * FROM meta, pragma_data_version")[0]
                if identity != self._identity:
                    cause = f"another version of Remit, or another deployment, took over {self.path}"
                    raise RemitError("views", f"{cause}: restart this one")
                if self._revision != (generation, data_version):
                    self._revision, self._positions = (generation, data_version), {}
                yield generation
        except BaseException:
            self._positions = {}  # Some may have been rolled back.
            raise

    def positions(self) -> ViewPositions:
        for shard in range(self.shards):
            if shard not in self._positions:
                self._positions[shard] = self.max_tracking_id(subjects.log_stream(shard)) or 0
        return ViewPositions(self._revision[0], tuple(self._positions[shard] for shard in range(self.shards)))

    def track(self, shard: int, sequence: int) -> None:
        """Move a stream's position forward. The library refuses a position that is not past the stored one."""
        self.insert_tracking(Tracking(subjects.log_stream(shard), sequence))
        self._positions[shard] = sequence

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
        """Return the JSON values in the query's column `item` as one array, in no certain order."""
        items = self.rows(f"SELECT CAST(group_concat(item) AS BLOB) FROM ({query})", values)[0][0]  # noqa: S608
        return b"[%b]" % (items or b"")

    def commits(self, numbers: Iterable[int]) -> dict[int, bytes]:
        query = "SELECT '[' || number || ',' || data || ']' AS item FROM json_each(?) JOIN commits ON number = value"
        found = self.json_array(query, [json_list(numbers)])
        return {number: bytes(data) for number, data in _decode_commits(found)}

    def rewrite(self, table: str) -> None:
        """Move a table of the word index to new pages, and zero the old ones.

        Deleting a row zeroes it, but not the copies that SQLite left behind when it moved rows between pages.
        """
        self.rows(f"CREATE TABLE rewritten {_WORD_TABLES[table]}")
        self.rows(f"INSERT INTO rewritten SELECT * FROM {table}")  # noqa: S608
        self.rows(f"DROP TABLE {table}")
        self.rows(f"ALTER TABLE rewritten RENAME TO {table}")
        for name, columns in _INDEXES.items():
            if columns.startswith(f"{table} "):
                self.rows(f"CREATE INDEX {name} ON {columns}")
        self.has_erased = True

    def clear_log(self) -> None:
        """Empty the write-ahead log if rows were erased. If a reader is in the way, the next call tries again."""
        if self.has_erased:
            with suppress(sqlite3.OperationalError):
                self.has_erased = bool(self._outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])

    def be_a_draft(self) -> None:
        """Give up crash safety for speed. For a file that nobody reads until it is whole."""
        self._connect()
        self._outside_transaction("PRAGMA journal_mode = MEMORY")
        self._outside_transaction("PRAGMA synchronous = OFF")
        self._outside_transaction("PRAGMA cache_size = -64000")

    @contextmanager
    def merging(self, other: Path, shards: Iterable[int]) -> Iterator[None]:
        """Begin a write transaction that reads another file as `other`, and takes over its positions in `shards`."""
        with closing(_Datastore(other)) as datastore:
            recorder = SQLiteTrackingRecorder(datastore)
            positions = {shard: recorder.max_tracking_id(subjects.log_stream(shard)) for shard in shards}
        self._outside_transaction("ATTACH ? AS other", [str(other)])
        with self.transaction(write=True):
            yield
            for shard, sequence in positions.items():
                if sequence:
                    self.track(shard, sequence)
        self._outside_transaction("DETACH other")

    def replace_with(self, other: Path) -> None:
        """Copy another file over this one in one transaction, so that other processes see the old rows or the new."""
        with closing(sqlite3.connect(other)) as source, closing(sqlite3.connect(self.path, _LOCK_SECONDS)) as target:
            target.execute(_NO_SYNC_AT_COMMIT)
            source.backup(target)
        with suppress(sqlite3.OperationalError):
            self._outside_transaction("PRAGMA wal_checkpoint(TRUNCATE)")

    def _prepare(self) -> ViewPositions:
        self.path.touch(mode=0o600)
        self._connect()
        if self._outside_transaction("PRAGMA user_version")[0][0] == VERSION:
            with suppress(RemitError), self.transaction(write=False):
                return self.positions()
        return self.empty()

    def _connect(self) -> None:
        if self._interrupt is None:
            with self.datastore.get_connection(commit=False) as connection, connection.cursor() as cursor:
                cursor.execute(_NO_SYNC_AT_COMMIT)
                cursor.execute("PRAGMA secure_delete = ON")
                cursor.execute("PRAGMA wal_autocheckpoint = 8000")
                self._interrupt = cursor.connection.interrupt

    def _outside_transaction(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self.datastore.get_connection(commit=False) as connection, connection.cursor() as cursor:
            return cursor.execute(statement, values).fetchall()

    def _explained(self, work: Callable[..., T], arguments: Sequence[object]) -> T:
        try:
            return work(*arguments)
        except (sqlite3.Error, PersistenceError, OSError) as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise BusyError from None
            advice = "; `remit rebuild` mends them" if _code(error) == sqlite3.SQLITE_CORRUPT else ""
            raise RemitError("views", f"cannot use the views in {self.path}: {error}{advice}") from None


def has_customers(owners: Iterable[str] | None) -> bool:
    return any(owner.endswith(SEPARATOR) for owner in owners or ())


def among_owners(owners: Iterable[str] | None) -> str:
    """The condition that `user` is among these owners, which may hold `all_customers`. It takes their `json_list`."""
    if has_customers(owners):
        return "EXISTS (SELECT 1 FROM json_each(?) WHERE value IN (user, substr(user, 1, instr(user, '~'))))"
    return "user IN (SELECT value FROM json_each(?))"


def json_list(values: Iterable[object] | None) -> str | None:
    """Encode values for `json_each`, which takes any number of values as one variable."""
    return None if values is None else json.encode(list(values)).decode()


def _code(error: BaseException) -> int:
    cause = error.__cause__ if isinstance(error, PersistenceError) else error
    return getattr(cause, "sqlite_errorcode", 0) & 0xFF

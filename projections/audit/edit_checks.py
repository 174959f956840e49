"""The part of `verify` that checks records: each edit's signature, key and sealed part, and each mark of erasure."""

import itertools
import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing

from msgspec.structs import astuple

from ...base.errors import RemitError
from ...base.json import Json
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import StreamMessage
from ...broker.jetstream.snapshot import read_after
from ...broker.stores.records import Record
from ...events import edits
from ...events.ids import RecordId


async def check_edits(deployment: Deployment) -> AsyncIterator[tuple[str, Json]]:
    """Check every record, and yield each finding with the name of the report's list that it belongs in."""
    # Sorted by record in a temporary file, so memory holds one record at a time.
    with closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE stored (record TEXT, subject TEXT, seq INTEGER, time INTEGER, data BLOB)")
        async for each in read_after(
            deployment.streams, subjects.RECORDS, subjects.record(RecordId("*", "*", "*"), ">"), 0
        ):
            name = ".".join(astuple(subjects.record_in(each.subject)))
            spool.execute("INSERT INTO stored VALUES (?,?,?,?,?)", [name, each.subject, each.seq, each.time, each.data])
        for name, rows in itertools.groupby(spool.execute("SELECT * FROM stored ORDER BY 1, 3"), lambda row: row[0]):
            id = RecordId(*name.split("."))
            try:
                await _check(deployment, id, [StreamMessage(*row[1:]) for row in rows])
            except RemitError as error:
                if error.code not in ("damaged", "unsealable", "newer_format"):
                    raise
                place = {"user": id.user, "record": str(id)}
                yield "newer" if error.code == "newer_format" else "damaged", place | {"message": error.message}


async def _check(deployment: Deployment, id: RecordId, messages: list[StreamMessage]) -> None:
    if marks := [each.data for each in messages if each.subject == subjects.record(id, "erased")]:
        if not await deployment.erasures.is_signed_mark(id, marks[0]):
            raise RemitError("damaged", f"record {id} is marked as erased, without a signature that matches")
        return
    record, stored = Record(id), {message.subject for message in messages}
    for message in messages:
        await deployment.records.take(record, message)
    if record.sealed:
        used = {
            edits.from_bytes(each.data).edit.sealed.key
            for each in messages
            if each.subject == subjects.record(id, "edit")
        }
        is_lost = any(subjects.record(id, f"key.{key}") not in stored for key in used)
        # It may have been erased while the stream was read.
        if is_lost and not await deployment.streams.last(subjects.RECORDS, subjects.record(id, "erased")):
            raise RemitError("damaged", f"a key of record {id} is missing, and nothing says that it was erased")

"""All of a user's data as one JSON document, written a page or a file at a time."""

import base64
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from msgspec import json

from ..api.schedules import ScheduleReply
from ..base.errors import RemitError
from ..base.json import Json
from .base import ApiClient
from .long_reply import save_reply

_PART_BYTES = 3 << 18
"""A multiple of three, so that the parts' base64 can be joined."""


@contextmanager
def new_private_file(file: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that gets its name when the block ends without an error."""
    if file.exists():
        raise RemitError("conflict", f"{file} exists already")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with draft.open("wb") as out:
                yield out
            os.replace(draft, file)
    except OSError as error:
        raise RemitError("bad_request", f"cannot write {file}: {error.strerror}") from None


async def write_takeout(client: ApiClient, user: str, out: IO[bytes]) -> Json:
    """Write all data of the client's user, and return how many records, schedules and missions that is."""
    out.seek(0)  # A second attempt starts afresh.
    out.truncate()
    out.write(b'{"v":1,"user":%b' % json.encode(user))
    records = await _array(out, "records", _records(client))
    schedules = await _array(out, "schedules", _schedules(client))
    out.write(b',"missions":[')
    missions = 0
    async for brief in (each async for page in client.list.pages(None) for each in page["missions"]):
        mission = await client.get(id=(id := brief["id"]))
        out.write(b"," * bool(missions) + b"\n" + json.encode(mission).removesuffix(b"}"))
        await _array(out, "events", _events(client, id))
        await _write_files(client, id, out)
        out.write(b"}")
        missions += 1
    out.write(b"]}\n")
    return {"records": records, "schedules": schedules, "missions": missions}


async def _array(out: IO[bytes], name: str, items: AsyncIterator[object]) -> int:
    out.write(b',"%b":[' % name.encode())
    count = 0
    async for item in items:
        out.write(b"," * bool(count) + b"\n" + json.encode(item))
        count += 1
    out.write(b"]")
    return count


async def _events(client: ApiClient, id: str) -> AsyncIterator[Json]:
    async for page in client.log.pages(None, id=id):
        for item in page["events"]:
            yield {name: value for name, value in item.items() if name != "cursor"}


async def _records(client: ApiClient) -> AsyncIterator[Json]:
    after = 0
    while after is not None:
        page = json.decode(await client.takeout(after=after))
        for record in page["records"]:
            yield record
        after = page["next"]


async def _schedules(client: ApiClient) -> AsyncIterator[ScheduleReply]:
    async for page in client.schedule_list.pages(None):
        for brief in page["schedules"]:
            yield await client.schedule_get(id=brief["schedule"])


async def _write_files(client: ApiClient, id: str, out: IO[bytes]) -> None:
    try:
        files = json.decode(await client.takeout(id=id))["files"]
    except RemitError as error:
        if error.code != "damaged":
            raise
        out.write(b',"files":[\n%b]' % json.encode({"unreadable": error.message}))
        return
    out.write(b',"files":[')
    for number, file in enumerate(files):
        about = json.encode({name: file[name] for name in ("name", "media_type", "blob")})
        out.write(b"," * bool(number) + b'\n%b,"base64":"' % about.removesuffix(b"}"))
        with tempfile.TemporaryFile() as content:
            await save_reply(client, "takeout", content, id=id, blob=file["blob"])
            while part := content.read(_PART_BYTES):
                out.write(base64.b64encode(part))
        out.write(b'"}')
    out.write(b"]")

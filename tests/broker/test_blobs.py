"""Files are sealed in pieces that open only whole and in order, and a put that fails leaves nothing."""

import asyncio
import hashlib
import os

import pytest
from msgspec import msgpack

from remit.base.errors import RemitError
from remit.broker.stores import blobs as blobs_module
from remit.events.crypto.sealed_file import PIECE_BYTES, FileOpener, FileSealer
from remit.events.crypto.sealing import Key
from remit.events.ids import TaskId
from remit.events.values import FileRef

ID, KEY, STREAM = TaskId("me", "m"), Key.generate(), "OBJ_REMIT_BLOBS"
CONTENT = os.urandom(3 * PIECE_BYTES + 5)


def sealed(content):
    sealer = FileSealer(ID, KEY)
    return [sealer.header, *sealer.seal(content), sealer.end()]


def opened(parts, id=ID):
    opener, data = FileOpener(id, KEY), b"".join(parts)
    return (
        b"".join(each for at in range(0, len(data), 9973) for each in opener.open(data[at : at + 9973])) + opener.end()
    )


def test_a_file_opens_only_whole_in_order_and_in_its_mission():
    for size in (0, 1, PIECE_BYTES, len(CONTENT)):
        assert opened(sealed(CONTENT[:size])) == CONTENT[:size]
    (head, a, b, c, end), other = sealed(CONTENT), sealed(CONTENT)
    for parts in (
        [head, b, a, c, end],
        [head, a, c, end],
        [head, a, b, c],
        [head, a, b, c, end[:-32]],
        [head, a, b, c, end, end[-32:]],
        [head, a, other[2], c, end],
        [head],
        [],
    ):
        with pytest.raises(RemitError, match="does not open"):
            opened(parts)
    with pytest.raises(RemitError, match="does not open"):
        opened([head, a, b, c, end], TaskId("me", "other"))
    with pytest.raises(RemitError, match="newer Remit"):
        opened([head[:10], b"\3", head[11:]])


async def test_the_store_keeps_only_whole_files_and_opens_those_of_version_1(team, monkeypatch):
    team.configure({"a": ""})
    deployment = (await team.here(worker=False, serve=False)).deployment
    blobs, streams = deployment.blobs, deployment.streams

    async def then(act):
        yield CONTENT
        await act()
        yield CONTENT

    async def breaks():
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        await blobs.put_stream(ID, KEY, "a", "", then(breaks))
    stalled = asyncio.Event()
    putting = asyncio.create_task(blobs.put_stream(ID, KEY, "a", "", then(lambda: stalled.set() or asyncio.Future())))
    await stalled.wait()
    assert await streams.subjects(STREAM, ">")
    putting.cancel()
    await asyncio.wait([putting])
    monkeypatch.setattr(blobs_module, "MAX_FILE_BYTES", len(CONTENT))
    with pytest.raises(RemitError, match="'a' is past the limit of 100 MiB"):
        await blobs.put_stream(ID, KEY, "a", "", then(lambda: asyncio.sleep(0)))
    assert not await streams.subjects(STREAM, ">")

    for content, media_type, excerpt in (
        ("Müller €".encode("utf-16"), "", "Müller €"),
        ("Müller €".encode("cp1252"), "", ""),
        ("Müller €".encode("cp1252"), "text/csv; charset=windows-1252", "Müller €"),
        (("€" * 5000).encode(), "", "€" * 2000),
    ):
        file = await blobs.put_file(ID, KEY, "a", media_type, content)
        assert (file.excerpt, await blobs.get_file(ID, KEY, file)) == (excerpt, content)
        await blobs.delete(ID, file.blob)
    assert not await streams.subjects(STREAM, ">")

    old = msgpack.encode({"v": 1, "sealed": KEY.seal(CONTENT, "file me.m")})
    hash = hashlib.sha256(old).hexdigest()
    await (await team.nats.jetstream().object_store("REMIT_BLOBS")).put(f"me.m.{hash}", old)
    assert await blobs.get_file(ID, KEY, FileRef("", "", 0, hash)) == CONTENT
    other = await blobs.put_file(TaskId("me", "other"), KEY, "a", "", CONTENT)
    await blobs.put_file(ID, KEY, "a", "", CONTENT)
    await blobs.remove({("me", "m")})
    assert await blobs.get_file(TaskId("me", "other"), KEY, other) == CONTENT
    await blobs.remove({("me", "other")})
    assert not await streams.subjects(STREAM, ">")

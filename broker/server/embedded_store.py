"""Keeping the embedded broker's streams whole on a nats-server that mishandles encrypted ones.

A stream has no index after an early crash. 2.10.27 then writes a new key and leaves
the stream's description under the old one, so that the next start finds no such stream. It also loses what is
written to an encrypted stream that was empty at its start. 2.15.1 does neither.
"""

import hashlib
import json
from contextlib import suppress

from ...base.errors import RemitError
from .. import embedded_files as files
from ..connection.address import ServerAddress
from ..connection.connect import connect
from ..connection.server_fitness import RELEASES
from ..home import Home
from ..jetstream.streams import NO_STREAM, Streams
from .binary import Binary

SOUND_SINCE = (2, 15)


def mend_stream_keys(home: Home) -> None:
    """Gives each unchanged stream description its key back.

    Call it before each start, in case the last one never reached `settle`.
    """
    earlier: dict[str, str] = {}
    with suppress(ValueError):
        earlier = json.loads(home.read(files.STREAM_KEYS) or "{}")
    now: dict[str, str] = {}
    with home.explained():
        for description in (home.path / files.STORE).glob("jetstream/*/streams/*/meta.inf"):
            with suppress(FileNotFoundError):
                key = description.with_name("meta.key")
                digest, found = hashlib.sha256(description.read_bytes()).hexdigest(), key.read_bytes().hex()
                now[digest] = earlier.get(digest, found)
                if now[digest] != found:
                    key.write_bytes(bytes.fromhex(now[digest]))
                    (description.parent / "msgs/index.db").unlink()  # It is under the new key. The server rebuilds it.
    if now != earlier:
        home.write(files.STREAM_KEYS, json.dumps(now))


def require_readable(home: Home, binary: Binary) -> None:
    """Refuses a store of 2.9 on 2.10.27, which opens it but loses what is written to a stream that was empty."""
    if binary.version < SOUND_SINCE and any((home.path / files.STORE).glob("jetstream/*/streams/*/msgs/*.idx")):
        raise RemitError(
            "no_server",
            f"nats-server 2.9 wrote the store in {home.path}, and {binary} can lose missions in such a store: "
            f"download 2.15 or newer from {RELEASES}, and set REMIT_NATS_SERVER to its path",
        )


def unindex_empty_streams(home: Home) -> None:
    """Deletes the indexes of empty streams. Call it before each start.

    2.10.27 loses what it writes to an empty block that it knows from an index.
    """
    with home.explained():
        for folder in (home.path / files.STORE).glob("jetstream/*/streams/*/msgs"):
            blocks = list(folder.glob("*.blk"))
            if blocks and not any(block.stat().st_size for block in blocks):
                (folder / "index.db").unlink(missing_ok=True)


def without_index(home: Home) -> list[str]:
    folders = (home.path / files.STORE).glob("jetstream/*/streams/*")
    return [folder.name for folder in folders if not (folder / "msgs/index.db").exists()]


async def settle(address: ServerAddress, names: list[str]) -> None:
    """After a start, updates the streams that were `without_index`, which writes key and description together."""
    connection = await connect(address, name="remit", forever=False)
    try:
        await connection.open_fast_requests()
        streams = Streams(connection)
        for name in names:
            if not (info := await streams.manage(f"STREAM.INFO.{name}", tolerate=(NO_STREAM,))).error:
                await streams.manage(f"STREAM.UPDATE.{name}", info.config)
    finally:
        await connection.close()

"""Fetches a reply that may be too large to hold, such as an export with its files."""

import base64
from typing import Any, BinaryIO

from .base import ApiClient


async def save_reply(client: ApiClient, verb: str, out: BinaryIO, **fields: Any) -> None:
    """Write the reply's chunks to `out`, and rewind it. It starts again if what the reply describes changes."""
    offset, digest = 0, None
    while offset is not None:
        chunk = await client.request(verb, **fields, offset=offset)
        if offset and chunk["sha256"] != digest:
            offset = 0
            continue
        out.seek(offset)
        out.truncate()
        out.write(base64.b64decode(chunk["data"]))
        offset, digest = chunk["next"], chunk["sha256"]
    out.seek(0)

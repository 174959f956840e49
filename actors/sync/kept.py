"""The items that a server keeps for a user's other devices. One too large for a message is kept in parts."""

import hashlib

from msgspec import json

from ...base.errors import RemitError
from ...broker.sync.sync_state import SyncStore
from ...events.values import Value
from .items import Item, Kept


class _Head(Value):
    """A `Kept`, or what stands in place of one: the digest and the number of the parts of its JSON."""

    v: int
    item: Item | None = None
    digest: str = ""
    count: int = 0


class _Part(Value):
    v: int
    data: bytes


async def keep_once(store: SyncStore, name: str, item: Item, max_message: int) -> None:
    data, size = json.encode(whole := Kept(1, item)), max_message // 2
    if len(data) <= size:
        await store.put_once(name, whole)
    elif await store.get(name, _Head) is None:
        # Named by their content: two devices may send one item at once, and each seals it into other bytes.
        digest, starts = hashlib.sha256(b"%d %b" % (size, data)).hexdigest()[:32], range(0, len(data), size)
        for number, start in enumerate(starts):
            await store.put_once(f"part.{digest}.{number}", _Part(1, data[start : start + size]))
        await store.put_once(name, _Head(1, None, digest, len(starts)))


async def kept_item(store: SyncStore, stored: bytes) -> Item:
    if (head := json.decode(stored, type=_Head)).item is not None:
        return head.item
    data = bytearray()
    for number in range(head.count):
        if (part := await store.get(f"part.{head.digest}.{number}", _Part)) is None:
            raise RemitError("damaged", f"part {number} of an item that is kept for devices is missing")
        data += part.data
    return json.decode(data, type=Kept).item

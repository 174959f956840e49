"""The files that define a user's own agents. They sync sealed, and reach a folder only when the user asks."""

import hmac
import time

from msgspec import json

from ...base.errors import RemitError
from ...broker.deployment import Deployment
from ...broker.sync.sync_state import SyncStore
from ...events.crypto.sealing import Key
from ...events.values import Value
from . import items as i

MAX_FILE_BYTES = 200_000


class SharedFile(Value):
    """The name and content of one synced file, once unsealed."""

    name: str
    content: bytes


async def share(deployment: Deployment, user: str, file: SharedFile) -> None:
    if len(file.content) > MAX_FILE_BYTES:
        raise RemitError("too_large", f"{file.name} is larger than {MAX_FILE_BYTES:,} bytes")
    key, sync_store = await deployment.keys.require_user(user), SyncStore(deployment.streams, user)
    id = hmac.digest(key.reveal(), b"remit shared file 1\n" + file.name.encode(), "sha256").hex()[:32]
    clock = max(time.time_ns() // 1000, await _clock(sync_store, id) + 1)
    await keep(sync_store, i.FileItem(id, clock, key.seal(json.encode(file), _place(id, clock))))


async def shared(deployment: Deployment, user: str) -> list[SharedFile]:
    key, kept = (
        await deployment.keys.require_user(user),
        await SyncStore(deployment.streams, user).all("kept.file.*", i.Kept),
    )
    return [opened(key, each.item) for each in kept if isinstance(each.item, i.FileItem)]


async def keep(sync_store: SyncStore, item: i.FileItem) -> None:
    if item.clock > await _clock(sync_store, item.id):
        await sync_store.put(f"kept.file.{item.id}", i.Kept(1, item))


def opened(key: Key, item: i.FileItem) -> SharedFile:
    return json.decode(key.open(item.sealed, _place(item.id, item.clock)), type=SharedFile)


async def _clock(sync_store: SyncStore, id: str) -> int:
    kept = await sync_store.get(f"kept.file.{id}", i.Kept)
    return kept.item.clock if kept and isinstance(kept.item, i.FileItem) else 0


def _place(id: str, clock: int) -> str:
    return f"shared file {id} {clock}"

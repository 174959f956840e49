"""Checking and storing what was written elsewhere. Every step is safe to repeat.

A server checks signatures and devices. A device checks them again, and also that everything opens.
"""

import time
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing
from typing import cast

from msgspec import MsgspecError, Struct, json

from ...base.errors import RemitError
from ...broker import subjects
from ...broker.deployment import Deployment
from ...broker.jetstream.reader import StreamMessage
from ...broker.jetstream.snapshot import read_after
from ...broker.keys.wrapping import Wrapping
from ...broker.sync.sync_state import Refusal, SyncStore
from ...events import edits
from ...events.crypto import commit as commits
from ...events.crypto.grants import EndingItem, Grant, GrantItem
from ...events.crypto.identity import Identity
from ...events.crypto.sealing import Key, Sealed
from ...events.crypto.signing import Certificate, verifies
from ...events.crypto.tombstone import is_tombstone
from ...events.definition import Definition, version_of
from ...events.ids import Actor, TaskId, is_id, is_task
from ..admin import erasure
from ..grants.items import CommandItem, LentItem, OfferItem
from ..grants.receiving import take_for_worker, take_order
from ..schedules.repository import ScheduleRepository
from . import items as i
from . import remote_erasure, sharing
from .changes import Attached, attached_to
from .kept import keep_once

_FAULTS = ("bad_request", "forbidden", "conflict", "damaged", "unsealable", "clock_ahead", "too_large")


class _Part(Struct):
    serial: str
    sealed: Sealed


class SyncReceiver:
    """Takes one batch in. `key` is None on a server. Writers count only if one of `roots` certified them."""

    def __init__(self, deployment: Deployment, identity: Identity, key: Key | None, roots: Collection[bytes]) -> None:
        self._deployment, self._streams, self._identity = deployment, deployment.streams, identity
        self._user, self._key, self._roots = identity.user, key, roots
        self._sync_store = SyncStore(self._streams, self._user)
        self._edits: dict[str, tuple[int, set[bytes]]] = {}
        self._what = ""

    async def accept(self, items: list[i.Item], sender: str) -> dict[int, Refusal]:
        """Store the items that pass. Records the refusals, and returns them by the item's place."""
        refused: dict[int, Refusal] = {}
        for place, item in enumerate(items):
            self._what = f"an item of kind {item.__struct_config__.tag}"
            try:
                await self._take(item)
                continue
            except (MsgspecError, commits.UnreadableError, UnicodeError, RecursionError):
                fault = RemitError("bad_request", "it is unreadable, or from a newer Remit")
            except RemitError as error:
                if error.code not in _FAULTS:
                    raise
                fault = error
            refused[place] = await self._sync_store.note_refusal(sender, self._what, fault)
        return refused

    async def _take(self, item: i.Item) -> None:
        match item:
            case i.WriterItem(certificate):
                await self._writer(certificate)
            case i.EditItem():
                await self._edit(item)
            case i.CommitItem():
                await self._commit(item)
            case i.BlobPartItem():
                await self._commit(item.commit, item)
            case i.ScheduleItem():
                await self._schedule(item)
            case i.DefinitionItem():
                await self._definition(item)
            case i.FileItem():
                _check_names(item.id)
                if self._key:
                    sharing.opened(self._key, item)
                await sharing.keep(self._sync_store, item)
            case i.ErasureItem():
                await self._erasure(item)
            case GrantItem() | EndingItem():
                self._what = "a grant"
                await take_order(self._deployment, self._identity, item)
            case OfferItem() | LentItem() | CommandItem() if self._key is None:
                self._what = f"{'a command under' if isinstance(item, CommandItem) else 'a key of'} a grant"
                await take_for_worker(self._deployment, self._user, item)
            case i.ServedDefinitionItem(definition) if self._key:
                await self._deployment.directory.define(version_of(definition), definition)
            case _:
                raise RemitError("bad_request", "it travels the other way")

    async def _roots_for(self, covers: Callable[[Grant], bool]) -> Collection[bytes]:
        """On a device, a worker counts too, for what it was granted."""
        grants = (await self._deployment.keys.grants(self._user)).by_id.values() if self._key else ()
        return {*self._roots, *(grant.worker.root for grant in grants if covers(grant))}

    async def _writer(self, certificate: Certificate) -> None:
        _check_names(certificate.writer)
        if not certificate.is_issued_by(tuple(await self._roots_for(lambda _: True))):
            raise _unpaired()
        await self._deployment.keys.trust(certificate.root, self._user)
        await self._streams.store_after(subjects.certificate(certificate.writer), json.encode(certificate), 0)

    async def _check_author(
        self, user: str, writer: str, signature: bytes, signed: bytes, covers: Callable[[Grant], bool]
    ) -> None:
        certificate = await self._deployment.keys.certificate_of(writer)
        if user != self._user or certificate is None:
            raise _unpaired()
        if certificate.root not in self._roots and certificate.root not in await self._roots_for(covers):
            raise _unpaired()
        if not verifies(certificate.public_key, signature, signed):
            raise RemitError("forbidden", "its signature does not match")
        await self._deployment.keys.trust(certificate.root, user)

    async def _edit(self, item: i.EditItem) -> None:
        found = edits.from_bytes(item.data)
        edit, id = found.edit, found.edit.of
        _check_names(id.module, id.record, edit.sealed.key)
        self._what = f"an edit of record {id}"

        def covers(grant: Grant) -> bool:
            return grant.has_record(id.module, id.record) and edit.clock <= grant.until * 1e6 + i.AHEAD_MICROSECONDS

        await self._check_author(id.user, edit.writer, found.signature, found.signed, covers)
        if self._key is None and edit.clock > time.time_ns() // 1000 + i.AHEAD_MICROSECONDS:
            raise RemitError("clock_ahead", "the device's clock is ahead of the server's")
        if await self._is_erased(id):
            return
        key_subject, subject = subjects.record(id, f"key.{edit.sealed.key}"), subjects.record(id, "edit")
        if key := self._unwrap(key_subject, item.key):
            json.decode(key.open(edit.sealed, edits.place_of(id, edit.id)), type=edits.Edited)
        await self._store_edit(subject, item.data, key_subject, item.key)
        if await self._is_erased(id):  # It was erased meanwhile, and its key must not come back.
            await self._deployment.records.erase(id)

    async def _store_edit(self, subject: str, data: bytes, key_subject: str, wrapping: bytes) -> None:
        """Store an edit once.

        A repeat lies between its key and the record's last edit, and a wider search grows with the stream.
        """
        streams = self._streams
        if key_subject not in self._edits:
            await streams.store_after(key_subject, wrapping, 0)
            key = await streams.last(subjects.RECORDS, key_subject)
            self._edits[key_subject] = (key.seq if key else 0, set())
        searched, known = self._edits[key_subject]
        while data not in known:
            end = last.seq if (last := await streams.last(subjects.RECORDS, subject)) else 0
            if searched < end:
                found = cast(
                    AsyncGenerator[StreamMessage, None], read_after(streams, subjects.RECORDS, subject, searched)
                )
                async with aclosing(found):
                    async for message in found:
                        known.add(message.data)
                        if message.seq >= end:
                            break
                searched = end
            if data not in known and (sequence := await streams.store_after(subject, data, end)):
                searched = sequence
                known.add(data)
        self._edits[key_subject] = (searched, known)

    async def _is_erased(self, id: edits.RecordId) -> bool:
        return await self._streams.last(subjects.RECORDS, subjects.record(id, "erased")) is not None

    async def _commit(self, item: i.CommitItem, part: i.BlobPartItem | None = None) -> None:
        """Store a commit, or else a part of a blob that it names."""
        commit = commits.from_bytes(item.data)
        envelope, id = commit.envelope, commit.envelope.id
        _check_names(id.mission)
        self._what = f"mission {id.mission}"
        if not is_task(id.task) or is_tombstone(commit):
            raise RemitError("bad_request", "it is no commit of a task")
        await self._check_author(
            id.user, envelope.writer, commit.signature, commit.signed, lambda grant: grant.has_mission(id.mission)
        )
        subject = subjects.mission_key(self._user, id.mission)
        if (key := self._unwrap(subject, item.key)) and key.id != envelope.sealed.key and not envelope.is_blank:
            raise RemitError("unsealable", "it came with another key than its own")
        if await self._deployment.journal.tombstone(id) or not await self._settle_key(subject, item.key):
            return
        if part:
            await self._deployment.blobs.chunks.stage(id, part.blob, part.number, part.data)
            return
        for hash in item.parted:
            await self._deployment.blobs.chunks.assemble(id, hash)
        blobs = (*[await self._deployment.blobs.put_sealed(id, blob) for blob in item.blobs], *item.parted)
        if key:
            await self._deployment.journal.open(envelope, key)
        elif blobs:
            await self._sync_store.put(attached_to(envelope), Attached(1, blobs))
        await self._deployment.journal.copy(commit)

    async def _schedule(self, item: i.ScheduleItem) -> None:
        part, repository = json.decode(item.data, type=_Part), ScheduleRepository(self._deployment)
        _check_names(item.id, part.serial)
        self._what = f"schedule {item.id}"
        key_subject = subjects.schedule_key(self._user, item.id, part.serial)
        head = subjects.schedule(self._user, item.id, "definition")
        subject = head if item.part == "definition" else subjects.schedule(self._user, item.id, f"{part.serial}.state")
        if key := self._unwrap(key_subject, item.key):
            key.open(part.sealed, subject)
        if not await self._settle_key(key_subject, item.key):
            return
        first = await self._streams.last(subjects.SCHEDULES, head)
        if first and json.decode(first.data, type=_Part).serial != part.serial:
            raise _id_taken()
        if not ((here := await repository.load(self._user, item.id)) and repository.runs(here.definition)):
            await self._streams.store(subject, item.data)

    async def _definition(self, item: i.DefinitionItem) -> None:
        _check_names(item.version)
        if self._key:
            plain = self._key.open(item.sealed, i.place_of_definition(self._user, item.version))
            await self._deployment.directory.define(item.version, json.decode(plain, type=Definition))
        else:
            await keep_once(self._sync_store, f"kept.definition.{item.version}", item, self._streams.max_message)

    async def _erasure(self, item: i.ErasureItem) -> None:
        deployment, user = self._deployment, self._user
        order = item.order.read(i.Erasure, user, self._identity.signing)
        _check_names(*order.names)
        match order.of, order.names:
            case "record", (module, record):
                await erasure.erase_record(
                    deployment, edits.RecordId(user, module, record), Actor("user", user), wait=False
                )
            case "mission", (mission, key):
                # The key's id tells it from another device's mission of the same id.
                last = await remote_erasure.last_envelope(deployment, TaskId(user, mission))
                if last and last.sealed.key == key:
                    await remote_erasure.erase_mission(deployment, last.id)
                    await self._sync_store.erase(f"attached.{mission}.>")
            case "schedule", (id, serial):
                await deployment.keys.destroy_for_schedule(user, id, serial)
                head = await self._streams.last(subjects.SCHEDULES, subjects.schedule(user, id, "definition"))
                if head and json.decode(head.data, type=_Part).serial == serial:
                    await ScheduleRepository(deployment).store.remove(user, id)
            case _:
                raise RemitError("bad_request", "it names nothing that can be erased")
        if self._key is None:
            await self._sync_store.put_once(f"kept.erasure.{order.of}.{'.'.join(order.names)}", i.Kept(1, item))

    def _unwrap(self, subject: str, wrapping: bytes) -> Key | None:
        if (found := json.decode(wrapping, type=Wrapping)).sealed is None:
            raise RemitError("bad_request", "it came without its key")
        return self._key and found.opened(self._key, subject)

    async def _settle_key(self, subject: str, wrapping: bytes) -> bool:
        """False if the key was destroyed here."""
        if (first := await self._streams.store_once(subjects.KEYS, subject, wrapping)) == wrapping:
            return True
        if json.decode(first, type=Wrapping).sealed:
            raise _id_taken()
        return False


def _check_names(*names: str) -> None:
    if not all(map(is_id, names)):
        raise RemitError("bad_request", "one of its ids is not 1 to 128 letters, digits, '_' or '-'")


def _unpaired() -> RemitError:
    return RemitError("forbidden", "it was not written on a paired device of this user")


def _id_taken() -> RemitError:
    return RemitError("conflict", "another device has used the same id; each keeps its own")

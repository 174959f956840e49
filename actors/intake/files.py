"""Stores the files of a new mission under its key, whether they came in its body or as uploads."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from ...api.uploads import UploadedFile
from ...base.errors import DamagedError, RemitError
from ...base.text import quoted
from ...broker.deployment import Deployment
from ...broker.stores.storage import Storage
from ...broker.stores.uploads import Upload, Uploads, no_upload
from ...events import types as e
from ...events.crypto.sealing import Key
from ...events.ids import TaskId, is_id
from ...events.values import FileRef, Value
from ...tools.file import File
from ..decisions.inputs import uploads_in


class TakenUpload(Value, tag="upload"):
    """What an upload held, by its id, so that a request can be repeated after its upload has gone."""

    file: UploadedFile


class UploadCopy(Value, tag="copy"):
    """Where the mission has an upload's content, by its hash, so that a repeat stores no second copy."""

    file: FileRef


class InputFiles:
    """Looks up the uploads that a request names, and stores its files. Every step is safe to repeat."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._uploads = deployment, Uploads(deployment.streams, deployment.keys)
        self._turns = WeakValueDictionary[TaskId, asyncio.Lock]()

    async def look_up(self, id: TaskId, inputs: Any) -> tuple[dict[str, UploadedFile], list[Upload]]:
        """Returns what each upload in the inputs holds, by its id, and those that the mission has yet to take."""
        files, waiting = dict[str, UploadedFile](), list[Upload]()
        for name in uploads_in(inputs):
            if is_id(name) and (upload := await self._uploads.find(id.user, name)):
                if upload.file is None:
                    raise RemitError("bad_inputs", f"the upload {quoted(name)} lacks its last piece")
                files[name] = upload.file
                waiting.append(upload)
            elif taken := await self._deployment.metadata.get(id, name, TakenUpload):
                files[name] = taken.file
            else:
                raise RemitError("bad_inputs", no_upload(name).message)
        return files, waiting

    async def store(
        self,
        id: TaskId,
        key: Key,
        request: str,
        files: Sequence[File | UploadedFile],
        waiting: Sequence[Upload],
        limit_mib: int,
    ) -> tuple[FileRef, ...]:
        """Stores the files and deletes the uploads. `request` is the request's digest.

        For a mission that exists it stores nothing, and deletes the uploads only if the request is a repeat.
        """
        async with self._turns.setdefault(id, asyncio.Lock()):
            if (first := await self._first_request(id, key)) is not None:
                await self._use_up(id, waiting if first == request else ())
                return ()
            for upload in waiting:
                if not await self._uploads.give_to(upload, id.mission):
                    raise RemitError("bad_inputs", f"another mission has taken the upload {quoted(upload.id)}")
            stored = await self._store_inline(id, key, [each for each in files if isinstance(each, File)], limit_mib)
            by_hash = {upload.file.sha256: upload for upload in waiting if upload.file}
            for file in files:
                if isinstance(file, UploadedFile):
                    stored[file.name] = await self._copy(id, key, file, by_hash)
            await self._use_up(id, waiting)
            return tuple(stored[file.name] for file in files)

    async def _store_inline(self, id: TaskId, key: Key, files: list[File], limit_mib: int) -> dict[str, FileRef]:
        if not files:
            return {}
        put = self._deployment.blobs.put_file
        async with Storage(self._deployment.streams).room(id.user, sum(file.size for file in files), limit_mib):
            return {file.name: await put(id, key, file.name, file.media_type, file.content) for file in files}

    async def _copy(self, id: TaskId, key: Key, file: UploadedFile, by_hash: Mapping[str, Upload]) -> FileRef:
        metadata, blobs = self._deployment.metadata, self._deployment.blobs
        copy = await metadata.get(id, file.sha256, UploadCopy)
        if copy is None and (upload := by_hash.get(file.sha256)):
            try:
                own = await blobs.put_stream(id, key, file.name, file.media_type, self._uploads.read(upload))
            except RemitError as error:
                if error.code != "not_found":
                    raise
                copy = await metadata.get(id, file.sha256, UploadCopy)  # Another process may have been quicker.
            else:
                copy = await metadata.put_once(id, file.sha256, UploadCopy(own))
                if copy.file.blob != own.blob:
                    await blobs.delete(id, own.blob)
        if copy is None:
            raise RemitError("bad_inputs", f"the upload of {quoted(file.name)} was deleted meanwhile; send it again")
        return replace(copy.file, name=file.name, media_type=file.media_type)

    async def _use_up(self, id: TaskId, uploads: Sequence[Upload]) -> None:
        for upload in uploads:
            assert upload.file
            await self._deployment.metadata.put(id, upload.id, TakenUpload(upload.file))
            await self._uploads.delete(upload)

    async def _first_request(self, id: TaskId, key: Key) -> str | None:
        """The digest of the request that began the mission, or None if there is no such mission yet."""
        try:
            entries = await self._deployment.journal.read(id, key)
        except DamagedError:
            return ""
        starts = (event for entry in entries for event in entry.events if isinstance(event, e.TaskStarted))
        return next((start.content.request for start in starts), None)

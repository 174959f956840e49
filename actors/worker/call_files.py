"""A task's files as one call gets them, and a call's files on their way to the store."""

from collections.abc import AsyncIterator, Container
from functools import partial

from ...broker.deployment import Deployment
from ...events.crypto.sealing import Key
from ...events.task import Task
from ...events.values import FileRef
from ...tools.file import File, file_with, parts_of
from ...tools.stored_file import StoredBody


class CallFiles:
    """Hands out the task's files, and takes their clear bytes back at `close`."""

    def __init__(self, deployment: Deployment, key: Key, task: Task) -> None:
        self._deployment, self._key, self._task = deployment, key, task
        self._bodies: list[StoredBody] = []

    async def get(self, names: Container[str] | None = None, *, fetch: bool = True) -> dict[str, File]:
        """All files, or those named. Without `fetch`, the tool or its process fetches those that it reads."""
        id, files = self._task.id, dict[str, File]()
        for name, file in self._task.files.items():
            if names is not None and name not in names:
                continue
            if file.from_mission and not await self._deployment.keys.for_mission(id.user, file.from_mission):
                continue  # That turn was erased during this one.
            read = partial(self._deployment.blobs.read_file, id, self._key, file)
            self._bodies.append(body := StoredBody(file.size, read))
            if fetch:
                await body.fetch()
            files[name] = file_with(body, name, file.media_type)
        return files

    async def put(self, file: File) -> FileRef:
        async def parts() -> AsyncIterator[bytes]:
            for part in parts_of(file):
                yield part

        return await self._deployment.blobs.put_stream(self._task.id, self._key, file.name, file.media_type, parts())

    def close(self) -> None:
        while self._bodies:
            self._bodies.pop().close()

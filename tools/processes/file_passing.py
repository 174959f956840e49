"""Passes files between a worker and a tool process as descriptors, so that neither holds one in memory.

Beside the channel they share a datagram socket, on which only the tool process sends. A datagram is a token. With one
descriptor it is a file of the reply that follows. With two it asks the worker to write the task's file of that token to
the first, and then to say on the second how that went.
"""

import asyncio
import os
import socket
from collections.abc import Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, BinaryIO

from msgspec import Struct

from ...base.errors import RemitError
from ..file import File, FileBody, body_of, file_with
from ..stored_file import OFFERED, StoredBody

_INLINE_BYTES = 256 << 10
_DONE = b"."

_worker: ContextVar[tuple[socket.socket, list[FileBody]]] = ContextVar("worker")
"""In a tool process, during a request: the socket, and the files to close at its end."""


class PackedFile(Struct, array_like=True):
    """A file in a message: its content, or else the token under which that is passed."""

    name: str
    media_type: str
    size: int
    content: bytes | None = None
    token: str = ""
    body: Any = None
    """Never sent. The worker puts in what came with the token."""


def pack_file(file: File) -> PackedFile:
    body, packed = body_of(file), PackedFile(file.name, file.media_type, file.size)
    if isinstance(body, StoredBody):
        packed.token = body.token
    elif (worker := _worker.get(None)) and file.size > _INLINE_BYTES:
        packed.token = os.urandom(16).hex()
        socket.send_fds(worker[0], [packed.token.encode()], [body.fileno()])
    else:
        packed.content = file.content
    return packed


def unpack_file(packed: PackedFile) -> File:
    if packed.content is not None:
        return File(packed.name, packed.content, packed.media_type)
    if worker := _worker.get(None):
        worker[1].append(body := FileBody(packed.size, fill=partial(_fetch, worker[0], packed)))
    elif not isinstance(body := packed.body, FileBody):
        raise OSError(f"the file {packed.name!r} did not reach the worker, which may have too many files open")
    return file_with(body, packed.name, packed.media_type)


@contextmanager
def passing_files(link: socket.socket) -> Generator[None]:
    """Around one request in a tool process. Afterwards the task's files are gone from it."""
    reset = _worker.set((link, bodies := []))
    try:
        yield
    finally:
        _worker.reset(reset)
        for body in bodies:
            body.close()


def _fetch(link: socket.socket, packed: PackedFile, file: BinaryIO) -> None:
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as answers:
        with theirs:
            socket.send_fds(link, [packed.token.encode()], [file.fileno(), theirs.fileno()])
        if (answer := answers.read()) != _DONE:
            raise OSError(f"the file {packed.name!r} cannot be read: {answer.decode() or 'the worker has stopped'}")


class FileLink:
    """The worker's end of the socket of one tool process."""

    def __init__(self, link: socket.socket) -> None:
        self._link, self._loop = link, asyncio.get_running_loop()
        self._received: dict[str, FileBody] = {}
        self._writing: set[asyncio.Task[None]] = set()
        link.setblocking(False)
        self._loop.add_reader(link.fileno(), self._receive)

    def complete(self, files: list[PackedFile]) -> None:
        """Give the files of a reply their content, which was sent before it."""
        if any(file.token for file in files):
            self._receive()
        for file in files:
            file.body = self._received.pop(file.token, None)

    def close(self) -> None:
        self._loop.remove_reader(self._link.fileno())
        self._link.close()
        self._received.clear()
        for writing in self._writing:
            writing.cancel()

    def _receive(self) -> None:
        while True:
            try:
                data, descriptors, _, _ = socket.recv_fds(self._link, 64, 2)
            except OSError:
                return
            token, files = data.decode(errors="replace"), [open(each, "wb") for each in descriptors]  # noqa: SIM115
            if len(files) == 2:
                self._writing.add(writing := self._loop.create_task(_write(token, *files)))
                writing.add_done_callback(self._writing.discard)
            elif files:
                self._received[token] = FileBody.of(files[0])


async def _write(token: str, file: BinaryIO, answer: BinaryIO) -> None:
    with suppress(OSError), answer, file:
        try:
            if (body := OFFERED.get(token)) is None:
                raise RemitError("not_found", "its call has ended")
            await body.write_to(file)
        except RemitError as error:
            answer.write(error.message.encode())
        else:
            answer.write(_DONE)

"""The files that a client sends and saves, a piece at a time."""

import asyncio
import os
import stat
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, Protocol, runtime_checkable

from ..base.errors import RemitError
from ..base.file_size import MAX_FILE_BYTES, file_too_large
from ..base.text import quoted


@runtime_checkable
class NamedContent(Protocol):
    """What a client needs of a `remit.File`."""

    name: str
    media_type: str

    def open(self) -> BinaryIO: ...


Sendable = str | os.PathLike[str] | NamedContent


@dataclass(frozen=True)
class OutgoingFile:
    """A file that is open for sending."""

    name: str
    media_type: str
    size: int
    reader: BinaryIO

    async def pieces(self, most: int) -> AsyncIterator[bytes]:
        """At least one piece. Raises before the last if the file has grown or shrunk."""
        for at in range(0, self.size or 1, most):
            is_last = at + most >= self.size
            try:
                piece = await asyncio.to_thread(self.reader.read, most + is_last)
            except OSError as error:
                raise RemitError("bad_file", f"cannot read {quoted(self.name)}: {error.strerror}") from None
            if len(piece) != min(most, self.size - at):
                raise RemitError("bad_file", f"the file {quoted(self.name)} changed while it was being sent")
            yield piece


@contextmanager
def opened(file: Sendable) -> Iterator[OutgoingFile]:
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            try:
                if not stat.S_ISREG(os.stat(file).st_mode):
                    raise RemitError("bad_file", f"cannot send {file}: it is a folder, a pipe or a device")
                reader, media_type = stack.enter_context(open(file, "rb")), ""
            except OSError as error:
                raise RemitError("bad_file", f"cannot read {file}: {error.strerror}") from None
        else:
            reader, media_type = stack.enter_context(file.open()), file.media_type
        if (size := reader.seek(0, os.SEEK_END)) > MAX_FILE_BYTES:
            raise file_too_large(name_of(file))
        reader.seek(0)
        yield OutgoingFile(name_of(file), media_type, size, reader)


def name_of(file: Sendable) -> str:
    name = Path(file).name if isinstance(file, str | os.PathLike) else file.name
    return name.encode(errors="replace").decode()


def beside(inputs: Any, files: Iterable[Sendable] | Mapping[str, Sendable] | Sendable | None) -> Any:
    """The inputs, with each file as one more, under its key in a mapping or else under its own name."""
    if isinstance(files, str | os.PathLike | NamedContent):
        files = [files]
    named = list(files.items()) if isinstance(files, Mapping) else [(_checked_name(each), each) for each in files or ()]
    if not named:
        return inputs
    if not isinstance(inputs, Mapping | None):
        raise RemitError("bad_request", "with 'files', 'inputs' must be an object; or put the files into 'inputs'")
    joined = dict(inputs or {})
    for name, file in named:
        if name in joined:
            raise RemitError("bad_request", f"two inputs are named {quoted(name)}")
        _checked_name(file)
        joined[name] = Path(file) if isinstance(file, str) else file
    return joined


async def with_uploads(inputs: Any, upload: Callable[[Sendable], Awaitable[str]]) -> Any:
    """The inputs, with each `Path` and `File` in them uploaded and replaced by its id. A string is never a path."""
    if inputs is None or isinstance(inputs, str | int | float):
        return inputs
    if isinstance(inputs, dict):
        return {key: await with_uploads(value, upload) for key, value in inputs.items()}
    if isinstance(inputs, list | tuple):
        return [await with_uploads(value, upload) for value in inputs]
    if isinstance(inputs, os.PathLike | NamedContent):
        return {"file": {"upload": await upload(inputs)}}
    return inputs


async def save(parts: AsyncIterable[bytes], name: str, to: str | os.PathLike[str]) -> Path:
    """Write a new file at `to`, or in it if that is a folder. One that breaks off is deleted."""
    path = Path(to)
    if await asyncio.to_thread(path.is_dir):
        path /= PureWindowsPath(name).name.replace("\0", "")  # A tool chose the name, so it may not choose the folder.
    file: BinaryIO | None = None
    try:
        try:
            async for part in parts:
                file = file or path.open("xb")  # Only now, so that a name that is unknown is the first complaint.
                await asyncio.to_thread(file.write, part)
            (file := file or path.open("xb")).close()
        except BaseException:
            if file:
                path.unlink(missing_ok=True)
                file.close()
            raise
    except OSError as error:
        raise RemitError("cannot_write", f"cannot write {path}: {error.strerror}") from None
    return path


def _checked_name(file: Any) -> str:
    if not isinstance(file, str | os.PathLike | NamedContent):
        raise TypeError(f"a file is a path or a remit.File(name, content), not {type(file).__name__}")
    return name_of(file)

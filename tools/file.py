"""The files that a tool takes and gives."""

import io
import mimetypes
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from ..base.charset import charset_of
from ..base.encodings import decode_text
from ..base.errors import RemitError
from ..base.file_size import MAX_FILE_BYTES, file_too_large
from .file_copies import CopyFolder

_PART_BYTES = 256 << 10
_DESCRIPTORS = Path("/proc/self/fd")
_SUFFIX = re.compile(r"(\.tar|\.csv|\.tsv|\.json|\.jsonl)?\.[A-Za-z0-9]{1,10}\Z")


def valid_unicode(text: str) -> str:
    """Replace lone surrogates, as in an undecodable file name, which can be neither stored nor sent."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class File:
    """A file that was given to a task, or one that a tool returns.

    A tool finds the task's files in `ToolContext.files`, and can read them until its call ends. A `File` that it
    returns, alone or inside a list or dict, becomes an artifact of the mission. For a large file use `open`, `path`
    and `from_path`, which keep it out of memory.

    Example:
        ```python
        @tool(effect="read")
        def export() -> File:
            return File("stock.csv", "apples,12")
        ```

    Args:
        name: The file's name. An artifact replaces an earlier one of the same name.
        content: Bytes, or text, which is encoded as UTF-8. The attribute `content` is always bytes.
        media_type: Such as "text/csv". If left out, it is guessed from the name.
    """

    # Not a dataclass: the JSON encoder must hand it back to us wherever it sits in a result.
    __slots__ = ("_body", "media_type", "name")

    def __init__(self, name: str, content: bytes | str, media_type: str = "") -> None:
        if not name:
            raise ValueError("a File needs a name")
        if not isinstance(media_type, str | None):
            raise TypeError(f"a File's media_type is a str, not {type(media_type).__name__}")
        self.name: str = valid_unicode(str(name))
        data = content.encode(errors="replace") if isinstance(content, str) else _as_bytes(content)
        self._body = FileBody(len(data), data=data)
        self.media_type: str = valid_unicode(media_type or "") or _guess_media_type(
            self.name, is_text=isinstance(content, str)
        )

    @staticmethod
    def from_path(path: str | os.PathLike[str], name: str = "", media_type: str = "") -> "File":
        """Copy a file from disk, which may be changed or deleted afterwards. `name` defaults to its own."""
        name, copy = name or PurePath(path).name, nameless_file()
        try:
            with open(path, "rb") as source:
                while part := source.read(_PART_BYTES):
                    if copy.tell() + len(part) > MAX_FILE_BYTES:
                        raise ValueError(file_too_large(name).message)
                    copy.write(part)
            return file_with(FileBody.of(copy), name, media_type)
        except BaseException:
            copy.close()
            raise

    @property
    def size(self) -> int:
        """The number of bytes."""
        return self._body.size

    @property
    def content(self) -> bytes:
        """All of its bytes."""
        with self.open() as reader:
            return reader.read()

    @property
    def text(self) -> str:
        """The content read as UTF-8, UTF-16 or the `charset` of its media type. Else raises UnicodeDecodeError."""
        try:
            return decode_text(self.content, charset_of(self.media_type))
        except RemitError as error:
            raise _NotTextError("utf-8", b"", 0, 0, f"{self.name!r} cannot be read as text: {error.message}") from None

    @property
    def path(self) -> Path:
        """A copy on disk with the file's extension, for a library or a program. It is deleted when the call ends."""
        # Not under its own name, which may be a path or an option, or say what the file holds.
        return self._body.copy("file" + (found[0] if (found := _SUFFIX.search(self.name)) else ""))

    def open(self) -> BinaryIO:
        """A new reader of its bytes, from the start."""
        return self._body.open()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and _label(self) == _label(other) and self.content == other.content

    def __hash__(self) -> int:
        return hash(_label(self))

    def __reduce__(self) -> tuple[type["File"], tuple[str, bytes, str]]:
        return File, (self.name, self.content, self.media_type)

    def __repr__(self) -> str:
        return f"<File {self.name!r}, {self.media_type}, {self.size} bytes>"


class _NotTextError(UnicodeDecodeError):
    def __str__(self) -> str:
        return self.reason


class FileBody:
    """Where a `File` has its bytes: in memory, or in a file without a name, which no crash can leave behind."""

    def __init__(self, size: int, *, data: bytes | None = None, fill: Callable[[BinaryIO], None] | None = None) -> None:
        """`fill` writes the bytes when they are first needed."""
        self.size, self.data, self._fill = size, data, fill
        self._file: BinaryIO | None = None
        self._folder: CopyFolder | None = None
        self._lock, self._is_closed = threading.RLock(), False
        self._releases: list[Callable[[], object]] = []

    @staticmethod
    def of(file: BinaryIO) -> "FileBody":
        """Takes over an open file, and closes it in the end."""
        file.flush()
        body = FileBody(os.fstat(file.fileno()).st_size)
        body.hold(file)
        return body

    def hold(self, file: BinaryIO) -> None:
        file.flush()
        self._file = file
        self._releases.append(weakref.finalize(self, file.close))

    def fileno(self) -> int:
        with self._lock:
            if self._is_closed and self.data is None:
                raise ValueError("a file of a task can be read only until the call ends; keep its `content` instead")
            if self._file is None:
                file = nameless_file()
                try:
                    self._fill(file) if self._fill else file.write(self.data or b"")
                    self.hold(file)
                except BaseException:
                    file.close()
                    raise
            assert self._file is not None
            return self._file.fileno()

    def open(self) -> BinaryIO:
        if self.data is not None:
            return io.BytesIO(self.data)
        with self._lock:
            # Opened anew, since a duplicate of the descriptor would share its position with other readers.
            path = _DESCRIPTORS / str(self.fileno())
            return open(path if path.exists() else self.copy("content"), "rb")

    def copy(self, name: str) -> Path:
        """A real file, since programs and libraries such as `sqlite3` refuse or misread a link to a descriptor."""
        with self._lock:
            descriptor = self.fileno()
            if self._folder is None:
                self._folder = CopyFolder()
                self._releases.append(self._folder.close)
            return self._folder.copy(descriptor, name)

    def close(self) -> None:
        """Give up what it has on disk. This never waits for a thread that is fetching the bytes."""
        self._is_closed = True
        if self._lock.acquire(blocking=False):
            try:
                while self._releases:
                    self._releases.pop()()
                self._file = self._folder = None
            finally:
                self._lock.release()


def nameless_file() -> BinaryIO:
    return tempfile.TemporaryFile()


def file_with(body: FileBody, name: str, media_type: str = "") -> File:
    file = File(name, b"", media_type)
    file._body = body  # pyright: ignore[reportPrivateUsage]
    return file


def body_of(file: File) -> FileBody:
    return file._body  # pyright: ignore[reportPrivateUsage]


def parts_of(file: File) -> Iterator[bytes]:
    with file.open() as reader:
        while part := reader.read(_PART_BYTES):
            yield part


def _label(file: File) -> tuple[str, str, int]:
    return file.name, file.media_type, file.size


def _as_bytes(content: object) -> bytes:
    if not isinstance(content, bytes | bytearray | memoryview):
        raise TypeError(f"a File's content is bytes or str, not {type(content).__name__}")
    return bytes(content)


def _guess_media_type(name: str, *, is_text: bool) -> str:
    media_type, compression = mimetypes.guess_type(name)
    if media_type and not compression:
        return media_type
    return "text/plain" if is_text else "application/octet-stream"

"""The bytes of a task's file, which stay in the broker until a call needs them."""

import os
from collections.abc import AsyncIterator, Callable
from typing import BinaryIO
from weakref import WeakValueDictionary

from ..base.errors import RemitError
from .file import FileBody, nameless_file

OFFERED: WeakValueDictionary[str, "StoredBody"] = WeakValueDictionary()
"""Those of the calls in flight, by token. A tool process gets only a file whose token it was given."""


class StoredBody(FileBody):
    """A file of one call, in the worker. Code in the worker can read it after `fetch`, and a tool process at once."""

    def __init__(self, size: int, read: Callable[[], AsyncIterator[bytes]]) -> None:
        super().__init__(size, fill=_not_fetched)
        self._read, self.token = read, os.urandom(16).hex()
        OFFERED[self.token] = self

    async def fetch(self) -> None:
        file = nameless_file()
        try:
            await self.write_to(file)
        except BaseException:
            file.close()
            raise
        self.hold(file)

    async def write_to(self, file: BinaryIO) -> None:
        try:
            async for part in self._read():
                if self._is_closed:
                    raise RemitError("not_found", "its call has ended")
                file.write(part)
            file.flush()
        except OSError as error:
            raise RemitError("bad_file", f"the temporary folder does not take it: {error.strerror}") from None

    def close(self) -> None:
        OFFERED.pop(self.token, None)
        super().close()


def _not_fetched(_: BinaryIO) -> None:
    raise AssertionError("the worker fetches a file before its own code reads it")

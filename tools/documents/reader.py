"""Reads files for a worker, outside its process."""

import asyncio
from typing import Literal

from ..context import File
from .document import MOST_SECONDS, FileContent, Media, ReadingJob, ReadingResult, UnreadableFileError
from .pool import MOST_MEMORY, ProcessEndedError, ProcessPool


class DocumentReader:
    """Turns files into what a model can read, or raises UnreadableFileError. No process starts before a call."""

    def __init__(self) -> None:
        self._pool = ProcessPool(f"{__package__}.program", ReadingResult)

    async def read(self, file: File) -> FileContent:
        document = (await self._ask("read", file)).document
        assert document
        return document

    async def image(self, file: File, page: int = 1) -> Media:
        """An image upright, and converted or scaled down if providers would not take it."""
        media = (await self._ask("image", file, page, page)).media
        assert media
        return media

    async def pdf_pages(self, file: File, first: int, last: int) -> Media:
        """A PDF of the pages from `first` to `last` or the end, counted from 1."""
        media = (await self._ask("pdf_pages", file, first, last)).media
        assert media
        return media

    async def close(self) -> None:
        await self._pool.close()

    async def _ask(
        self, job: Literal["read", "image", "pdf_pages"], file: File, first: int = 1, last: int = 1
    ) -> ReadingResult:
        request = ReadingJob(job, file.name, file.media_type, first, last)
        try:
            # Not by its path, which a worker that hides its memory from other processes does not let them open.
            with await asyncio.to_thread(file.open) as body:
                answer = await self._pool.ask(request, MOST_SECONDS, body)
        except TimeoutError:
            raise UnreadableFileError(f"reading it takes longer than the limit of {MOST_SECONDS} seconds") from None
        except ProcessEndedError:
            cause = f"it is broken, or reading it takes more than the limit of {MOST_MEMORY // 10**6} MB of memory"
            raise UnreadableFileError(cause) from None
        if answer.problem:
            raise UnreadableFileError(answer.problem)
        return answer

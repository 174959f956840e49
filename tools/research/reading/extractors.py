"""Extraction in processes of its own, which can be ended when a document takes too long or too much."""

from datetime import datetime

from msgspec import Struct

from ...documents.pool import ProcessEndedError, ProcessPool

EXTRACTION_SECONDS = 20


class RawDocument(Struct, frozen=True):
    """A fetched page or PDF as it is sent to an extractor process, with any CSS selector to apply."""

    url: str
    content_type: str
    body: bytes
    selector: str = ""


class Extracted(Struct, frozen=True):
    """What an extractor process found in a document, or in `problem` why it found nothing."""

    text: str = ""
    title: str = ""
    published: datetime | None = None
    is_teaser: bool = False
    is_html: bool = False
    has_scripts: bool = False
    links: tuple[str, ...] = ()
    problem: str = ""


class Extractors:
    """Extracts the text of fetched documents."""

    def __init__(self) -> None:
        self._pool = ProcessPool(f"{__package__}.extractor_process", Extracted)

    async def warm(self) -> None:
        """Start the first process early, so that its libraries load while the first page is fetched."""
        await self._pool.warm()

    async def extract(self, document: RawDocument) -> Extracted:
        try:
            return await self._pool.ask(document, EXTRACTION_SECONDS)
        except TimeoutError:
            return Extracted(problem=f"its text was not extracted within {EXTRACTION_SECONDS} seconds")
        except ProcessEndedError:
            return Extracted(problem="the process that extracted its text ended")

    async def close(self) -> None:
        await self._pool.close()

"""Chooses what of an image or a PDF goes to a model as such."""

from collections.abc import Container

from msgspec import Struct

from ....events.content import ShownFile
from ....events.values import PDF, FileRef
from ....llm.media import MOST_BYTES, MOST_PDF_PAGES, estimate_tokens
from ....tools.base import Recorded
from .library import Library, OpenedFile, key_for


class Showing(Struct, frozen=True):
    """The attachment for a file, if any, and what the model is told about it."""

    note: str = ""
    shown: tuple[ShownFile, ...] = ()
    obstacle: str = ""
    """Why it cannot be shown, however it is asked for."""


class Room(Struct, frozen=True):
    """What one file may take of a prompt."""

    tokens: int
    is_shared: bool
    """A call of its own would get more."""


async def show(
    library: Library,
    recorded: Recorded,
    accepted: Container[str],
    file: FileRef,
    opened: OpenedFile,
    room: Room,
    pages: tuple[int, int] | None = None,
) -> Showing:
    """Attach an image or the pages of a PDF. Of a PDF that is too long, only one with scanned pages is cut to fit."""
    document, is_pdf = opened.document, opened.document.kind == "pdf"
    if (PDF if is_pdf else "image/png") not in accepted:
        return Showing(obstacle=f"the model takes no {'PDFs' if is_pdf else 'images'}")
    if not opened.passes:
        return Showing(obstacle="a guardrail objects to its text, so the PDF itself is not sent")
    first, wanted = pages or (1, max(document.pages, 1))
    each = estimate_tokens(PDF if is_pdf else "image/png", 1, document.width, document.height)
    fitting = min(room.tokens // each, MOST_PDF_PAGES if is_pdf else 1)
    if not fitting and not room.is_shared:
        return Showing(
            obstacle=f"it takes about {each} tokens a page, and the budget or the context window has no room"
        )
    if not fitting:
        return Showing("[It is not attached, for lack of room. To see it, read it in a call of its own.]")
    if is_pdf and not pages and not document.scanned_pages and (wanted > fitting or file.size > MOST_BYTES):
        return Showing(f"[Its {wanted} pages are too much to attach. To see how some look, read with 'pages'.]")
    last = min(wanted, first + fitting - 1)
    is_whole = (first, last) == (1, max(document.pages, 1))
    if is_whole and document.as_is and file.size <= MOST_BYTES:
        sent = FileRef(file.name, document.media_type, file.size, file.blob, from_mission=file.from_mission)
    else:
        media = await library.media(recorded, file, document, first, last)
        put, key = recorded.deployment.blobs.put_file, await key_for(recorded)
        stored = await put(recorded.task.id, key, file.name, media.media_type, media.data)
        sent = FileRef(file.name, media.media_type, stored.size, stored.blob)
    count = last - first + 1
    part = f"[Only pages {first} to {last} of {document.pages} are attached. To see others, read with 'pages'.]"
    return Showing("[It is attached.]" if is_whole else part, (ShownFile(sent, each * count, count if is_pdf else 0),))

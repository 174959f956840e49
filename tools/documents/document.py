"""What is asked of the process that reads files, what it answers, and its limits."""

from typing import Literal

from msgspec import Struct

from ...base.errors import RemitError

Kind = Literal["text", "csv", "html", "pdf", "docx", "workbook", "image"]

MOST_SECONDS = 60
MOST_PAGES = 2000
MOST_TEXT_BYTES = 10 * 2**20
MOST_UNPACKED_BYTES = 200 * 2**20
MOST_EXPANSION = 200
MOST_PIXELS = 120_000_000
MOST_CUT_BYTES = 14_000_000
LONGEST_SIDE = 2000
"""Of an image that is sent, like the next. Anthropic takes no more in a request with many images."""
MOST_IMAGE_BYTES = 3_000_000


class UnreadableFileError(RemitError):
    """A file cannot be read. The message is the cause alone, such as "it is protected by a password"."""

    def __init__(self, cause: str) -> None:
        super().__init__("bad_file", cause)


class FileContent(Struct, frozen=True):
    """What a file holds."""

    kind: Kind
    media_type: str
    """By its content, whatever its name says."""
    text: str = ""
    """A line `[Page 3]` begins each page of a PDF, and one like `[Sheet "Costs"]` each sheet. An image has none."""
    pages: int = 0
    """Of a PDF or an image. A TIFF may have several."""
    width: int = 0
    """Of an image as it is sent, like `height`."""
    height: int = 0
    scanned_pages: tuple[int, ...] = ()
    """The pages of a PDF, counted from 1, that show something but have next to no text."""
    as_is: bool = False
    """Providers take this image or PDF in the form it has. Otherwise send what `image` or `pdf_pages` makes of it."""


class Media(Struct, frozen=True):
    """An image or a PDF in a form that providers take."""

    media_type: str
    data: bytes
    pages: int = 1
    width: int = 0
    height: int = 0


class ReadingJob(Struct, frozen=True):
    """One job for the process. The file's bytes follow it."""

    job: Literal["read", "image", "pdf_pages"]
    name: str
    media_type: str
    first: int = 1
    last: int = 1


class ReadingResult(Struct, frozen=True):
    """The result of one job, or in `problem` why there is none."""

    document: FileContent | None = None
    media: Media | None = None
    problem: str = ""


def check_text_size(size: int) -> None:
    if size > MOST_TEXT_BYTES:
        raise UnreadableFileError(f"its text is longer than the limit of {MOST_TEXT_BYTES // 2**20} MiB")

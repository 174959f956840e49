"""Finds out what a file is, and has the module of that format read it. This is the program that `reader` starts."""

import io
import re
import zipfile
from email.message import Message
from pathlib import PurePath

from msgspec.structs import replace

from ...base.encodings import decode_text
from ...base.errors import RemitError
from ..context import valid_unicode
from .document import (
    MOST_EXPANSION,
    MOST_SECONDS,
    MOST_UNPACKED_BYTES,
    FileContent,
    ReadingJob,
    ReadingResult,
    UnreadableFileError,
    check_text_size,
)
from .pool import MOST_MEMORY, serve

_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0|....ftypavi", re.DOTALL
)
_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)\b", re.IGNORECASE)
_OFFICE_97 = b"\xd0\xcf\x11\xe0"
_ANY_EXPANSION_BYTES = 10 * 2**20
_TABLES = {".csv": "text/csv", ".tsv": "text/tab-separated-values"}


def _answer(request: ReadingJob, data: bytes) -> ReadingResult:
    try:
        if request.job == "image":
            from .images import prepared

            return ReadingResult(media=prepared(data, request.first))
        if request.job == "pdf_pages":
            from .pdf import cut

            return ReadingResult(media=cut(data, request.first, request.last))
        document = _read(data, request)
        text = valid_unicode(document.text)
        check_text_size(len(text.encode()))
        return ReadingResult(replace(document, text=text))
    except RemitError as error:
        return ReadingResult(problem=valid_unicode(error.message))
    except MemoryError:
        return ReadingResult(problem=f"reading it takes more than the limit of {MOST_MEMORY // 10**6} MB of memory")
    except Exception as error:  # A parser's own words may quote the content.
        return ReadingResult(problem=f"it is broken or incomplete ({type(error).__name__})")


def _read(data: bytes, request: ReadingJob) -> FileContent:
    start = data[:1024]
    is_named_pdf = request.name.lower().endswith(".pdf") or request.media_type == "application/pdf"
    if not start:
        raise UnreadableFileError("it is empty")
    if start.lstrip().startswith(b"%PDF-") or (is_named_pdf and b"%PDF-" in start):
        from .pdf import read_pdf

        return read_pdf(data)
    if _IMAGE.match(start):
        from .images import read_image

        return read_image(data)
    if start.startswith(b"PK\3\4"):
        return _of_archive(data)
    if start.startswith(_OFFICE_97):
        from .workbooks import read_office_97

        return read_office_97(data)
    if b"\0\0\0" in start and not start.startswith((b"\xff\xfe", b"\0\0\xfe\xff")):
        raise _unknown_format()
    return _of_text(data, request)


def _unknown_format() -> UnreadableFileError:
    return UnreadableFileError(
        "it is not text, a PDF, a DOCX, a workbook, or a PNG, JPEG, GIF, WebP, AVIF, TIFF or BMP image"
    )


def _of_archive(data: bytes) -> FileContent:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = set(archive.namelist())
        is_ods = "mimetype" in names and b"opendocument.spreadsheet" in archive.open("mimetype").read(100)
        unpacked = sum(each.file_size for each in archive.infolist())
    is_word = any(re.fullmatch(r"word/document\d*\.xml", name) for name in names)
    if not (is_word or is_ods or names & {"xl/workbook.xml", "xl/workbook.bin"}):
        raise _unknown_format()
    if unpacked > MOST_UNPACKED_BYTES:
        raise UnreadableFileError(f"it unpacks to more than the limit of {MOST_UNPACKED_BYTES // 2**20} MiB")
    if unpacked > max(_ANY_EXPANSION_BYTES, MOST_EXPANSION * len(data)):
        raise UnreadableFileError(f"it unpacks to more than the limit of {MOST_EXPANSION} times its size")
    if is_word:
        from .markup import read_docx

        return read_docx(data)
    from .workbooks import ODS, XLSB, read_by_values, read_xlsx

    return read_xlsx(data) if "xl/workbook.xml" in names else read_by_values(data, ODS if is_ods else XLSB)


def _of_text(data: bytes, request: ReadingJob) -> FileContent:
    check_text_size(len(data))
    header = Message()
    header["Content-Type"] = request.media_type
    stated, suffix = header.get_content_type(), PurePath(request.name).suffix.lower()
    charset = header.get_content_charset()
    if stated == "text/html" or suffix in (".html", ".htm") or _HTML.match(data[:1024].decode(errors="ignore")):
        from .markup import read_html

        return read_html(data, charset)
    text = decode_text(data, charset).replace("\r\n", "\n").replace("\r", "\n")
    # A table stays as it was written. Nothing is parsed, so no separator, title or number can be taken wrongly.
    if suffix in _TABLES or stated in _TABLES.values():
        return FileContent("csv", _TABLES.get(suffix, stated), text)
    is_textual = stated.startswith("text/") or stated.endswith(("/json", "+json", "/xml", "+xml", "yaml"))
    return FileContent("text", stated if is_textual else "text/plain", text)


if __name__ == "__main__":
    serve(_answer, ReadingJob, MOST_SECONDS)

"""The text of a PDF, and ranges of its pages."""

import io
import re
from typing import BinaryIO

from pypdf import PageObject, PdfReader, PdfWriter
from pypdf.errors import LimitReachedError

from .document import MOST_CUT_BYTES, MOST_PAGES, FileContent, Media, UnreadableFileError, check_text_size

_PDF = "application/pdf"
# A scanner or a mail room may stamp a line of text on a page that is otherwise a picture.
_STAMP_CHARACTERS = 100
_PAINTING = {b"Do", b"INLINE IMAGE", b"Tj", b"TJ", b"f", b"f*", b"B", b"B*", b"S", b"s"}


def read_pdf(data: bytes) -> FileContent:
    texts, scanned, size = list[str](), list[int](), 0
    with io.BytesIO(data) as file:
        reader = _opened(file)
        for number, page in enumerate(reader.pages, 1):
            try:
                text = _text(page)
            except LimitReachedError:
                raise UnreadableFileError(
                    f"page {number} unpacks to more than the limit for one part of a PDF"
                ) from None
            if _is_scan(page, text):
                scanned.append(number)
                text = f"{text}\n(This page is a picture. What it shows is not in this text.)".lstrip()
            elif len(page.images):
                text += "\n(This page also has pictures, which are not in this text.)"
            texts.append("\n".join([f"[Page {number}]", text, *_entries(page)]).rstrip())
            check_text_size(size := size + len(texts[-1]))
        text = "\n\n".join(texts)
        return FileContent("pdf", _PDF, text, len(texts), scanned_pages=tuple(scanned), as_is=not reader.is_encrypted)


def cut(data: bytes, first: int, last: int) -> Media:
    with io.BytesIO(data) as file:
        reader, writer, made = _opened(file), PdfWriter(), io.BytesIO()
        if not 1 <= first <= min(last, len(reader.pages)):
            raise UnreadableFileError(f"it has no pages {first} to {last}: its pages are 1 to {len(reader.pages)}")
        writer.append(reader, pages=(first - 1, min(last, len(reader.pages))), import_outline=False)
        writer.write(made)
    if made.tell() > MOST_CUT_BYTES:
        raise UnreadableFileError(f"pages {first} to {last} are larger than the limit of {MOST_CUT_BYTES // 10**6} MB")
    return Media(_PDF, made.getvalue(), len(writer.pages))


def _opened(file: BinaryIO) -> PdfReader:
    reader = PdfReader(file)
    # A PDF that only restricts printing or editing opens with the empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnreadableFileError("it is protected by a password")
    if len(reader.pages) > MOST_PAGES:
        raise UnreadableFileError(f"it has {len(reader.pages)} pages, more than the limit of {MOST_PAGES}")
    if not reader.pages:
        raise UnreadableFileError("it has no pages")
    return reader


def _text(page: PageObject) -> str:
    """The page with its columns kept, so that an empty cell does not shift a row, unless that would lose text."""
    if page.get_contents() is None:
        return ""
    plain = page.extract_text().strip()
    laid_out = page.extract_text(extraction_mode="layout", layout_mode_space_vertically=False) if plain else ""
    # The layout leaves out turned text and embedded forms.
    if len("".join(laid_out.split())) < len("".join(plain.split())):
        return plain
    return re.sub(r"(?m)(?<! ) +$", "", laid_out).strip("\n")


def _is_scan(page: PageObject, text: str) -> bool:
    if not text:
        contents = page.get_contents()
        return contents is not None and any(operator in _PAINTING for _, operator in contents.operations)
    return len("".join(text.split())) < _STAMP_CHARACTERS and len(page.images) > 0


def _entries(page: PageObject) -> list[str]:
    """What was typed into the page's form fields and notes, which is not part of its text."""
    lines = list[str]()
    for reference in page.annotations or ():
        note = reference.get_object()
        if not isinstance(note, dict):
            continue
        if note.get("/Subtype") == "/Widget":
            field = note if "/T" in note or "/Parent" not in note else note["/Parent"]
            if field.get("/V"):
                lines.append(f"(Field {field.get('/TU') or field.get('/T')}: {field['/V']})")
        elif "/Contents" in note and note["/Contents"] and note.get("/Subtype") not in ("/Link", "/Popup"):
            lines.append(f"(Note: {note['/Contents']})")
    return list(dict.fromkeys(lines))

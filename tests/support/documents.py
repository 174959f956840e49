"""Sample files, each made as bytes."""

import io
import random


def _saved(save, *arguments, **options):
    save(made := io.BytesIO(), *arguments, **options)
    return made.getvalue()


def image(text="Total 12.50", size=(400, 200), format="PNG", **options):
    """Black writing on white. As a "PDF" it is a scan."""
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).text((10, 10), text, "black")
    return _saved(picture.save, format, **options)


def scan(text="Total 12.50"):
    """A PDF of one page that is only a picture."""
    return image(text, format="PDF")


def pdf(*pages, padding=0, password=None):
    """Each page is its text, or None for a scanned one. `padding` adds that many bytes, which do not compress."""
    from pypdf import PdfReader, PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject(
            {NameObject(f"/{k}"): NameObject(v) if isinstance(v, str) else v for k, v in entries.items()}
        )

    writer = PdfWriter()
    font = named(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", Encoding="/WinAnsiEncoding")
    for text in pages:
        if text is None:
            writer.add_page(PdfReader(io.BytesIO(scan())).pages[0])
            continue
        page, content = writer.add_blank_page(595, 842), DecodedStreamObject()
        lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in text.splitlines())
        content.set_data(f"BT /F1 11 Tf 14 TL 50 800 Td {lines} ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        page.replace_contents(content)
    if padding:
        writer.add_attachment("padding", random.Random(0).randbytes(padding))
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return _saved(writer.write)


def docx(*parts):
    """Each part is a paragraph's text, or a table as a list of rows."""
    from docx import Document

    document = Document()
    for part in parts:
        if isinstance(part, str):
            document.add_paragraph(part)
            continue
        table = document.add_table(0, len(part[0]))
        for row in part:
            for cell, value in zip(table.add_row().cells, row, strict=True):
                cell.text = str(value)
    return _saved(document.save)


def xlsx(rows=None, **sheets):
    """A workbook of one sheet's rows, or of sheets by name."""
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    for name, each in (sheets or {"Sheet1": rows}).items():
        sheet = book.create_sheet(name)
        for row in each:
            sheet.append(row)
    return _saved(book.save)

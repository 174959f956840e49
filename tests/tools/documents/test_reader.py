"""Files as people save them, through the real process."""

import io
import struct
import zipfile
import zlib
from datetime import date, datetime

import docx
import openpyxl
import pypdf
import pytest
import pytest_asyncio
from PIL import Image
from support import documents

from remit import File, RemitError
from remit.base.encodings import decode_text
from remit.tools.documents import reader as reader_module
from remit.tools.documents.document import UnreadableFileError
from remit.tools.documents.reader import DocumentReader

in_one_loop = pytest.mark.asyncio(loop_scope="module")
ROW = "Müller;12,50 €"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def reader():
    yield (reader := DocumentReader())
    await reader.close()


def saved(thing, *arguments, **options):
    thing.save(made := io.BytesIO(), *arguments, **options)
    return made.getvalue()


def zipped(parts):
    with zipfile.ZipFile(made := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return made.getvalue()


def edited(data, part, old, new):
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts[part]
    return zipped(parts | {part: parts[part].replace(old, new)})


def test_text_is_decoded_right_or_refused():
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        assert decode_text(ROW.encode(encoding)) == ROW
    assert decode_text(ROW.encode("cp1252"), "windows-1252") == ROW
    for before in (0, 50_000):
        with pytest.raises(RemitError, match=f"line {before + 1} is not UTF-8.*Windows-1252"):
            decode_text(("a;1\r\n" * before + ROW).encode("cp1252"))
    for data, charset in [("Имя;1".encode("utf-16-le"), None), (b"a", "nonsense"), (b"a", "undefined")]:
        with pytest.raises(RemitError):
            decode_text(data, charset)


@in_one_loop
async def test_a_table_in_text_is_left_as_written(reader):
    text = f'Costs\n\nName;Amount\n{ROW}\n"a;b";007\n'
    for file in (
        File("a.CSV", text.replace("\n", "\r\n").encode("utf-8-sig"), "application/vnd.ms-excel"),
        File("a.csv", text.encode("utf-16")),
        File("a", text.encode("cp1252"), "text/csv; charset=windows-1252"),
    ):
        document = await reader.read(file)
        assert (document.kind, document.media_type, document.text) == ("csv", "text/csv", text)


@in_one_loop
async def test_a_pdf_has_page_marks_and_scans_and_can_be_cut(reader):
    file = File("misnamed.jpg", documents.pdf(ROW, None, "Third", ""))
    document = await reader.read(file)
    assert (document.media_type, document.pages, document.scanned_pages) == ("application/pdf", 4, (2,))
    assert document.text.startswith(f"[Page 1]\n{ROW}\n\n[Page 2]\n(This page is a picture.")
    part = await reader.pdf_pages(file, 3, 9)
    assert (part.pages, (await reader.read(File("b", part.data))).text) == (2, "[Page 1]\nThird\n\n[Page 2]")
    with pytest.raises(UnreadableFileError, match="its pages are 1 to 4"):
        await reader.pdf_pages(file, 5, 6)

    restricted = File("a.pdf", documents.pdf("Open", password=""))
    assert document.as_is and not (await reader.read(restricted)).as_is
    opened = await reader.read(File("b", (await reader.pdf_pages(restricted, 1, 1)).data))
    assert (opened.text, opened.as_is) == ("[Page 1]\nOpen", True)


@in_one_loop
async def test_a_pdfs_filled_in_form_is_read(reader):
    writer, g = pypdf.PdfWriter(clone_from=io.BytesIO(documents.pdf("Name:"))), pypdf.generic
    field = {"/Subtype": g.NameObject("/Widget"), "/T": g.TextStringObject("name"), "/V": g.TextStringObject("Zoë")}
    writer.add_annotation(0, g.DictionaryObject({g.NameObject(key): value for key, value in field.items()}))
    writer.write(made := io.BytesIO())
    assert (await reader.read(File("a.pdf", made.getvalue()))).text == "[Page 1]\nName:\n(Field name: Zoë)"


@in_one_loop
async def test_a_workbook_keeps_what_its_cells_mean(reader):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Costs"
    sheet.append(["Costs in 2026"])
    sheet.merge_cells("A1:D1")
    sheet.append([])
    sheet.append([1067, date(2026, 2, 1), 0.07, 1234.5, "007", 'a,"b"', True, datetime(2026, 2, 1, 9, 30)])  # noqa: DTZ001
    sheet["A3"].number_format, sheet["C3"].number_format = "00000", "0%"
    sheet["D3"].number_format = "#,##0.00\\ [$€-407]"
    sheet.append([None, "=1+1", "=2+2", "#DIV/0!", 0.1 + 0.2, 4006381333931, 0])
    sheet.row_dimensions[4].hidden = True
    book.create_sheet("Old").sheet_state = "hidden"
    book["Old"]["B2"] = "x"
    part = "xl/worksheets/sheet1.xml"
    data = edited(saved(book), part, b"<f>1+1</f><v></v>", b"<f>1+1</f><v>2</v>")
    data = edited(data, part, b'ref="A1:H4"', b'ref="A1"')
    assert (await reader.read(File("a.xlsx", data))).text.splitlines() == [
        '[Sheet "Costs", includes hidden rows, merged cells A1:D1]',
        "Costs in 2026",
        "",
        '01067,2026-02-01,7%,1234.5 €,007,"a,""b""",TRUE,2026-02-01 09:30:00',
        ",2,(not calculated: =2+2),#DIV/0!,0.3,4006381333931,0,",
        "",
        '[Sheet "Old", hidden]',
        "",
        ",x",
    ]


@in_one_loop
async def test_a_number_keeps_its_unit_unless_the_format_scales_it(reader):
    formats = {'#,##0.00\\ "zł"': " zł", "0\\ \\k\\g": " kg", '"CHF"\\ 0': " CHF", '0"%"': " %", "0_);\\(0\\)": ""}
    formats |= {'0.0,," MIO"': "", '#,##0,"k"': "", '_-* #,##0.00\\ "€"_-': " €", "0\\-0": "", "General": ""}
    book = openpyxl.Workbook()
    for row, number_format in enumerate(formats, 1):
        book.active.cell(row, 1, 12000).number_format = number_format
    text = (await reader.read(File("a.xlsx", saved(book)))).text
    assert text.splitlines()[1:] == [f"12000{unit}" for unit in formats.values()]


@in_one_loop
async def test_an_ods_is_read_and_says_that_formats_are_missing(reader):
    cell = '<table:table-cell office:value-type="percentage" office:value="0.19"/>'
    table = f'<table:table table:name="Tax"><table:table-row>{cell}</table:table-row></table:table>'
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<m/>"}
    text = (await reader.read(File("a", zipped(parts | {"content.xml": f"<d>{table}</d>"})))).text
    assert text.startswith("(Numbers are shown without their formats") and text.endswith('[Sheet "Tax"]\n0.19')


@in_one_loop
async def test_a_docx_keeps_columns_notes_and_headers_and_accepts_changes(reader):
    table = [["Who", "What", "Sum"], ["Ana", "a|b", 1], ["", "c", 2], ["Total", "", 3]]
    document = docx.Document(io.BytesIO(documents.docx("CHANGE", table)))
    cells = document.tables[0].cell
    cells(1, 0).merge(cells(2, 0))
    cells(3, 0).merge(cells(3, 1))
    document.sections[0].footer.paragraphs[0].text = "IBAN DE02 & more"
    document.add_comment(document.add_paragraph("Terms").runs, "Check this")
    change = b'<w:del w:id="1"><w:r><w:delText>100</w:delText></w:r></w:del><w:ins w:id="2"><w:r><w:t>200</w:t></w:r>'
    change += b'</w:ins><w:r><w:footnoteReference w:id="7"/></w:r>'
    data = edited(saved(document), "word/document.xml", b"<w:r><w:t>CHANGE</w:t></w:r>", change)
    with zipfile.ZipFile(made := io.BytesIO(data), "a") as archive:
        note = '<w:footnote w:id="7"><w:p><w:r><w:t>Net of tax</w:t></w:r></w:p></w:footnote>'
        archive.writestr("word/footnotes.xml", f'<w:footnotes xmlns:w="{docx.oxml.ns.nsmap["w"]}">{note}</w:footnotes>')
    text = (await reader.read(File("a.docx", made.getvalue()))).text
    assert text.startswith("200<sup>") and "100" not in text
    assert "| Ana | a\\|b | 1 |\n| (as above) | c | 2 |\n| Total |  | 3 |" in text
    assert all(each in text for each in ("Net of tax", "Check this", "footer: IBAN DE02 & more", "tracked changes"))


@in_one_loop
async def test_html_in_its_own_encoding_and_without_end_tags(reader):
    page = f'<html><meta charset="iso-8859-1"><script>hidden()</script><h1>{ROW}</h1><p>10<sup>3</sup>'
    page += "<table><tr><th>A<th>B<tr><td>1<td>2</table>"
    document = await reader.read(File("export.xls", page.encode("cp1252")))
    assert document.text == f"# {ROW}\n\n10<sup>3</sup>\n\n| A | B |\n| --- | --- |\n| 1 | 2 |"


@in_one_loop
async def test_images_are_made_fit_to_send(reader):
    plain = File("a.jpg", documents.image())
    document = await reader.read(plain)
    assert (document.media_type, document.width, document.height, document.as_is) == ("image/png", 400, 200, True)
    assert (await reader.image(plain)).data == plain.content

    turned = Image.Exif()
    turned[274] = 6
    two_pages = documents.image(format="TIFF", save_all=True, append_images=[Image.new("1", (30, 20))])
    for data, media_type, size, corner in [
        (documents.image(format="JPEG", exif=turned), "image/jpeg", (200, 400), 255),
        (documents.image(format="BMP"), "image/png", (400, 200), 255),
        (documents.image(size=(4000, 100)), "image/png", (2000, 50), 255),
        (saved(Image.new("RGBA", (9, 9)), "PNG"), "image/png", (9, 9), 255),
        (saved(Image.new("I;16", (9, 9), 32768), "TIFF"), "image/png", (9, 9), 128),
        (two_pages, "image/png", (400, 200), 255),
    ]:
        document, made = await reader.read(File("a", data)), await reader.image(File("a", data))
        shown = Image.open(io.BytesIO(made.data))
        assert not document.as_is and made.media_type == shown.get_format_mimetype() == media_type
        assert (document.width, document.height) == (made.width, made.height) == shown.size == size
        assert shown.convert("L").getpixel((0, 0)) == corner
    assert document.pages == 2 and (await reader.image(File("a", two_pages), 2)).width == 30


@in_one_loop
async def test_a_bad_file_fails_alone_with_its_cause(reader, monkeypatch):
    header = b"IHDR" + struct.pack(">IIBBBBB", 50_000, 50_000, 8, 2, 0, 0, 0)
    vast = documents.image()[:12] + header + zlib.crc32(header).to_bytes(4) + documents.image()[33:]
    for name, data, cause in [
        ("a.pdf", documents.pdf("x", password="secret"), "protected by a password"),
        ("a.pdf", documents.pdf("x")[:300], "broken or incomplete"),
        ("a.pdf", b"", "empty"),
        ("a.pdf", documents.pdf(*[""] * 2001), "2001 pages, more than the limit of 2000"),
        ("a.xlsx", documents.xlsx([[1]])[:900], "broken or incomplete"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage\0".encode("utf-16-le"), "protected by a password"),
        ("a.docx", zipped({"word/document.xml": b" " * 11 * 2**20}), "limit of 200 times its size"),
        ("a.html", b"<table>" + b"<tr><td colspan=1000 rowspan=1000>" * 1000, "limit of 10 MiB"),
        ("a.png", documents.image()[:200], "broken or incomplete"),
        ("a.png", vast, "limit of 120 million"),
        ("a.zip", zipped({"a": "b"}), "it is not text, a PDF"),
        ("a.csv", ROW.encode("cp1252"), "Windows-1252"),
        ("a.txt", b"a" * (10 * 2**20 + 1), "limit of 10 MiB"),
    ]:
        with pytest.raises(UnreadableFileError, match=cause):
            await reader.read(File(name, data))
    with monkeypatch.context() as patch:
        patch.setattr(reader_module, "MOST_SECONDS", 0)
        with pytest.raises(UnreadableFileError, match="longer than the limit of 0 seconds"):
            await reader.read(File("a.txt", "slow"))
    assert (await reader.read(File("a.txt", "fine"))).text == "fine"

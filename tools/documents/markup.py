"""HTML and DOCX as Markdown."""

import html
import io
import re
import zipfile

from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from ...base.encodings import decode_text
from .document import FileContent, check_text_size

DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_MOST_SPAN = 1000


def read_html(data: bytes, charset: str | None) -> FileContent:
    text = decode_text(data, charset or _declared(data))
    return FileContent("html", "text/html", _markdown(text))


def _declared(data: bytes) -> str | None:
    """The encoding that the page names, read as browsers read it."""
    if EncodingDetector.strip_byte_order_mark(data)[1]:
        return None
    name = EncodingDetector.find_declared_encoding(data, is_html=True)
    return "cp1252" if name in ("iso-8859-1", "latin1", "us-ascii") else name


def read_docx(data: bytes) -> FileContent:
    import mammoth

    with io.BytesIO(data) as file:
        converted = mammoth.convert_to_html(
            file,
            style_map="comment-reference => sup",
            include_embedded_style_map=False,
            convert_image=mammoth.images.img_element(lambda _: {}),
        )
    return FileContent("docx", DOCX, "\n\n".join(filter(None, [_markdown(converted.value), *_unconverted(data)])))


def _unconverted(data: bytes) -> list[str]:
    """Lines for what mammoth passes over: page headers and footers, and the fact that changes are tracked."""
    lines = list[str]()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in sorted(archive.namelist(), reverse=True):
            if not (part := re.fullmatch(r"word/(header|footer|document)\d*\.xml", name)):
                continue
            xml = archive.read(name).decode(errors="replace")
            if part[1] == "document":
                if re.search(r"<w:(ins|del|moveTo) ", xml):
                    lines.append("(The document has tracked changes. It is shown as if all were accepted.)")
                if re.search(r"<(m:oMath|c:chart|w:altChunk|w:object|dgm:relIds)\b", xml):
                    lines.append("(The document has equations, charts or embedded objects, which are not shown.)")
                continue
            runs = re.findall(r"<w:t(?: [^<>]*)?>([^<]*)|</w:p>|<w:tab/>", xml)
            if text := " ".join(html.unescape("".join(run or " " for run in runs)).split()):
                lines.append(f"(Page {part[1]}: {text})")
    return list(dict.fromkeys(lines))


def _markdown(source: str) -> str:
    soup = BeautifulSoup(source, "lxml")  # Python's own parser nests cells whose end tags are left out.
    for image in soup.find_all("img"):
        image.replace_with(f"(picture: {image['alt']})" if image.get("alt") else "(picture)")
    for table in soup.find_all("table"):
        _unmerge(soup, table)
    converter = _Converter(heading_style="ATX", escape_asterisks=False, escape_underscores=False, sup_symbol="<sup>")
    return converter.convert_soup(soup).strip()


class _Converter(MarkdownConverter):
    """Keeps a bar in a cell from starting another column."""

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return " " + " ".join(text.split()).replace("|", "\\|") + " |"

    convert_th = convert_td


def _unmerge(soup: BeautifulSoup, table: Tag) -> None:
    """Give each place that a merged cell covers a cell, so that the cells after it stay in their columns."""
    covered: dict[tuple[int, int], str] = {}
    size = 0
    rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
    for y, row in enumerate(rows):
        cells, x = row.find_all(("td", "th"), recursive=False)[::-1], 0
        row.clear()
        while cells or (y, x) in covered:
            if (y, x) in covered:
                cell = soup.new_tag("td", string=covered.pop((y, x)))
            else:
                cell = cells.pop()
                down, across = min(_span(cell, "rowspan"), len(rows) - y), _span(cell, "colspan")
                if down * across > 1:
                    text = cell.get_text(" ", strip=True)
                    check_text_size(size := size + down * (len(text) + 50 * across))
                    # Across, the value is not repeated: an amount would be counted twice.
                    covered |= {(y + j, x + i): "" for j in range(down) for i in range(across) if i or j}
                    covered |= {(y + j, x): "(as above)" if text else "" for j in range(1, down)}
            row.append(cell)
            x += 1


def _span(cell: Tag, name: str) -> int:
    value = str(cell.attrs.pop(name, "")).strip()[:9]
    return min(max(int(value), 1), _MOST_SPAN) if value.isdecimal() else 1

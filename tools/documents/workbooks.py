"""Workbooks as CSV, one sheet after another. A line's place in its sheet is its row, and a value's its column."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from functools import lru_cache
from typing import Any

from .document import FileContent, UnreadableFileError, check_text_size

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
XLSB = "application/vnd.ms-excel.sheet.binary.macroenabled.12"
ODS = "application/vnd.oasis.opendocument.spreadsheet"
XLS = "application/vnd.ms-excel"

_MOST_MERGES_NAMED = 200
_MERGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z0-9:]+)"')
_HIDDEN = re.compile(rb'<(?:\w+:)?(row|col) [^<>]*hidden="(?:1|true)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_CURRENCY = re.compile(r"\[\$([^\]-]+)|([€£¥₹$])")
_WORDS = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^\]]*\]')


def read_xlsx(data: bytes) -> FileContent:
    """Read with openpyxl, which tells a cell's number format: 0.19 may be shown as 19%, and 1067 as 01067."""
    from openpyxl import load_workbook

    text = io.StringIO()
    with io.BytesIO(data) as file, zipfile.ZipFile(io.BytesIO(data)) as archive:
        values, formulas = load_workbook(file, read_only=True, data_only=True, keep_links=False), None
        for sheet in values.worksheets:
            xml = archive.read(sheet._worksheet_path)  # pyright: ignore[reportAttributeAccessIssue]
            notes = ["hidden"] if sheet.sheet_state != "visible" else []
            notes += [
                f"includes hidden {'rows' if each == b'row' else 'columns'}"
                for each in sorted(set(_HIDDEN.findall(xml)))
            ]
            notes += _merges([each.decode() for each in _MERGE.findall(xml)])
            written = None
            if _FORMULA.search(xml):
                formulas = formulas or load_workbook(file, read_only=True, keep_links=False)
                written = formulas[sheet.title]
            _write_sheet(text, sheet.title, notes, _xlsx_rows(sheet, written))
    return FileContent("workbook", XLSX, text.getvalue().rstrip("\n"))


def _xlsx_rows(sheet: Any, written: Any) -> Iterator[list[str]]:
    # Some programs state a wrong size, which would cut the sheet short.
    sheet.reset_dimensions()
    if written is None:
        yield from ([_shown(cell) for cell in row] for row in sheet.rows)
        return
    written.reset_dimensions()
    for row, sources in zip(sheet.rows, written.rows, strict=True):
        yield [_shown(cell) or _uncalculated(cell, source) for cell, source in zip(row, sources, strict=True)]


def _uncalculated(cell: Any, source: Any) -> str:
    if source.data_type != "f" or cell.data_type == "str":  # The second is a result of "".
        return ""
    return f"(not calculated: {getattr(source.value, 'text', source.value)})"


def _shown(cell: Any) -> str:
    value = cell.value
    if type(value) not in (int, float):
        return _plain(value)
    is_percent, digits, unit = _meaning(cell.number_format or "")
    if is_percent:
        return f"{_plain(value * 100)}%"
    return f"{_plain(value).zfill(digits)} {unit}".rstrip()


@lru_cache(1000)
def _meaning(number_format: str) -> tuple[bool, int, str]:
    """What a format adds to a number: whether it is a percentage, its least count of digits, and its unit."""
    first = number_format.partition(";")[0]
    bare = _LITERAL.sub("", first)
    digits = bare.count("0") if re.fullmatch(r"[0 -]+", bare) else 0
    currency = _CURRENCY.search(re.sub(r"\[\$-[^\]]*\]|_.", "", first))
    words = "".join(map("".join, _WORDS.findall(first))).strip(" ()+-")
    # A comma after the digits shows thousands or millions, so the words do not describe the stored number.
    is_unit = (words == "%" or any(map(str.isalpha, words))) and not re.search(r",(?![0#?])", bare)
    return "%" in bare, digits, "".join(currency.groups("")) if currency else words * is_unit


def read_office_97(data: bytes) -> FileContent:
    def has(stream: str) -> bool:
        return f"{stream}\0".encode("utf-16-le") in data

    # An encrypted DOCX or XLSX is wrapped in this older container.
    if has("EncryptedPackage"):
        raise UnreadableFileError("it is protected by a password")
    if has("WordDocument") or not (has("Workbook") or has("Book")):
        raise UnreadableFileError("it is in an older Office format; save it as DOCX or PDF")
    return read_by_values(data, XLS)


def read_by_values(data: bytes, media_type: str) -> FileContent:
    """Read the formats that openpyxl does not, with calamine, which tells no number formats."""
    from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

    text = io.StringIO()
    text.write("(Numbers are shown without their formats: 19% is 0.19, and leading zeros are left out.)\n\n")
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except PasswordError:
        raise UnreadableFileError("it is protected by a password") from None
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet:
            rows = book.get_sheet_by_name(about.name).to_python(skip_empty_area=False)
            notes = [] if about.visible == SheetVisibleEnum.Visible else ["hidden"]
            _write_sheet(text, about.name, notes, ([_plain(value) for value in row] for row in rows))
    return FileContent("workbook", media_type, text.getvalue().rstrip("\n"))


def _merges(ranges: Sequence[str]) -> list[str]:
    more = " and more" if len(ranges) > _MOST_MERGES_NAMED else ""
    return [f"merged cells {' '.join(ranges[:_MOST_MERGES_NAMED])}{more}"] if ranges else []


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # As many digits as Excel keeps.
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)


def _write_sheet(text: io.StringIO, name: str, notes: list[str], rows: Iterable[list[str]]) -> None:
    text.write(f"[Sheet {', '.join([json.dumps(name, ensure_ascii=False), *notes])}]\n")
    writer, empty, width = csv.writer(text, lineterminator="\n"), 0, 0
    for row in rows:
        if not any(row):
            empty += 1
            continue
        while not row[-1]:
            row.pop()
        check_text_size(text.tell() + empty)
        text.write("\n" * empty)
        empty, width = 0, max(width, len(row))
        writer.writerow(row + [""] * (width - len(row)))
    text.write("\n")

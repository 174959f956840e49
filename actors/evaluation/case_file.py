"""Reads a file of cases: JSON Lines, JSON, YAML or CSV."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from msgspec import json

from ...base.encodings import decode_text
from ...base.errors import RemitError
from ...base.files import read_bytes
from ...base.json import Json, parse_json
from ...base.text import quoted
from ...events.content import CallResult
from ...events.ids import checked_id
from ...tools.file import File
from ..decisions.inputs import extract_files
from .cases import Case, KnownCall

MAX_FILE_BYTES = 32 << 20
MAX_CASES = 10_000
_MOST_YAML_NODES = 2_000_000
_TEXTS = ("id", "agent", "objective", "mission")
_FIELDS = (*_TEXTS, "inputs", "files", "expected", "tools", "answers")
_ALIASES = {"prompt": "objective", "question": "objective", "input": "objective", "expected_output": "expected"}
_Rows = Iterator[tuple[str, Any]]
"""Each entry with its place in the file."""


def read_cases(path: Path) -> list[Case]:
    """Raises RemitError "bad_file", naming the place of the first mistake."""
    readers = {".jsonl": _json, ".ndjson": _json, ".json": _json, ".yaml": _yaml, ".yml": _yaml}
    readers |= {".csv": _table, ".tsv": _table}
    cases: dict[str, Case] = {}
    try:
        if (reader := readers.get(path.suffix.lower())) is None:
            raise _mistake("its name must end in .jsonl, .json, .yaml, .csv or .tsv")
        text = decode_text(read_bytes(path, MAX_FILE_BYTES)).replace("\r\n", "\n").replace("\r", "\n")
        for number, (place, row) in enumerate(reader(text), 1):
            if number > MAX_CASES:
                raise _mistake(f"it has more than the limit of {MAX_CASES} cases")
            try:
                case = _case(row, number, path.parent)
                if cases.setdefault(case.id, case) is not case:
                    raise _mistake(f"an earlier case has the id {quoted(case.id)} too")
            except RemitError as error:
                raise _mistake(f"{place}: {error.message}") from None
        if not cases:
            raise _mistake("it holds no case")
    except OSError as error:
        raise _mistake(f"cannot read {error.filename or path}: {error.strerror}") from None
    except RemitError as error:
        raise _mistake(f"{path}: {error.message}") from None
    return list(cases.values())


def _json(text: str) -> _Rows:
    lines = [(f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    is_lines = len(lines) > 1 and all(line.lstrip("\ufeff \t").startswith("{") for _, line in lines[:2])
    if is_lines or not lines:
        return ((place, parse_json(line.strip("\ufeff \t"), place)) for place, line in lines)
    return _listed(parse_json(text, "it"))


def _yaml(text: str) -> _Rows:
    try:
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.value]
        left, seen = list[yaml.Node](documents), 0
        while left:  # Aliases can make a small file stand for a huge value.
            if (seen := seen + 1) > _MOST_YAML_NODES:
                raise _mistake(f"with its aliases it has more than the limit of {_MOST_YAML_NODES} values")
            if isinstance(node := left.pop(), yaml.MappingNode):
                left += [part for pair in node.value for part in pair]
            elif isinstance(node, yaml.SequenceNode):
                left += node.value
            elif not _is_json_too(node):
                node.tag = "tag:yaml.org,2002:str"
        values = [json.decode(json.encode(yaml.SafeLoader("").construct_document(node))) for node in documents]
    except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
        raise _mistake(f"it is not valid YAML: {' '.join(str(error).split())}") from None
    return _listed(values[0] if len(values) == 1 else values)


def _is_json_too(node: yaml.Node) -> bool:
    """Whether YAML's type for a plain value loses nothing. It would for `no`, `007`, `12:30` and dates."""
    kind = node.tag.rpartition(":")[2]
    if kind in ("int", "float"):
        try:
            return str(parse_json(node.value, "it")) == node.value or kind == "float"
        except RemitError:
            return False
    return node.value.lower() in ("true", "false") if kind == "bool" else kind != "timestamp"


def _listed(value: Any) -> _Rows:
    if isinstance(value, dict):
        value = value.get("cases", [value])
    if not isinstance(value, list):
        raise _mistake("expected a list of cases")
    return ((f"case {number}", each) for number, each in enumerate(value, 1))


def _table(text: str) -> _Rows:
    delimiter, skipped = _find_header(text)
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = text.split("\n", skipped)[-1]
    reader = csv.reader(io.StringIO(lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [cell.strip() for cell in next(reader)]
        if twice := [name for n, name in enumerate(header) if name and name in header[:n]]:
            raise _mistake(f"two columns are named {quoted(twice[0])}")
        for row in reader:
            place, cells = f"line {reader.line_num + skipped}", [cell.strip() for cell in row]
            if any(cell and not name for cell, name in zip(cells[1:], [*header[1:], *[""] * len(cells)], strict=False)):
                raise _mistake(f"{place} has a cell with no heading; put text that holds {delimiter!r} in quotes")
            if any(cells) and cells != header:
                yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
    except csv.Error as error:
        raise _mistake(f"line {reader.line_num + skipped} is not valid CSV: {error}") from None


def _find_header(text: str) -> tuple[str, int]:
    """Return the delimiter, and how many lines come before the headings."""
    for number, line in enumerate(text.split("\n", 50)[:50]):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            if {"objective", "mission"} & {_ALIASES.get(name := _name(cell), name) for cell in cells}:
                return delimiter, number
    raise _mistake("it needs a row of headings with a column 'objective' or 'mission'")


def _name(key: str) -> str:
    return "_".join(key.casefold().replace("-", " ").split())


def _fields(row: Any) -> tuple[Json, Json]:
    """Split an entry into the fields that Remit knows, and the others."""
    if not isinstance(row := {"objective": row} if isinstance(row, str) else row, dict):
        raise _mistake(f"expected a case with an 'objective', not {quoted(row)}")
    known, extra, names = dict[str, Any](), dict[str, Any](), {*map(_name, row)}
    for key, value in row.items():
        name = _name(key)
        if name in _ALIASES and names.isdisjoint((_ALIASES[name], *known.keys() & {_ALIASES[name]})):
            name = "inputs" if name == "input" and isinstance(value, dict) else _ALIASES[name]
        elif name == "input":
            name = "inputs"
        if name in known:
            raise _mistake(f"it gives '{name}' twice")
        if name in _FIELDS:
            known[name] = value
        elif close := get_close_matches(name, set(_FIELDS) - names, 1, 0.85):
            raise _mistake(f"there is no field {quoted(key)}; did you mean '{close[0]}'?")
        else:
            extra[key] = value
    return {name: value for name, value in known.items() if value is not None}, extra


def _case(row: Any, number: int, folder: Path) -> Case:
    given, extra = _fields(row)
    id, agent, objective, mission = (_text(given.get(name, ""), name) for name in _TEXTS)
    if mission and given.keys() & {"objective", "inputs", "files"}:
        raise _mistake("a case with a 'mission' takes its objective, inputs and files from that")
    if not (mission or objective):
        raise _mistake("it needs an 'objective', or a 'mission'")
    inputs, inline = extract_files(_parsed(given.get("inputs"), "inputs"))
    files = [each for each in inline if isinstance(each, File)]
    for name in _items(given, "files"):
        try:
            files.append(file := File.from_path(folder / _text(name, "files")))
        except ValueError as error:
            raise _mistake(str(error)) from None
        if not isinstance(inputs := inputs or {}, dict) or file.name in inputs:
            raise _mistake(f"the file {quoted(file.name)} needs a place of that name among the inputs")
        inputs[file.name] = {"file": file.name}
    case = Case(id or mission or str(number), agent, objective, inputs, tuple(files), given.get("expected"))
    answers = tuple(_text(each, "answers") for each in _items(given, "answers"))
    calls = _calls(_parsed(given.get("tools", []), "tools"))
    return replace(case, calls=calls, answers=answers, extra=extra, mission=mission and checked_id(mission))


def _calls(given: Any) -> tuple[KnownCall, ...]:
    listed = [{"tool": k, "result": v} for k, v in given.items()] if isinstance(given, dict) else given
    calls: list[KnownCall] = []
    for each in listed if isinstance(listed, list) else [listed]:
        match each:
            case {"tool": str(tool), **rest} if rest.keys() - {"arguments"} in ({"result"}, {"error"}) and isinstance(
                arguments := rest.get("arguments"), dict | None
            ):
                value = rest.get("result", rest.get("error"))
                text = value if isinstance(value, str) else json.encode(value).decode()
                result = CallResult(f"{tool} failed: {text}" if "error" in rest else text)
                calls.append(KnownCall(tool.strip(), arguments, result, "error" if "error" in rest else "ok"))
            case _:
                raise _mistake("each of 'tools' has a 'tool', a 'result' or an 'error', and may have 'arguments'")
    return tuple(calls)


def _parsed(value: Any, name: str) -> Any:
    return parse_json(value, f"'{name}'") if isinstance(value, str) else value


def _items(given: Json, name: str) -> list[Any]:
    value = given.get(name, [])
    value = _parsed(value, name) if isinstance(value, str) and value.lstrip().startswith("[") else value
    return value if isinstance(value, list) else [value]


def _text(value: Any, name: str) -> str:
    if isinstance(value, dict | list):
        raise _mistake(f"'{name}' must be text, not {quoted(value)}")
    return value.strip() if isinstance(value, str) else json.encode(value).decode()


def _mistake(message: str) -> RemitError:
    return RemitError("bad_file", message)

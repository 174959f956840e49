"""What a server returns, as text for the model and files."""

import base64
import hashlib
import mimetypes
from collections.abc import Iterable
from typing import Any

from mcp import types
from msgspec import json

from ...base.errors import RemitError
from ...base.json import parse_json
from ..context import File, valid_unicode
from ..output import ToolOutput


def output_of(parts: Iterable[Any], structured: Any = None) -> ToolOutput:
    """Turn a result's content, or a resource's contents, into a tool's output."""
    lines, files = list[str](), dict[str, File]()
    for given in parts:
        match part := given.resource if isinstance(given, types.EmbeddedResource) else given:
            case types.TextContent() | types.TextResourceContents():
                lines.append(part.text)
            case types.ResourceLink():
                lines.append(json.encode({"resource": str(part.uri), "name": part.name}).decode())
            case _:
                if file := _file(part.blob if isinstance(part, types.BlobResourceContents) else part.data, part):
                    files[file.name] = file
                    described = {"file": file.name, "media_type": file.media_type, "size": len(file.content)}
                    lines.append(json.encode(described).decode())
                else:
                    lines.append("[A file is left out: it is not valid base64.]")
    if structured is not None and not _repeats(structured, lines):
        lines.append(json.encode(structured).decode())
    return ToolOutput(valid_unicode("\n".join(lines)), tuple(files.values()))


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Whether the texts hold the same already, as the protocol advises. The model would pay for it twice."""
    values = list(map(_value, texts))
    # The official SDK puts a result that is no object under "result", and gives each item of a list its own text.
    wrapped = [{"result": each} for each in (*texts, *values, texts, values)]
    return structured in values or structured in wrapped


def _value(text: str) -> Any:
    try:
        return parse_json(text, "it")
    except RemitError:
        return text


def _file(encoded: str, part: Any) -> File | None:
    """Decode a file, and name it by its content, since an artifact replaces an earlier one of the same name."""
    try:
        content = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        return None
    media_type = (part.mime_type or "").strip().lower()[:100] or "application/octet-stream"
    name = hashlib.sha256(content).hexdigest()[:12] + (mimetypes.guess_extension(media_type) or ".bin")
    return File(name, content, media_type)

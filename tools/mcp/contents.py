"""What a server returns, as text for the model and files."""

import base64
import hashlib
import mimetypes
from collections.abc import Iterable
from typing import Any

from mcp import types
from msgspec import json

from ..context import File, valid_unicode
from ..output import ToolOutput


def output_of(parts: Iterable[Any], structured: Any = None) -> ToolOutput:
    """Turn a result's content, or a resource's contents, into a tool's output."""
    lines, files, has_text = list[str](), dict[str, File](), False
    for given in parts:
        match part := given.resource if isinstance(given, types.EmbeddedResource) else given:
            case types.TextContent() | types.TextResourceContents():
                lines.append(part.text)
                has_text = True
            case types.ResourceLink():
                lines.append(json.encode({"resource": str(part.uri), "name": part.name}).decode())
            case _:
                if file := _file(part.blob if isinstance(part, types.BlobResourceContents) else part.data, part):
                    files[file.name] = file
                    described = {"file": file.name, "media_type": file.media_type, "size": len(file.content)}
                    lines.append(json.encode(described).decode())
                else:
                    lines.append("[A file is left out: it is not valid base64.]")
    if structured is not None and not has_text:
        lines.append(json.encode(structured).decode())
    return ToolOutput(valid_unicode("\n".join(lines)), tuple(files.values()))


def _file(encoded: str, part: Any) -> File | None:
    """Decode a file, and name it by its content, since an artifact replaces an earlier one of the same name."""
    try:
        content = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        return None
    media_type = (part.mime_type or "").strip().lower()[:100] or "application/octet-stream"
    name = hashlib.sha256(content).hexdigest()[:12] + (mimetypes.guess_extension(media_type) or ".bin")
    return File(name, content, media_type)

"""A client's message, as the fields of the API's verbs."""

import asyncio
import hashlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from typing import Any

from a2a import types as a2a
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict
from msgspec import json

from ...actors.decisions.inputs import MAX_FILES
from ...actors.remote.numbers import incoming
from ...base.json import Json
from ...tools.guarded_http import Allowed
from ..http.files import UPLOAD_ADVICE
from .outbound import fetching

MAX_RAW_BYTES = 5 << 20
"""Of all files that a message holds as bytes. The SDK reads a request whole, and keeps several copies."""
FETCH_SECONDS = 120

Receive = Callable[[str, str, int | None, AsyncIterable[bytes]], Awaitable[str]]
"""Takes a file's name, media type, size and content, and returns the id of its upload."""

_PASSED_ON = ("via", "limits", "read_only", "untrusted", "skill")
_DECISION_KEYS = {"approve": {"proposal", "feedback", "arguments"}, "reject": {"proposal", "feedback"}}


def check_parts(message: a2a.Message) -> None:
    if message.role != a2a.Role.ROLE_USER:
        raise InvalidParamsError("a client's message has the role of the user")
    if not all(part.WhichOneof("content") for part in message.parts):
        raise InvalidParamsError("a part needs one of text, raw, url and data")
    if not (_text(message) or _data(message) or _file_parts(message)):
        raise InvalidParamsError("the message is empty")


async def submission(message: a2a.Message, allowed: Allowed, receive: Receive) -> Json:
    remit = _plain(message.metadata).get("remit", {})
    if not isinstance(remit, dict):
        raise InvalidParamsError("metadata.remit must be an object")
    fields = {key: remit[key] for key in _PASSED_ON if remit.get(key) is not None}
    inputs = _inputs(_data(message), await _files(_file_parts(message), allowed, receive))
    return fields | {"objective": _text(message) or "Work on the inputs.", "inputs": inputs}


def fingerprint(message: a2a.Message) -> str:
    """A hash that a repeat of the message shares. It leaves out files' addresses, as signed ones change."""
    files = [(part.filename, part.raw) for part in _file_parts(message)]
    return hashlib.sha256(json.encode([_text(message), _data(message), files])).hexdigest()


def decision(message: a2a.Message) -> tuple[str, Json] | None:
    """The verb and its fields, if the message is one that decides a proposal."""
    found = [data for data in _data(message) if isinstance(data, dict) and {"decision", "proposal"} <= data.keys()]
    if not found:
        return None
    fields = dict(found[0])
    verb = str(fields.pop("decision")).strip().lower()
    if len(found) > 1 or not fields.keys() <= _DECISION_KEYS.get(verb, set()):
        raise InvalidParamsError(
            'send one decision, "approve" or "reject", with its "proposal" and at most "feedback" and, '
            'to approve, "arguments"'
        )
    return verb, fields


def answer(message: a2a.Message) -> str:
    if _file_parts(message):
        raise ContentTypeNotSupportedError("an answer takes text and data parts, and no files")
    return "\n\n".join(filter(None, [_text(message), *(json.encode(data).decode() for data in _data(message))]))


def _text(message: a2a.Message) -> str:
    return "\n\n".join(part.text for part in message.parts if part.text).strip()


def _data(message: a2a.Message) -> list[Any]:
    return [_plain(part.data) for part in message.parts if part.HasField("data")]


def _file_parts(message: a2a.Message) -> list[a2a.Part]:
    return [part for part in message.parts if part.WhichOneof("content") in ("raw", "url")]


def _plain(value: Any) -> Any:
    """Turn whole doubles into integers. Protobuf has only doubles, and a schema or limit may need an integer."""
    try:
        return incoming(MessageToDict(value))
    except ValueError:
        raise InvalidParamsError("a number in the message is not finite") from None


async def _files(parts: list[a2a.Part], allowed: Allowed, receive: Receive) -> list[Json]:
    if len(parts) > MAX_FILES:
        raise InvalidParamsError(f"a message holds at most {MAX_FILES} files")
    if sum(len(part.raw) for part in parts) > MAX_RAW_BYTES:
        raise InvalidParamsError(
            f"a message holds at most {MAX_RAW_BYTES >> 20} MiB of files as bytes; {UPLOAD_ADVICE}"
        )
    files, deadline = list[Json](), asyncio.get_running_loop().time() + FETCH_SECONDS
    for number, part in enumerate(parts, 1):
        name = part.filename.strip() or f"file-{number}"
        if part.HasField("url"):
            async with fetching(part.url, allowed, deadline) as response:
                size = None if "Content-Encoding" in response.headers else response.content_length
                content = response.content.iter_chunked(2**18)
                id = await receive(name, part.media_type or response.content_type, size, content)
        else:
            raw = part.raw
            id = await receive(name, part.media_type, len(raw), _once(raw))
        files.append({"name": name, "upload": id})
    return files


async def _once(content: bytes) -> AsyncIterator[bytes]:
    yield content


def _inputs(data: list[Any], files: list[Json]) -> Any:
    """The mission's inputs. A file goes where the data first has {"file": NAME}, or else into a list beside it."""
    by_name = {file["name"]: file for file in files}
    if len(by_name) < len(files):
        raise InvalidParamsError("two files of the message have the same name")

    def placed(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: placed(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [placed(item) for item in value]
        return by_name.pop(value, value) if key == "file" and isinstance(value, str) else value

    inputs = placed(data[0] if len(data) == 1 else data or None)
    if not by_name:
        return inputs
    if inputs is not None and not (isinstance(inputs, dict) and "files" not in inputs):
        inputs = {"data": inputs}
    return (inputs or {}) | {"files": [{"file": file} for file in by_name.values()]}

"""What a tool is told about its call, and the files it takes and gives."""

import mimetypes
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


def valid_unicode(text: str) -> str:
    """Replace lone surrogates, as in an undecodable file name, which can be neither stored nor sent."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class File:
    """A file that was given to a task, or one that a tool returns.

    A tool finds the task's files in `ToolContext.files`. A `File` that it returns, alone or inside a list or dict,
    becomes an artifact of the mission; the model is told only its name, media type and size.

    Example:
        ```python
        @tool(effect="read")
        def export() -> File:
            return File("stock.csv", "apples,12")
        ```

    Args:
        name: The file's name. An artifact replaces an earlier one of the same name.
        content: Bytes, or text, which is encoded as UTF-8. The attribute `content` is always bytes.
        media_type: Such as "text/csv". If left out, it is guessed from the name.
    """

    # Not a dataclass: the JSON encoder must hand it back to us wherever it sits in a result.
    __slots__ = ("content", "media_type", "name")

    def __init__(self, name: str, content: bytes | str, media_type: str = "") -> None:
        if not name:
            raise ValueError("a File needs a name")
        if not isinstance(media_type, str | None):
            raise TypeError(f"a File's media_type is a str, not {type(media_type).__name__}")
        self.name: str = valid_unicode(str(name))
        self.content: bytes = content.encode(errors="replace") if isinstance(content, str) else _as_bytes(content)
        self.media_type: str = valid_unicode(media_type or "") or _guess_media_type(
            self.name, is_text=isinstance(content, str)
        )

    @property
    def text(self) -> str:
        """The content read as UTF-8, without a byte order mark. Raises UnicodeDecodeError for other content."""
        return self.content.decode("utf-8-sig")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and all(getattr(self, slot) == getattr(other, slot) for slot in File.__slots__)

    def __hash__(self) -> int:
        return hash((self.name, self.content, self.media_type))

    def __repr__(self) -> str:
        return f"<File {self.name!r}, {self.media_type}, {len(self.content)} bytes>"


def _as_bytes(content: object) -> bytes:
    if not isinstance(content, bytes | bytearray | memoryview):
        raise TypeError(f"a File's content is bytes or str, not {type(content).__name__}")
    return bytes(content)


def _guess_media_type(name: str, *, is_text: bool) -> str:
    media_type, compression = mimetypes.guess_type(name)
    if media_type and not compression:
        return media_type
    return "text/plain" if is_text else "application/octet-stream"


@dataclass(frozen=True, kw_only=True, slots=True)
class ToolContext:
    """Whom and what a tool call is for.

    Remit fills in any parameter annotated with this class. The model neither sees nor sets it. Every field has a
    default, so a unit test can pass `ToolContext(user="ana")`.

    Example:
        ```python
        @tool(effect="idempotent")
        def pay(invoice: str, context: ToolContext) -> str:
            return bank.pay(invoice, payer=context.user, key=context.idempotency_key)
        ```
    """

    user: str = "me"
    """The id of the user that the agent acts for."""
    mission: str = ""
    """The id of the mission that the call is part of."""
    task: str = ""
    """The id of the task, within that mission, that made the call."""
    actor: str = ""
    """The agent's name with its version."""
    idempotency_key: str = ""
    """A key that is the same each time this call is run. Pass it to a service so that it can drop a repeat."""
    inputs: Any = None
    """The structured inputs that the task was given, or None."""
    files: Mapping[str, File] = field(default_factory=dict[str, File])
    """The task's files by name."""
    traceparent: str = ""
    """The W3C trace context, to pass on to the services that the tool calls."""
    scopes: frozenset[str] = frozenset({"*"})
    """The data scopes that the user, every delegation on the way and the agent all allow. `*` is all."""

    def may_see(self, scope: str) -> bool:
        """Whether this call may use data of `scope`. Remit cannot filter a tool's data, so the tool must ask."""
        return "*" in self.scopes or scope in self.scopes

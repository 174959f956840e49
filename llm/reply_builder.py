"""A reply while it streams in, in no provider's dialect."""

import math
from dataclasses import dataclass, field
from io import StringIO
from typing import Annotated, Any

from msgspec import Meta

from ..base.json import Json
from ..events.values import Reply, ToolCall, Usage
from .failures import Failure, bad_reply
from .history import CallIds
from .model import Finish, TextSink

MAX_PARTS = 512
MAX_DEPTH = 64
MAX_LABEL_CHARACTERS = 256

Count = Annotated[int, Meta(ge=0, le=10**9)] | None


def valid_unicode(text: str) -> str:
    """Joins surrogate pairs and replaces lone halves, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def storable(value: Any, depth: int = 0) -> Any:
    """A copy of a provider's data that can be stored as JSON. Raises Failure if it is nested too deeply."""
    if depth > MAX_DEPTH:
        raise bad_reply(f"sent data nested deeper than {MAX_DEPTH} levels")
    if isinstance(value, dict):
        return {valid_unicode(key): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, StringIO):
        return valid_unicode(value.getvalue())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return valid_unicode(value) if isinstance(value, str) else value


def extend(fields: Json, key: str, text: str) -> None:
    """Adds to a field that arrives in pieces, in linear time. `storable` makes it a string again."""
    if not isinstance(so_far := fields.get(key), StringIO):
        fields[key] = StringIO()
        fields[key].write(so_far if isinstance(so_far, str) else "")
    fields[key].write(text)


def check_room(parts: list[Any]) -> None:
    if len(parts) >= MAX_PARTS:
        raise Failure("model_reply_too_large", f"sent more than {MAX_PARTS} calls or blocks in one reply")


@dataclass
class PartialCall:
    """A tool call whose parts are still arriving."""

    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class ReplyBuilder:
    """Collects a reply as it streams in. Each dialect has a subclass that implements `take`."""

    def __init__(self, on_text: TextSink) -> None:
        self.request: Json = {}
        """What this answers, as the dialect wrote it."""
        self.calls: list[PartialCall] = []
        self.extra: Json = {}
        self.finish: Finish | None = None
        self.usage = Usage()
        self.response_id = ""
        self.response_model = ""
        self._on_text = on_text
        self._text = StringIO()
        self._half = ""

    @property
    def is_empty(self) -> bool:
        return not (self._text.tell() or self.calls)

    def take(self, document: Any) -> None:
        """Read one JSON document of the reply into text, calls, usage and `finish`. Raises Failure."""
        raise NotImplementedError

    def add_text(self, text: str) -> None:
        """Append text and stream it on, holding back half a surrogate pair until the rest arrives."""
        text, self._half = self._half + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        if text := valid_unicode(text):
            self._text.write(text)
            self._on_text(text)

    def begin_call(self) -> PartialCall:
        check_room(self.calls)
        self._on_text("")
        self.calls.append(PartialCall())
        return self.calls[-1]

    def build(self, kind: str, ids: CallIds) -> tuple[Reply, Finish]:
        """Return the finished reply and why it ended, or raise Failure if it is incomplete.

        Extras are filed under `kind`, so that only that kind of provider gets them back.
        """
        if self.finish is None:
            raise Failure("model_interrupted", "ended its reply without a finish reason", retry=True)
        # A call that was cut off must not pass for one without arguments.
        blank = "" if self.finish in ("length", "refusal") else "{}"
        calls = tuple(
            ToolCall(
                ids.unique(valid_unicode(call.id)),
                _label(call.name),
                valid_unicode("".join(call.arguments)).strip() or blank,
                {kind: storable(call.extra)} if call.extra else None,
            )
            for call in self.calls
            if call.name or any(call.arguments)
        )
        if self.finish == "tool_calls" and not calls:
            raise bad_reply("announced tool calls and sent none")
        reply = Reply(
            self._text.getvalue() + valid_unicode(self._half),
            calls,
            {kind: storable(self.extra)} if self.extra else None,
            _label(self.response_id),
            _label(self.response_model),
        )
        return reply, "tool_calls" if calls and self.finish == "stop" else self.finish


def _label(text: str) -> str:
    return valid_unicode(text[:MAX_LABEL_CHARACTERS])

"""Reads what a caller sends: plain text, or a JSON object with a `prompt`."""

from msgspec import Struct, ValidationError, convert

from ...actors.intake.body import text_of
from ...base.errors import RemitError
from ...base.json import Json, parse_json
from ...base.text import quoted


class _Attachment(Struct):
    filename: str
    content: str


class PromptEnvelope(Struct):
    """A prompt or an answer. The last three keys are Remit's own, and the protocol has unknown ones ignored."""

    prompt: str
    attachments: list[_Attachment] | None = None
    id: str | None = None
    conversation: str | None = None
    inputs: Json | None = None

    def all_inputs(self) -> Json | None:
        """With each attachment as a file under its name."""
        inputs = dict(self.inputs or {})
        for each in self.attachments or ():
            if each.filename in inputs:
                raise RemitError("bad_request", f"two attachments or inputs are named {quoted(each.filename)}")
            inputs[each.filename] = {"file": {"name": each.filename, "base64": each.content}}
        return inputs or None


def read_envelope(data: bytes) -> PromptEnvelope:
    """Raises RemitError."""
    if not (text := text_of(data, "the request")):
        raise RemitError("bad_request", "the request is empty")
    if not text.startswith("{"):
        return PromptEnvelope(text)
    try:
        return convert(parse_json(text, "the request"), PromptEnvelope)
    except ValidationError as error:
        raise RemitError("bad_request", f"the request: {error}") from None

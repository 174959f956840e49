"""What the protocols share in sending images and PDFs."""

from base64 import b64encode
from collections.abc import Callable, Iterable

from ...base.json import Json
from ...events.values import Attachment, Message

AFTER_RESULTS = "These files are part of the tool results above. The user did not send them."


def base64_of(attachment: Attachment) -> str:
    return b64encode(attachment.data).decode("ascii")


def data_url(attachment: Attachment) -> str:
    return f"data:{attachment.media_type};base64,{base64_of(attachment)}"


def pdf_name(attachment: Attachment) -> str:
    """OpenAI tells a file's format by its name."""
    return attachment.name if attachment.name.endswith(".pdf") else f"{attachment.name}.pdf"


def label(attachment: Attachment) -> str:
    return f"File {attachment.name!r}:"


def labeled(message: Message, text_type: str, part: Callable[[Attachment], Json]) -> list[Json]:
    """The message's attachments as content parts, each after its name, which an image cannot carry itself."""
    return [made for each in message.attachments for made in ({"type": text_type, "text": label(each)}, part(each))]


def text_parts(text: str, text_type: str) -> list[Json]:
    return [{"type": text_type, "text": text}] if text.strip() else []


def with_files_after_results(
    messages: Iterable[tuple[Json, list[Json]]], carrier: Callable[[list[Json]], Json]
) -> list[Json]:
    """The messages of a protocol whose tool results hold only text.

    Each comes with the parts that it could not hold. `carrier` makes them a message after a step's last result.
    """
    sent, waiting = list[Json](), list[Json]()
    for message, parts in messages:
        if waiting and message["role"] != "tool":
            sent.append(carrier(waiting))
            waiting = []
        sent.append(message)
        waiting += parts
    return [*sent, carrier(waiting)] if waiting else sent

"""The images and PDFs that real services are known to refuse, in any protocol."""

import base64
import re

_MAGIC = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
    "application/pdf": b"%PDF-",
}
_MOST_IMAGE_BASE64 = 5 * 2**20


def _of_url(url):
    found = re.match(r"data:([^;]+);base64,", url)
    return (found[1], url[found.end() :]) if found else ("", "")


def _encoded(value):
    """(type of part, media type, base64) of each file below `value`."""
    if isinstance(value, list):
        for each in value:
            yield from _encoded(each)
    elif isinstance(value, dict):
        match value:
            case {"type": "image" | "document", "source": source}:
                yield value["type"], source["media_type"], source["data"]
            case {"image_url": {"url": url}} | {"image_url": url} | {"file": {"file_data": url}} | {"file_data": url}:
                yield value["type"], *_of_url(url)
            case {"type": "tool_use"}:
                pass
            case {"images": images}:
                yield from (("images", "", each) for each in images)
            case _:
                yield from _encoded([value.get(key) for key in ("messages", "input", "content", "output")])


def files_in(body):
    """The bytes of each image and PDF in a request, or in one of its messages."""
    return [base64.b64decode(data) for _, _, data in _encoded(body)]


def attachment_refusal(body):
    for message in body.get("messages", ()):
        is_ollama = "images" in message
        if message["role"] != "user" and not is_ollama and any(_encoded(message)):
            return f"Image URLs are only allowed for messages with role 'user', but this has role '{message['role']}'."
    is_gemini = "gemini" in body["model"]
    for part, media_type, data in _encoded(body):
        start = base64.b64decode(data, validate=True)[:8]
        actual = next((name for name, magic in _MAGIC.items() if start.startswith(magic)), None)
        if actual is None or media_type not in ("", actual) or (not media_type and part != "images"):
            return "The image data you provided does not represent a valid image of its media type."
        if part == "file" and is_gemini:
            return "Invalid content part type: file"
        if (actual == "application/pdf") != (part in ("document", "file", "input_file")) and not is_gemini:
            return f"Invalid MIME type {actual} for a part of type {part}."
        if part == "image" and len(data) > _MOST_IMAGE_BASE64:
            return f"image exceeds 5 MB maximum: {len(data)} bytes > {_MOST_IMAGE_BASE64} bytes"
    return None

"""What a request to OpenAI's chat completions holds."""

import base64


def _parts(request):
    contents = (message["content"] or "" for message in request["messages"])
    return [part for each in contents for part in ([{"type": "text", "text": each}] if isinstance(each, str) else each)]


def text(request):
    return "\n".join(part["text"] for part in _parts(request) if part["type"] == "text")


def attached(request):
    """The bytes of each image and PDF."""
    urls = (
        p["image_url"]["url"] if "image_url" in p else p["file"]["file_data"]
        for p in _parts(request)
        if "text" not in p
    )
    return [base64.b64decode(url.partition(",")[2]) for url in urls]
